package agent

import (
	"crypto/sha1"
	"slices"
	"time"
	"uuid"

	"google.golang.org/protobuf/proto"
)

// joinWindow is how long an unknown or uncollected call can still be joined.
const joinWindow = 24 * time.Hour

// entry is a journal record with its detail decoded. An entry is never changed:
// a transition returns the next version.
type entry struct {
	Record
	detail
}

// detail is stored as JSON, so its keys are a storage format.
type detail struct {
	ActorKind     ActorKind `json:"kind"`
	Mode          mode      `json:"mode,omitempty"`
	Contract      string    `json:"contract"`
	Types         string    `json:"types"`
	InputHash     string    `json:"input"`
	ArgumentsHash string    `json:"arguments,omitempty"`
	CorrelationID string    `json:"correlation,omitempty"`
	TraceParent   string    `json:"trace,omitempty"`

	Approval *Approval `json:"approval,omitempty"`
	// Window is the time to decide, and again the time to resume.
	Window time.Duration `json:"window,omitempty"`

	// Owner is the token of the latest claim.
	Owner string `json:"owner,omitempty"`
	// Unclear says that a claim before the latest may have had its effect.
	Unclear bool `json:"unclear,omitempty"`
	// Released says that a failed call had no effect and may be claimed again.
	Released bool `json:"released,omitempty"`
	// Code is that of a failure, whose message is the record's Output. On a
	// completed record it says why there is no output.
	Code Code `json:"code,omitempty"`

	ResolvedBy string `json:"resolved_by,omitempty"`
	Resolution string `json:"resolution,omitempty"`
}

// mode is what an unclear attempt means. The record keeps it, because the
// replica that finds the call overdue may not have the capability.
type mode string

const (
	modeOnce       mode = ""
	modeRead       mode = "read"
	modeIdempotent mode = "idempotent"
	modeAtomic     mode = "atomic"
)

func (c *capability) mode() mode {
	switch {
	case !c.Effectful():
		return modeRead
	case c.Options.GetAtomic():
		return modeAtomic
	case c.Options.GetIdempotent():
		return modeIdempotent
	}
	return modeOnce
}

// open reports whether the call has yet to start.
func (e *entry) open() bool {
	return e.State == StateAwaiting || e.State == StateApproved || e.State == StateFailed && e.Released && !e.Pruned
}

// finished reports whether the call ran and its outcome is known.
func (e *entry) finished() bool { return e.State == StateCompleted || e.State == StateFailed }

// claimable reports whether running the call now could not repeat its effect.
func (e *entry) claimable() bool {
	return e.open() && e.State != StateAwaiting || e.State == StateUnknown && e.Mode == modeIdempotent
}

// granted returns a copy of the approval, if a person gave it.
func (e *entry) granted() *Approval {
	if e == nil || e.Approval == nil || e.Approval.DecidedBy == "" || e.State == StateRejected {
		return nil
	}
	return e.approval()
}

func (e *entry) approval() *Approval {
	a := *e.Approval
	a.Types, a.Reasons = slices.Clone(a.Types), slices.Clone(a.Reasons)
	return &a
}

// enter returns the next version, in a state and with the time when that lapses.
func (e *entry) enter(state State, now time.Time) *entry {
	next := *e
	next.Version++
	next.State, next.Updated, next.Due = state, now, time.Time{}
	next.Code, next.Output, next.Released = "", nil, false
	switch state {
	case StateAwaiting, StateApproved:
		next.Due = e.Approval.ExpiresAt
	case StateRunning, StateCompleted, StateFailed, StateUnknown:
		if e.JoinKey != "" {
			next.Due = now.Add(joinWindow)
		}
	default:
		next.JoinKey = ""
	}
	return &next
}

// fail returns the next version, in a state that err explains.
func (e *entry) fail(state State, err *Error, now time.Time) *entry {
	next := e.enter(state, now)
	next.Code, next.Output = err.Code, []byte(err.Message)
	return next
}

// joinable returns the next version, which identical calls join by key, or do not if it is empty.
func (e *entry) joinable(key string, now time.Time) *entry {
	next := *e
	next.Version++
	next.JoinKey, next.Due = key, time.Time{}
	if key != "" {
		next.Due = now.Add(joinWindow)
	}
	return &next
}

// settled returns the version that records how a claim ended, and its event.
func (e *entry) settled(o *outcome, now time.Time) (*entry, Event) {
	var next *entry
	switch unclear := o.unclear || e.Unclear; {
	case o.executed && o.err != nil:
		next = e.fail(StateCompleted, o.err, now)
	case o.executed:
		next = e.enter(StateCompleted, now)
		next.Output = o.output.stored
	case unclear && (e.Mode == modeOnce || e.Mode == modeIdempotent):
		next = e.enter(StateUnknown, now)
	case o.refused:
		next = e.fail(StateFailed, o.err, now)
	// What is left never started, only read, or is atomic and has no receipt. For
	// the last, this write is the fence that keeps its transaction from committing.
	case e.Approval != nil:
		return e.enter(StateApproved, now), EventReleased
	default:
		next = e.fail(StateFailed, o.err, now)
		next.Released, next.JoinKey, next.Due = true, "", time.Time{}
		return next, EventReleased
	}
	return next, Event(next.State)
}

// lapsed returns the version that follows once Due has passed, and its event, if it has one.
func (e *entry) lapsed(now time.Time) (*entry, Event) {
	switch e.State {
	case StateAwaiting, StateApproved:
		return e.fail(StateExpired, failure(CodeApprovalExpired, "The approval has expired. Nothing was done."), now), Event(StateExpired)
	case StateRunning:
		return e.settled(&outcome{unclear: true, err: failure(CodeTimeout, "The call did not finish in time.")}, now)
	}
	return e.joinable("", now), ""
}

func (e *entry) overdue(now time.Time) bool { return !e.Due.IsZero() && !now.Before(e.Due) }

// effectKey is a version 5 UUID in the nil namespace: downstream systems accept UUIDs most widely.
func (e *entry) effectKey() string {
	name := hashOf(e.Tenant, e.ActorID, e.Surface.String(), e.InvocationID)
	sum := sha1.Sum(append(make([]byte, len(uuid.UUID{})), name...))
	sum[6], sum[8] = sum[6]&0x0f|0x50, sum[8]&0x3f|0x80 // version and variant
	return uuid.UUID(sum[:16]).String()
}

// audit returns the record of an event that no caller's request is behind.
func (e *entry) audit(event Event, now time.Time) AuditRecord {
	return AuditRecord{
		ID: newID(), Time: now, Event: event,
		Tenant: e.Tenant, ActorID: e.ActorID, ActorKind: e.ActorKind, Surface: e.Surface,
		Capability: e.Capability, InvocationID: e.InvocationID, CorrelationID: e.CorrelationID,
		ApprovalID: e.ApprovalID, Contract: e.Contract, InputHash: e.InputHash, Code: e.Code,
	}
}

// storedInput returns the record's input, or nil if it is pruned or of another type.
func (c *capability) storedInput(e *entry) proto.Message {
	input := c.Input.Type.New().Interface()
	options := proto.UnmarshalOptions{AllowPartial: true, Resolver: c.Input.Set.Resolver()}
	if e.Pruned || e.Types != c.types || options.Unmarshal(e.Input, input) != nil {
		return nil
	}
	return input
}

// newID is ordered by time, which keeps a store's indexes compact.
func newID() string { return uuid.NewV7().String() }
