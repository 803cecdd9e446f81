// Package agenttemporal makes a capability a typed step of a Temporal workflow.
// A worker calls [Register], and a workflow calls [Call].
//
// A step is one activity, which Temporal tries again for as long as the call has
// no final result. Retries add nothing to the workflow's history and hold no
// worker in between, so a step can wait days for a person.
package agenttemporal

import (
	"cmp"
	"time"

	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"
	"google.golang.org/protobuf/proto"

	"github.com/connect-agent/connect-agent/contrib/internal/callid"
	"github.com/connect-agent/connect-agent/runtime/agent"
)

// Principal names the actor of a step. It is all that a history holds of them.
type Principal struct {
	ID     string
	Tenant string
}

// Step says who makes a call, and which call of the workflow it is.
type Step struct {
	// Key is required, and names one effect within the workflow, across its retries,
	// resets, cron runs and continuations. The same key and request reach the same
	// receipt, so a step in a loop needs the item or the round in its key.
	Key   string
	Actor Principal
}

// Call requests a capability on [agent.SurfaceWorkflow], and returns its redacted
// response. It waits for an approval, for a runtime that is out of reach, and for
// an unknown outcome to be resolved.
//
// Cancelling ctx withdraws a call that has not started, and the error is then a
// [temporal.CanceledError]. A call that has started is reported as it ends. Read
// any other error with [ResultOf].
//
// Of ctx's activity options, only TaskQueue, Priority and HeartbeatTimeout apply.
// The last, 20 seconds by default, is how soon a dead worker is noticed.
func Call[Req, Res proto.Message](ctx workflow.Context, method agent.Method[Req, Res], step Step, request Req) (Res, error) {
	var last Res
	responses, err := Stream(ctx, method, step, request)
	if len(responses) > 0 {
		last = responses[len(responses)-1]
	}
	return last, err
}

// Stream is [Call] for a server stream, and returns all of its messages.
func Stream[Req, Res proto.Message](ctx workflow.Context, method agent.Method[Req, Res], step Step, request Req) ([]Res, error) {
	input, err := proto.MarshalOptions{AllowPartial: true}.Marshal(request)
	if err != nil || step.Key == "" {
		return nil, final(agent.Refusal(&agent.Error{
			Code: agent.CodeInputInvalid, Message: "A step needs a Key, and a request whose text is UTF-8.",
		}))
	}
	info := workflow.GetInfo(ctx)
	outputs, err := run(ctx, task{
		// Unlike a run's own id, the first run's survives a retry, a reset and continue-as-new.
		ID:    callid.Of(info.Namespace, info.WorkflowExecution.ID, info.FirstRunID, step.Key),
		Actor: step.Actor, Capability: method.ID, InputType: string(proto.MessageName(request)), Input: input,
	})
	if err != nil {
		return nil, err
	}
	responses := make([]Res, len(outputs))
	for i, output := range outputs {
		responses[i] = responses[i].ProtoReflect().Type().New().Interface().(Res)
		if err := (proto.UnmarshalOptions{AllowPartial: true}).Unmarshal(output, responses[i]); err != nil {
			return nil, final(unreadable())
		}
	}
	return responses, nil
}

func run(ctx workflow.Context, t task) (outputs [][]byte, err error) {
	inherited := workflow.GetActivityOptions(ctx)
	options := workflow.ActivityOptions{
		TaskQueue: inherited.TaskQueue, Priority: inherited.Priority, Summary: t.Capability,
		HeartbeatTimeout: cmp.Or(inherited.HeartbeatTimeout, 20*time.Second),
		// The capability's own timeout bounds an attempt. A shorter one would make outcomes unknown.
		StartToCloseTimeout: 24 * time.Hour,
		RetryPolicy:         &temporal.RetryPolicy{InitialInterval: time.Second, BackoffCoefficient: 1.5, MaximumInterval: 15 * time.Second},
		// A withdrawal must not overtake the attempt that makes the call.
		WaitForCancellation: true,
	}
	err = workflow.ExecuteActivity(workflow.WithActivityOptions(ctx, options), callActivity, t).Get(ctx, &outputs)
	if failure := finalIn(err); failure != nil || err == nil || ctx.Err() == nil {
		return outputs, cmp.Or(failure, err)
	}
	last, _ := ResultOf(err)
	t.Underway = last.Status == agent.StatusOutcomeUnknown && last.State == "" || temporal.IsTimeoutError(err)
	ctx, _ = workflow.NewDisconnectedContext(ctx)
	options.ScheduleToCloseTimeout = withdrawTimeout
	err = workflow.ExecuteActivity(workflow.WithActivityOptions(ctx, options), withdrawActivity, t).Get(ctx, &outputs)
	switch result, _ := ResultOf(err); {
	case err != nil && finalIn(err) == nil:
		return nil, final(agent.Result{Status: agent.StatusOutcomeUnknown, InvocationID: t.ID})
	case result.Status == agent.StatusCancelled:
		return nil, temporal.NewCanceledError()
	}
	return outputs, finalIn(err)
}

// withdrawTimeout is how long a cancelled step tries to learn what became of its call.
const withdrawTimeout = 10 * time.Minute
