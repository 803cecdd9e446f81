package agent

import (
	"fmt"
	"time"
)

// Code classes a failure.
type Code string

// The codes that a caller can see.
const (
	// CodeNotFound answers for an unknown, unexposed or hidden capability alike,
	// and for an approval or invocation that is not the caller's.
	CodeNotFound         Code = "CAPABILITY_NOT_FOUND"
	CodeInputInvalid     Code = "INPUT_INVALID"
	CodeUnauthenticated  Code = "UNAUTHENTICATED"
	CodeForbidden        Code = "FORBIDDEN"
	CodePolicyDenied     Code = "POLICY_DENIED"
	CodeRateLimited      Code = "RATE_LIMITED"
	CodeApprovalRejected Code = "APPROVAL_REJECTED"
	CodeApprovalExpired  Code = "APPROVAL_EXPIRED"
	CodeConflict         Code = "INVOCATION_CONFLICT"
	CodeContractMismatch Code = "CONTRACT_MISMATCH"
	CodeExecutionFailed  Code = "EXECUTION_FAILED"
	CodeOutputTooLarge   Code = "OUTPUT_TOO_LARGE"
	CodeTimeout          Code = "TIMEOUT"
	CodeCancelled        Code = "CANCELLED"
	// CodeUnavailable means that this request ran nothing, and that a later try may
	// work. It says nothing of an earlier request for the same call.
	CodeUnavailable Code = "UNAVAILABLE"
	// CodeInternal stands for everything that is not safe to show.
	CodeInternal Code = "INTERNAL_ERROR"
)

// The audit trail has these in place of the code that conceals them.
const (
	codeNotExposed    Code = "NOT_EXPOSED"
	codeNotVisible    Code = "NOT_VISIBLE"
	codePolicyFailed  Code = "POLICY_FAILED"
	codeOutputInvalid Code = "OUTPUT_INVALID"
	codePanic         Code = "HANDLER_PANIC"
)

// Error is a failure that is safe to show a model.
type Error struct {
	Code    Code
	Message string
	// Retryable says that the same call may succeed later, and is safe to send.
	Retryable bool
	// RetryAfter is how long a rate limit still holds.
	RetryAfter time.Duration
	// Violations say which fields of the input are wrong.
	Violations []Violation
}

// Violation is one thing wrong with an input.
type Violation struct {
	// Path leads to the field, as in "reviewers[1].id".
	Path    string `json:"path"`
	Message string `json:"message"`
}

// Error returns the code and the message.
func (e *Error) Error() string { return string(e.Code) + ": " + e.Message }

func failure(code Code, format string, args ...any) *Error {
	return &Error{
		Code:      code,
		Message:   fmt.Sprintf(format, args...),
		Retryable: code == CodeUnavailable || code == CodeRateLimited,
	}
}

func errNoCapability() *Error { return failure(CodeNotFound, "There is no such capability.") }
func errNoCall() *Error       { return failure(CodeNotFound, "There is no such approval or invocation.") }
func errInternal() *Error     { return failure(CodeInternal, "The server could not complete the call.") }
func errCancelled() *Error    { return failure(CodeCancelled, "The call was cancelled.") }
