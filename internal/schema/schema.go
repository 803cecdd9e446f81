// Package schema writes the JSON Schema of a message's shape in the dialect of
// each model provider, within a budget of bytes.
//
// A schema advises the model and never refuses a valid message; protovalidate
// stays the only judge. The same arguments always give the same bytes.
package schema

import (
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/connect-agent/connect-agent/internal/shape"
)

const (
	// DefaultBudget is the size in bytes that a budget of 0 stands for.
	DefaultBudget = 32_000
	// PartTool is the tool that a collapsed part tells the model to call. It answers with [Part].
	PartTool = "capabilities_schema"
)

// ErrNoPart means that a name is no part of what a model may send.
var ErrNoPart = errors.New("no such part")

// Schema is a JSON Schema that is no larger than its budget.
type Schema struct {
	JSON json.RawMessage
	// Collapsed holds the sorted names of the parts that JSON leaves open.
	Collapsed []string
}

// Input returns the schema of the arguments that decode to m. Past the budget or
// the provider's limits for one tool, the deepest parts collapse. It fails only
// for an unknown dialect, or a budget too small to hold the message's name.
func Input(m *shape.Message, d shape.Dialect, budget int) (Schema, error) {
	table, err := dialectOf(d)
	if err != nil {
		return Schema{}, err
	}
	return plan{dialect: table, root: part{message: m}}.fit(budget)
}

// Output returns the schema of what the codec writes for m, or for a stream of
// them. It has no value rules, since an output may be masked after validation.
func Output(m *shape.Message, stream bool, budget int) (Schema, error) {
	return plan{dialect: dialects[shape.MCP], root: part{message: m}, output: true, stream: stream}.fit(budget)
}

// Part returns, in the MCP dialect, the schema of a part that an input schema of
// root may have collapsed: a message or large enum by its full name, or the rest
// of a wide one as "name:index". Any other name gives [ErrNoPart].
func Part(root *shape.Message, name string, budget int) (Schema, error) {
	fullName, index, paged := strings.Cut(name, ":")
	p, found := findPart(root, fullName)
	first := 0
	if found && paged {
		var err error
		first, err = strconv.Atoi(index)
		found = err == nil && first >= 0 && first < p.width()
	}
	if !found {
		return Schema{}, fmt.Errorf("%w in %s", ErrNoPart, root.Desc.FullName())
	}
	return plan{dialect: dialects[shape.MCP], root: p, first: first}.fit(budget)
}

// findPart visits the parts as a schema without a budget would, so a model learns
// nothing of hidden fields. A part in several places has the leeway of them all.
func findPart(root *shape.Message, name string) (found part, ok bool) {
	p := plan{dialect: dialects[shape.MCP], detail: bare}
	seen := map[part]bool{}
	for queue := []*node{{message: root}}; len(queue) > 0; queue = queue[1:] {
		n := queue[0]
		if seen[n.part] {
			continue
		}
		seen[n.part] = true
		if n.name() == name {
			if !ok {
				found, ok = n.part, true
			}
			found.leeway = leeway{unchecked: found.unchecked || n.unchecked, partial: found.partial || n.partial}
		}
		if n.message != nil && n.message.Form == shape.Object {
			w := writer{plan: &p, node: n}
			w.body(0, n.width())
			queue = append(queue, w.children...)
		}
	}
	return found, ok
}
