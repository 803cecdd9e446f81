package codec

import (
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
)

// marshal writes fields in a fixed order, a list's items together and a map's entries sorted.
var marshal = proto.MarshalOptions{Deterministic: true, AllowPartial: true}

// maxPooled is the largest buffer that is kept for the next call.
const maxPooled = 1 << 20

// record is one field in the binary form: a number in bits, or bytes in body.
type record struct {
	number protowire.Number
	wire   protowire.Type
	bits   uint64
	body   []byte
}

// read fills r from the start of data and returns the rest. After malformed
// data, which only a message's unknown fields can be, r.number is 0.
func (r *record) read(data []byte) []byte {
	var n int
	if tag := data[0]; tag < 0x80 {
		r.number, r.wire, n = protowire.Number(tag>>3), protowire.Type(tag&7), 1
	} else if r.number, r.wire, n = protowire.ConsumeTag(data); n < 0 {
		return nil
	}
	return r.readValue(data[n:])
}

// readValue is read for a value with no tag, whose wire type is already in r.
func (r *record) readValue(data []byte) []byte {
	n := -1
	switch r.wire {
	case protowire.VarintType:
		r.bits, n = protowire.ConsumeVarint(data)
	case protowire.BytesType:
		r.body, n = protowire.ConsumeBytes(data)
	case protowire.Fixed64Type:
		r.bits, n = protowire.ConsumeFixed64(data)
	case protowire.Fixed32Type:
		var bits uint32
		bits, n = protowire.ConsumeFixed32(data)
		r.bits = uint64(bits)
	case protowire.StartGroupType:
		r.body, n = protowire.ConsumeGroup(r.number, data)
	}
	if n < 0 {
		r.number = 0
		return nil
	}
	return data[n:]
}

// pair reads fields 1 and 2, which are all that a map entry, an Any or a time has.
func pair(data []byte) (first, second record) {
	for len(data) > 0 {
		var r record
		if data = r.read(data); r.number == 1 && first.number == 0 {
			first = r
		} else if r.number == 2 && second.number == 0 {
			second = r
		}
	}
	return first, second
}

// writer builds the binary form of a message.
type writer struct{ out []byte }

func (w *writer) tag(number protowire.Number, wire protowire.Type) {
	if number < 16 {
		w.out = append(w.out, byte(number)<<3|byte(wire))
		return
	}
	w.out = protowire.AppendTag(w.out, number, wire)
}

func (w *writer) bits(number protowire.Number, wire protowire.Type, bits uint64) {
	w.tag(number, wire)
	switch wire {
	case protowire.Fixed32Type:
		w.out = protowire.AppendFixed32(w.out, uint32(bits))
	case protowire.Fixed64Type:
		w.out = protowire.AppendFixed64(w.out, bits)
	default:
		w.out = protowire.AppendVarint(w.out, bits)
	}
}

func (w *writer) bytes(number protowire.Number, body []byte) {
	w.tag(number, protowire.BytesType)
	w.out = protowire.AppendBytes(w.out, body)
}

// begin starts a field of unknown length, and returns what end needs to finish it.
func (w *writer) begin(number protowire.Number) int {
	w.tag(number, protowire.BytesType)
	w.out = append(w.out, 0)
	return len(w.out)
}

func (w *writer) end(start int) {
	size := len(w.out) - start
	if extra := protowire.SizeVarint(uint64(size)) - 1; extra > 0 {
		w.out = append(w.out, make([]byte, extra)...)
		copy(w.out[start+extra:], w.out[start:])
	}
	protowire.AppendVarint(w.out[:start-1], uint64(size))
}
