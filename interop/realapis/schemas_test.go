package realapis_test

import (
	"encoding/json"
	"testing"

	"github.com/connect-agent/connect-agent/internal/schema"
	"github.com/connect-agent/connect-agent/internal/schema/schematest"
	"github.com/connect-agent/connect-agent/internal/shape"
	"github.com/connect-agent/connect-agent/internal/validate"
	"github.com/connect-agent/connect-agent/interop/internal/node"
)

type subject struct {
	Name   string          `json:"name"`
	Strict bool            `json:"strict"`
	Schema json.RawMessage `json:"schema"`
}

// subjects returns each RPC's input schema in each dialect, and its output schema.
func subjects(t *testing.T, set *shape.Set) (all []subject) {
	for _, method := range methods() {
		for _, d := range shape.Dialects() {
			s, err := schema.Input(set.Of(method.Input()), d, 0)
			check(t, err)
			check(t, schema.Check(d, []schema.Tool{{Name: string(method.Name()), Input: s.JSON}}))
			if _, whole := properties(t, s)[shape.WholeKey]; whole {
				t.Errorf("%s collapses altogether in %s", method.FullName(), d)
			}
			all = append(all, subject{string(method.FullName()) + " in " + string(d), d == shape.OpenAIStrict, s.JSON})
		}
		s, err := schema.Output(set.Of(method.Output()), method.IsStreamingServer(), 0)
		check(t, err)
		all = append(all, subject{Name: "the output of " + string(method.FullName()), Schema: s.JSON})
	}
	return all
}

func properties(t *testing.T, s schema.Schema) map[string]json.RawMessage {
	var root struct{ Properties map[string]json.RawMessage }
	check(t, json.Unmarshal(s.JSON, &root))
	return root.Properties
}

func TestEveryRPCGivesAToolWithinBudget(t *testing.T) {
	for _, set := range []*shape.Set{{}, {Comments: comment}} {
		largest := 0
		for _, s := range subjects(t, set) {
			if largest = max(largest, len(s.Schema)); len(s.Schema) > schema.DefaultBudget {
				t.Errorf("%s takes %d bytes", s.Name, len(s.Schema))
			}
		}
		t.Logf("%d RPCs; the largest schema takes %d bytes", len(methods()), largest)
	}
}

func TestAjvAndOpenAIAcceptEverySchema(t *testing.T) {
	t.Parallel()
	all := subjects(t, &shape.Set{Comments: comment})
	controls := []subject{
		{"a bad pattern", false, json.RawMessage(`{"type":"string","pattern":"(?i)\\z"}`)},
		{"an open object", true, json.RawMessage(`{"type":"object","additionalProperties":true}`)},
	}
	var problems map[string]string
	node.Run(t, "accept.mjs", append(all, controls...), &problems)
	for _, control := range controls {
		if problems[control.Name] == "" {
			t.Errorf("%s was accepted", control.Name)
		}
		delete(problems, control.Name)
	}
	for name, problem := range problems {
		t.Errorf("%s: %s", name, problem)
	}
}

func TestMessagesSatisfyTheirSchemasAndDecodeToThemselves(t *testing.T) {
	t.Parallel()
	set, valid, covered := &shape.Set{Comments: comment}, 0, 0
	v, err := validate.New(nil)
	check(t, err)
	for _, method := range methods() {
		n := schematest.Inputs(t, v, set.Of(method.Input()), 0, 8)
		valid, covered = valid+n, covered+min(n, 1)
		schematest.Outputs(t, set.Of(method.Output()), 0, 3)
	}
	if t.Logf("%d valid requests, for %d RPCs", valid, covered); covered < len(methods())*9/10 {
		t.Error("too few RPCs had a valid request")
	}
}

func BenchmarkInput(b *testing.B) {
	set, all := &shape.Set{Comments: comment}, methods()
	for _, d := range shape.Dialects() {
		b.Run(string(d), func(b *testing.B) {
			for b.Loop() {
				for _, method := range all {
					_, err := schema.Input(set.Of(method.Input()), d, 0)
					check(b, err)
				}
			}
			b.ReportMetric(float64(b.Elapsed().Microseconds())/float64(b.N*len(all)), "µs/RPC")
		})
	}
}
