package drift

import (
	"fmt"
	"maps"
	"slices"
)

// typeWalk compares each type with the one that has taken its place. It visits a
// pair once for each way in which agents meet it, however many paths lead there.
type typeWalk struct {
	was, now *Snapshot
	nodes    map[pair]*node
	found    map[[2]string]*sighting // by subject and text
}

type pair struct {
	was, now string
	view
}

// view is how agents meet a type.
type view struct {
	input bool
	// open is unset below a field that agents can neither supply nor see.
	open bool
}

// node is a pair, or a capability that reaches pairs.
type node struct {
	capability string
	parents    []*node
	// reached caches the capabilities above the node.
	reached []string
}

// sighting is the gravest effect of one change, with where it has that effect.
type sighting struct {
	effect Effect
	at     []*node
}

func newTypeWalk(was, now *Snapshot) *typeWalk {
	return &typeWalk{was, now, map[pair]*node{}, map[[2]string]*sighting{}}
}

// enter walks the messages of a capability, and returns what concerns the capability itself.
func (w *typeWalk) enter(id string, was, now facts) (found []finding) {
	root := &node{capability: id}
	for _, key := range []string{"input", "output"} {
		p := pair{was.get(key), now.get(key), view{input: key == "input", open: now.has("expose")}}
		w.visit(p, root)
		if p.was != p.now {
			found = append(found, finding{neutralUnless(p.open, w.replacement(p)), edit{key, was, now}.String()})
		}
	}
	return found
}

// replacement labels a change of type. Where the two can be compared part by part, their names do not matter.
func (w *typeWalk) replacement(p pair) Effect {
	if w.bothMessages(p) || w.bothEnums(p) {
		return Neutral
	}
	return Widening
}

func (w *typeWalk) bothMessages(p pair) bool {
	_, was := w.was.Messages[p.was]
	_, now := w.now.Messages[p.now]
	return was && now
}

func (w *typeWalk) bothEnums(p pair) bool {
	return w.was.Enums[p.was] != nil && w.now.Enums[p.now] != nil
}

func (w *typeWalk) visit(p pair, parent *node) {
	if n, seen := w.nodes[p]; seen {
		n.parents = append(n.parents, parent)
		return
	}
	var compare func(pair, *node)
	switch {
	case w.bothMessages(p):
		compare = w.message
	case w.bothEnums(p):
		compare = w.enum
	case p.was == anyType && p.now == anyType:
		compare = w.packed
	default:
		return
	}
	w.nodes[p] = &node{parents: []*node{parent}}
	compare(p, w.nodes[p])
}

// packed compares every message, since an Any can hold any of them.
func (w *typeWalk) packed(p pair, n *node) {
	for _, name := range keys(w.was.Messages, w.now.Messages) {
		_, was := w.was.Messages[name]
		switch _, now := w.now.Messages[name]; {
		case !was:
			w.report(n, name, finding{neutralUnless(p.open, Widening), "new message, which an Any can hold"})
		case !now:
			w.report(n, name, finding{Neutral, "message removed"})
		default:
			w.visit(pair{name, name, p.view}, n)
		}
	}
}

func (w *typeWalk) enum(p pair, n *node) {
	w.report(n, p.now, compareFacts(w.was.Enums[p.was], w.now.Enums[p.now], func(e edit) Effect {
		renumbered := !e.gained() && !e.lost()
		return neutralUnless(p.open && (p.input || renumbered), permission(e))
	})...)
}

func (w *typeWalk) message(p pair, n *node) {
	was, now := w.was.Messages[p.was], w.now.Messages[p.now]
	w.report(n, p.now, compareFacts(was.Facts, now.Facts, func(e edit) Effect { return neutralUnless(p.open, judgeType(e)) })...)
	for _, name := range keys(was.Fields, now.Fields) {
		before, after := was.Fields[name], now.Fields[name]
		var found []finding
		switch {
		case before == nil:
			found = []finding{addedField(after, p.view)}
		case after == nil:
			found = []finding{w.removedField(before, p.view)}
		default:
			found = w.field(before, after, p.view, n)
		}
		if len(found) > 0 {
			w.report(n, p.now+"."+name, found...)
		}
	}
}

// through returns how agents meet the value of a field.
func (v view) through(field facts) view {
	if v.input {
		v.open = v.open && !field.has("hidden") && !field.has("output_only")
	} else {
		v.open = v.open && !field.has("hidden") && !field.has("from") && !field.has("redact")
	}
	return v
}

func (v view) String() string {
	if v.input {
		return "input"
	}
	return "output"
}

func addedField(field facts, v view) finding {
	return finding{neutralUnless(v.through(field).open && !field.has("from"), Widening), fmt.Sprintf("new %v field", v)}
}

func (w *typeWalk) removedField(field facts, v view) finding {
	if v.input && v.through(field).open && (field.has("required") || field.has("rules.required") || w.pins(field, map[string]bool{})) {
		return finding{Widening, "input field removed, which held a required, bound or filled value"}
	}
	return finding{neutralUnless(v.through(field).open, Narrowing), fmt.Sprintf("%v field removed", v)}
}

// pins reports whether a stored field holds, at any depth, a value that the model does not choose.
func (w *typeWalk) pins(field facts, seen map[string]bool) bool {
	if field.has("from") || field.has("bound") {
		return true
	}
	name := field.get("type")
	if seen[name] {
		return false
	}
	seen[name] = true
	for _, inner := range w.was.Messages[name].Fields {
		if w.pins(inner, seen) {
			return true
		}
	}
	return false
}

func (w *typeWalk) field(was, now facts, v view, n *node) []finding {
	p := pair{was.get("type"), now.get("type"), v.through(now)}
	w.visit(p, n)
	return compareFacts(was, now, func(e edit) Effect {
		effect := judgeType(e)
		switch {
		case e.key == "type":
			effect = w.replacement(p)
		case e.key == "from" && v.input:
			return neutralUnless(v.open, effect) // A filled value matters even if the field is now hidden.
		case !v.input && slices.Contains([]string{"bound", "output_only", "required"}, e.key):
			return Neutral
		}
		return neutralUnless(p.open || effect == Narrowing && v.through(was).open, effect)
	})
}

func (w *typeWalk) report(n *node, subject string, found ...finding) {
	for _, f := range found {
		key := [2]string{subject, f.text}
		switch s := w.found[key]; {
		case s == nil || s.effect < f.effect:
			w.found[key] = &sighting{f.effect, []*node{n}}
		case s.effect == f.effect:
			s.at = append(s.at, n)
		}
	}
}

func (w *typeWalk) changes() (changes []Change) {
	for key, s := range w.found {
		c := w.now.source.change(finding{s.effect, key[1]}, key[0], key[0])
		for _, n := range s.at {
			c.Capabilities = append(c.Capabilities, n.capabilities()...)
		}
		slices.Sort(c.Capabilities)
		c.Capabilities = slices.Compact(c.Capabilities)
		changes = append(changes, c)
	}
	return changes
}

func (n *node) capabilities() []string {
	if n.reached != nil {
		return n.reached
	}
	ids, seen := map[string]bool{}, map[*node]bool{n: true}
	for queue := []*node{n}; len(queue) > 0; queue = queue[1:] {
		for _, parent := range queue[0].parents {
			if parent.capability != "" {
				ids[parent.capability] = true
			} else if !seen[parent] {
				seen[parent] = true
				queue = append(queue, parent)
			}
		}
	}
	n.reached = slices.Sorted(maps.Keys(ids))
	return n.reached
}
