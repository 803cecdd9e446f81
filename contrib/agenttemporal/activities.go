package agenttemporal

import (
	"context"
	"strings"
	"time"
	"unicode"

	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/worker"

	"github.com/connect-agent/connect-agent/contrib/internal/callid"
	"github.com/connect-agent/connect-agent/contrib/internal/refusal"
	agentv1 "github.com/connect-agent/connect-agent/gen/agent/v1"
	"github.com/connect-agent/connect-agent/runtime/agent"
)

// Histories hold these names.
const (
	callActivity     = "connect-agent.Call"
	withdrawActivity = "connect-agent.Withdraw"
)

const surface = agent.SurfaceWorkflow

// Callers returns a principal's access with their current credentials, from
// [agent.Runtime.As] or a gateway client. It is called for each attempt. An
// [*agent.Error] that is not Retryable ends the step. Any other error is logged,
// kept out of the history, and tried again.
type Callers func(context.Context, Principal) (agent.Caller, error)

// Register adds the activities behind [Call] to a worker. Whoever can start a
// workflow on its task queue can name any principal that callers accepts.
func Register(registry worker.ActivityRegistry, callers Callers) {
	registry.RegisterActivityWithOptions(callers.activity(call), activity.RegisterOptions{Name: callActivity})
	registry.RegisterActivityWithOptions(callers.activity(withdraw), activity.RegisterOptions{Name: withdrawActivity})
}

// task is the input of both activities.
type task struct {
	ID         string
	Actor      Principal
	Capability string
	InputType  string
	Input      []byte
	// Underway says that the last request got no answer, and may yet reach the journal.
	Underway bool `json:",omitempty"`
}

// attempt is one try at an activity. It reports whether its result is the last.
type attempt func(context.Context, agent.Caller, task) (result agent.Result, last bool)

func (callers Callers) activity(try attempt) func(context.Context, task) ([][]byte, error) {
	return func(ctx context.Context, t task) ([][]byte, error) {
		ctx, stop := context.WithCancel(ctx)
		defer stop()
		go heartbeat(ctx)
		caller, err := callers(ctx, t.Actor)
		if err != nil {
			result := withoutCaller(ctx, err)
			if result.Error.Retryable {
				return nil, again(result)
			}
			return nil, final(shutOut(ctx, t, result))
		}
		switch result, last := try(ctx, caller, t); {
		case !last:
			return nil, again(result)
		case result.Status != agent.StatusCompleted:
			return nil, final(result)
		default:
			return marshal(result)
		}
	}
}

// call requests the capability. The id makes that safe however often it is done.
func call(ctx context.Context, caller agent.Caller, t task) (agent.Result, bool) {
	if activity.GetInfo(ctx).Attempt > 1 {
		// Unlike a repeated request, a look-up leaves nothing in the audit trail while it waits.
		seen := caller.Lookup(ctx, surface, t.ID, 0)
		if seen.State == agent.StateAwaiting || seen.State == agent.StateUnknown && !descriptor(ctx, caller, t).Idempotent {
			return seen, false
		}
	}
	result := invoke(ctx, caller, t)
	if result.Refused && !result.Executed && result.Error.Code == agent.CodeNotFound {
		return shutOut(ctx, t, result), true
	}
	return result, settled(result)
}

// shutOut is the result of a step that is refused even a look at the journal,
// where an earlier attempt may have left an effect.
func shutOut(ctx context.Context, t task, result agent.Result) agent.Result {
	if info := activity.GetInfo(ctx); info.Attempt > 1 || info.ActivityType.Name == withdrawActivity {
		result.Status, result.InvocationID = agent.StatusOutcomeUnknown, t.ID
	}
	return result
}

// withdraw takes back a call that has not started, and waits for one that has.
func withdraw(ctx context.Context, caller agent.Caller, t task) (agent.Result, bool) {
	result := caller.Lookup(ctx, surface, t.ID, 0)
	if result.Approval != nil {
		result = caller.Withdraw(ctx, surface, result.Approval.ID)
	}
	switch {
	case result.Status == agent.StatusCompleted:
		result = invoke(ctx, caller, t) // Only a replay has the response as messages.
	case result.State == agent.StateUnknown || result.Executed:
		return result, true
	case result.Refused && mayYetArrive(ctx, caller, t):
	case result.Error != nil && (!result.Refused || result.Error.Code == agent.CodeNotFound):
		return agent.Result{Status: agent.StatusCancelled, Error: &agent.Error{Code: agent.CodeCancelled, Message: "The call was cancelled."}}, true
	}
	return result, result.Status == agent.StatusCompleted || result.Executed
}

// arrivalWindow outlasts a gateway's budget, within which a request is recorded or dropped.
const arrivalWindow = time.Minute

// mayYetArrive reports whether it is too early to say that a call which the journal lacks has no effect.
func mayYetArrive(ctx context.Context, caller agent.Caller, t task) bool {
	if !t.Underway || time.Since(activity.GetInfo(ctx).ScheduledTime) > arrivalWindow {
		return false
	}
	effect := descriptor(ctx, caller, t).SideEffect
	return effect != agentv1.SideEffect_SIDE_EFFECT_NONE && effect != agentv1.SideEffect_SIDE_EFFECT_READ
}

func invoke(ctx context.Context, caller agent.Caller, t task) agent.Result {
	return caller.Invoke(ctx, surface, agent.Call{
		Capability: t.Capability, Input: &agentv1.TypedMessage{Type: t.InputType, Value: t.Input},
		ID: t.ID, CorrelationID: correlationID(activity.GetInfo(ctx).WorkflowExecution.ID),
	})
}

// correlationID fits a workflow id, which can be any 1,000 bytes, to the audit trail.
func correlationID(workflowID string) string {
	if len(workflowID) > 256 || strings.ContainsFunc(workflowID, unicode.IsControl) {
		return callid.Of(workflowID)
	}
	return workflowID
}

// settled reports whether a result is the call's last. A worker that is stopping,
// or whose token has expired, has learnt nothing about the call.
func settled(r agent.Result) bool {
	switch {
	case r.Error == nil || r.Status == agent.StatusOutcomeUnknown:
		return r.Status == agent.StatusCompleted
	case r.Error.Code == agent.CodeCancelled:
		return r.State == agent.StateWithdrawn
	}
	return !r.Error.Retryable && !refusal.Unanswered(r)
}

// descriptor returns an empty one, which promises nothing, if the capability cannot be described.
func descriptor(ctx context.Context, caller agent.Caller, t task) *agent.Descriptor {
	list, _ := caller.Describe(ctx, surface, agent.Query{Scope: agent.Scope{IDs: []string{t.Capability}}, Schemas: agent.NoSchemas})
	if len(list) != 1 {
		return new(agent.Descriptor)
	}
	return list[0]
}

// heartbeat shows that the worker lives, and is how it hears of a cancellation.
func heartbeat(ctx context.Context) {
	ticks := time.Tick(activity.GetInfo(ctx).HeartbeatTimeout / 4)
	for {
		select {
		case <-ticks:
			activity.RecordHeartbeat(ctx)
		case <-ctx.Done():
			return
		}
	}
}
