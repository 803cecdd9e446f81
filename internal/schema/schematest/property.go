package schematest

import (
	"math/rand/v2"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/connect-agent/connect-agent/internal/codec"
	"github.com/connect-agent/connect-agent/internal/schema"
	"github.com/connect-agent/connect-agent/internal/shape"
	"github.com/connect-agent/connect-agent/internal/validate"
)

// Inputs makes n seeded messages, and checks that each valid one satisfies its
// schema in every dialect and decodes to itself. It returns how many were valid.
func Inputs(t *testing.T, v *validate.Validator, m *shape.Message, budget, n int) int {
	t.Helper()
	g := Generator{Rand: rand.New(rand.NewPCG(1, uint64(budget)))}
	var valid []proto.Message
	for range n {
		if message := g.Message(m); v.Input(message, m, codec.Limits{}) == nil {
			valid = append(valid, message)
		}
	}
	for _, d := range shape.Dialects() {
		written, err := schema.Input(m, d, budget)
		if err != nil {
			t.Fatal(err)
		}
		s := Compile(t, d, written.JSON)
		for i, message := range valid {
			arguments, err := s.Arguments(message, m, i%2 == 0)
			if err == nil {
				err = s.Validate(arguments)
			}
			var decoded proto.Message
			if err == nil {
				decoded, err = codec.Decode(arguments, m, d, codec.Limits{})
			}
			if err != nil || !proto.Equal(decoded, message) {
				t.Fatalf("%s in %s: %v\narguments %s\ngot  %v\nwant %v", m.Desc.FullName(), d, err, arguments, decoded, message)
			}
		}
	}
	return len(valid)
}

// Outputs checks that what the codec writes for n seeded messages, valid or
// not, satisfies the output schema, alone and in a stream.
func Outputs(t *testing.T, m *shape.Message, budget, n int) {
	t.Helper()
	g := Generator{Rand: rand.New(rand.NewPCG(2, uint64(budget))), Output: true}
	for _, stream := range []bool{false, true} {
		written, err := schema.Output(m, stream, budget)
		if err != nil {
			t.Fatal(err)
		}
		s := Compile(t, shape.MCP, written.JSON)
		for range n {
			output, err := codec.Encode(nil, g.Message(m), m, 0)
			if stream {
				output = []byte(`{"messages":[` + string(output) + `]}`)
			}
			if err == nil {
				err = s.Validate(output)
			}
			if err != nil {
				t.Fatalf("%s: %v\noutput %s", m.Desc.FullName(), err, output)
			}
		}
	}
}
