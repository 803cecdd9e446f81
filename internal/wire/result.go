// Package wire is what the agent.v1 services and their clients share: the
// runtime's results and errors as messages, and the door in front of a service.
package wire

import (
	"encoding/json"
	"errors"
	"time"

	"connectrpc.com/connect/v2"
	"connectrpc.com/connect/v2/connectproto"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	agentv1 "github.com/connect-agent/connect-agent/gen/agent/v1"
	"github.com/connect-agent/connect-agent/runtime/agent"
)

// Result returns a result as a message, without its Messages.
func Result(r agent.Result) *agentv1.Result {
	return &agentv1.Result{
		Status: string(r.Status), InvocationId: r.InvocationID, State: string(r.State), Output: string(r.Output),
		Failure: failure(r.Error), Approval: Approval(r.Approval), Executed: r.Executed, Refused: r.Refused, Earlier: r.Earlier,
	}
}

// ReadResult undoes [Result].
func ReadResult(m *agentv1.Result) agent.Result {
	r := agent.Result{
		Status: agent.Status(m.GetStatus()), InvocationID: m.GetInvocationId(), State: agent.State(m.GetState()), Output: JSON(m.GetOutput()),
		Error: readFailure(m.GetFailure()), Executed: m.GetExecuted(), Refused: m.GetRefused(), Earlier: m.GetEarlier(),
	}
	if a := m.GetApproval(); a != nil {
		r.Approval = &agent.Approval{
			ID: a.Id, URL: a.Url, Types: a.Types, Reasons: a.Reasons, ExpiresAt: ReadTime(a.ExpiresAt), AllowRequester: a.AllowRequester,
		}
	}
	return r
}

// Approval returns an approval as a message, and nil for nil.
func Approval(a *agent.Approval) *agentv1.ApprovalRecord {
	if a == nil {
		return nil
	}
	return &agentv1.ApprovalRecord{
		Id: a.ID, Url: a.URL, Types: a.Types, Reasons: a.Reasons, ExpiresAt: Time(a.ExpiresAt), AllowRequester: a.AllowRequester,
		DecidedBy: a.DecidedBy, DecidedAt: Time(a.DecidedAt), Comment: a.Comment,
	}
}

func failure(e *agent.Error) *agentv1.Failure {
	if e == nil {
		return nil
	}
	m := &agentv1.Failure{Code: string(e.Code), Message: e.Message, Retryable: e.Retryable, RetryAfter: Duration(e.RetryAfter)}
	for _, v := range e.Violations {
		m.Violations = append(m.Violations, &agentv1.Failure_Violation{Path: v.Path, Message: v.Message})
	}
	return m
}

func readFailure(m *agentv1.Failure) *agent.Error {
	if m == nil {
		return nil
	}
	e := &agent.Error{Code: agent.Code(m.Code), Message: m.Message, Retryable: m.Retryable, RetryAfter: m.RetryAfter.AsDuration()}
	for _, v := range m.Violations {
		e.Violations = append(e.Violations, agent.Violation{Path: v.Path, Message: v.Message})
	}
	return e
}

var codes = map[agent.Code]connect.Code{
	agent.CodeNotFound:         connect.CodeNotFound,
	agent.CodeInputInvalid:     connect.CodeInvalidArgument,
	agent.CodeUnauthenticated:  connect.CodeUnauthenticated,
	agent.CodeForbidden:        connect.CodePermissionDenied,
	agent.CodePolicyDenied:     connect.CodePermissionDenied,
	agent.CodeRateLimited:      connect.CodeResourceExhausted,
	agent.CodeApprovalRejected: connect.CodePermissionDenied,
	agent.CodeApprovalExpired:  connect.CodeFailedPrecondition,
	agent.CodeConflict:         connect.CodeAborted,
	agent.CodeContractMismatch: connect.CodeFailedPrecondition,
	agent.CodeExecutionFailed:  connect.CodeFailedPrecondition,
	agent.CodeOutputTooLarge:   connect.CodeResourceExhausted,
	agent.CodeTimeout:          connect.CodeDeadlineExceeded,
	agent.CodeCancelled:        connect.CodeCanceled,
	agent.CodeUnavailable:      connect.CodeUnavailable,
}

// Code returns the Connect code that is nearest to code.
func Code(code agent.Code) connect.Code {
	if near, ok := codes[code]; ok {
		return near
	}
	return connect.CodeInternal
}

// Error returns an [*agent.Error] as a Connect error with a Failure as its detail.
// It returns any other error as it is, and Connect sends nothing of that.
func Error(err error) error {
	if e, ok := errors.AsType[*agent.Error](err); ok {
		return Detailed(Code(e.Code), e.Message, failure(e))
	}
	return err
}

// ReadError undoes [Error], and returns nil for an error that did not come from it.
func ReadError(err error) *agent.Error {
	answer, ok := errors.AsType[*connect.Error](err)
	if !ok {
		return nil
	}
	for _, detail := range answer.Details() {
		message, _ := connectproto.UnmarshalErrorDetail(detail)
		if m, ok := message.(*agentv1.Failure); ok {
			return readFailure(m)
		}
	}
	return nil
}

// Detailed returns a Connect error with one detail.
func Detailed(code connect.Code, message string, detail proto.Message) error {
	packed, err := connectproto.NewErrorDetail(detail)
	return connect.NewError(code, message).WithDetail(packed).WithCause(err)
}

// JSON returns JSON text as the runtime has it, where none is nil.
func JSON(text string) json.RawMessage {
	if text == "" {
		return nil
	}
	return json.RawMessage(text)
}

// Time leaves the zero time unset.
func Time(t time.Time) *timestamppb.Timestamp {
	if t.IsZero() {
		return nil
	}
	return timestamppb.New(t)
}

// ReadTime undoes [Time].
func ReadTime(t *timestamppb.Timestamp) time.Time {
	if t == nil {
		return time.Time{}
	}
	return t.AsTime()
}

// Duration leaves zero unset.
func Duration(d time.Duration) *durationpb.Duration {
	if d == 0 {
		return nil
	}
	return durationpb.New(d)
}
