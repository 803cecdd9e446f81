package agenta2a

import (
	"cmp"
	"encoding/json"
	"strings"

	"github.com/a2aproject/a2a-go/v2/a2a"

	"github.com/connect-agent/connect-agent/contrib/internal/callid"
	"github.com/connect-agent/connect-agent/contrib/internal/exact"
	"github.com/connect-agent/connect-agent/contrib/internal/refusal"
	"github.com/connect-agent/connect-agent/internal/inbound"
	"github.com/connect-agent/connect-agent/runtime/agent"
)

// newTaskID returns the invocation id of a message, so that sending it again is
// safe. It ends in the context id, which therefore needs no storing.
func newTaskID(message *a2a.Message) a2a.TaskID {
	return a2a.TaskID(callid.Of("task", message.ID) + "." + cmp.Or(message.ContextID, callid.Of("context", message.ID)))
}

func contextOf(id a2a.TaskID) string {
	_, context, _ := strings.Cut(string(id), ".")
	return cmp.Or(context, string(id))
}

// task has the output of a completed call as its artifact, and any other result as its status message.
func (s *server) task(id a2a.TaskID, result agent.Result) *a2a.Task {
	task := &a2a.Task{ID: id, ContextID: contextOf(id), Status: a2a.TaskStatus{State: stateOf(result)}}
	if result.Status == agent.StatusCompleted {
		task.Artifacts = []*a2a.Artifact{{ID: "output", Parts: jsonPart(result.Output)}}
		return task
	}
	inbound.Locate(&result, s.origin)
	text := result.JSON()
	task.Status.Message = &a2a.Message{
		ID: callid.Of(string(id), string(text)), Role: a2a.MessageRoleAgent, TaskID: id, ContextID: task.ContextID, Parts: jsonPart(text),
	}
	return task
}

func jsonPart(text json.RawMessage) a2a.ContentParts {
	return a2a.ContentParts{{Content: a2a.Data{Value: text}, MediaType: jsonType}}
}

// stateOf never calls a task failed whose effect did or may happen: its client would start another.
func stateOf(result agent.Result) a2a.TaskState {
	switch {
	case result.Status == agent.StatusCompleted || result.Executed:
		return a2a.TaskStateCompleted
	case result.Status == agent.StatusOutcomeUnknown:
		return a2a.TaskStateWorking
	case result.Status == agent.StatusApprovalRequired:
		return a2a.TaskStateInputRequired
	case result.Status == agent.StatusCancelled:
		return a2a.TaskStateCanceled
	case result.Refused || result.State == agent.StateRejected:
		return a2a.TaskStateRejected
	}
	return a2a.TaskStateFailed
}

// report answers about a task that exists. A refused request does not end it.
func (s *server) report(id a2a.TaskID, result agent.Result) (*a2a.Task, error) {
	if refusal.TurnedAway(result) {
		return nil, protocolError(result)
	}
	return s.task(id, result), nil
}

func protocolError(result agent.Result) error {
	kind := a2a.ErrServerError
	switch result.Error.Code {
	case agent.CodeNotFound:
		kind = a2a.ErrTaskNotFound
	case agent.CodeConflict:
		kind = a2a.ErrInvalidParams
	}
	return a2a.NewError(kind, result.Error.Message).WithDetails(exact.Object(result.JSON()))
}
