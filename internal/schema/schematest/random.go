package schematest

import (
	"math"
	"math/rand/v2"
	"strings"
	"time"

	"buf.build/go/protovalidate"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/anypb"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/fieldmaskpb"
	"google.golang.org/protobuf/types/known/structpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/connect-agent/connect-agent/internal/shape"
)

var (
	texts = []string{
		"", "a", "foo", "bar", "Blue", "abc123", "ſK", "日本語", "😀😀😀", "a\rb", "line\n", `{"a":1}`, "null", "7",
		"a@b", "a..b@example.com", "example.com.", "192.0.2.1", "2001:db8::1", "fe80::1%en0", "192.0.2.0/24",
		"2001:db8::/32", "example.com:80", "https://example.com/a?b#c", "a:", "a.b.C", ".a.b.C",
		"8B208305-00e8-4460-a440-5e0dcd83bb0a", "8b20830500e84460a4405e0dcd83bb0a", "01ARZ3NDEKTSV4RRFFQ69G5FAV",
		"abcd", "0123456789abcdef",
	}
	integers = []int64{0, 1, -1, 2, 7, 100, math.MaxInt32, math.MinInt32, 1<<53 + 1, math.MaxInt64, math.MinInt64}
	floats   = []float64{0, 0.1, -2.5, 1, 1e21, 1e-9, math.MaxFloat32}
	free     = []any{nil, "text", "[1]", 1.5, true, []any{"a", nil}, map[string]any{"k": map[string]any{"n": "2"}}}
)

// Generator makes messages whose values lie on and around the edges of their
// rules. Many are invalid.
type Generator struct {
	*rand.Rand
	// Output also sets what only a server sends: any field, NaN and unnamed enum numbers.
	Output bool
}

// Message returns a random message of the shape.
func (g Generator) Message(m *shape.Message) proto.Message {
	message := m.Type.New()
	g.fill(message, m, 0)
	return message.Interface()
}

func (g Generator) fill(message protoreflect.Message, m *shape.Message, depth int) {
	if sample := g.wellKnown(m); sample != nil {
		assign(message, sample)
		return
	}
	// Sparse enough to stay small, however wide and recursive the type.
	chance := min(0.8, 12/float64((len(m.Fields)+1)*(depth+1)))
	for _, f := range m.Fields {
		skip := !f.Required && g.Float64() > chance || f.Message != nil && g.IntN(depth+1) > 1
		if skip || !g.Output && !f.InInput() {
			continue
		}
		rules, _ := protovalidate.ResolveFieldRules(f.Desc)
		edges := leaves(rules.ProtoReflect(), nil)
		switch {
		case f.Desc.IsMap():
			entries := message.Mutable(f.Desc).Map()
			for range g.IntN(4) {
				entries.Set(g.scalar(f.Desc.MapKey(), edges).MapKey(), g.value(f, entries.NewValue(), edges, depth))
			}
		case f.Desc.IsList():
			list := message.Mutable(f.Desc).List()
			for range g.IntN(5) {
				list.Append(g.value(f, list.NewElement(), edges, depth))
			}
		default:
			message.Set(f.Desc, g.value(f, message.NewField(f.Desc), edges, depth))
		}
	}
}

func (g Generator) value(f *shape.Field, blank protoreflect.Value, edges []any, depth int) protoreflect.Value {
	if f.Message == nil {
		return g.scalar(f.Value(), edges)
	}
	edge, _ := pick(g, append(edges, nil)).(protoreflect.Message)
	switch {
	case f.Message.Form == shape.Wrapper:
		inner := f.Message.Fields[0].Desc
		blank.Message().Set(inner, g.scalar(inner, edges))
	case edge != nil && edge.Descriptor().FullName() == f.Message.Desc.FullName():
		assign(blank.Message(), edge.Interface())
	default:
		g.fill(blank.Message(), f.Message, depth+1)
	}
	return blank
}

