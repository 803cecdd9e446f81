package shape

import (
	"iter"

	"google.golang.org/protobuf/reflect/protoreflect"
)

// Field returns the shape of a field of a message of this type, which may
// come from another copy of the descriptor. It is nil for an extension, and for
// a field that the other copy defines differently.
func (m *Message) Field(desc protoreflect.FieldDescriptor) *Field {
	if i := desc.Index(); i < len(m.Fields) && m.Fields[i].Desc == desc {
		return m.Fields[i]
	}
	if f := m.byNumber(desc.Number()); f != nil && sameType(f.Desc, desc) {
		return f
	}
	return nil
}

func sameType(a, b protoreflect.FieldDescriptor) bool {
	if a.IsMap() && b.IsMap() {
		return sameType(a.MapKey(), b.MapKey()) && sameType(a.MapValue(), b.MapValue())
	}
	return a.Kind() == b.Kind() && a.IsList() == b.IsList() && a.IsMap() == b.IsMap() &&
		(a.Message() == nil || a.Message().FullName() == b.Message().FullName())
}

func (m *Message) byNumber(number protoreflect.FieldNumber) *Field {
	if desc := m.Desc.Fields().ByNumber(number); desc != nil {
		return m.Fields[desc.Index()]
	}
	return nil
}

// In returns the field's descriptor in msg, which may come from another copy
// of the descriptor. It is nil if that copy does not define the field alike.
func (f *Field) In(msg protoreflect.Message) protoreflect.FieldDescriptor {
	if msg.Descriptor() == f.Desc.ContainingMessage() {
		return f.Desc
	}
	if desc := msg.Descriptor().Fields().ByNumber(f.Desc.Number()); desc != nil && sameType(f.Desc, desc) {
		return desc
	}
	return nil
}

// Displaced reports whether msg has another choice of the field's oneof.
func (f *Field) Displaced(msg protoreflect.Message) bool {
	if f.Oneof() == nil {
		return false
	}
	desc := f.In(msg)
	return !msg.Has(desc) && msg.WhichOneof(desc.ContainingOneof()) != nil
}

// Items yields each item of the field's value with its list index or map key.
// A singular value is yielded once, with a key that is not valid.
func (f *Field) Items(value protoreflect.Value) iter.Seq2[protoreflect.Value, protoreflect.Value] {
	return func(yield func(key, item protoreflect.Value) bool) {
		switch {
		case f.Desc.IsMap():
			value.Map().Range(func(key protoreflect.MapKey, item protoreflect.Value) bool { return yield(key.Value(), item) })
		case f.Desc.IsList():
			list := value.List()
			for i := range list.Len() {
				if !yield(protoreflect.ValueOfInt64(int64(i)), list.Get(i)) {
					return
				}
			}
		default:
			yield(protoreflect.Value{}, value)
		}
	}
}
