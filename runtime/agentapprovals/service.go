package agentapprovals

import (
	"context"
	"fmt"
	"slices"

	agentv1 "github.com/connect-agent/connect-agent/gen/agent/v1"
	"github.com/connect-agent/connect-agent/internal/wire"
	"github.com/connect-agent/connect-agent/runtime/agent"
)

// service translates each RPC to the request's [agent.Reviewer].
type service struct{}

func (service) ListApprovals(ctx context.Context, m *agentv1.ListApprovalsRequest) (*agentv1.ListApprovalsResponse, error) {
	states := m.States
	if len(states) == 0 {
		states = []string{string(agent.StateAwaiting)}
	}
	calls, next, err := list(ctx, states, agent.RecordQuery{
		Gated: true, ActorID: m.ActorId, OldestFirst: m.OldestFirst, Limit: int(m.PageSize), Cursor: m.PageToken,
	})
	return &agentv1.ListApprovalsResponse{Invocations: calls, NextPageToken: next}, wire.Error(err)
}

func (service) GetApproval(ctx context.Context, m *agentv1.GetApprovalRequest) (*agentv1.GetApprovalResponse, error) {
	call, err := reviewer(ctx).Get(ctx, agent.Ref{ApprovalID: m.ApprovalId})
	return &agentv1.GetApprovalResponse{Invocation: invocation(call)}, wire.Error(err)
}

func (service) DecideApproval(ctx context.Context, m *agentv1.DecideApprovalRequest) (*agentv1.DecideApprovalResponse, error) {
	if m.Approve == nil {
		return nil, wire.Error(invalid("Set approve to true or false."))
	}
	call, err := reviewer(ctx).Decide(ctx, m.ApprovalId, *m.Approve, m.Comment)
	return &agentv1.DecideApprovalResponse{Invocation: invocation(call)}, wire.Error(err)
}

func (service) ListInvocations(ctx context.Context, m *agentv1.ListInvocationsRequest) (*agentv1.ListInvocationsResponse, error) {
	calls, next, err := list(ctx, m.States, agent.RecordQuery{
		ActorID: m.ActorId, InvocationID: m.InvocationId, OldestFirst: m.OldestFirst, Limit: int(m.PageSize), Cursor: m.PageToken,
	})
	return &agentv1.ListInvocationsResponse{Invocations: calls, NextPageToken: next}, wire.Error(err)
}

func (service) GetInvocation(ctx context.Context, m *agentv1.ApprovalServiceGetInvocationRequest) (*agentv1.ApprovalServiceGetInvocationResponse, error) {
	key, err := completeKey(ctx, m.Key)
	if err != nil {
		return nil, wire.Error(err)
	}
	call, err := reviewer(ctx).Get(ctx, agent.Ref{Key: key})
	return &agentv1.ApprovalServiceGetInvocationResponse{Invocation: invocation(call)}, wire.Error(err)
}

func (service) ResolveInvocation(ctx context.Context, m *agentv1.ResolveInvocationRequest) (*agentv1.ResolveInvocationResponse, error) {
	if m.Happened == nil {
		return nil, wire.Error(invalid("Set happened to true or false."))
	}
	key, err := completeKey(ctx, m.Key)
	if err != nil {
		return nil, wire.Error(err)
	}
	call, err := reviewer(ctx).Resolve(ctx, key, *m.Happened, m.Comment)
	return &agentv1.ResolveInvocationResponse{Invocation: invocation(call)}, wire.Error(err)
}

func (service) ListAuditRecords(ctx context.Context, m *agentv1.ListAuditRecordsRequest) (*agentv1.ListAuditRecordsResponse, error) {
	records, next, err := reviewer(ctx).Audit(ctx, agent.AuditQuery{
		ActorID: m.ActorId, Capability: m.Capability, CorrelationID: m.CorrelationId, InvocationID: m.InvocationId,
		Since: wire.ReadTime(m.Since), Until: wire.ReadTime(m.Until), Limit: int(m.PageSize), Cursor: m.PageToken,
	})
	response := &agentv1.ListAuditRecordsResponse{NextPageToken: next}
	for _, record := range records {
		response.Records = append(response.Records, auditRecord(record))
	}
	return response, wire.Error(err)
}

var knownStates = []agent.State{
	agent.StateAwaiting, agent.StateApproved, agent.StateRunning, agent.StateCompleted, agent.StateFailed,
	agent.StateUnknown, agent.StateRejected, agent.StateExpired, agent.StateWithdrawn, agent.StateSuperseded,
}

// list refuses a misspelt state, for which an empty page would be a false comfort.
func list(ctx context.Context, states []string, query agent.RecordQuery) (page []*agentv1.Invocation, next string, err error) {
	for _, name := range states {
		state := agent.State(name)
		if !slices.Contains(knownStates, state) {
			return nil, "", invalid("%.40q is not a state. The states are %v.", name, knownStates)
		}
		if !slices.Contains(query.States, state) {
			query.States = append(query.States, state)
		}
	}
	calls, next, err := reviewer(ctx).List(ctx, query)
	for _, call := range calls {
		page = append(page, invocation(call))
	}
	return page, next, err
}

// completeKey finds the one call that a key means. Callers choose invocation ids, so two can share one.
func completeKey(ctx context.Context, m *agentv1.InvocationKey) (agent.Key, error) {
	key := agent.Key{InvocationID: m.GetInvocationId(), ActorID: m.GetActorId(), Surface: m.GetSurface()}
	anySurface := key.Surface == agentv1.Surface_SURFACE_UNSPECIFIED
	if key.InvocationID == "" {
		return key, invalid("The key needs an invocation_id.")
	}
	if key.ActorID != "" && !anySurface {
		return key, nil
	}
	calls, next, err := reviewer(ctx).List(ctx, agent.RecordQuery{InvocationID: key.InvocationID, ActorID: key.ActorID})
	calls = slices.DeleteFunc(calls, func(call *agent.Invocation) bool { return !anySurface && call.Surface != key.Surface })
	switch {
	case len(calls) > 1 || next != "":
		return key, invalid("Several calls have this invocation id. Name the actor and the surface too.")
	case len(calls) == 1:
		return calls[0].Key, nil
	}
	return key, err
}

func invalid(format string, args ...any) error {
	return &agent.Error{Code: agent.CodeInputInvalid, Message: fmt.Sprintf(format, args...)}
}
