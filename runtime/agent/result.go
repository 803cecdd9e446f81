package agent

import (
	"encoding/json"
	"math"
	"time"

	"google.golang.org/protobuf/proto"
)

// Status says what became of a call's effect.
type Status string

// The statuses.
const (
	// StatusCompleted: it happened.
	StatusCompleted Status = "completed"
	// StatusApprovalRequired: it was not attempted, and waits for a person or for a resume.
	StatusApprovalRequired Status = "approval-required"
	// StatusFailed: it did not happen, unless [Result.Executed] is set.
	StatusFailed Status = "failed"
	// StatusCancelled: it did not happen.
	StatusCancelled Status = "cancelled"
	// StatusOutcomeUnknown: it may have happened, or may still.
	StatusOutcomeUnknown Status = "outcome-unknown"
)

// Result is the one answer to a call.
type Result struct {
	Status Status
	// InvocationID is set where the journal has the call, or may have it.
	InvocationID string
	// State is that of the journal's record, if this result reports one.
	State State
	// Output is the redacted JSON output of a completed call.
	Output json.RawMessage
	// Messages is the same output as messages: one, or those of a stream. It is
	// set only for a call made with [Call.Input].
	Messages []proto.Message
	// Error is set if the call failed or was cancelled.
	Error *Error
	// Approval is set while the call is awaiting or approved.
	Approval *Approval
	// Executed says that the effect happened although the output is withheld.
	Executed bool
	// Refused says that this request was turned away. That tells nothing of an
	// earlier request under the same id.
	Refused bool
	// Earlier says that the call joined an identical one, whose result this is.
	Earlier bool
}

// Approval is a person's say over one exact call.
type Approval struct {
	ID string `json:"id"`
	// URL leads to the approval in the console. It locates and never authorizes.
	URL string `json:"-"`
	// Types are what the approver must hold, all of them.
	Types   []string `json:"types"`
	Reasons []string `json:"reasons"`
	// ExpiresAt ends the time to decide and then, once approved, the time to resume.
	ExpiresAt      time.Time `json:"expires_at"`
	AllowRequester bool      `json:"allow_requester,omitempty"`

	// The decision. An agent is not told these.
	DecidedBy string    `json:"decided_by,omitempty"`
	DecidedAt time.Time `json:"decided_at,omitzero"`
	Comment   string    `json:"comment,omitempty"`
}

// Advice tells a model what to do next, where the status alone does not. It is often empty.
func (r Result) Advice() string {
	switch {
	case r.Approval != nil && r.State == StateApproved:
		return "The call is approved and has not run. Resume it with this approval_id."
	case r.Status == StatusApprovalRequired:
		return "Nothing has been done yet. A person must approve this call; you cannot. " +
			"Tell the user, and once it is approved, resume it with this approval_id."
	case r.Status == StatusOutcomeUnknown:
		return "The effect may have happened, or may still. Do not request it again in any form. " +
			"Check by reading the current state, or tell the user that an operator must resolve this invocation_id."
	case r.Executed:
		return "The effect happened, and only its output is missing. Do not request it again."
	case r.Refused && r.Error != nil && (r.Error.Code == CodeUnavailable || r.Error.Code == CodeTimeout):
		return "This says nothing of an earlier attempt at the same call. If you send it again, send it unchanged."
	case r.Earlier && r.State == StateFailed:
		return "This is the result of an earlier, identical call, which had no effect. Sending it again makes a new call."
	case r.Earlier:
		return "This is the result of an earlier, identical call. Nothing was done a second time."
	}
	return ""
}

// JSON returns the result as a model is shown it: an object with "status" and
// the fields that go with it.
func (r Result) JSON() json.RawMessage {
	view := struct {
		Status       Status      `json:"status"`
		Code         Code        `json:"code,omitempty"`
		Message      string      `json:"message,omitempty"`
		Retryable    *bool       `json:"retryable,omitempty"`
		RetryAfter   float64     `json:"retry_after_seconds,omitempty"`
		Violations   []Violation `json:"violations,omitempty"`
		Executed     bool        `json:"executed,omitempty"`
		ApprovalID   string      `json:"approval_id,omitempty"`
		Reasons      []string    `json:"reasons,omitempty"`
		ExpiresAt    time.Time   `json:"expires_at,omitzero"`
		URL          string      `json:"url,omitempty"`
		InvocationID string      `json:"invocation_id,omitempty"`
		Earlier      bool        `json:"earlier,omitempty"`
		Advice       string      `json:"advice,omitempty"`
	}{Status: r.Status, Executed: r.Executed, Earlier: r.Earlier, Advice: r.Advice()}
	if e := r.Error; e != nil {
		view.Code, view.Message, view.Retryable, view.Violations = e.Code, e.Message, &e.Retryable, e.Violations
		view.RetryAfter = math.Ceil(e.RetryAfter.Seconds())
	}
	if a := r.Approval; a != nil {
		view.ApprovalID, view.Reasons, view.URL = a.ID, a.Reasons, a.URL
		view.ExpiresAt = a.ExpiresAt.UTC().Truncate(time.Second)
	}
	if r.Status == StatusOutcomeUnknown || r.Executed {
		view.InvocationID = r.InvocationID
	}
	data, _ := json.Marshal(view) // Strings, numbers and a time always encode.
	if len(r.Output) == 0 {
		return data
	}
	// The output is already JSON, and may be too large to scan again.
	data = append(data[:len(data)-1], `,"output":`...)
	return append(append(data, r.Output...), '}')
}

// Refusal returns the result of a request that was turned away before anything ran.
func Refusal(err *Error) Result {
	result := failed(err)
	result.Refused = true
	return result
}

func failed(err *Error) Result {
	if err.Code == CodeCancelled {
		return Result{Status: StatusCancelled, Error: err}
	}
	return Result{Status: StatusFailed, Error: err}
}
