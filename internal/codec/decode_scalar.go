package codec

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"math"
	"strconv"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// scalar writes a value that is not a message, with its tag.
func (d *decoder) scalar(t token, v *value) {
	switch v.kind {
	case protoreflect.StringKind:
		if t.kind != '"' {
			d.refuse(t, "a string")
			return
		}
		d.bytes(v.number, t.text)
	case protoreflect.BytesKind:
		d.base64(t, v)
	case protoreflect.BoolKind:
		d.boolean(t, v)
	case protoreflect.EnumKind:
		number, ok := v.enum.parse(t)
		if !ok {
			d.Add("", "%s is not a valid value; %s", d.show(t), v.enum.advice(t))
			d.skip(t)
		}
		d.bits(v.number, v.wire, uint64(number))
	case protoreflect.FloatKind:
		d.bits(v.number, v.wire, uint64(math.Float32bits(float32(d.float(t, 32)))))
	case protoreflect.DoubleKind:
		d.bits(v.number, v.wire, math.Float64bits(d.float(t, 64)))
	default:
		d.integer(t, v)
	}
}

func (d *decoder) boolean(t token, v *value) {
	switch {
	case t.kind == 't' || t.kind == '"' && bytes.EqualFold(t.text, []byte("true")):
		d.bits(v.number, v.wire, 1)
	case t.kind == 'f' || t.kind == '"' && bytes.EqualFold(t.text, []byte("false")):
		d.bits(v.number, v.wire, 0)
	default:
		d.refuse(t, "true or false")
	}
}

func (d *decoder) base64(t token, v *value) {
	encoding := base64.RawStdEncoding
	if bytes.ContainsAny(t.text, "-_") {
		encoding = base64.RawURLEncoding
	}
	start := d.begin(v.number)
	out, err := encoding.AppendDecode(d.out, bytes.TrimRight(t.text, "=\r\n"))
	if t.kind != '"' || err != nil {
		d.refuse(t, "a base64 string")
		return
	}
	d.out = out
	d.end(start)
}

func (d *decoder) float(t token, size int) float64 {
	if _, ok := splitNumber(t.text); !ok && string(t.text) != "Infinity" && string(t.text) != "-Infinity" {
		d.refuse(t, numberWanted(t, "a number"))
		return 0
	}
	f, err := strconv.ParseFloat(string(t.text), size)
	if err != nil {
		d.Add("", "%s is too large for a %d-bit number", d.show(t), size)
	}
	return f
}

func (d *decoder) integer(t token, v *value) {
	var below, above uint64
	switch v.kind {
	case protoreflect.Int32Kind, protoreflect.Sint32Kind, protoreflect.Sfixed32Kind:
		below, above = -math.MinInt32, math.MaxInt32
	case protoreflect.Int64Kind, protoreflect.Sint64Kind, protoreflect.Sfixed64Kind:
		below, above = -math.MinInt64, math.MaxInt64
	case protoreflect.Uint32Kind, protoreflect.Fixed32Kind:
		above = math.MaxUint32
	default:
		above = math.MaxUint64
	}
	bits, ok := parseInteger(t.text, below, above)
	if !ok {
		d.refuse(t, numberWanted(t, fmt.Sprintf("a whole number from %d to %d", int64(-below), above)))
		return
	}
	if v.kind == protoreflect.Sint32Kind || v.kind == protoreflect.Sint64Kind {
		bits = protowire.EncodeZigZag(int64(bits))
	}
	d.bits(v.number, v.wire, bits)
}

func numberWanted(t token, want string) string {
	if t.kind == '0' && len(t.text) > maxNumberSize {
		return fmt.Sprintf("%s within the limit of %d characters", want, maxNumberSize)
	}
	return want
}
