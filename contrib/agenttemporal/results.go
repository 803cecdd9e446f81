package agenttemporal

import (
	"context"
	"errors"

	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/temporal"
	"google.golang.org/protobuf/proto"

	agentv1 "github.com/connect-agent/connect-agent/gen/agent/v1"
	"github.com/connect-agent/connect-agent/internal/wire"
	"github.com/connect-agent/connect-agent/runtime/agent"
)

// errorType is the type of the [temporal.ApplicationError] of a step that did not complete.
const errorType = "ConnectAgentResult"

// ResultOf returns the result behind the error of a step, also where a client has
// it from a failed workflow. Before undoing anything, look at its Status and Executed.
func ResultOf(err error) (agent.Result, bool) {
	for ; err != nil; err = errors.Unwrap(err) {
		failure, ok := err.(*temporal.ApplicationError) //nolint:errorlint // Ours may be the cause of another.
		var result *agentv1.Result
		if ok && failure.Type() == errorType && failure.Details(&result) == nil {
			return wire.ReadResult(result), true
		}
	}
	return agent.Result{}, false
}

// final ends a step. Returned by a workflow, it also keeps that from being retried.
func final(result agent.Result) error {
	return temporal.NewNonRetryableApplicationError(describe(result), errorType, nil, wire.Result(result))
}

// finalIn returns the final error within an activity's, or nil. Temporal would retry
// a workflow that failed with the activity's own.
func finalIn(err error) error {
	if failure, ok := errors.AsType[*temporal.ApplicationError](err); ok && failure.NonRetryable() {
		return failure
	}
	return nil
}

// again asks for another attempt. Temporal shows it as the pending activity's last failure.
func again(result agent.Result) error {
	options := temporal.ApplicationErrorOptions{Details: []any{wire.Result(result)}}
	if result.Error != nil {
		options.NextRetryDelay = result.Error.RetryAfter
	}
	if result.Approval != nil {
		options.Category = temporal.ApplicationErrorCategoryBenign
	}
	return temporal.NewApplicationErrorWithOptions(describe(result), errorType, options)
}

func describe(result agent.Result) string {
	switch {
	case result.Approval != nil:
		return "awaiting approval " + result.Approval.URL
	case result.Status == agent.StatusOutcomeUnknown:
		return "the outcome of invocation " + result.InvocationID + " is unknown; unless it ends, an operator must resolve it"
	case result.Executed:
		return "the effect happened, and its output is withheld: " + result.Error.Error()
	}
	return result.Error.Error()
}

func withoutCaller(ctx context.Context, cause error) agent.Result {
	shown, ok := errors.AsType[*agent.Error](cause)
	if !ok {
		activity.GetLogger(ctx).Error("agenttemporal: no caller for a step", "cause", cause)
		shown = &agent.Error{Code: agent.CodeUnavailable, Message: "The worker could not act for the principal.", Retryable: true}
	}
	return agent.Refusal(shown)
}

func marshal(result agent.Result) (outputs [][]byte, err error) {
	// A gateway client has no messages if this program lacks their type.
	if len(result.Messages) == 0 && string(result.Output) != `{"messages":[]}` {
		return nil, final(unreadable())
	}
	outputs = make([][]byte, len(result.Messages))
	for i, message := range result.Messages {
		if outputs[i], err = (proto.MarshalOptions{AllowPartial: true}).Marshal(message); err != nil {
			return nil, final(unreadable())
		}
	}
	return outputs, nil
}

func unreadable() agent.Result {
	return agent.Result{
		Status: agent.StatusFailed, Executed: true,
		Error: &agent.Error{Code: agent.CodeContractMismatch, Message: "The response is not of the type that this worker has."},
	}
}
