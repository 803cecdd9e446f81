package toolloop

import (
	"context"
	"encoding/json"
	"errors"

	"github.com/connect-agent/connect-agent/contrib/internal/refusal"
	"github.com/connect-agent/connect-agent/runtime/agent"
)

// Call is one tool call of a reply.
type Call struct {
	// ID is the provider's, and may be empty or repeat.
	ID        string
	Name      string
	Arguments json.RawMessage
	// Key is the call's invocation id: its own, and the same in every replay.
	Key string
	// Result is what the model is told.
	Result agent.Result
	// Err is what an [OwnTool] returned.
	Err error
}

// Pending reports whether the call has no final result: it awaits approval, its
// outcome is unknown, or the runtime did not get to answer it.
func (c Call) Pending() bool {
	status := c.Result.Status
	return status == agent.StatusApprovalRequired || status == agent.StatusOutcomeUnknown || refusal.Unanswered(c.Result)
}

// update takes a new result, unless it would hide what an earlier one told.
func (c *Call) update(r agent.Result) {
	switch {
	case refusal.Unanswered(r) && c.Result.Approval != nil:
	case c.Result.Status == agent.StatusOutcomeUnknown && !endsDoubt(r):
	default:
		c.Result = r
	}
}

// endsDoubt reports whether a result says more than an unknown outcome did. The
// runtime looks in the journal before it refuses a call for good, unless it conceals it.
func endsDoubt(r agent.Result) bool {
	if !refusal.TurnedAway(r) {
		return !r.Refused || r.Executed
	}
	return !refusal.Unanswered(r) && !r.Error.Retryable && r.Error.Code != agent.CodeNotFound
}

func (c *Call) runOwn(ctx context.Context, tool OwnTool) {
	if ctx.Err() != nil {
		c.Result = agent.Refusal(&agent.Error{Code: agent.CodeCancelled, Message: "The call was cancelled."})
		return
	}
	var output []byte
	value, err := tool(ctx, *c)
	if err == nil {
		output, err = json.Marshal(value)
	}
	if c.Err = err; err == nil {
		c.Result = agent.Result{Status: agent.StatusCompleted, Output: output}
		return
	}
	shown, ok := errors.AsType[*agent.Error](err)
	if !ok {
		shown = &agent.Error{Code: agent.CodeInternal, Message: "The tool failed."}
	}
	c.Result = agent.Result{Status: agent.StatusFailed, Error: shown}
}