func (g Generator) scalar(field protoreflect.FieldDescriptor, edges []any) protoreflect.Value {
	text, integer, float := pick(g, texts), pick(g, integers), pick(g, floats)
	if g.Output && g.IntN(4) == 0 {
		float = pick(g, []float64{math.NaN(), math.Inf(1), math.Inf(-1)})
	}
	step := int64(g.IntN(3) - 1)
	switch edge := pick(g, append(edges, nil)).(type) {
	case string:
		text = pick(g, []string{edge, edge + text, text + edge})
	case int64:
		integer = edge + step
		text = pick(g, []string{text, strings.Repeat(pick(g, []string{"a", "😀"}), int(min(max(integer, 0), 300)))})
	case float64:
		if !math.IsNaN(edge) && !math.IsInf(edge, 0) {
			float = edge + float64(step)/4
		}
	}
	switch field.Kind() {
	case protoreflect.BoolKind:
		return protoreflect.ValueOf(g.IntN(2) == 0)
	case protoreflect.StringKind:
		return protoreflect.ValueOf(strings.ToValidUTF8(text, "?"))
	case protoreflect.BytesKind:
		return protoreflect.ValueOf([]byte(text))
	case protoreflect.FloatKind:
		return protoreflect.ValueOf(float32(float))
	case protoreflect.DoubleKind:
		return protoreflect.ValueOf(float)
	case protoreflect.EnumKind:
		values := field.Enum().Values()
		if g.Output && g.IntN(4) == 0 && !field.Enum().IsClosed() {
			return protoreflect.ValueOfEnum(4242)
		}
		return protoreflect.ValueOfEnum(values.Get(g.IntN(values.Len())).Number())
	case protoreflect.Int32Kind, protoreflect.Sint32Kind, protoreflect.Sfixed32Kind:
		return protoreflect.ValueOf(int32(integer))
	case protoreflect.Uint32Kind, protoreflect.Fixed32Kind:
		return protoreflect.ValueOf(uint32(integer))
	case protoreflect.Uint64Kind, protoreflect.Fixed64Kind:
		return protoreflect.ValueOf(uint64(integer))
	}
	return protoreflect.ValueOf(integer)
}

func (g Generator) wellKnown(m *shape.Message) proto.Message {
	value := func() *structpb.Value { return must(structpb.NewValue(pick(g, free))) }
	switch m.Form {
	case shape.Timestamp:
		return timestamppb.New(time.Unix(g.Int64N(1<<32), g.Int64N(2)*1000))
	case shape.Duration:
		return durationpb.New(time.Duration(g.Int64N(1e10) - 1e9))
	case shape.FieldMask:
		return &fieldmaskpb.FieldMask{Paths: []string{pick(g, []string{"a", "author", "name"}), "one_text.b"}[:1+g.IntN(2)]}
	case shape.Value:
		return value()
	case shape.ListValue:
		return &structpb.ListValue{Values: []*structpb.Value{value(), value()}}
	case shape.Struct:
		return &structpb.Struct{Fields: map[string]*structpb.Value{pick(g, texts): value()}}
	case shape.Any:
		if g.Output && g.IntN(2) == 0 {
			return &anypb.Any{TypeUrl: "type.googleapis.com/unknown.Type", Value: []byte{8, 1}}
		}
		return must(anypb.New(durationpb.New(time.Second)))
	}
	return nil
}

// leaves collects the values in a field's rules, with numbers and bytes widened.
func leaves(rules protoreflect.Message, found []any) []any {
	add := func(v protoreflect.Value) {
		switch x := v.Interface().(type) {
		case int32, int64:
			found = append(found, v.Int())
		case uint32, uint64:
			found = append(found, int64(v.Uint()))
		case float32, float64:
			found = append(found, v.Float())
		case []byte:
			found = append(found, string(x))
		case string:
			found = append(found, x)
		case protoreflect.Message:
			found = leaves(x, append(found, x))
		}
	}
	fields := rules.Descriptor().Fields()
	for i := range fields.Len() {
		switch field := fields.Get(i); {
		case !rules.Has(field):
		case field.IsList():
			for j := range rules.Get(field).List().Len() {
				add(rules.Get(field).List().Get(j))
			}
		default:
			add(rules.Get(field))
		}
	}
	return found
}

// assign copies between two messages of one name, generated or dynamic.
func assign(to protoreflect.Message, from proto.Message) {
	if err := proto.Unmarshal(must(proto.Marshal(from)), to.Interface()); err != nil {
		panic(err)
	}
}

func pick[T any](g Generator, from []T) T { return from[g.IntN(len(from))] }

// must is for calls on this package's own constants, which cannot fail.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
