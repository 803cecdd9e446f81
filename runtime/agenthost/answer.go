package agenthost

import (
	"context"
	"errors"

	"connectrpc.com/connect/v2"

	agentv1 "github.com/connect-agent/connect-agent/gen/agent/v1"
	"github.com/connect-agent/connect-agent/internal/codec"
	"github.com/connect-agent/connect-agent/runtime/agent"
)

// callOf returns a call of the request's tab. Another tab's is answered like one that does not exist.
func (s tabService) callOf(ctx context.Context, tabID, callID string) (c *tabCall, err error) {
	if validID(callID) {
		c, err = s.db.tabCall(ctx, callID)
	}
	if err == nil && (c == nil || c.tab != tabKey(sessionOf(ctx), tabID)) {
		return nil, connect.NewError(connect.CodeNotFound, "the tab has no such call")
	}
	return c, err
}

func (s tabService) StartTabCall(ctx context.Context, request *agentv1.StartTabCallRequest) (*agentv1.StartTabCallResponse, error) {
	c, err := s.callOf(ctx, request.GetTabId(), request.GetCallId())
	if err != nil {
		return nil, err
	}
	if _, err := s.connected(ctx, c.tab, request.GetConnectionId()); err != nil {
		return nil, err
	}
	if c.Confirm != nil && !request.GetConfirmed() {
		return nil, connect.NewError(connect.CodePermissionDenied, "the user must confirm this call")
	}
	granted, err := s.db.change(ctx, `UPDATE agent_host_tab_calls SET state = 'started', connection = $2, deadline = $3,
		page_before = `+pageOfCall+` WHERE id = $1 AND state = 'pending' AND deadline > $4`, c.id, request.GetConnectionId(), in(c.Timeout), in(0))
	if err == nil && !granted {
		err = connect.NewError(connect.CodeAborted, "the call has started already, or is over")
	}
	return &agentv1.StartTabCallResponse{}, err
}

func (s tabService) FinishTabCall(ctx context.Context, request *agentv1.FinishTabCallRequest) (*agentv1.FinishTabCallResponse, error) {
	answer := digest(request.GetConnectionId(), request.GetRegistrationId(), request.GetFailure().String(),
		request.GetMessage(), string(request.GetOutput()))
	for {
		c, err := s.callOf(ctx, request.GetTabId(), request.GetCallId())
		switch {
		case err != nil:
			return nil, err
		case c.state == finished && c.answer == answer:
			return &agentv1.FinishTabCallResponse{}, nil
		case c.state == finished || c.deadline <= in(0):
			return nil, connect.NewError(connect.CodeAborted, "the call has another result, or is over")
		}
		if err := s.checkAnswer(ctx, c, request); err != nil {
			return nil, err
		}
		result, err := s.resultOf(ctx, c, request)
		if err != nil {
			return nil, err
		}
		first, err := s.db.finishTabCall(ctx, c, answer, result)
		if first || err != nil {
			s.signals.send(c.id)
			return &agentv1.FinishTabCallResponse{}, err
		}
	}
}

// checkAnswer refuses an answer that does not match the stored call.
func (s tabService) checkAnswer(ctx context.Context, c *tabCall, request *agentv1.FinishTabCallRequest) error {
	why := request.GetFailure()
	switch {
	case request.GetRegistrationId() != c.Registration || c.state == started && request.GetConnectionId() != c.connection:
		return connect.NewError(connect.CodeInvalidArgument, "the result does not match the call")
	case c.state == started:
		return nil
	case why != agentv1.TabFailure_TAB_FAILURE_STALE && why != agentv1.TabFailure_TAB_FAILURE_DECLINED:
		return connect.NewError(connect.CodeInvalidArgument, "the call has not started")
	}
	_, err := s.connected(ctx, c.tab, request.GetConnectionId())
	return err
}

// resultOf makes the model's result from the host's own record of the call.
func (s tabService) resultOf(ctx context.Context, c *tabCall, request *agentv1.FinishTabCallRequest) (agent.Result, error) {
	switch request.GetFailure() {
	case agentv1.TabFailure_TAB_FAILURE_UNSPECIFIED:
		return s.output(ctx, c, request.GetOutput())
	case agentv1.TabFailure_TAB_FAILURE_STALE:
		return failure(agent.CodeUnavailable, "Nothing was done. The page no longer offers this."), nil
	case agentv1.TabFailure_TAB_FAILURE_DECLINED:
		return failure(agent.CodeApprovalRejected, "The user declined. Nothing was done."), nil
	case agentv1.TabFailure_TAB_FAILURE_REFUSED:
		return failure(agent.CodeExecutionFailed, "The page refused, with this reason: %q", brief(request.GetMessage())), nil
	case agentv1.TabFailure_TAB_FAILURE_TOO_LARGE:
		return s.tooLarge(c), nil
	}
	return unanswered(c.id, c.Action, agent.CodeInternal, "The page could not complete the call."), nil
}

// output validates, redacts and bounds a response, as the backend does its own.
func (s tabService) output(ctx context.Context, c *tabCall, data []byte) (agent.Result, error) {
	registry := s.builds[buildKey{c.App, c.Build}]
	if registry == nil || registry.byMethod[c.Method] == nil {
		return agent.Result{}, connect.NewError(connect.CodeUnavailable, "this host does not know the call's build")
	}
	if len(data) > s.limits.TabResultBytes {
		return s.tooLarge(c), nil
	}
	shape := registry.byMethod[c.Method].Output
	message, err := shape.Unmarshal(data)
	if err == nil {
		err = registry.validator.Output(message, shape)
	}
	if err == nil {
		data, err = codec.Encode(nil, message, shape, s.limits.TabResultBytes)
	}
	switch {
	case errors.Is(err, codec.ErrTooLarge):
		return s.tooLarge(c), nil
	case err != nil:
		s.report(ctx, "the output of "+c.Method+" was withheld", err)
		result := failure(agent.CodeInternal, "The page gave a result that is not valid.")
		result.Executed = c.Action
		return result, nil
	}
	return agent.Result{Status: agent.StatusCompleted, Output: data}, nil
}

func (s tabService) tooLarge(c *tabCall) agent.Result {
	result := failure(agent.CodeOutputTooLarge, "The result is larger than the limit of %d bytes (Limits.TabResultBytes).", s.limits.TabResultBytes)
	result.Executed = c.Action
	return result
}
