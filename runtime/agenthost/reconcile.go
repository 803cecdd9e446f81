package agenthost

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/connect-agent/connect-agent/runtime/agent"
)

// maxSends bounds how often a call that is safe to repeat is sent.
const maxSends = 3

// send invokes a call under its own id, once that attempt is on disk.
func (r *Run) send(ctx context.Context, c *call) (agent.Result, error) {
	c.Sends++
	if err := r.save(ctx); err != nil {
		return agent.Result{}, err
	}
	config := &r.host.config
	return r.backend.Invoke(ctx, agent.SurfaceTools, agent.Call{
		Capability: c.Name, Arguments: json.RawMessage(c.Arguments), Bound: json.RawMessage(c.Bound), Dialect: config.Dialect,
		ID: c.Invocation, CorrelationID: r.thread.RunID, Contract: c.Contract, Scope: config.Scope,
	}), nil
}

// reconcile asks the backend what became of a call that was sent, and does what
// is safe to bring it to an end.
func (r *Run) reconcile(ctx context.Context, c *call) (agent.Result, error) {
	found := c.lookUp(ctx, r.backend)
	switch {
	case found.State == agent.StateApproved && found.Approval != nil:
		found = r.resume(ctx, found)
	case c.mayResend(found):
		var err error
		if found, err = r.send(ctx, c); err != nil {
			return found, err
		}
	}
	return c.interpret(found), nil
}

func (c *call) lookUp(ctx context.Context, backend agent.Caller) agent.Result {
	return backend.Lookup(ctx, agent.SurfaceTools, c.Invocation, 0)
}

func (c *call) mayResend(found agent.Result) bool {
	missing := found.State == "" && found.Error != nil && found.Error.Code == agent.CodeNotFound
	return c.Repeatable && c.Sends < maxSends && (missing || found.State == agent.StateUnknown)
}

// resume runs an approved call. One that is refused for good is withdrawn, so
// that it cannot run after the model has been told that it failed.
func (r *Run) resume(ctx context.Context, approved agent.Result) agent.Result {
	result := r.backend.Resume(ctx, agent.SurfaceTools, approved.Approval.ID)
	switch {
	case !result.Refused || result.Status != agent.StatusFailed || result.Executed:
		return result
	case result.Error.Retryable:
		return approved
	}
	withdrawn := r.backend.Withdraw(ctx, agent.SurfaceTools, approved.Approval.ID)
	if withdrawn.State != agent.StateWithdrawn {
		return withdrawn
	}
	result.State = withdrawn.State
	return result
}

// interpret says what an answer about a call that was sent before tells of its
// effect. Only the journal's word counts: a refusal is about the later request.
func (c *call) interpret(answer agent.Result) agent.Result {
	if answer.State != "" || answer.Executed || answer.Status == agent.StatusCompleted {
		return answer
	}
	reason := agent.Error{Code: agent.CodeUnavailable, Message: "The backend could not be reached.", Retryable: true}
	if answer.Error != nil {
		reason = *answer.Error
	}
	if !c.Effectful && c.Wait.Status == "" {
		return agent.Result{Status: agent.StatusFailed, Error: &reason}
	}
	if reason.Code == agent.CodeNotFound {
		reason.Message = "The backend shows no receipt."
	}
	return agent.Result{
		Status: agent.StatusOutcomeUnknown, InvocationID: c.Invocation,
		Error: &agent.Error{Code: reason.Code, Message: "What became of the call is not known. " + reason.Message},
	}
}

// hasNews reports whether reconciling would change anything.
func (c *call) hasNews(ctx context.Context, backend agent.Caller) bool {
	found := c.lookUp(ctx, backend)
	return found.State == agent.StateApproved || c.mayResend(found) || waitOf(c.interpret(found)) != c.Wait
}

// giveUp ends the wait for a call, and withdraws it if it has not started.
func (r *Run) giveUp(ctx context.Context, c *call) agent.Result {
	found := c.lookUp(ctx, r.backend)
	if found.Approval != nil {
		found = r.backend.Withdraw(ctx, agent.SurfaceTools, found.Approval.ID)
	}
	return c.interpret(found)
}

// settle takes up the calls that an earlier continuation left without a result.
func (r *Run) settle(ctx context.Context) error {
	t := r.thread
	expired := t.expired(r.host.limits.Suspension)
	if expired {
		t.End = endExpired
	}
	for _, c := range t.waiting() {
		c.Cancelled = c.Cancelled || expired
		if err := r.settleOne(ctx, c); err != nil {
			return err
		}
	}
	return r.closeUnsent(ctx)
}

func (r *Run) settleOne(ctx context.Context, c *call) error {
	switch {
	case c.Browser:
		return r.awaitTab(ctx, c)
	case c.Cancelled:
		return r.conclude(ctx, c, r.giveUp(ctx, c))
	}
	result, err := r.reconcile(ctx, c)
	if err != nil {
		return err
	}
	// A run that is over frees its thread, unless the answer is still to come.
	pending := result.State == agent.StateRunning || result.Error != nil && result.Error.Code == agent.CodeUnavailable
	if r.thread.End != nil && result.Status == agent.StatusOutcomeUnknown && !pending {
		return r.conclude(ctx, c, result)
	}
	return r.record(ctx, c, result)
}

func (t *turn) expired(limit time.Duration) bool {
	return !t.Since.IsZero() && time.Since(t.Since) > limit && len(t.Open) > 0
}

// backendOf returns the session's access to the backend, or else a caller that refuses everything.
func (h *Host) backendOf(ctx context.Context, session Session) agent.Caller {
	var backend agent.Caller
	err := protect(func() (err error) {
		backend, err = h.config.Backend(ctx, session)
		return err
	})
	if err == nil {
		return backend
	}
	if shown, ok := errors.AsType[*agent.Error](err); ok {
		return noBackend{shown}
	}
	h.report(ctx, "Config.Backend failed", err)
	return noBackend{&agent.Error{Code: agent.CodeUnavailable, Message: "The host has no credentials for this user.", Retryable: true}}
}

type noBackend struct{ why *agent.Error }

func (n noBackend) Describe(context.Context, agent.Surface, agent.Query) ([]*agent.Descriptor, error) {
	return nil, n.why
}

func (n noBackend) Invoke(context.Context, agent.Surface, agent.Call) agent.Result {
	return agent.Refusal(n.why)
}

func (n noBackend) Resume(context.Context, agent.Surface, string, ...agent.Scope) agent.Result {
	return agent.Refusal(n.why)
}

func (n noBackend) Lookup(context.Context, agent.Surface, string, time.Duration) agent.Result {
	return agent.Refusal(n.why)
}

func (n noBackend) Withdraw(context.Context, agent.Surface, string) agent.Result {
	return agent.Refusal(n.why)
}
