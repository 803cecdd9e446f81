package drift

import (
	"math/big"
	"slices"
	"strings"
	"time"

	agentv1 "github.com/connect-agent/connect-agent/gen/agent/v1"
)

// Effect is what a change does to the reach of agents.
type Effect int

// The effects, from the least to the most in need of review.
const (
	// implied marks a change that another one already reports.
	implied Effect = iota
	Neutral
	Narrowing
	Widening
)

func (e Effect) String() string { return [...]string{"implied", "neutral", "narrowing", "widening"}[e] }

// edit is a change to one fact, with all the facts of its declaration before and after.
type edit struct {
	key      string
	was, now facts
}

func (e edit) gained() bool { return !e.was.has(e.key) }
func (e edit) lost() bool   { return !e.now.has(e.key) }

// A judge labels an edit. A fact without one is widening whenever it changes.
type judge func(edit) Effect

var capabilityJudges = map[string]judge{
	"method": unprovable, "stream": unprovable, "browser": unprovable,
	"description": harmless, "title": harmless, "tool_name": harmless,
	"side_effect": unprovable,
	"revision":    unprovable,
	// A new tag can put a capability into a server's scope, and a lost one take it out of a policy's.
	"tags":         unprovable,
	"risk":         risk,
	"expose":       permissions,
	"visible_when": restriction,
	"contextual":   restriction,
	"idempotent":   permission,
	"atomic":       permission,
	"timeout":      ceiling,

	"approval.required":        restriction,
	"approval.when":            approvalCondition,
	"approval.type":            detail("approval.type", unprovable),
	"approval.reason":          detail("approval.type", harmless),
	"approval.expires_in":      detail("approval.type", ceiling),
	"approval.allow_requester": detail("approval.type", permission),
	"deny.when":                restrictions,
	"deny.message":             denialMessage,
	"retry.max_attempts":       attempts,
	"retry.backoff":            detail("retry.max_attempts", harmless),
	"rate_limit.calls":         ceiling,
	"rate_limit.per":           detail("rate_limit.calls", floor),
}

// typeJudges are for the facts of messages and fields, validation rules aside.
var typeJudges = map[string]judge{
	"description": harmless,
	"hidden":      restriction, "from": restriction, "bound": restriction,
	"redact": restriction, "debug_redact": restriction,
	"output_only": restriction, "required": restriction, "closed_enum": restriction,
	"update_guards_request": restriction,
}

var policyJudges = map[string]judge{"revision": unprovable, "hooks": restrictions, "capabilities": restrictions}

func (j judge) of(e edit) Effect {
	if j == nil {
		return Widening
	}
	return j(e)
}

func narrowsIf(proven bool) Effect {
	if proven {
		return Narrowing
	}
	return Widening
}

func harmless(edit) Effect   { return Neutral }
func unprovable(edit) Effect { return Widening }

func restriction(e edit) Effect { return narrowsIf(e.gained()) }
func permission(e edit) Effect  { return narrowsIf(e.lost()) }

// restrictions is for a list in which each item forbids something.
func restrictions(e edit) Effect { return narrowsIf(len(without(e.was[e.key], e.now[e.key])) == 0) }

// permissions is for a list in which each item allows something.
func permissions(e edit) Effect { return narrowsIf(len(without(e.now[e.key], e.was[e.key])) == 0) }

// allowList is like permissions, but allows everything when it is absent.
func allowList(e edit) Effect {
	if e.gained() || e.lost() {
		return restriction(e)
	}
	return permissions(e)
}

func ceiling(e edit) Effect { return limit(e, e.now.get(e.key), e.was.get(e.key)) }
func floor(e edit) Effect   { return limit(e, e.was.get(e.key), e.now.get(e.key)) }

func limit(e edit, smaller, larger string) Effect {
	if e.gained() || e.lost() {
		return restriction(e)
	}
	x, y := number(smaller), number(larger)
	return narrowsIf(x != nil && y != nil && x.Cmp(y) <= 0)
}

func attempts(e edit) Effect {
	if e.gained() || e.lost() {
		return permission(e)
	}
	return ceiling(e)
}

func risk(e edit) Effect {
	was, known := agentv1.Risk_value[e.was.get(e.key)]
	return narrowsIf(known && agentv1.Risk_value[e.now.get(e.key)] > was)
}

func approvalCondition(e edit) Effect {
	return narrowsIf(e.now.has("approval.required") || !e.was.has("approval.type"))
}

func denialMessage(e edit) Effect {
	if !slices.Equal(e.was["deny.when"], e.now["deny.when"]) {
		return implied
	}
	return Neutral
}

// detail is for a setting of an option, which is not reported when the whole option comes or goes.
func detail(option string, j judge) judge {
	return func(e edit) Effect {
		if e.was.has(option) != e.now.has(option) {
			return implied
		}
		return j(e)
	}
}

// number reads a number, a duration or a timestamp exactly. It is nil for anything else.
func number(text string) *big.Rat {
	if t, err := time.Parse(time.RFC3339Nano, text); err == nil {
		seconds := big.NewRat(t.Unix(), 1)
		return seconds.Add(seconds, big.NewRat(int64(t.Nanosecond()), 1e9))
	}
	n, _ := new(big.Rat).SetString(strings.TrimSuffix(text, "s"))
	return n
}

// without returns the items of all that are not in some.
func without(all, some values) (rest values) {
	drop := make(map[string]bool, len(some))
	for _, item := range some {
		drop[item] = true
	}
	for _, item := range all {
		if !drop[item] {
			rest = append(rest, item)
		}
	}
	return rest
}
