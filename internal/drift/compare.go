package drift

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
)

// Change is one difference between two snapshots.
type Change struct {
	Effect Effect
	// Subject is a capability's id, a policy, or the full name of a type or a field.
	Subject string
	Text    string
	// Capabilities are those that reach a changed type.
	Capabilities []string
	// File and Line locate the declaration in today's protos. They are zero if that is unknown.
	File string
	Line int
}

// Compare returns the changes from a stored snapshot to today's, widening ones first.
func Compare(was, now *Snapshot) []Change {
	types := newTypeWalk(was, now)
	tools := map[string]bool{}
	for _, c := range was.Capabilities {
		tools[c.get("tool_name")] = c.has("expose")
	}
	var changes []Change
	for _, id := range keys(was.Capabilities, now.Capabilities) {
		before, after := was.Capabilities[id], now.Capabilities[id]
		found := compareCapability(before, after, tools)
		if before != nil && after != nil {
			found = append(found, types.enter(id, before, after)...)
		}
		for _, f := range found {
			changes = append(changes, now.source.change(f, id, cmp.Or(after.get("method"), before.get("method"))))
		}
	}
	changes = slices.Concat(changes, types.changes(), comparePolicies(was, now))
	slices.SortFunc(changes, func(x, y Change) int {
		return cmp.Or(cmp.Compare(y.Effect, x.Effect), cmp.Compare(x.Subject, y.Subject), cmp.Compare(x.Text, y.Text))
	})
	return changes
}

// finding is a change that has yet to get its subject.
type finding struct {
	effect Effect
	text   string
}

// compareCapability is given the names of the tools that were exposed.
func compareCapability(was, now facts, tools map[string]bool) []finding {
	switch {
	case was == nil && now.has("expose"):
		return []finding{{Widening, fmt.Sprintf("new capability (%s, %s), exposed on %s",
			now.get("side_effect"), now.get("risk"), strings.Join(now["expose"], ", "))}}
	case was == nil:
		return []finding{{Neutral, "new capability, exposed nowhere"}}
	case now == nil:
		return []finding{{neutralUnless(was.has("expose"), Narrowing), "capability removed"}}
	}
	return compareFacts(was, now, func(e edit) Effect {
		switch {
		case e.key == "input" || e.key == "output":
			return implied // The walk of types reports it.
		case e.key == "tool_name" && tools[now.get(e.key)]: // It inherits what clients allow under that name.
			return neutralUnless(now.has("expose"), Widening)
		}
		return neutralUnless(now.has("expose") || e.key == "expose", capabilityJudges[e.key].of(e))
	})
}

// neutralUnless discounts a change to something that no agent reaches.
func neutralUnless(reached bool, effect Effect) Effect {
	if reached {
		return effect
	}
	return min(effect, Neutral)
}

func compareFacts(was, now facts, j judge) (found []finding) {
	if maps.EqualFunc(was, now, slices.Equal) {
		return nil
	}
	for _, key := range keys(was, now) {
		if e := (edit{key, was, now}); !slices.Equal(was[key], now[key]) {
			if effect := j(e); effect != implied {
				found = append(found, finding{effect, e.String()})
			}
		}
	}
	return found
}

func (e edit) String() string {
	was, now := e.was[e.key], e.now[e.key]
	added, removed := without(now, was), without(was, now)
	switch {
	case e.gained() && slices.Equal(now, values{"true"}):
		return e.key + " is now set"
	case e.lost() && slices.Equal(was, values{"true"}):
		return e.key + " is no longer set"
	case len(added)+len(removed) == 0:
		return e.key + " was reordered"
	case len(removed) == 0:
		return e.key + " gained " + quoted(added)
	case len(added) == 0:
		return e.key + " lost " + quoted(removed)
	}
	return e.key + " changed from " + quoted(removed) + " to " + quoted(added)
}

func quoted(items values) string {
	texts := make([]string, len(items))
	for i, item := range items {
		texts[i] = strconv.Quote(item)
	}
	return strings.Join(texts, ", ")
}

// keys returns those of both maps, sorted.
func keys[V any](x, y map[string]V) []string {
	all := slices.AppendSeq(slices.Collect(maps.Keys(x)), maps.Keys(y))
	slices.Sort(all)
	return slices.Compact(all)
}

type locator struct{ files *protoregistry.Files }

// change places a finding at a declaration or, if that is gone, at the one that held it.
func (l locator) change(f finding, subject, declaration string) Change {
	c := Change{Effect: f.effect, Subject: subject, Text: f.text}
	for name := protoreflect.FullName(declaration); name != ""; name = name.Parent() {
		if desc, err := l.files.FindDescriptorByName(name); err == nil {
			c.File = desc.ParentFile().Path()
			if at := desc.ParentFile().SourceLocations().ByDescriptor(desc); at.Path != nil {
				c.Line = at.StartLine + 1
			}
			break
		}
	}
	return c
}
