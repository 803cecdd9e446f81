package codec

import (
	"encoding/base64"
	"encoding/json/jsontext"
	"errors"
	"math"
	"strconv"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/connect-agent/connect-agent/internal/shape"
)

func zeroJSON(v *value) string {
	e := encoder{end: math.MaxInt}
	e.value(&record{}, v)
	return string(e.out)
}

func (e *encoder) value(r *record, v *value) {
	switch v.kind {
	case protoreflect.StringKind:
		e.string(r.body)
	case protoreflect.MessageKind, protoreflect.GroupKind:
		e.message(r.body, v.shape)
	case protoreflect.BoolKind:
		e.out = strconv.AppendBool(e.out, r.bits != 0)
	case protoreflect.EnumKind:
		e.enum(protoreflect.EnumNumber(r.bits), v.enum)
	case protoreflect.Int32Kind, protoreflect.Sfixed32Kind:
		e.out = strconv.AppendInt(e.out, int64(int32(r.bits)), 10)
	case protoreflect.Sint32Kind:
		e.out = strconv.AppendInt(e.out, protowire.DecodeZigZag(r.bits), 10)
	case protoreflect.Uint32Kind, protoreflect.Fixed32Kind:
		e.out = strconv.AppendUint(e.out, r.bits, 10)
	case protoreflect.Int64Kind, protoreflect.Sfixed64Kind:
		e.out = append(strconv.AppendInt(append(e.out, '"'), int64(r.bits), 10), '"')
	case protoreflect.Sint64Kind:
		e.out = append(strconv.AppendInt(append(e.out, '"'), protowire.DecodeZigZag(r.bits), 10), '"')
	case protoreflect.Uint64Kind, protoreflect.Fixed64Kind:
		e.out = append(strconv.AppendUint(append(e.out, '"'), r.bits, 10), '"')
	case protoreflect.FloatKind:
		e.float(float64(math.Float32frombits(uint32(r.bits))), 32)
	case protoreflect.DoubleKind:
		e.float(math.Float64frombits(r.bits), 64)
	case protoreflect.BytesKind:
		if e.fits(len(r.body)) {
			e.out = append(base64.StdEncoding.AppendEncode(append(e.out, '"'), r.body), '"')
		}
	}
}

func (e *encoder) string(text []byte) {
	if !e.fits(len(text)) {
		return
	}
	var err error
	if e.out, err = jsontext.AppendQuote(e.out, text); err != nil {
		e.fail(errors.New("a string is not valid UTF-8"))
	}
}

func (e *encoder) enum(number protoreflect.EnumNumber, values *enum) {
	switch name, known := values.byNumber[number]; {
	case values.null:
		e.out = append(e.out, "null"...)
	case known:
		e.out = append(append(append(e.out, '"'), name...), '"')
	default:
		e.out = strconv.AppendInt(e.out, int64(number), 10)
	}
}

func (e *encoder) float(f float64, size int) {
	switch {
	case math.IsNaN(f):
		e.out = append(e.out, `"NaN"`...)
	case math.IsInf(f, 1):
		e.out = append(e.out, `"Infinity"`...)
	case math.IsInf(f, -1):
		e.out = append(e.out, `"-Infinity"`...)
	default:
		e.out = jsontext.AppendFloat(e.out, f, size)
	}
}

func (e *encoder) message(data []byte, m *shape.Message) {
	if !e.fits(0) {
		return
	}
	switch p := planOf(m); m.Form {
	case shape.Object:
		e.out = append(e.out, '{')
		e.members(data, p)
		e.close('}')
	case shape.Timestamp:
		seconds, nanos := pair(data)
		e.out, e.err = appendTimestamp(e.out, int64(seconds.bits), int64(int32(nanos.bits)))
	case shape.Duration:
		seconds, nanos := pair(data)
		e.out, e.err = appendDuration(e.out, int64(seconds.bits), int64(int32(nanos.bits)))
	case shape.Wrapper:
		value, _ := pair(firstField(data, p))
		e.value(&value, &p.fields[0].value)
	case shape.Struct, shape.ListValue:
		e.field(firstField(data, p), &p.fields[0])
	case shape.Value:
		e.freeValue(data, p)
	case shape.FieldMask:
		e.fieldMask(firstField(data, p))
	case shape.Any:
		e.any(data, m.Set)
	}
}

// firstField returns the records of a message that has one field.
func firstField(data []byte, p *plan) []byte {
	var runs [1]run
	findRuns(data, p, runs[:])
	return data[runs[0].start:runs[0].end]
}

func (e *encoder) freeValue(data []byte, p *plan) {
	var r record
	if len(data) > 0 {
		r.read(data)
	}
	if r.number < valueNull || r.number > valueList || r.wire != p.byNumber(r.number).wire {
		r = record{number: valueNull} // A Value with nothing set, as a nil one in a map is.
	}
	if f := math.Float64frombits(r.bits); r.number == valueNumber && (math.IsNaN(f) || math.IsInf(f, 0)) {
		e.fail(errors.New("a Value holds a number that JSON cannot express"))
	}
	e.value(&r, &p.byNumber(r.number).value)
}

func (e *encoder) fieldMask(records []byte) {
	var text []byte
	for r := (record{}); len(records) > 0; {
		if records = r.read(records); len(text) > 0 {
			text = append(text, ',')
		}
		if e.review {
			text = append(text, r.body...) // In camelCase, the keys my_key and myKey would look alike.
		} else {
			text = appendMaskPath(text, string(r.body))
		}
	}
	e.string(text)
}

func (e *encoder) any(data []byte, set *shape.Set) {
	url, packed := pair(data)
	e.out = append(e.out, '{')
	defer e.close('}')
	if len(url.body) == 0 {
		return
	}
	e.out = append(e.out, `"@type":`...)
	e.string(url.body)
	e.out = append(e.out, ',')
	// Anyone may have written the packed bytes, so they are put into Marshal's order first.
	msg, m, err := set.Unpack(string(url.body), packed.body, math.MaxInt)
	if err == nil {
		data, err = marshal.Marshal(msg.Interface())
	}
	switch {
	case err != nil && e.review:
		e.fail(err) // An approver must see all that will run.
	case err != nil:
	case m.Form == shape.Object:
		e.members(data, planOf(m))
	default:
		e.out = append(e.out, `"value":`...)
		e.message(data, m)
	}
}
