package codec_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"reflect"
	"strings"
	"sync"
	"testing"
	"unicode/utf8"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/known/anypb"

	"github.com/connect-agent/connect-agent/internal/codec"
	"github.com/connect-agent/connect-agent/internal/schema/schematest"
	"github.com/connect-agent/connect-agent/internal/shape"
	"github.com/connect-agent/connect-agent/internal/testpb/guarded"
	"github.com/connect-agent/connect-agent/internal/testpb/hazards"
)

// dynamicShape returns the shape of a second copy of a message's descriptor, which has no Go type.
func dynamicShape(t testing.TB, like proto.Message) *shape.Message {
	desc := like.ProtoReflect().Descriptor()
	file := must(protodesc.NewFile(protodesc.ToFileDescriptorProto(desc.ParentFile()), protoregistry.GlobalFiles))
	m := shapes.Of(file.Messages().ByName(desc.Name()))
	if m.Type == like.ProtoReflect().Type() {
		t.Fatal("the shape is not dynamic")
	}
	return m
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// twins pairs the generated and the dynamic shape of each message that has nothing unseen.
func twins(t testing.TB) (all [][2]*shape.Message) {
	for _, like := range []proto.Message{proto3, proto2, opaque} {
		all = append(all, [2]*shape.Message{shapeOf(like), dynamicShape(t, like)})
	}
	return all
}

func parseJSON(data []byte) (value any) {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	err := decoder.Decode(&value)
	return must(value, err)
}

// checkMessage holds a message that a model could send to every property of the codec.
func checkMessage(t *testing.T, msg proto.Message, m, twin *shape.Message) {
	t.Helper()
	data := must(codec.Encode(nil, msg, m, 0))
	wantEqual(t, must(codec.Decode(data, m, shape.MCP, codec.Limits{Values: 1 << 30, Depth: 99})), msg)
	wantEqual(t, must(codec.Admit(msg, m, codec.Limits{})), msg)
	other := must(codec.Admit(msg, twin, codec.Limits{}))
	if other.ProtoReflect().Descriptor() != twin.Desc || codec.Hash(other, twin) != codec.Hash(msg, m) {
		t.Fatalf("the twin of %v differs", msg)
	}
	if got := must(codec.Encode(nil, other, twin, 0)); !bytes.Equal(got, data) {
		t.Fatalf("the twin encodes as\n%s, not\n%s", got, data)
	}
	if _, err := codec.Encode(nil, msg, m, len(data)); err != nil {
		t.Fatalf("at the limit: %v", err)
	}
	if _, err := codec.Encode(nil, msg, m, len(data)-1); !errors.Is(err, codec.ErrTooLarge) {
		t.Fatalf("past the limit: %v", err)
	}
}

func TestRandomMessagesAgreeWithProtojson(t *testing.T) {
	random := schematest.Generator{Rand: rand.New(rand.NewPCG(1, 2))}
	reference := protojson.MarshalOptions{UseProtoNames: true, EmitDefaultValues: true}
	// protojson names a group by its type, and we by its field.
	groups := strings.NewReplacer(`"Header"`, `"header"`, `"Row"`, `"row"`)
	hashes := map[[32]byte]string{}
	for _, pair := range twins(t) {
		for i := range 40 {
			m, twin := pair[i%2], pair[1-i%2]
			msg := random.Message(m)
			checkMessage(t, msg, m, twin)
			wantEqual(t, must(codec.Decode(must(protojson.Marshal(msg)), m, shape.MCP, codec.Limits{})), msg)
			got, want := must(codec.Encode(nil, msg, m, 0)), groups.Replace(string(must(reference.Marshal(msg))))
			if a, b := parseJSON(got), parseJSON([]byte(want)); !reflect.DeepEqual(a, b) {
				t.Fatal(cmp.Diff(b, a))
			}
			if earlier, ok := hashes[codec.Hash(msg, m)]; ok && earlier != string(got) && proto.Size(msg) > 0 {
				t.Fatalf("one hash for %s and %s", earlier, got)
			}
			hashes[codec.Hash(msg, m)] = string(got)
		}
	}
}

func FuzzDecode(f *testing.F) {
	random := schematest.Generator{Rand: rand.New(rand.NewPCG(3, 4))}
	pairs := append(twins(f), [2]*shape.Message{shapeOf(deploy), dynamicShape(f, deploy)})
	for _, c := range hazards.Cases(f) {
		f.Add([]byte(c.Arguments), uint8(6))
	}
	for i := range 12 {
		// One field at a time, since the fuzzer gets nowhere in a large seed.
		m := pairs[i%3][0]
		random.Message(m).ProtoReflect().Range(func(field protoreflect.FieldDescriptor, value protoreflect.Value) bool {
			one := m.Type.New()
			if one.Set(field, value); proto.Size(one.Interface()) < 200 {
				f.Add(must(protojson.Marshal(one.Interface())), uint8(i%3*2))
			}
			return true
		})
	}
	f.Fuzz(func(t *testing.T, data []byte, choice uint8) {
		pair := pairs[int(choice/2)%len(pairs)]
		m, twin := pair[choice%2], pair[1-choice%2]
		limits := codec.Limits{Depth: 6, Values: 40}
		for _, dialect := range []shape.Dialect{shape.MCP, shape.Gemini} {
			got, err := codec.Decode(data, m, dialect, limits)
			if err != nil {
				if _, ok := errors.AsType[*codec.Error](err); !ok || !utf8.ValidString(err.Error()) {
					t.Fatalf("not an error for a model: %q", err)
				}
				continue
			}
			// What is stored after decoding must be admitted again, under the same limits.
			wantEqual(t, must(codec.Admit(got, m, limits)), got)
			checkMessage(t, got, m, twin)
			want := m.Type.New().Interface()
			if dialect == shape.MCP && (protojson.UnmarshalOptions{AllowPartial: true}).Unmarshal(data, want) == nil {
				wantEqual(t, got, must(codec.Admit(want, m, limits))) // Without its output-only fields.
			}
		}
	})
}

func FuzzScalars(f *testing.F) {
	for _, text := range []string{"1", "-1.50e3", "1.5s", "PT1H", "2027-03-01T09:00:00.1+02:00", "a.bC,d", "+/8=", "COLOR_RED"} {
		f.Add(text)
	}
	m := shapeOf(proto3)
	f.Fuzz(func(t *testing.T, text string) {
		for _, name := range []string{"one_int32", "one_uint64", "one_sint64", "one_float", "one_bytes", "color", "duration", "timestamp", "field_mask", "value"} {
			for _, value := range []string{text, `"` + text + `"`} {
				data, want := []byte(`{"`+name+`":`+value+`}`), m.Type.New().Interface()
				if got, err := codec.Decode(data, m, shape.MCP, codec.Limits{}); err == nil && protojson.Unmarshal(data, want) == nil {
					wantEqual(t, got, want)
				}
			}
		}
	})
}

// FuzzPacked gives the readers of the binary form whatever bytes an Any could hold.
func FuzzPacked(f *testing.F) {
	random := schematest.Generator{Rand: rand.New(rand.NewPCG(5, 6)), Output: true}
	pairs := append(twins(f), [2]*shape.Message{shapeOf(request)})
	for i := range 20 {
		data := must(proto.Marshal(random.Message(pairs[i%4][0])))
		f.Add(data[:min(len(data), 300)], uint8(i))
	}
	m := shapeOf(request)
	f.Fuzz(func(t *testing.T, data []byte, choice uint8) {
		msg := &guarded.Request{Detail: &anypb.Any{TypeUrl: typeURL + string(pairs[choice%4][0].Desc.FullName()), Value: data}}
		if admitted, err := codec.Admit(msg, m, codec.Limits{}); err == nil && !json.Valid(must(codec.Review(admitted, m))) {
			t.Fatal("the review is not JSON")
		}
		if shown, err := codec.Encode(nil, msg, m, 0); err == nil && !json.Valid(shown) {
			t.Fatalf("not JSON: %s", shown)
		}
	})
}

func TestConcurrentCallsShareNothing(t *testing.T) {
	var fresh shape.Set // So that shapes and plans are built while others read them.
	var group sync.WaitGroup
	for i := range 8 {
		group.Go(func() {
			m := fresh.Of(request.ProtoReflect().Descriptor())
			msg := everywhere(t, fmt.Sprintf(`{"name":"caller\n%d"}`, i))
			for range 20 {
				got, err := codec.Decode(must(codec.Encode(nil, msg, m, 0)), m, shape.MCP, codec.Limits{})
				if err != nil || !proto.Equal(got, msg) {
					t.Errorf("got %v, %v; want %v", got, err, msg)
				}
			}
		})
	}
	group.Wait()
}
