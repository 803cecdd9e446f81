package agent

import (
	"cmp"
	"context"
	"strings"

	"github.com/connect-agent/connect-agent/internal/callctx"
)

// report tells the caller what the journal holds, and runs nothing.
func (c *call) report(ctx context.Context) (Result, error) {
	if c.waitForChange(ctx) {
		return Result{}, ErrRaced
	}
	e := c.entry
	if e.finished() {
		if _, err := c.ask(ctx, &c.capability.replay); err != nil {
			return Result{}, err
		}
	}
	// A caller that polls for a change would otherwise fill the trail.
	if !c.recorded && (c.verb != lookup || e.finished()) {
		c.rt.trail.add(c.audit(EventReplayed, e))
	}
	result := c.stored(ctx, e)
	result.Earlier = c.joined && result.Approval == nil && !c.prompted
	return result, nil
}

// waitForChange waits as a look-up asked, or for the end of a call that this one repeats.
func (c *call) waitForChange(ctx context.Context) bool {
	wait := c.wait
	c.wait = 0
	switch state := c.entry.State; {
	case state == StateRunning && (c.verb == invoke || c.verb == resume):
		wait = c.timeout(ctx) + 2*settleGrace - c.elapsed()
	case state != StateAwaiting && state != StateRunning && state != StateUnknown:
		return false
	}
	if wait = callctx.Fit(ctx, wait); wait <= 0 {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, wait)
	defer cancel()
	return c.rt.journal.await(ctx, c.entry, c.rt.closing)
}

// stored returns the result that a record holds. That delivers it, so an
// identical call is from then on a new call.
func (c *call) stored(ctx context.Context, e *entry) Result {
	if e == nil {
		return Result{Status: StatusOutcomeUnknown, InvocationID: c.entry.InvocationID}
	}
	result := c.rt.resultOf(e)
	switch {
	case c.input == nil && e.finished():
		// No policy can be asked without the input, so no payload is shown.
		result.Error.Message = "The details of this call are no longer kept."
	case e.State == StateCompleted && e.Code == "":
		out := c.newOutput(false)
		out.replay(ctx, e.Output)
		result = out.result()
		result.InvocationID, result.State = e.InvocationID, e.State
	}
	if e.finished() && e.JoinKey != "" && ctx.Err() == nil {
		// If this fails, an identical call is told this result again, which repeats nothing.
		_ = c.rt.journal.put(ctx, e.joinable("", c.rt.now()))
	}
	return result
}

// resultOf returns a record's result, without any output.
func (rt *Runtime) resultOf(e *entry) Result {
	var result Result
	switch e.State {
	case StateAwaiting, StateApproved:
		a := rt.approvalOf(e)
		result.Status = StatusApprovalRequired
		result.Approval = &Approval{
			ID: a.ID, URL: a.URL, Types: a.Types, Reasons: a.Reasons, ExpiresAt: a.ExpiresAt, AllowRequester: a.AllowRequester,
		}
	case StateRunning, StateUnknown:
		result.Status = StatusOutcomeUnknown
	default:
		result = failed(&Error{
			Code:      cmp.Or(e.Code, CodeInternal),
			Message:   cmp.Or(e.message(), "The details of this call are no longer kept."),
			Retryable: e.open(),
		})
		result.Executed = e.State == StateCompleted && e.Mode != modeRead
	}
	result.InvocationID, result.State = e.InvocationID, e.State
	return result
}

func (e *entry) message() string {
	if e.Code == "" {
		return ""
	}
	return string(e.Output)
}

func (rt *Runtime) approvalOf(e *entry) *Approval {
	a := e.approval()
	a.URL = strings.TrimSuffix(rt.config.ConsoleURL, "/") + "/" + a.ID
	return a
}
