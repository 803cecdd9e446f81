package schema

import (
	"slices"

	"github.com/invopop/jsonschema"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/connect-agent/connect-agent/internal/shape"
)

// maxLevels bounds nesting where the provider does not.
const maxLevels = 32

// A part is what can collapse: a message, or a large enum.
type part struct {
	message *shape.Message
	leeway

	enum protoreflect.EnumDescriptor
	set  *shape.Set
}

// A leeway is what a message is excused from, by the fields that lead to it.
type leeway struct {
	// unchecked is set under IGNORE_ALWAYS, where no protovalidate rule applies.
	unchecked bool
	// partial is set in what an update mask describes, where REQUIRED fields may be left out.
	partial bool
}

func (p part) name() string {
	if p.enum != nil {
		return string(p.enum.FullName())
	}
	return string(p.message.Desc.FullName())
}

// width is the number of the part's fields or values.
func (p part) width() int {
	if p.enum != nil {
		return p.enum.Values().Len()
	}
	return len(p.message.Fields)
}

// A node is a part at its place in a schema. In a dialect with references, all
// the places of a part share one node.
type node struct {
	part
	parent *node
	level  int
	// slots receive the body, or a reference to it.
	slots []*jsonschema.Schema
	// body is nil while the part is collapsed.
	body *jsonschema.Schema
}

func (n *node) recursive() bool {
	for above := n.parent; above != nil; above = above.parent {
		if above.message == n.message {
			return true
		}
	}
	return false
}

// A draft is one attempt at a schema. It opens parts breadth first, so those
// that find no room are the deepest.
type draft struct {
	plan
	nodes  []*node // the root first
	shared map[part]*node
	nulls  []*jsonschema.Schema
	bytes  int
	size   size
	opened int // parts, besides the root
	// crowded is set when a provider's limit, and not the budget, was in the way.
	crowded bool
	// left names what the root leaves to another schema.
	left []string
}

func newDraft(p plan, room int) *draft {
	d := &draft{plan: p, shared: map[part]*node{}, nodes: []*node{{part: p.root, level: 1}}}
	w := d.writer(d.nodes[0])
	d.accept(w, w.top())
	d.crowded = !d.admits(d.size)
	tooLarge := map[part]bool{}
	for i := 1; i < len(d.nodes) && d.bytes < room; i++ {
		n := d.nodes[i]
		if tooLarge[n.part] || n.level > maxLevels || !d.has(refs) && n.recursive() {
			continue
		}
		w := d.writer(n)
		body := w.body(0, n.width())
		switch {
		case d.bytes+w.bytes > room:
			tooLarge[n.part] = true
		case !d.admits(d.size.plus(w.size)):
			d.crowded = true
		default:
			d.accept(w, body)
			d.opened++
		}
	}
	return d
}

func (d *draft) writer(n *node) *writer {
	return &writer{plan: &d.plan, node: n, size: size{nameChars: len(n.name())}}
}

// accept opens the writer's node and queues the parts that it refers to.
func (d *draft) accept(w *writer, body *jsonschema.Schema) {
	w.node.body = body
	d.bytes += w.bytes
	d.size = d.size.plus(w.size)
	d.nulls = append(d.nulls, w.nulls...)
	d.left = append(d.left, w.left...)
	for _, child := range w.children {
		if first := d.shared[child.part]; first != nil {
			first.slots = append(first.slots, child.slots...)
			continue
		}
		if d.has(refs) {
			d.shared[child.part] = child
		}
		d.nodes = append(d.nodes, child)
	}
}

// finish fills the slots, and returns the root and the names of what is collapsed.
func (d *draft) finish() (root *jsonschema.Schema, collapsed []string) {
	root, collapsed = d.nodes[0].body, d.left
	root.Definitions = jsonschema.Definitions{}
	for _, n := range d.nodes[1:] {
		if n.body == nil {
			n.body = d.collapse(n.part)
			collapsed = append(collapsed, n.name())
		}
		if len(n.slots) > 1 {
			d.define(root.Definitions, n)
			continue
		}
		n.body.Description = join(n.slots[0].Description, n.body.Description)
		*n.slots[0] = *n.body
	}
	for _, s := range d.nulls {
		allowNull(s)
	}
	slices.Sort(collapsed)
	return root, slices.Compact(collapsed)
}

// define writes a part once and refers to it from each of its slots.
func (d *draft) define(definitions jsonschema.Definitions, n *node) {
	name := n.name()
	if n.unchecked {
		name += "-unchecked"
	}
	if n.partial {
		name += "-partial"
	}
	for definitions[name] != nil { // An update's resource may have a shape of its own.
		name += "-"
	}
	definitions[name] = n.body
	ref := "#/$defs/" + name
	for _, slot := range n.slots {
		switch {
		case d.has(refSiblings):
			// Without the type beside it, models tend to send the value as JSON text.
			slot.Ref, slot.Type = ref, n.body.Type
		case slot.Description == "":
			slot.Ref = ref
		default:
			slot.AnyOf = []*jsonschema.Schema{{Ref: ref}}
		}
	}
}

// collapse returns the open value that stands for a part.
func (p *plan) collapse(collapsed part) *jsonschema.Schema {
	name := p.pointTo(collapsed.name())
	switch {
	case collapsed.enum != nil && p.output:
		return types(&jsonschema.Schema{Description: "A value of " + name}, "string", "integer")
	case collapsed.enum != nil:
		return &jsonschema.Schema{Type: "string", Description: "A value of " + name}
	case p.closed():
		return &jsonschema.Schema{Type: "string", Description: "JSON text of " + name}
	}
	return &jsonschema.Schema{Type: "object", Description: "An object of " + name}
}

// pointTo ends a sentence with the name of a part and the way to its schema.
func (p *plan) pointTo(name string) string {
	if p.output {
		return "the part " + name + "."
	}
	return "the part " + name + ", whose schema the tool " + PartTool + " returns."
}

func allowNull(s *jsonschema.Schema) {
	null := &jsonschema.Schema{Type: "null"}
	switch {
	case s.AnyOf != nil:
		s.AnyOf = append(s.AnyOf, null)
	case s.Ref != "" || s.Enum != nil:
		value := *s
		value.Description = ""
		*s = jsonschema.Schema{AnyOf: []*jsonschema.Schema{&value, null}, Description: s.Description}
	case s.Type != "":
		types(s, s.Type, "null")
	default:
		types(s, append(s.Extras["type"].([]string), "null")...)
	}
}

// types gives s several types.
func types(s *jsonschema.Schema, names ...string) *jsonschema.Schema {
	s.Type, s.Extras = "", map[string]any{"type": names}
	return s
}
