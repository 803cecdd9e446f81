package shape

import (
	"errors"
	"iter"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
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

// The errors of [Set.Unpack].
var (
	ErrUnknownType = errors.New("the Any holds a type that this server does not know")
	ErrMalformed   = errors.New("the Any holds bytes that are not a message of its type")
	ErrTooDeep     = errors.New("the Any holds messages that are nested too deeply")
	ErrTooMany     = errors.New("the Any holds too many values")
)

// maxPackedDepth keeps a chain of Any values, each copied when it is unpacked, from costing its length squared.
const maxPackedDepth = 256

// AnyParts returns the two fields of an Any.
func AnyParts(packed protoreflect.Message) (url string, data []byte) {
	fields := packed.Descriptor().Fields()
	return packed.Get(fields.ByNumber(1)).String(), packed.Get(fields.ByNumber(2)).Bytes()
}

// Unpack returns a new message from the parts of an Any, and its shape. Data
// with more than maxRecords fields and items is refused before it takes memory.
func (s *Set) Unpack(url string, data []byte, maxRecords int) (protoreflect.Message, *Message, error) {
	m := s.ByURL(url)
	if m == nil {
		return nil, nil, ErrUnknownType
	}
	msg, err := m.Read(data, maxRecords)
	if err != nil {
		return nil, nil, err
	}
	return msg.ProtoReflect(), m, nil
}

// Read is [Message.Unmarshal] for untrusted data, with the bound and the errors of [Set.Unpack].
func (m *Message) Read(data []byte, maxRecords int) (proto.Message, error) {
	if err := m.measure(data, 0, &maxRecords); err != nil {
		return nil, err
	}
	msg, err := m.Unmarshal(data)
	if err != nil {
		return nil, ErrMalformed
	}
	return msg, nil
}

// Unmarshal returns a new message from its binary form. Required fields are left to validation.
func (m *Message) Unmarshal(data []byte) (proto.Message, error) {
	msg := m.Type.New().Interface()
	options := proto.UnmarshalOptions{Merge: true, AllowPartial: true, NoLazyDecoding: true, Resolver: m.Set.Resolver()}
	return msg, options.Unmarshal(data, msg)
}

func (m *Message) measure(data []byte, depth int, records *int) error {
	if depth > maxPackedDepth {
		return ErrTooDeep
	}
	var packed *Message
	for len(data) > 0 {
		number, typ, size := protowire.ConsumeField(data)
		if size < 0 {
			return ErrMalformed
		}
		if *records--; *records < 0 {
			return ErrTooMany
		}
		_, _, tag := protowire.ConsumeTag(data)
		var body []byte
		switch typ {
		case protowire.BytesType:
			body, _ = protowire.ConsumeBytes(data[tag:])
		case protowire.StartGroupType:
			body, _ = protowire.ConsumeGroup(number, data[tag:])
		}
		data = data[size:]
		var inner *Message
		switch f := m.byNumber(number); {
		case f == nil:
		case m.Form == Any && number == 1:
			packed = m.Set.ByURL(string(body))
		case m.Form == Any:
			inner = packed
		case f.Desc.IsMap():
			inner = m.Set.Of(f.Desc.Message())
		default:
			inner = f.Message
		}
		if inner != nil {
			if err := inner.measure(body, depth+1, records); err != nil {
				return err
			}
		}
	}
	return nil
}
