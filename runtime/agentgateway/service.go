package agentgateway

import (
	"context"
	"fmt"
	"time"

	"connectrpc.com/connect/v2"

	agentv1 "github.com/connect-agent/connect-agent/gen/agent/v1"
	"github.com/connect-agent/connect-agent/internal/callctx"
	"github.com/connect-agent/connect-agent/internal/inbound"
	"github.com/connect-agent/connect-agent/internal/wire"
	"github.com/connect-agent/connect-agent/runtime/agent"
)

// service translates each RPC to the runtime, and its result back.
type service struct {
	rt           *agent.Runtime
	surface      agent.Surface
	authenticate agent.Authenticator
	// reserve is the end of the budget, which is for the receipt and the audit records.
	reserve time.Duration
	// reads has the ids and tool names of the capabilities that never touch the journal.
	reads   map[string]bool
	flusher flusher
}

func (s *service) Describe(ctx context.Context, request *agentv1.DescribeRequest) (*agentv1.DescribeResponse, error) {
	g, err := s.enter(ctx, request.Surface)
	if err != nil {
		return nil, err
	}
	descriptors, err := g.caller.Describe(ctx, s.surface, readQuery(request))
	return &agentv1.DescribeResponse{Capabilities: each(descriptors, descriptor)}, wire.Error(err)
}

func (s *service) Invoke(ctx context.Context, request *agentv1.InvokeRequest) (*agentv1.InvokeResponse, error) {
	result, err := s.answer(ctx, request.Surface, !s.reads[request.Capability], func(ctx context.Context, caller agent.Caller) agent.Result {
		return caller.Invoke(ctx, s.surface, readCall(request))
	})
	return &agentv1.InvokeResponse{Result: result}, err
}

func (s *service) GetInvocation(ctx context.Context, request *agentv1.GetInvocationRequest) (*agentv1.GetInvocationResponse, error) {
	result, err := s.answer(ctx, request.Surface, true, func(ctx context.Context, caller agent.Caller) agent.Result {
		return caller.Lookup(ctx, s.surface, request.InvocationId, request.Wait.AsDuration())
	})
	return &agentv1.GetInvocationResponse{Result: result}, err
}

func (s *service) Resume(ctx context.Context, request *agentv1.ResumeRequest) (*agentv1.ResumeResponse, error) {
	result, err := s.answer(ctx, request.Surface, true, func(ctx context.Context, caller agent.Caller) agent.Result {
		return caller.Resume(ctx, s.surface, request.ApprovalId, each(request.Within, readScope)...)
	})
	return &agentv1.ResumeResponse{Result: result}, err
}

func (s *service) Withdraw(ctx context.Context, request *agentv1.WithdrawRequest) (*agentv1.WithdrawResponse, error) {
	result, err := s.answer(ctx, request.Surface, true, func(ctx context.Context, caller agent.Caller) agent.Result {
		return caller.Withdraw(ctx, s.surface, request.ApprovalId)
	})
	return &agentv1.WithdrawResponse{Result: result}, err
}

// enter refuses a request that was meant for another surface.
func (s *service) enter(ctx context.Context, surface agent.Surface) (*guest, error) {
	if surface != s.surface {
		return nil, wire.Error(&agent.Error{
			Code: agent.CodeForbidden, Message: fmt.Sprintf("This gateway serves %s, and the request names %s.", s.surface, surface),
		})
	}
	return ctx.Value(guestKey{}).(*guest), nil
}

// answer asks the runtime, and has the audit records written, within the budget.
// A write to the journal outlasts any deadline, so a request that may make one is
// not waited for past the budget.
func (s *service) answer(ctx context.Context, surface agent.Surface, journaled bool, ask func(context.Context, agent.Caller) agent.Result) (*agentv1.Result, error) {
	g, err := s.enter(ctx, surface)
	if err != nil {
		return nil, err
	}
	end, _ := ctx.Deadline()
	ctx = callctx.WithBudget(ctx, end.Add(-s.reserve))
	var result agent.Result
	if journaled {
		answered := make(chan agent.Result, 1)
		go func() { answered <- ask(ctx, g.caller) }()
		select {
		case result = <-answered:
		case <-time.After(time.Until(end)):
			return nil, connect.NewError(connect.CodeDeadlineExceeded, "The gateway's budget ran out.")
		}
	} else {
		result = ask(ctx, g.caller)
	}
	s.awaitFlush(ctx, end)
	inbound.Locate(&result, g.origin)
	return resultMessage(result)
}

// awaitFlush lets the process be frozen after the reply, so it outlasts a caller that has left.
func (s *service) awaitFlush(ctx context.Context, end time.Time) {
	flushed := s.flusher.join()
	select {
	case <-flushed:
		return
	case <-ctx.Done():
	}
	select {
	case <-flushed:
	case <-time.After(time.Until(end)):
		s.logUnwritten(ctx, context.DeadlineExceeded)
	}
}

// flush changes no result by failing: the records stay queued, and those of an
// effect were written with its receipt.
func (s *service) flush(ctx context.Context) {
	if err := s.rt.Flush(ctx); err != nil {
		s.logUnwritten(ctx, err)
	}
}

func (s *service) logUnwritten(ctx context.Context, cause error) {
	s.rt.Logger().ErrorContext(ctx, "agentgateway: a request was answered before its audit records were written", "cause", cause)
}
