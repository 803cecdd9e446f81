package agenta2a

import (
	"cmp"
	"context"
	"iter"

	"github.com/a2aproject/a2a-go/v2/a2a"

	"github.com/connect-agent/connect-agent/contrib/internal/refusal"
	"github.com/connect-agent/connect-agent/runtime/agent"
)

// server answers the protocol's methods for the actor in the context.
type server struct {
	unsupported
	card a2a.AgentCard
	// origin completes the URL of an approval.
	origin string
}

func (s *server) SendMessage(ctx context.Context, r *a2a.SendMessageRequest) (a2a.SendMessageResult, error) {
	asked, err := readMessage(r.Message)
	if err != nil {
		return nil, err
	}
	if r.Message.TaskID != "" {
		return s.resume(ctx, r.Message, asked)
	}
	if asked.Skill == "" || asked.ApprovalID != "" {
		return nil, a2a.NewError(a2a.ErrInvalidParams, howToAsk+" To resume a call, name its task in the message.")
	}
	id := newTaskID(r.Message)
	if asked.refusal != nil {
		return s.task(id, agent.Refusal(asked.refusal)), nil
	}
	result := boxOf(ctx).Call(ctx, agent.Call{
		Capability: asked.Skill, Arguments: asked.Arguments, ID: string(id), CorrelationID: contextOf(id),
	})
	// These tell nothing of a task that the same message started before.
	if refusal.Unanswered(result) || refusal.TurnedAway(result) && (result.Error.Retryable || result.Error.Code == agent.CodeConflict) {
		return nil, protocolError(result)
	}
	return s.task(cmp.Or(a2a.TaskID(result.InvocationID), id), result), nil
}

// resume runs an approved call. The message must say so: one that says "never mind" runs nothing.
func (s *server) resume(ctx context.Context, message *a2a.Message, asked request) (a2a.SendMessageResult, error) {
	box, id := boxOf(ctx), message.TaskID
	result := box.Caller.Lookup(ctx, box.Surface, string(id), 0)
	switch {
	case refusal.TurnedAway(result):
	case message.ContextID != "" && message.ContextID != contextOf(id):
		return nil, a2a.NewError(a2a.ErrInvalidParams, "The task is in another context.")
	case asked.ApprovalID == "" || asked.Skill != "" || asked.Arguments != nil:
		return nil, a2a.NewError(a2a.ErrUnsupportedOperation, `A task's call cannot be changed. Resume it with {"approval_id": ID}, or cancel it.`)
	case result.Approval != nil && result.Approval.ID != asked.ApprovalID:
		return nil, a2a.NewError(a2a.ErrInvalidParams, "The approval_id is not that of this task.")
	case result.Approval != nil:
		result = box.Caller.Resume(ctx, box.Surface, asked.ApprovalID, box.Scope)
	case result.State == agent.StateRunning:
		result = box.Caller.Lookup(ctx, box.Surface, string(id), agent.DefaultTimeout)
	}
	return s.report(id, result)
}

func (s *server) GetTask(ctx context.Context, r *a2a.GetTaskRequest) (*a2a.Task, error) {
	box := boxOf(ctx)
	return s.report(r.ID, box.Caller.Lookup(ctx, box.Surface, string(r.ID), 0))
}

func (s *server) CancelTask(ctx context.Context, r *a2a.CancelTaskRequest) (*a2a.Task, error) {
	box := boxOf(ctx)
	result := box.Caller.Lookup(ctx, box.Surface, string(r.ID), 0)
	if result.Approval != nil {
		result = box.Caller.Withdraw(ctx, box.Surface, result.Approval.ID)
	}
	if !refusal.TurnedAway(result) && result.State != agent.StateWithdrawn {
		return nil, a2a.NewError(a2a.ErrTaskNotCancelable, "The call has started or ended.")
	}
	return s.report(r.ID, result)
}

// unsupported has the methods that the card does not offer, and ListTasks.
type unsupported struct{}

func (unsupported) ListTasks(context.Context, *a2a.ListTasksRequest) (*a2a.ListTasksResponse, error) {
	return nil, a2a.ErrUnsupportedOperation
}

func (unsupported) SubscribeToTask(context.Context, *a2a.SubscribeToTaskRequest) iter.Seq2[a2a.Event, error] {
	return noStream
}

func (unsupported) SendStreamingMessage(context.Context, *a2a.SendMessageRequest) iter.Seq2[a2a.Event, error] {
	return noStream
}

func noStream(yield func(a2a.Event, error) bool) { yield(nil, a2a.ErrUnsupportedOperation) }

func (unsupported) GetTaskPushConfig(context.Context, *a2a.GetTaskPushConfigRequest) (*a2a.PushConfig, error) {
	return nil, a2a.ErrPushNotificationNotSupported
}

func (unsupported) ListTaskPushConfigs(context.Context, *a2a.ListTaskPushConfigRequest) (*a2a.ListTaskPushConfigResponse, error) {
	return nil, a2a.ErrPushNotificationNotSupported
}

func (unsupported) CreateTaskPushConfig(context.Context, *a2a.PushConfig) (*a2a.PushConfig, error) {
	return nil, a2a.ErrPushNotificationNotSupported
}

func (unsupported) DeleteTaskPushConfig(context.Context, *a2a.DeleteTaskPushConfigRequest) error {
	return a2a.ErrPushNotificationNotSupported
}
