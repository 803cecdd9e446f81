package drift

import (
	"reflect"
	"slices"
	"strconv"

	"github.com/connect-agent/connect-agent/runtime/agent"
)

// OfPolicies records the Go policies of a runtime's capabilities.
func OfPolicies(capabilities []*agent.Capability) *Snapshot {
	s := &Snapshot{Format: format, Kind: Policies, Policies: map[string]facts{}, served: map[string]bool{}}
	for _, c := range capabilities {
		id := c.Options.GetId()
		s.served[id] = true
		for _, policy := range c.Policies {
			if s.Policies[policy.Name] == nil {
				s.Policies[policy.Name] = facts{"revision": {strconv.Itoa(policy.Revision)}, "hooks": hooks(policy)}
			}
			f := s.Policies[policy.Name]
			f["capabilities"] = append(f["capabilities"], id)
		}
	}
	return s
}

// hooks lists the functions that are set, so that a new kind of hook cannot be missed.
func hooks(policy agent.Policy) (names values) {
	for field, value := range reflect.ValueOf(policy).Fields() {
		if value.Kind() == reflect.Func && !value.IsNil() {
			names = append(names, field.Name)
		}
	}
	slices.Sort(names)
	return names
}

func comparePolicies(was, now *Snapshot) (changes []Change) {
	served := func(ids values) bool { return slices.ContainsFunc(ids, func(id string) bool { return now.served[id] }) }
	for _, name := range keys(was.Policies, now.Policies) {
		before, after := was.Policies[name], now.Policies[name]
		var found []finding
		switch {
		case before == nil:
			found = []finding{{Narrowing, "new, on " + quoted(after["capabilities"])}}
		case after == nil:
			found = []finding{{neutralUnless(served(before["capabilities"]), Widening), "removed from " + quoted(before["capabilities"])}}
		default:
			found = compareFacts(before, after, func(e edit) Effect {
				effect := policyJudges[e.key].of(e)
				onlyGone := e.key == "capabilities" && effect == Widening && !served(without(before[e.key], after[e.key]))
				return neutralUnless(!onlyGone, effect)
			})
		}
		for _, f := range found {
			changes = append(changes, Change{Effect: f.effect, Subject: "policy " + name, Text: f.text})
		}
	}
	return changes
}
