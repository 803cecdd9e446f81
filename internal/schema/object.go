package schema

import (
	"fmt"
	"slices"
	"strings"

	"buf.build/gen/go/bufbuild/protovalidate/protocolbuffers/go/buf/validate"
	"buf.build/go/protovalidate"
	"github.com/invopop/jsonschema"

	"github.com/connect-agent/connect-agent/internal/shape"
)

// minFieldBytes is what `"":{"type":"string"},` takes.
const minFieldBytes = 21

// A writer writes the body of one node, with empty slots for the parts below
// it, and counts the cost. The draft then takes all of that or none.
type writer struct {
	*plan
	node     *node
	children []*node
	// nulls must also accept null, once their slots are filled.
	nulls []*jsonschema.Schema
	left  []string
	bytes int
	size  size
}

// top writes the root.
func (w *writer) top() *jsonschema.Schema {
	switch {
	case w.stream:
		s, item := w.object(1), w.envelope
		if w.root.message.Form == shape.Object {
			item = func(level int) *jsonschema.Schema { return w.slot(w.root, level) }
		}
		w.property(s, "messages", &jsonschema.Schema{Type: "array", Items: item(3)}, true)
		return s
	case w.root.message != nil && w.root.message.Form != shape.Object:
		return w.envelope(1)
	case w.whole:
		w.left = append(w.left, w.root.name())
		if !w.closed() {
			return w.collapse(w.root)
		}
		s := w.object(1)
		w.property(s, shape.WholeKey, w.collapse(w.root), true)
		return s
	}
	end := w.root.width()
	if w.count > 0 {
		end = w.first + w.count
	}
	s := w.body(w.first, end)
	if end < w.root.width() {
		rest := fmt.Sprintf("%s:%d", w.root.name(), end)
		w.left = append(w.left, rest)
		s.Description = join(s.Description, "This list goes on in "+w.pointTo(rest))
	}
	if w.first > 0 || end < w.root.width() {
		s.AdditionalProperties = nil
	}
	return s
}

// envelope writes a root that is a well-known type.
func (w *writer) envelope(level int) *jsonschema.Schema {
	s := w.object(level)
	w.property(s, "value", w.wellKnown(w.root.message), true)
	return s
}

// body writes the node's fields or values from first up to end.
func (w *writer) body(first, end int) *jsonschema.Schema {
	if enum := w.node.enum; enum != nil {
		s := w.enum(w.node.set, enumValues(enum)[first:end])
		w.bytes += len(s.Description)
		return s
	}
	m := w.node.message
	var rules *validate.MessageRules
	if w.checked() {
		rules, _ = protovalidate.ResolveMessageRules(m.Desc)
	}
	s := w.object(w.node.level)
	for _, f := range m.Fields[first:end] {
		if w.shows(f) {
			value, required := w.field(f, w.fieldRules(f, rules))
			w.property(s, f.Name, value, required)
		}
	}
	s.Description = join(w.prose(m.Description), w.prose(w.choices(rules)), w.prose(celNotes(rules, m)))
	w.bytes += len(s.Description)
	if s.Properties.Len() == 0 && !w.has(emptyObjects) && w.node.parent != nil {
		return &jsonschema.Schema{Type: "string", Enum: []any{"{}"}, Description: s.Description}
	}
	return s
}

func (w *writer) shows(f *shape.Field) bool {
	if w.output {
		return f.InOutput()
	}
	return f.InInput()
}

// checked reports whether the node's rules belong in its schema.
func (w *writer) checked() bool { return !w.output && !w.node.unchecked }

// object returns an object with no properties yet. An output's stays open, so
// that a client which holds the schema accepts a field that is added later.
func (w *writer) object(level int) *jsonschema.Schema {
	w.size.levels = max(w.size.levels, level)
	s := &jsonschema.Schema{Type: "object", Properties: jsonschema.NewProperties()}
	if w.has(extraKeys) && !w.output {
		s.AdditionalProperties = jsonschema.FalseSchema
	}
	if w.nullable {
		s.Required = []string{} // OpenAI wants it even when it is empty.
	}
	return s
}

func (w *writer) property(object *jsonschema.Schema, name string, value *jsonschema.Schema, required bool) {
	object.Properties.Set(name, value)
	w.bytes += minFieldBytes + len(name) + len(value.Description) + len(value.Pattern)
	w.size.properties++
	w.size.nameChars += len(name)
	// The root cannot collapse in part, so it spends unions when optional properties run out.
	spent := w.spellZeros && w.node.parent == nil && w.size.optional == w.perRequest.optional
	if !required && !w.nullable && !spent {
		w.size.optional++
		return
	}
	object.Required = append(object.Required, name)
	w.bytes += len(name) + len(`"",`)
	if !required {
		w.size.unions++
		w.nulls = append(w.nulls, value)
	}
}

// slot returns the place of a part that the draft opens or collapses later.
func (w *writer) slot(p part, level int) *jsonschema.Schema {
	s := &jsonschema.Schema{}
	w.children = append(w.children, &node{part: p, parent: w.node, level: level, slots: []*jsonschema.Schema{s}})
	return s
}

// choices describes the node's oneofs, for which no provider takes keywords at the root.
func (w *writer) choices(rules *validate.MessageRules) string {
	if w.output {
		return ""
	}
	m := w.node.message
	var lines []string
	describe := func(names []string, required bool) {
		members := len(names)
		names = slices.DeleteFunc(slices.Clone(names), func(name string) bool {
			f := m.Named(name)
			return f == nil || !f.InInput()
		})
		switch {
		case required && len(names) == members:
			lines = append(lines, "Set exactly one of: "+strings.Join(names, ", ")+".")
		case len(names) > 1:
			lines = append(lines, "Set at most one of: "+strings.Join(names, ", ")+".")
		}
	}
	for i := range m.Desc.Oneofs().Len() {
		oneof := m.Desc.Oneofs().Get(i)
		names := make([]string, oneof.Fields().Len())
		for j := range names {
			names[j] = string(oneof.Fields().Get(j).Name())
		}
		declared, _ := protovalidate.ResolveOneofRules(oneof)
		describe(names, declared.GetRequired() && w.checked())
	}
	for _, choice := range rules.GetOneof() {
		describe(choice.GetFields(), choice.GetRequired())
	}
	return strings.Join(lines, "\n")
}
