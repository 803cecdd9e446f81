package codec

import (
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/connect-agent/connect-agent/internal/shape"
)

// plan is a shape laid out for transcoding, so that no descriptor is consulted per value.
type plan struct {
	*shape.Message
	fields []field
	// byName has every name that a field answers to, whoever may send it.
	byName map[string]*field
	// spelled are the demanded fields whose absence only the JSON shows.
	spelled []*field
}

type field struct {
	*shape.Field
	// value describes the field's value, a list's item or a map's entry.
	value
	index int
	// label is the field's name as an object key, with its colon.
	label string
	// zero is the JSON of the field when it is unset, and empty if it has presence.
	zero string
	// preset is the binary form of a declared default, which a handler reads when the field is unset.
	preset []byte
	list   bool
	rivals []*field // the members of its oneof
	// key and item are the parts of a map's entry.
	key, item *value
}

// value says how one value is written in the binary form.
type value struct {
	kind   protoreflect.Kind
	number protowire.Number
	wire   protowire.Type
	enum   *enum
	shape  *shape.Message
}

func planOf(m *shape.Message) *plan {
	if p, ok := m.Plan.Load().(*plan); ok {
		return p
	}
	p := newPlan(m)
	m.Plan.Store(p)
	return p
}

func newPlan(m *shape.Message) *plan {
	p := &plan{Message: m, fields: make([]field, len(m.Fields)), byName: map[string]*field{}}
	for i, sf := range m.Fields {
		f := &p.fields[i]
		*f = field{Field: sf, value: *newValue(sf.Desc, sf.Message), index: i, label: `"` + sf.Name + `":`, list: sf.Desc.IsList()}
		switch {
		case sf.Desc.IsMap():
			f.key, f.item, f.zero = newValue(sf.Desc.MapKey(), nil), newValue(sf.Desc.MapValue(), sf.Message), "{}"
		case f.list:
			f.zero = "[]"
		case !sf.Desc.HasPresence():
			f.zero = zeroJSON(&f.value)
		case sf.Desc.HasDefault() && sf.Oneof() == nil:
			msg := m.Type.New()
			msg.Set(sf.Desc, sf.Desc.Default())
			f.preset, _ = marshal.Marshal(msg.Interface()) // One scalar always marshals.
		}
		if oneof := sf.Oneof(); oneof != nil {
			for j := range oneof.Fields().Len() {
				f.rivals = append(f.rivals, &p.fields[oneof.Fields().Get(j).Index()])
			}
		}
		if sf.Demanded() && sf.ZeroIsAnswer() {
			p.spelled = append(p.spelled, f)
		}
		p.byName[sf.Desc.JSONName()], p.byName[sf.Desc.TextName()] = f, f
	}
	// The name in the schema wins over another field's JSON name.
	for i := range p.fields {
		p.byName[p.fields[i].Name] = &p.fields[i]
	}
	return p
}

func (p *plan) byNumber(number protowire.Number) *field {
	if i := int(number) - 1; i < len(p.fields) && p.fields[i].number == number {
		return &p.fields[i]
	}
	if desc := p.Desc.Fields().ByNumber(number); desc != nil {
		return &p.fields[desc.Index()]
	}
	return nil
}

func newValue(desc protoreflect.FieldDescriptor, m *shape.Message) *value {
	v := &value{kind: desc.Kind(), number: desc.Number(), shape: m}
	switch v.kind {
	case protoreflect.EnumKind:
		v.enum = newEnum(desc.Enum())
	case protoreflect.Fixed32Kind, protoreflect.Sfixed32Kind, protoreflect.FloatKind:
		v.wire = protowire.Fixed32Type
	case protoreflect.Fixed64Kind, protoreflect.Sfixed64Kind, protoreflect.DoubleKind:
		v.wire = protowire.Fixed64Type
	case protoreflect.StringKind, protoreflect.BytesKind, protoreflect.MessageKind:
		v.wire = protowire.BytesType
	case protoreflect.GroupKind:
		v.wire = protowire.StartGroupType
	}
	return v
}

// wrapped reports whether a whole request or result of this type stands under
// the key "value", because a tool's arguments and result are always objects.
func wrapped(m *shape.Message) bool { return m.Form != shape.Object }
