package drift

import (
	"fmt"
	"regexp"
	"slices"
)

// view is how agents meet a type.
type view struct {
	input bool
	// open is unset below a field that agents can neither supply nor see.
	open bool
	// filled is set in the parts of an input where from takes effect, as it does below a hidden field.
	filled bool
}

// through returns how agents meet the value of a field.
func (v view) through(field facts) view {
	if v.input {
		v.filled = v.filled && !field.has("output_only")
		v.open = v.open && v.filled && !field.has("hidden")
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

// field compares the fields of one name in a pair of messages.
func (w *typeWalk) field(name string, in pair, n *node) []finding {
	was, now := w.was.Messages[in.was].Fields[name], w.now.Messages[in.now].Fields[name]
	wasOpen, p := in.through(was).open, pair{was.get("type"), now.get("type"), in.through(now)}
	// Without such a field, a handler gets calls that it never got before.
	demanded := func() bool { return in.input && wasOpen && mustBeSet(was) }
	pinned := func() bool { return in.filled && w.pins(was, map[string]bool{}) }
	switch {
	case was == nil:
		return []finding{{neutralUnless(p.open && !now.has("from"), Widening), fmt.Sprintf("new %v field", in.view)}}
	case now == nil && (demanded() || pinned()):
		return []finding{{Widening, "input field removed, which held a required, bound or filled value"}}
	case now == nil:
		return []finding{{neutralUnless(wasOpen, Narrowing), fmt.Sprintf("%v field removed", in.view)}}
	}
	w.visit(p, n)
	return compareFacts(was, now, func(e edit) Effect {
		effect := judgeType(e)
		switch {
		case e.key == "type":
			effect = w.replacement(p)
		case !in.input && slices.Contains(inputFacts, e.key),
			e.key == "oneof" && slices.Equal(w.was.Messages[in.was].choices(was), w.now.Messages[in.now].choices(now)):
			return Neutral
		case e.gained() && (e.key == "hidden" && demanded() || e.key == "output_only" && (demanded() || pinned())):
			return Widening
		case e.key == "default" && in.input: // A handler reads that of a hidden field too.
			return neutralUnless(in.open, effect)
		}
		return neutralUnless(p.open || effect == Narrowing && wasOpen || pinned(), effect)
	})
}

// inputFacts do not alter what a model is shown.
var inputFacts = []string{"bound", "output_only", "required", "optional", "oneof"}

// choices returns the names in a field's oneof, if it has one.
func (m message) choices(field facts) (names []string) {
	for name, other := range m.Fields {
		if field.has("oneof") && other.get("oneof") == field.get("oneof") {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

// acceptsZero matches the facts, written key=value, that a zero value is sure to satisfy.
var acceptsZero = regexp.MustCompile(`^rules\.(oneof|ignore|repeated\.items|map\.(keys|values)|` +
	`\w+\.((example|max_\w+|defined_only|unique|finite)=|(gte|min_\w+)=0$|lte?=[1-9]))`)

// mustBeSet reports whether a call may be refused for leaving the field out.
func mustBeSet(field facts) bool {
	if field.has("required") || field.has("rules.required") {
		return true
	} else if field.has("optional") || ignoreRanks[field.get("rules.ignore")] > 0 {
		return false
	}
	for key := range field {
		if isRule(key) && !acceptsZero.MatchString(key+"="+field.get(key)) {
			return true
		}
	}
	return false
}

// pins reports whether a stored field holds, at any depth, a value that the model does not choose.
func (w *typeWalk) pins(field facts, seen map[string]bool) bool {
	return field.has("from") || field.has("bound") || !field.has("output_only") && w.pinsIn(field.get("type"), seen)
}

func (w *typeWalk) pinsIn(message string, seen map[string]bool) bool {
	if seen[message] {
		return false
	}
	seen[message] = true
	for _, field := range w.was.Messages[message].Fields {
		if w.pins(field, seen) {
			return true
		}
	}
	return false
}
