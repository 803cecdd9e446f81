package codec

import (
	"bytes"
	"math"
	"strconv"
	"strings"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/connect-agent/connect-agent/internal/shape"
)

// The fields of google.protobuf.Value.
const (
	valueNull = iota + 1
	valueNumber
	valueString
	valueBool
	valueStruct
	valueList
)

// valueText reads a Value from a string that holds its JSON.
func (d *decoder) valueText(t token) {
	mark := d.Len()
	d.embedded(t, d.freeValue)
	if d.Len() > mark && d.found[mark].Path == "" {
		d.found[mark].Message += ` (this string must hold JSON, so text needs quotes of its own: "\"text\"")`
	}
}

// freeValue writes the fields of a Value.
func (d *decoder) freeValue(t token) {
	switch t.kind {
	case 'n':
		d.bits(valueNull, protowire.VarintType, 0)
	case '0':
		d.bits(valueNumber, protowire.Fixed64Type, math.Float64bits(d.freeNumber(t)))
	case '"':
		d.bytes(valueString, t.text)
	case 't', 'f':
		d.bits(valueBool, protowire.VarintType, protowire.EncodeBool(t.kind == 't'))
	case '{':
		start := d.begin(valueStruct)
		d.freeObject()
		d.end(start)
	case '[':
		start := d.begin(valueList)
		d.freeList()
		d.end(start)
	}
}

// freeNumber refuses an integer that a Value's double would change, since it is probably an id.
func (d *decoder) freeNumber(t token) float64 {
	mark := d.Len()
	f := d.float(t, 64)
	if math.Abs(f) < 1<<53 || d.Len() > mark {
		return f
	}
	text := string(t.text)
	if !strings.ContainsAny(text, ".eE") && text != strconv.FormatFloat(f, 'f', 0, 64) && text != strconv.FormatFloat(f, 'f', -1, 64) {
		d.Add("", "%s would be rounded in a free-form value; send it as a string", d.show(t))
	}
	return f
}

func (d *decoder) freeObject() {
	var seen keySet
	for key := d.read(); key.kind != 0; key = d.read() {
		mark := d.Len()
		if !seen.add(key.text) {
			d.Add("", givenTwice)
		}
		entry := d.begin(1)
		d.bytes(1, key.text)
		value := d.begin(2)
		d.freeValue(d.next())
		d.end(value)
		d.end(entry)
		if d.Len() > mark {
			d.Under(mark, keyStep(key.text, protoreflect.StringKind))
		}
	}
}

func (d *decoder) freeList() {
	d.items(func(item token) {
		start := d.begin(1)
		d.freeValue(item)
		d.end(start)
	})
}

// any writes the fields of an Any whose object has been opened. The type may
// come last, so the object is read once to find it and again for the rest.
func (d *decoder) any(set *shape.Set) {
	from, values, mark := d.src.json.InputOffset()-1, d.values, d.Len()
	url, empty := d.typeURL()
	if empty || d.Len() > mark || d.stopped {
		return
	}
	m := set.ByURL(string(url))
	switch {
	case len(url) == 0:
		d.Add("", `needs "@type", like "type.googleapis.com/package.Message"`)
		return
	case m == nil:
		d.Add("", `"@type" names a type that this server does not know: %s`, Quote(url[bytes.LastIndexByte(url, '/')+1:]))
		return
	}
	d.bytes(1, url)
	start := d.begin(2)
	d.values = values
	d.embedded(token{text: d.src.data[from:d.src.json.InputOffset()]}, func(token) { d.packed(m) })
	if d.Len() > mark || d.stopped {
		return
	}
	// These bytes reach the handler as they are, so equal messages must give equal bytes.
	msg, err := m.Unmarshal(d.out[start:])
	if err == nil {
		d.out, err = marshal.MarshalAppend(d.out[:start], msg)
	}
	if err != nil {
		d.stop("%v", shape.ErrMalformed)
		return
	}
	d.end(start)
}

func (d *decoder) typeURL() (url []byte, empty bool) {
	empty = true
	found := false
	for key := d.read(); key.kind != 0; key = d.read() {
		empty = false
		mark := d.Len()
		switch t := d.next(); {
		case string(key.text) != "@type":
			d.skip(t)
		case found:
			d.Add("", givenTwice)
			d.skip(t)
		case t.kind != '"':
			d.refuse(t, "a type URL")
		default:
			url, found = t.text, true
		}
		if d.Len() > mark {
			d.Under(mark, keyPath(key.text))
		}
	}
	return url, empty
}

// packed reads what an Any holds: the message's fields, or a well-known type under "value".
func (d *decoder) packed(m *shape.Message) {
	if m.Form == shape.Object && m.Desc.FullName() != "google.protobuf.Empty" {
		d.object(planOf(m), inputFieldsAndType)
		return
	}
	mark := d.Len()
	given := d.members([]string{"value", "@type"}, func(name string, t token) {
		if name == "value" {
			d.message(t, m)
		}
	})
	if given < 2 && m.Form != shape.Object && d.Len() == mark {
		d.Add("value", "value is required")
	}
}
