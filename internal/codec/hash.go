package codec

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"math"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/connect-agent/connect-agent/internal/shape"
)

// Hash returns the SHA-256 of a canonical form of msg. It depends only on the
// numbers and values of the fields that are set. Hashes are stored, so the form
// must never change. Each value is a letter and its content:
//
//	message  'm', then for each field by number 'f' number value, then 'u' bytes if it has unknown fields, then 'e'
//	Any      'a' url message, or as any other message if it cannot be unpacked
//	list     'l' count value...
//	map      'd' count, then key and value in the order of the keys' encodings
//	scalar   'i' signed or enum, 'n' unsigned, 'b' bool, 'r' the bits of a double, 's' string, 'y' bytes
//
// Numbers are 8 bytes, big-endian. Text and bytes follow their length.
func Hash(msg proto.Message, m *shape.Message) [32]byte {
	return sha256.Sum256(canonical{m.Set}.message(nil, msg.ProtoReflect()))
}

type canonical struct{ set *shape.Set }

func appendNumber(out []byte, letter byte, n uint64) []byte {
	return binary.BigEndian.AppendUint64(append(out, letter), n)
}

func appendText[Text string | []byte](out []byte, letter byte, text Text) []byte {
	return append(appendNumber(out, letter, uint64(len(text))), text...)
}

func (c canonical) message(out []byte, msg protoreflect.Message) []byte {
	if msg.Descriptor().FullName() == "google.protobuf.Any" && len(msg.GetUnknown()) == 0 {
		url, data := shape.AnyParts(msg)
		if inner, _, err := c.set.Unpack(url, data, math.MaxInt); err == nil {
			return c.message(appendText(out, 'a', url), inner)
		}
	}
	var fields []protoreflect.FieldDescriptor
	for desc := range msg.Range {
		fields = append(fields, desc)
	}
	slices.SortFunc(fields, func(a, b protoreflect.FieldDescriptor) int { return cmp.Compare(a.Number(), b.Number()) })
	out = append(out, 'm')
	for _, desc := range fields {
		out = c.field(appendNumber(out, 'f', uint64(desc.Number())), desc, msg.Get(desc))
	}
	if unknown := msg.GetUnknown(); len(unknown) > 0 {
		out = appendText(out, 'u', []byte(unknown))
	}
	return append(out, 'e')
}

func (c canonical) field(out []byte, desc protoreflect.FieldDescriptor, value protoreflect.Value) []byte {
	switch {
	case desc.IsList():
		list := value.List()
		out = appendNumber(out, 'l', uint64(list.Len()))
		for i := range list.Len() {
			out = c.value(out, desc.Kind(), list.Get(i))
		}
		return out
	case desc.IsMap():
		type entry struct {
			key  []byte
			item protoreflect.Value
		}
		var entries []entry
		for key, item := range value.Map().Range {
			entries = append(entries, entry{c.value(nil, desc.MapKey().Kind(), key.Value()), item})
		}
		slices.SortFunc(entries, func(a, b entry) int { return slices.Compare(a.key, b.key) })
		out = appendNumber(out, 'd', uint64(len(entries)))
		for _, e := range entries {
			out = c.value(append(out, e.key...), desc.MapValue().Kind(), e.item)
		}
		return out
	}
	return c.value(out, desc.Kind(), value)
}

func (c canonical) value(out []byte, kind protoreflect.Kind, value protoreflect.Value) []byte {
	switch kind {
	case protoreflect.MessageKind, protoreflect.GroupKind:
		return c.message(out, value.Message())
	case protoreflect.StringKind:
		return appendText(out, 's', value.String())
	case protoreflect.BytesKind:
		return appendText(out, 'y', value.Bytes())
	case protoreflect.BoolKind:
		return appendNumber(out, 'b', protowire.EncodeBool(value.Bool()))
	case protoreflect.EnumKind:
		return appendNumber(out, 'i', uint64(value.Enum()))
	case protoreflect.FloatKind, protoreflect.DoubleKind:
		if math.IsNaN(value.Float()) {
			return appendNumber(out, 'r', 0x7ff8<<48)
		}
		return appendNumber(out, 'r', math.Float64bits(value.Float()))
	case protoreflect.Uint32Kind, protoreflect.Uint64Kind, protoreflect.Fixed32Kind, protoreflect.Fixed64Kind:
		return appendNumber(out, 'n', value.Uint())
	}
	return appendNumber(out, 'i', uint64(value.Int()))
}
