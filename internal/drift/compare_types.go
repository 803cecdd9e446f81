package drift

import (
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
		input, exposed := key == "input", now.has("expose")
		p := pair{was.get(key), now.get(key), view{input: input, open: exposed, filled: input && exposed}}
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
		case declaredName(name) != name:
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
	was, now, subject := w.was.Messages[p.was], w.now.Messages[p.now], declaredName(p.now)
	w.report(n, subject, compareFacts(was.Facts, now.Facts, func(e edit) Effect {
		return neutralUnless(p.open || p.filled && w.pinsIn(p.was, map[string]bool{}), judgeType(e))
	})...)
	for _, name := range keys(was.Fields, now.Fields) {
		if found := w.field(name, p, n); len(found) > 0 {
			w.report(n, subject+"."+name, found...)
		}
	}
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
