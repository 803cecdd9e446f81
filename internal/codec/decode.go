package codec

import (
	"bytes"
	"fmt"
	"sync"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"github.com/connect-agent/connect-agent/internal/shape"
)

// Decode reads a model's arguments, written for dialect d, into a new message
// of type m.Type. Empty data and null mean {}. A mistake in the arguments is an
// [*Error]. A field that the model may not send is refused as an unknown one is.
func Decode(data []byte, m *shape.Message, d shape.Dialect, l Limits) (proto.Message, error) {
	return transcode(data, m, l, func(dec *decoder, t token) {
		dec.closed = d.Closed()
		dec.request(t, m)
	})
}

// DecodeBound sets the Bound fields of into from a JSON object that has a value
// for each of them and nothing else. After an error, into is unchanged.
func DecodeBound(data []byte, m *shape.Message, into proto.Message, l Limits) error {
	bound, err := transcode(data, m, l, func(dec *decoder, t token) {
		if t.kind != '{' {
			dec.refuse(t, "an object")
			return
		}
		dec.partial = true // A page writes protojson, which leaves out false and 0.
		dec.object(planOf(m), boundFields)
	})
	if err != nil {
		return err
	}
	wire, err := marshal.Marshal(bound)
	if err != nil {
		return err
	}
	target := into.ProtoReflect()
	for _, f := range m.Fields {
		if f.Bound {
			target.Clear(f.In(target))
		}
	}
	return proto.UnmarshalOptions{Merge: true, AllowPartial: true}.Unmarshal(wire, into)
}

// decoder turns JSON into the binary form, which proto.Unmarshal reads faster
// than reflection could set fields. Since that keeps the last of two values
// silently, the decoder must find every repetition itself.
type decoder struct {
	reader
	writer
	// closed is set where free-form values are strings that hold JSON.
	closed bool
	// partial is set where any field may be left out, as in the resource of an update.
	partial bool
	// update is the request whose update mask is being read, if one is.
	update *shape.Message
	// states is a stack, with a run for each object that is open.
	states []state
}

type state uint8

const (
	unmentioned state = iota
	absent
	present
)

const givenTwice = "given twice; send it once"

var decoders = sync.Pool{New: func() any { return new(decoder) }}

func transcode(data []byte, m *shape.Message, l Limits, root func(*decoder, token)) (proto.Message, error) {
	data = bytes.TrimPrefix(data, []byte("\ufeff"))
	if text := trimSpace(data); len(text) == 0 || string(text) == "null" {
		data = []byte("{}")
	}
	d := decoders.Get().(*decoder)
	*d = decoder{
		Report: NewReport(l), values: 1, reread: rereadBudget(len(data)), unescaped: d.unescaped[:0],
		writer: writer{d.out[:0]},
		states: d.states[:0],
	}
	defer func() {
		if cap(d.out)+cap(d.unescaped) <= maxPooled {
			decoders.Put(d)
		}
	}()
	d.within(data, func(t token) { root(d, t) })
	if err := d.Err(); err != nil {
		return nil, err
	}
	msg, err := m.Unmarshal(d.out)
	if err != nil {
		return nil, fmt.Errorf("decode %s: %w", m.Desc.FullName(), err)
	}
	return msg, nil
}

// request reads the arguments as a whole.
func (d *decoder) request(t token, m *shape.Message) {
	whole := field{shape: m}
	unwrap := func(_ string, t token) {
		if !d.isAbsent(t, &whole) {
			d.message(t, m)
		}
	}
	switch {
	case holdsJSON(t):
		// Quoted once too often, the arguments are still those of the dialect's schema.
		d.within(t.text, func(t token) { d.request(t, m) })
	case t.kind != '{':
		d.refuse(t, "an object")
	case wrapped(m):
		d.members([]string{"value"}, unwrap)
	case d.startsWith(`"`+shape.WholeKey+`"`) && planOf(m).byName[shape.WholeKey] == nil:
		d.members([]string{shape.WholeKey}, unwrap)
	default:
		d.object(planOf(m), inputFields)
	}
}

// keys says which keys an object may have.
type keys uint8

const (
	inputFields keys = iota
	inputFieldsAndType
	boundFields
)

func (k keys) accepts(f *shape.Field) bool {
	if k == boundFields {
		return f.Bound
	}
	return !f.Hidden && !f.Bound
}

