package shape

import (
	"errors"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
)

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
	if _, err := m.measure(data, 0, &maxRecords); err != nil {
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

// measure counts records up to the end of data or of a group, and returns what
// follows. A stray end of a group stops it where Unmarshal will stop too.
func (m *Message) measure(data []byte, depth int, records *int) (rest []byte, err error) {
	if depth > maxPackedDepth {
		return nil, ErrTooDeep
	}
	var packed *Message
	for len(data) > 0 && err == nil && *records >= 0 {
		number, typ, size := protowire.ConsumeTag(data)
		if size < 0 {
			return nil, ErrMalformed
		}
		if data = data[size:]; typ == protowire.EndGroupType {
			break
		}
		*records--
		f := m.byNumber(number)
		if f != nil && typ == protowire.StartGroupType && f.Desc.Kind() == protoreflect.GroupKind {
			data, err = f.Message.measure(data, depth+1, records)
			continue
		}
		if size = protowire.ConsumeFieldValue(number, typ, data); size < 0 {
			return nil, ErrMalformed
		}
		body, _ := protowire.ConsumeBytes(data[:size])
		data = data[size:]
		var inner *Message
		switch {
		case f == nil || typ != protowire.BytesType:
		case m.Form == Any && number == 1:
			packed = m.Set.ByURL(string(body))
		case m.Form == Any:
			inner = packed
		case f.Desc.IsMap():
			inner = m.Set.Of(f.Desc.Message())
		case f.Message == nil && f.Desc.IsList():
			*records -= packedItems(body, f.Desc.Kind())
		default:
			inner = f.Message
		}
		if inner != nil {
			_, err = inner.measure(body, depth+1, records)
		}
	}
	if *records < 0 {
		return nil, ErrTooMany
	}
	return data, err
}

// packedItems counts the numbers that one record of a list holds.
func packedItems(body []byte, kind protoreflect.Kind) (count int) {
	switch kind {
	case protoreflect.StringKind, protoreflect.BytesKind:
		return 0
	case protoreflect.Fixed32Kind, protoreflect.Sfixed32Kind, protoreflect.FloatKind:
		return len(body) / 4
	case protoreflect.Fixed64Kind, protoreflect.Sfixed64Kind, protoreflect.DoubleKind:
		return len(body) / 8
	}
	for _, b := range body {
		if b < 0x80 { // The last byte of a varint.
			count++
		}
	}
	return count
}
