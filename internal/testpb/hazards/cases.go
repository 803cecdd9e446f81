// Package hazards holds a message full of constructs that models get wrong,
// and calls to it with their expected results.
package hazards

import (
	_ "embed" // For the cases.
	"encoding/json"
	"strings"
	"testing"
)

//go:embed arguments.jsonl
var arguments string

// Case is one call with a [Deploy] request. It has either Want or Refuse.
type Case struct {
	Name string `json:"case"`
	// Arguments is the JSON text that a model sent.
	Arguments string `json:"arguments"`
	// Want is the message that the handler must receive, as protojson.
	Want json.RawMessage `json:"want"`
	// Refuse is the path that the error must name.
	Refuse string `json:"refuse"`
}

// Cases returns every case.
func Cases(t testing.TB) []Case {
	t.Helper()
	var cases []Case
	for line := range strings.Lines(arguments) {
		var c Case
		if err := json.Unmarshal([]byte(line), &c); err != nil {
			t.Fatal(err)
		}
		cases = append(cases, c)
	}
	return cases
}
