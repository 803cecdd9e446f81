package agent

import (
	"context"
	"time"
)

// AuditSink receives the audit trail, in batches and from one goroutine. A batch
// that fails is sent again, so a sink can meet an [AuditRecord.ID] twice. It must
// not keep or change the slice.
type AuditSink interface {
	WriteAudit(ctx context.Context, records []AuditRecord) error
}

// Event is what an audit record tells of: one of the constants, or the [State]
// that a journaled call entered.
type Event string

// The events that are not states.
const (
	// EventRefused: a request was turned away.
	EventRefused Event = "refused"
	// EventRead: a call that needs no journal ran.
	EventRead Event = "read"
	// EventReplayed: a caller was told what the journal holds.
	EventReplayed Event = "replayed"
	// EventReleased: a claimed call provably had no effect, and may be claimed again.
	EventReleased Event = "released"
)

// AuditRecord is one event. It holds ids, hashes, classes and durations, and
// nothing of an input or an output.
type AuditRecord struct {
	// ID is a UUID, unique and ordered by time.
	ID    string    `json:"id"`
	Time  time.Time `json:"time"`
	Event Event     `json:"event"`

	Tenant    string    `json:"tenant,omitempty"`
	ActorID   string    `json:"actor_id"`
	ActorKind ActorKind `json:"actor_kind"`
	Surface   Surface   `json:"surface"`
	// Capability is empty if the name asked for is not one.
	Capability    string `json:"capability,omitempty"`
	InvocationID  string `json:"invocation_id,omitempty"`
	CorrelationID string `json:"correlation_id,omitempty"`
	ApprovalID    string `json:"approval_id,omitempty"`
	TraceID       string `json:"trace_id,omitempty"`
	Contract      string `json:"contract,omitempty"`
	// InputHash is a SHA-256: of the canonical input for a journaled call, and
	// otherwise of the arguments as they came. In that case it is empty if they
	// could not be decoded, or if the call was made with [Call.Input].
	InputHash string `json:"input_hash,omitempty"`

	// Code is the true class of a failure. Beside the codes that callers see, it can
	// be NOT_EXPOSED, NOT_VISIBLE, POLICY_FAILED, OUTPUT_INVALID or HANDLER_PANIC.
	Code     Code      `json:"code,omitempty"`
	Verdicts []Verdict `json:"verdicts,omitempty"`
	// By is the approver or operator who caused the event.
	By       string        `json:"by,omitempty"`
	Attempts int           `json:"attempts,omitempty"`
	Duration time.Duration `json:"duration_ns,omitempty"`
	// Count is set on a record that stands for that many refusals of one actor,
	// past [Limits.AuditedRefusals].
	Count int `json:"count,omitempty"`
}

// Verdict is what one policy said of a call.
type Verdict struct {
	// Policy is the name of a Go policy, or "visible_when", "approval" or "deny[i]".
	Policy string `json:"policy"`
	// Phase is "discovery", "invocation", "execution" or "replay".
	Phase string `json:"phase"`
	// Outcome is "allow", "deny", "approval" or "failed".
	Outcome string `json:"outcome"`
}

// AuditQuery selects audit records of one tenant. Its other fields set no condition when empty.
type AuditQuery struct {
	Tenant        string
	ActorID       string
	Capability    string
	CorrelationID string
	InvocationID  string
	// Since is inclusive, and Until is not.
	Since, Until time.Time
	Cursor       string
	// Limit is required by a [Store]. A [Reviewer] takes 0 for 50.
	Limit int
}