// object reads the members of an object that has been opened.
func (d *decoder) object(p *plan, allowed keys) {
	base, start := len(d.states), d.Len()
	d.states = append(d.states, make([]state, len(p.fields))...)
	// If the stack grows, this run stays behind in the old array, where only this call looks for it.
	states := d.states[base:]
	expected := 0
	for key := d.read(); key.kind != 0; key = d.read() {
		var f *field
		if expected < len(p.fields) && p.fields[expected].Name == string(key.text) {
			f = &p.fields[expected]
		} else {
			f = p.byName[string(key.text)]
		}
		switch {
		case f != nil && allowed.accepts(f.Field):
			mark := d.Len()
			d.member(p, f, states)
			d.Under(mark, f.Name)
			expected = f.index + 1
		case allowed == inputFieldsAndType && string(key.text) == "@type":
			d.skip(d.next())
		default:
			d.unknown(key.text, fieldNames(p, allowed))
		}
	}
	if d.Len() == start {
		d.missing(p, allowed, states)
	}
	d.states = d.states[:base]
}

func (d *decoder) member(p *plan, f *field, states []state) {
	t := d.next()
	if states[f.index] != unmentioned {
		d.Add("", givenTwice)
		d.skip(t)
		return
	}
	states[f.index] = absent
	if f.OutputOnly || d.isAbsent(t, f) {
		d.skip(t)
		return
	}
	for _, rival := range f.rivals {
		if states[rival.index] == present {
			d.Add("", "cannot be set together with %s; send only one of them", rival.Name)
		}
	}
	states[f.index] = present
	partial, private := d.partial, d.private
	d.partial, d.private = partial || p.Update.IsResource(f.Field), private || f.Private()
	switch {
	case f.list || f.key != nil:
		d.collection(t, f)
	case p.Update != nil && p.Update.Mask == f.Field:
		d.update = p.Message
		d.value(t, &f.value)
		d.update = nil
	default:
		d.value(t, &f.value)
	}
	d.partial, d.private = partial, private
}

// isAbsent reports whether t is a way of leaving the field out.
func (d *decoder) isAbsent(t token, f *field) bool {
	null, blank := t.kind == 'n', t.kind == '"' && len(t.text) == 0
	switch {
	case !null && !blank:
		return false
	case f.list || f.key != nil:
		return null
	case f.enum != nil:
		return blank || d.closed || !f.enum.null
	case f.shape == nil:
		return null
	}
	switch f.shape.Form {
	case shape.Timestamp, shape.Duration:
		return true
	case shape.Value:
		return d.closed
	case shape.Wrapper, shape.FieldMask:
		return null
	}
	return null || d.closed
}

// missing reports the absent fields that validation could not tell from zero.
func (d *decoder) missing(p *plan, allowed keys, states []state) {
	if allowed == boundFields {
		for i, f := range p.Fields {
			if f.Bound && states[i] != present {
				d.Add(f.Name, "a bound value is required")
			}
		}
		return
	}
	for _, f := range p.spelled {
		if states[f.index] != present && !d.partial {
			d.Add(f.Name, "value is required")
		}
	}
}

// value writes one value with its tag.
func (d *decoder) value(t token, v *value) {
	switch {
	case v.shape == nil:
		d.scalar(t, v)
	case v.wire == protowire.StartGroupType:
		d.tag(v.number, protowire.StartGroupType)
		d.message(t, v.shape)
		d.tag(v.number, protowire.EndGroupType)
	default:
		start := d.begin(v.number)
		d.message(t, v.shape)
		d.end(start)
	}
}

// message writes the fields of a message, whatever its form.
func (d *decoder) message(t token, m *shape.Message) {
	switch m.Form {
	case shape.Timestamp:
		d.timestamp(t)
	case shape.Duration:
		d.duration(t)
	case shape.FieldMask:
		d.fieldMask(t)
	case shape.Wrapper:
		d.scalar(t, &planOf(m).fields[0].value)
	case shape.Value:
		if d.closed && t.kind == '"' {
			d.valueText(t)
		} else {
			d.freeValue(t)
		}
	default:
		d.container(t, m)
	}
}

func (d *decoder) container(t token, m *shape.Message) {
	switch {
	case holdsJSON(t):
		d.embedded(t, func(t token) { d.container(t, m) })
	case m.Form == shape.ListValue && t.kind == '[':
		d.freeList()
	case m.Form == shape.ListValue:
		d.refuse(t, "a list")
	case t.kind != '{':
		d.refuse(t, "an object")
	case m.Form == shape.Struct:
		d.freeObject()
	case m.Form == shape.Any:
		d.any(m.Set)
	default:
		d.object(planOf(m), inputFields)
	}
}

// holdsJSON reports whether t is a string that starts like an object or a list.
func holdsJSON(t token) bool {
	if t.kind != '"' {
		return false
	}
	text := trimSpace(t.text)
	return len(text) > 0 && (text[0] == '{' || text[0] == '[')
}

// embedded reads the JSON in a string. No schema describes it, so it is plain JSON in every dialect.
func (d *decoder) embedded(t token, read func(token)) {
	closed := d.closed
	d.closed = false
	d.within(t.text, read)
	d.closed = closed
}
