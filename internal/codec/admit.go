package codec

import (
	"cmp"
	"errors"
	"math"
	"unicode/utf8"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/connect-agent/connect-agent/internal/shape"
)

// Admit is [Decode] for an input that is already a message, generated or
// dynamic. It returns a private copy of type m.Type without its OutputOnly
// fields. It refuses with an [*Error] what Decode would never produce, except
// that Bound fields may be set. A message of another type is a plain error.
func Admit(msg proto.Message, m *shape.Message, l Limits) (proto.Message, error) {
	if err := checkType(msg, m); err != nil {
		return nil, err
	}
	g := gate{Report: NewReport(l), values: 1}
	g.message(msg.ProtoReflect(), m, 0)
	if err := g.Err(); err != nil {
		return nil, err
	}
	private, err := copyAs(msg, m)
	if err == nil && g.rewrite {
		prune(private.ProtoReflect(), m, func(f *shape.Field) bool { return !f.OutputOnly })
	}
	return private, err
}

// AdmitBinary is [Admit] for a message in binary form, whose type has this name.
func AdmitBinary(name string, data []byte, m *shape.Message, l Limits) (proto.Message, error) {
	report := NewReport(l)
	if want := m.Desc.FullName(); name != string(want) {
		report.Add("", "the input is a %s, and must be a %s", Quote(name), want)
		return nil, report.Err()
	}
	// A map entry is one value and three records.
	switch msg, err := m.Read(data, 3*min(report.limits.Values, math.MaxInt/3)); {
	case err == nil:
		return Admit(msg, m, l)
	case errors.Is(err, shape.ErrTooMany):
		report.tooMany()
	case errors.Is(err, shape.ErrTooDeep):
		report.tooDeep()
	default:
		report.Add("", "the bytes are not a message of the type")
	}
	return nil, report.Err()
}

func copyAs(msg proto.Message, m *shape.Message) (proto.Message, error) {
	if source := msg.ProtoReflect(); source.Type() == m.Type && source.IsValid() {
		return proto.Clone(msg), nil
	}
	data, err := marshal.Marshal(msg)
	if err != nil {
		return nil, err
	}
	return m.Unmarshal(data)
}

// gate checks a message, counting levels and values as its JSON has them.
type gate struct {
	Report
	values int
	// enclosing counts the Any values that the walk is inside, and budget the bytes that the outermost may still unpack.
	enclosing, budget int
	// rewrite is set if there is a field to drop or an Any to put in order.
	rewrite bool
}

// count adds a value, and reports whether the walk may go on.
func (g *gate) count() bool {
	if g.values++; g.values > g.limits.Values {
		g.tooMany()
	}
	return !g.stopped
}

// allows reports whether the walk may go on at this depth.
func (g *gate) allows(depth int) bool {
	if depth > g.limits.Depth {
		g.tooDeep()
	}
	return !g.stopped
}

func (g *gate) message(msg protoreflect.Message, m *shape.Message, depth int) {
	if len(msg.GetUnknown()) > 0 {
		g.Add("", "has fields that this server does not know")
	}
	switch m.Form {
	case shape.Any:
		g.any(msg, m.Set, depth)
		return
	case shape.Timestamp, shape.Duration:
		g.time(msg, m)
		return
	case shape.Object:
		if depth++; !g.allows(depth) {
			return
		}
	case shape.Value:
		number := msg.Get(m.Fields[valueNumber-1].In(msg)).Float()
		if msg.WhichOneof(msg.Descriptor().Oneofs().Get(0)) == nil || math.IsInf(number, 0) {
			g.Add("", "is not a value that JSON can express")
		}
	}
	msg.Range(func(desc protoreflect.FieldDescriptor, value protoreflect.Value) bool {
		mark, f := g.Len(), m.Field(desc)
		switch {
		case f == nil || f.Hidden:
			g.Add("", "unknown field")
		case f.OutputOnly:
			g.rewrite = true
		default:
			g.field(value, f, m.Form, depth)
		}
		if g.Len() > mark && m.Form == shape.Object {
			g.Under(mark, desc.TextName())
		}
		return !g.stopped
	})
}

// field checks a field of a message of the given form. In a well-known type it is no JSON value of its own.
func (g *gate) field(value protoreflect.Value, f *shape.Field, parent shape.Form, depth int) {
	repeated := f.Desc.Cardinality() == protoreflect.Repeated
	if repeated && parent != shape.FieldMask {
		depth++
	}
	if !g.allows(depth) || parent == shape.Object && !g.count() {
		return
	}
	desc, textKeys := f.Value(), f.Desc.IsMap() && f.Desc.MapKey().Kind() == protoreflect.StringKind
	for key, item := range f.Items(value) {
		if repeated && !g.count() {
			return
		}
		mark := g.Len()
		if textKeys && !utf8.ValidString(key.String()) {
			g.Add("", "the key is not valid UTF-8")
		}
		if f.Message != nil {
			g.message(item.Message(), f.Message, depth)
		} else {
			g.scalar(item, desc)
		}
		if g.Len() > mark {
			g.Under(mark, Subscript(key))
		}
		if g.stopped {
			return
		}
	}
}

func (g *gate) scalar(value protoreflect.Value, desc protoreflect.FieldDescriptor) {
	switch desc.Kind() {
	case protoreflect.StringKind:
		if !utf8.ValidString(value.String()) {
			g.Add("", "is not valid UTF-8")
		}
	case protoreflect.FloatKind, protoreflect.DoubleKind:
		if math.IsNaN(value.Float()) {
			g.Add("", "expected a number, got NaN")
		}
	case protoreflect.EnumKind:
		if desc.Enum().Values().ByNumber(value.Enum()) == nil {
			g.Add("", "%d is not a valid value; %s", value.Enum(), newEnum(desc.Enum()).advice(token{}))
		}
	}
}

func (g *gate) time(msg protoreflect.Message, m *shape.Message) {
	valid := validTimestamp
	if m.Form == shape.Duration {
		valid = validDuration
	}
	if !valid(msg.Get(m.Fields[0].In(msg)).Int(), msg.Get(m.Fields[1].In(msg)).Int()) {
		g.Add("", "is out of range for a %s", m.Desc.Name())
	}
}

// recordsPerValue is the most binary records that one JSON value takes: a time in a map takes five.
const recordsPerValue = 5

func (g *gate) any(packed protoreflect.Message, set *shape.Set, depth int) {
	url, data := shape.AnyParts(packed)
	if !g.allows(depth+1) || url == "" && len(data) == 0 {
		return
	}
	g.rewrite = true
	if g.enclosing == 0 {
		g.budget = rereadBudget(len(data))
	}
	if g.budget -= len(data); g.budget < 0 {
		g.tooLayered()
		return
	}
	g.enclosing++
	defer func() { g.enclosing-- }()
	switch msg, m, err := set.Unpack(url, data, recordsPerValue*min(g.limits.Values-g.values+1, math.MaxInt/recordsPerValue)); {
	case errors.Is(err, shape.ErrTooDeep):
		g.tooDeep()
	case errors.Is(err, shape.ErrTooMany):
		g.tooMany()
	case err != nil || !utf8.ValidString(url):
		g.Add("", "%v: %s", cmp.Or(err, shape.ErrUnknownType), Quote(url))
	case m.Form == shape.Object:
		g.message(msg, m, depth)
	default:
		g.message(msg, m, depth+1)
	}
}
