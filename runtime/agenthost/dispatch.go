package agenthost

import (
	"cmp"
	"context"
	"errors"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/connect-agent/connect-agent/internal/codec"
	"github.com/connect-agent/connect-agent/internal/rule"
	"github.com/connect-agent/connect-agent/internal/visible"
	"github.com/connect-agent/connect-agent/runtime/agent"
)

// attemptOnPage makes a call that the page serves or binds, if that is still what the model was shown.
func (r *Run) attemptOnPage(ctx context.Context, c *call, o *offer) error {
	page, err := r.host.liveTab(ctx, r.thread.Tab)
	if err != nil {
		return err
	}
	live, problem := page.instance(o.method)
	if problem == "" && live != r.thread.Pins[c.Name] {
		problem = "The page has changed what this applies to. Ask the user before you try again."
	}
	if problem != "" {
		return r.conclude(ctx, c, failure(agent.CodeUnavailable, "Nothing was done. %s", problem))
	}
	capability := page.registry.byMethod[o.method]
	if !capability.Browser {
		c.Bound = live.Bound
		return r.attemptOnBackend(ctx, c)
	}
	if r.thread.Unknown[c.signature()] {
		return r.conclude(ctx, c, notAgain())
	}
	request, err := r.prepare(ctx, c, page, capability)
	if err != nil {
		return r.conclude(ctx, c, r.refusalOf(ctx, err))
	}
	request.Registration = live.Registration
	return r.dispatch(ctx, c, page, request)
}

// prepare decodes and validates the arguments, and decides whether the user must confirm them.
func (r *Run) prepare(ctx context.Context, c *call, page *tab, capability *pageCapability) (*tabRequest, error) {
	input, err := codec.Decode([]byte(c.Arguments), capability.Input, r.host.config.Dialect, codec.Limits{})
	if err != nil {
		return nil, err
	}
	if err := page.registry.validator.Input(input, capability.Input, codec.Limits{}); err != nil {
		return nil, err
	}
	o := capability.Options
	request := &tabRequest{
		App: page.app, Build: page.build, Method: string(capability.Method.FullName()), Action: c.Effectful,
		Timeout: cmp.Or(o.GetTimeout().AsDuration(), agent.DefaultTimeout),
	}
	if request.Input, err = proto.Marshal(input); err != nil {
		return nil, err
	}
	confirm := o.GetApproval().GetRequired()
	if capability.Approval != nil {
		if confirm, err = capability.Approval.Eval(ctx, &rule.Vars{Input: input, Surface: agent.SurfaceTools}, 0); err != nil {
			return nil, err
		}
	}
	if !confirm {
		return request, nil
	}
	shown, err := codec.Review(input, capability.Input)
	request.Confirm = &confirmation{
		Title: o.GetTitle(), Reason: o.GetApproval().GetReason(), Input: string(visible.JSON(shown)),
		Window: o.GetApproval().GetExpiresIn().AsDuration(),
	}
	return request, err
}

// refusalOf tells the model of its own mistakes, and conceals any other error.
func (r *Run) refusalOf(ctx context.Context, err error) agent.Result {
	faults, ok := errors.AsType[*codec.Error](err)
	if !ok {
		r.host.report(ctx, "a call to a tab could not be prepared", err)
		return failure(agent.CodeInternal, "The server could not complete the call.")
	}
	result := failure(agent.CodeInputInvalid, "The input is not valid: %v", faults)
	for _, v := range faults.Violations {
		result.Error.Violations = append(result.Error.Violations, agent.Violation(v))
	}
	return result
}

// dispatch stores the exact call for one tab, and waits for its end.
func (r *Run) dispatch(ctx context.Context, c *call, page *tab, request *tabRequest) error {
	c.Browser, c.Sends = true, 1
	if err := r.save(ctx); err != nil {
		return err
	}
	if err := r.host.db.addTabCall(ctx, c.Invocation, page, request); err != nil {
		return err
	}
	r.host.signals.send(page.key)
	return r.awaitTab(ctx, c)
}

// awaitTab concludes a dispatched call, whichever host dispatched it or takes its result.
func (r *Run) awaitTab(ctx context.Context, c *call) error {
	h := r.host
	wake, unwatch := h.signals.watch(c.Invocation)
	defer unwatch()
	for delay := 20 * time.Millisecond; ; delay = min(2*delay, h.limits.Poll) {
		result, err := r.tabResult(ctx, c)
		h.report(ctx, "a call to a tab could not be read", err)
		if result != nil {
			if err = r.conclude(ctx, c, *result); err == nil {
				h.report(ctx, "a call to a tab could not be emptied", h.db.emptyTabCall(ctx, c.Invocation))
			}
			return err
		}
		if !pause(ctx, wake, delay) {
			return context.Cause(ctx)
		}
	}
}

// tabResult returns the result of a call, or nil while one can still come.
func (r *Run) tabResult(ctx context.Context, c *call) (*agent.Result, error) {
	h := r.host
	stored, err := h.db.tabCall(ctx, c.Invocation)
	switch {
	case err != nil:
		return nil, err
	case stored == nil:
		return new(unanswered(c.Invocation, c.Effectful, agent.CodeUnavailable, "The host has no record of the tab's answer.")), nil
	case stored.state == finished:
		if stored.Action && stored.result.Status == agent.StatusCompleted {
			r.thread.repin(&stored.before, &stored.after)
		}
		return stored.result.forModel(c.Invocation), nil
	}
	page, err := h.liveTab(ctx, stored.tab)
	if err != nil || page != nil && stored.deadline > in(0) {
		return nil, err
	}
	mayHaveActed := stored.state == started && stored.Action
	result := unanswered(c.Invocation, mayHaveActed, agent.CodeTimeout, "The tab did not answer in time.")
	if page == nil {
		result = unanswered(c.Invocation, mayHaveActed, agent.CodeUnavailable, "The browser tab was closed.")
	} else if stored.state == pending && stored.Confirm != nil {
		result = failure(agent.CodeApprovalExpired, "The user did not confirm in time. Nothing was done.")
	}
	// From this write on, the tab can neither start nor finish the call.
	if closed, err := h.db.finishTabCall(ctx, stored, "", result); !closed {
		return nil, err
	}
	return &result, nil
}

func unanswered(invocation string, mayHaveActed bool, code agent.Code, why string) agent.Result {
	result := failure(code, "%s", why)
	if mayHaveActed {
		result.Status, result.InvocationID = agent.StatusOutcomeUnknown, invocation
	}
	return result
}
