package shape

import (
	"regexp"
	"slices"
	"strings"

	"google.golang.org/protobuf/reflect/protoreflect"
)

// Demanded reports whether a model must send the field, which is what a schema
// lists as required. A Required field is not demanded if the model cannot send
// it, or if it is one choice of a oneof. Nothing is demanded at any depth below
// one of an [Update]'s Resources, since the mask says which fields matter.
func (f *Field) Demanded() bool {
	oneof := f.Desc.ContainingOneof()
	return f.Required && f.InInput() && (oneof == nil || oneof.IsSynthetic())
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

// Update describes a request that changes the fields that a mask names.
type Update struct {
	Mask *Field
	// Resources are the fields that the mask may describe: the one whose type
	// the request is named after, or else every singular message.
	Resources []*Field
	// Flat is set if no resource is named, so the mask may describe the request's own fields.
	Flat bool
}

// IsResource reports whether f is one of the Resources. A nil Update has none.
func (u *Update) IsResource(f *Field) bool { return u != nil && slices.Contains(u.Resources, f) }

func updateOf(m *Message) *Update {
	var update Update
	var named []*Field
	request := strings.TrimSuffix(string(m.Desc.Name()), "Request")
	for _, f := range m.Fields {
		switch {
		case f.Message == nil || f.Desc.IsMap() || !f.InInput():
		case f.Message.Form == FieldMask && update.Mask == nil && !f.Desc.IsList() && isUpdateMask(request, f.Name):
			update.Mask = f
		case f.Message.Form != Object:
		case f.Desc.IsList():
			if strings.HasSuffix(request, string(f.Message.Desc.Name())+"s") {
				named = append(named, f)
			}
		case strings.HasSuffix(request, string(f.Message.Desc.Name())):
			named = append(named, f)
		default:
			update.Resources = append(update.Resources, f)
		}
	}
	if update.Mask == nil {
		return nil
	}
	if update.Flat = named == nil; !update.Flat {
		update.Resources = named
	}
	return &update
}

var changingVerb = regexp.MustCompile(`(^Set|Update|Patch|Edit|Modify|Save|Upsert)([A-Z]|$)`)

// isUpdateMask tells a mask of what to change from one of what to return.
func isUpdateMask(request, field string) bool {
	if field == "mask" || field == "field_mask" {
		return changingVerb.MatchString(request)
	}
	return strings.Contains(field, "update") || field == "write_mask"
}
