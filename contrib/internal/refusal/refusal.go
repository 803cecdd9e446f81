// Package refusal tells a result about one request from a result about its call.
package refusal

import "github.com/connect-agent/connect-agent/runtime/agent"

// TurnedAway reports whether a request was refused with no word of an effect.
func TurnedAway(r agent.Result) bool {
	return r.Refused && !r.Executed && r.Status != agent.StatusOutcomeUnknown
}

// Unanswered reports whether a request was turned away for a passing reason, before
// the journal was asked. An earlier request under its id may have had its effect, so
// it must be sent again: whoever took it for a failure would make a new call.
func Unanswered(r agent.Result) bool {
	if !TurnedAway(r) {
		return false
	}
	switch r.Error.Code {
	case agent.CodeUnavailable, agent.CodeTimeout, agent.CodeCancelled, agent.CodeUnauthenticated:
		return true
	}
	return false
}
