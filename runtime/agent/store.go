package agent

import (
	"context"
	"errors"
	"time"
)

// Store keeps the journal, the audit trail and shared rate limits. It holds no
// rules of its own: the runtime decides each change and writes it with a
// compare-and-swap. Every method is safe for concurrent use, also by several
// processes, and returns soon after its context ends. Package agentsql implements
// it, and package storetest checks an implementation.
type Store interface {
	AuditSink

	// Put writes the record and the audit records in one transaction, which is on
	// disk when it returns. Version 1 inserts. A later version replaces the one
	// before it, and leaves Key, Capability, ApprovalID, ApprovalType, Created,
	// Input and Pruned as they are. If the key is taken, the version before it is not the stored
	// one, or another record has the JoinKey, nothing is written and the error is
	// [ErrRaced]. After any other error the write may or may not have happened.
	Put(ctx context.Context, record *Record, audit ...AuditRecord) error
	// Get returns one whole record, or nil if there is none.
	Get(ctx context.Context, ref Ref) (*Record, error)
	// List returns a page of records by time of creation, without Input and Output,
	// and the cursor of the next page, which is empty at the end.
	List(ctx context.Context, query RecordQuery) (records []*Record, next string, err error)
	// Due returns the keys of up to limit records whose Due is set and not after now.
	Due(ctx context.Context, now time.Time, limit int) ([]Key, error)
	// ReadAudit returns a page of audit records, the newest first, and the cursor
	// of the next page, which is empty at the end.
	ReadAudit(ctx context.Context, query AuditQuery) (records []AuditRecord, next string, err error)
	// Take counts one call under key, in a period that starts with its first call.
	// It returns 0 for the first calls of them, and then the time left in the period.
	Take(ctx context.Context, key string, calls int, per time.Duration, now time.Time) (time.Duration, error)
	// Prune removes Input and Output from the records last updated before
	// payloads, unless they are awaiting, approved, running or unknown, and sets
	// their Pruned. It deletes the audit records from before audit, unless that is
	// zero, and rate limit periods that ended before payloads.
	Prune(ctx context.Context, payloads, audit time.Time) error
}

// ErrRaced says that another writer changed the journal first.
var ErrRaced = errors.New("agent: the journal record was changed by another writer")

// State is where a journaled call stands.
type State string

// The states. A gated call starts awaiting, and any other running.
const (
	StateAwaiting   State = "awaiting"
	StateApproved   State = "approved"
	StateRunning    State = "running"
	StateCompleted  State = "completed"
	StateFailed     State = "failed"
	StateUnknown    State = "unknown"
	StateRejected   State = "rejected"
	StateExpired    State = "expired"
	StateWithdrawn  State = "withdrawn"
	StateSuperseded State = "superseded"
)

// Key names one journaled call.
type Key struct {
	Tenant       string
	ActorID      string
	Surface      Surface
	InvocationID string
}

// Record holds the approval and the receipt of one effectful or gated call, so
// that they cannot disagree. Times are kept to the microsecond.
type Record struct {
	Key
	// Version counts the writes, from 1.
	Version    int64
	Capability string
	State      State
	// ApprovalID is set, and unique, for a gated call.
	ApprovalID string
	// ApprovalType is one of the types that the approver of a gated call must hold.
	ApprovalType string
	// JoinKey is set, and unique, while identical calls may join this one.
	JoinKey string
	Created time.Time
	Updated time.Time
	// Due is when the runtime must look at the record again. Zero means never.
	Due time.Time
	// Detail is JSON that only the runtime reads.
	Detail []byte
	// Input and Output are the payloads. Either may be empty.
	Input  []byte
	Output []byte
	Pruned bool
}

// Ref finds a record by ApprovalID or JoinKey if one is set, and otherwise by Key.
type Ref struct {
	Key        Key
	ApprovalID string
	JoinKey    string
}

// RecordQuery selects records of one tenant. Its other fields set no condition when empty.
type RecordQuery struct {
	Tenant        string
	ActorID       string
	InvocationID  string
	States        []State
	ApprovalTypes []string
	// Gated selects records that have an ApprovalID.
	Gated bool
	// OldestFirst reverses the usual order.
	OldestFirst bool
	Cursor      string
	// Limit is required.
	Limit int
}
