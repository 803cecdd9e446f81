package schema_test

import (
	"encoding/json"
	"testing"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/connect-agent/connect-agent/internal/schema"
	"github.com/connect-agent/connect-agent/internal/shape"
	"github.com/connect-agent/connect-agent/internal/testproto"
)

// compile returns the shape, with comments, of the message M in source.
func compile(tb testing.TB, source string) *shape.Message {
	tb.Helper()
	file := testproto.File(tb, source)
	set := &shape.Set{Comments: func(d protoreflect.Descriptor) string {
		return file.SourceLocations().ByDescriptor(d).LeadingComments
	}}
	return set.Of(file.Messages().ByName("M"))
}

func shapeOf(message proto.Message) *shape.Message {
	return new(shape.Set).Of(message.ProtoReflect().Descriptor())
}

func input(tb testing.TB, m *shape.Message, d shape.Dialect, budget int) schema.Schema {
	tb.Helper()
	s, err := schema.Input(m, d, budget)
	check(tb, err)
	return s
}

// outline is the top of an object's schema.
type outline struct {
	Properties  map[string]json.RawMessage
	Required    []string
	Description string
	Enum        []string
}

func outlineOf(tb testing.TB, data []byte) (o outline) {
	tb.Helper()
	check(tb, json.Unmarshal(data, &o))
	return o
}

func check(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}
