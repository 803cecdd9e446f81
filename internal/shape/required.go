package shape

import (
	"strings"

	"google.golang.org/protobuf/reflect/protoreflect"
)

// Demanded reports whether a model must send the field, which is what a schema
// lists as required. A Required field is not demanded if the model cannot send
// it, or if it is one choice of a oneof. Nothing is demanded at any depth below
// one of an [Update]'s Resources, since the mask says which fields matter.
func (f *Field) Demanded() bool {
	return f.Required && f.InInput() && f.Oneof() == nil
}

// ZeroIsAnswer reports whether the field has no presence and its zero value
// means something: false, 0, or an enum's first value unless it is named
// UNSPECIFIED. Such a value satisfies a demand; "", [] and {} do not.
func (f *Field) ZeroIsAnswer() bool {
	if f.Desc.HasPresence() || f.Desc.Cardinality() == protoreflect.Repeated {
		return false
	}
	if enum := f.Desc.Enum(); enum != nil {
		return !strings.HasSuffix(string(enum.Values().Get(0).Name()), "UNSPECIFIED")
	}
	return f.Desc.Kind() != protoreflect.StringKind && f.Desc.Kind() != protoreflect.BytesKind
}
