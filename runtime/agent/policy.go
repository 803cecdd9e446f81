package agent

import (
	"context"
	"time"

	"google.golang.org/protobuf/proto"
)

// Policy is a rule written in Go. Set the hooks that it needs, or get a typed
// one from a generated [Method]. A hook that panics, outlasts
// [Limits.PolicyTimeout] or returns an error other than one from [Deny] refuses
// the call, and the model is told at most the name of a limit. Hooks must be safe
// for concurrent use.
type Policy struct {
	// Name is required, and stands in the audit trail.
	Name string
	// Revision is for the drift gate, which cannot read code: raise it with a change of meaning.
	Revision int
	// Scope selects the capabilities. Each of its ids and tags must match one.
	Scope Scope

	// Visible hides a capability from an actor, in lists and in calls, by returning
	// false or by failing. It has no input.
	Visible func(context.Context, Request) (bool, error)
	// Check allows a call by returning nil. It runs on every call, resume, replay and look-up.
	Check func(context.Context, Request) error
	// Gate demands approval for a call, or returns nil. It runs beside Check.
	Gate func(context.Context, Request) (*Demand, error)
	// Recheck runs just before the handler and after any approval, for facts that
	// may have changed while a person was deciding.
	Recheck func(context.Context, Request) error
	// Replay allows a stored result to be read again. The application's
	// interceptors do not run for that, so repeat here what they would refuse.
	Replay func(context.Context, Request) error
	// Redact masks more of an output, in place. It runs again on a stored output,
	// which it has masked before.
	Redact func(ctx context.Context, request Request, output proto.Message) error
}

// Request is what a policy is asked about.
type Request struct {
	// Actor has no credentials.
	Actor      Actor
	Surface    Surface
	Capability *Capability
	// Approval is set once a person has approved the call.
	Approval *Approval

	input proto.Message
}

// Input returns a copy of the validated input, so that no policy can change what
// runs. It is nil in [Policy.Visible].
func (r Request) Input() proto.Message { return proto.Clone(r.input) }

// Demand asks for approval. The demands of a call merge: all their types and
// reasons, and the earliest expiry.
type Demand struct {
	// Type is what the approver must hold. The default is "default".
	Type string
	// Reason is shown to the approver and to the model.
	Reason string
	// ExpiresIn is the time to decide, and then the time to resume. The default is 15 minutes.
	ExpiresIn time.Duration
	// AllowRequester lets the actor who asked approve, if every demand allows it.
	AllowRequester bool
}

// Deny returns the error with which a policy refuses a call. The model is shown the message.
func Deny(message string) error { return denial(message) }

type denial string

func (d denial) Error() string { return string(d) }
