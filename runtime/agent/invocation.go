package agent

import (
	"encoding/json"
	"time"

	"github.com/connect-agent/connect-agent/internal/codec"
)

// Invocation is a journaled call as a person sees it.
type Invocation struct {
	Key
	ActorKind     ActorKind
	CorrelationID string
	CapabilityID  string
	// Capability is nil if this runtime does not have it.
	Capability *Capability
	// Changed says that the capability's contract is not the one that the call was
	// made under. Input may then be incomplete, and the call cannot be approved.
	Changed bool

	State   State
	Created time.Time
	Updated time.Time
	// Input is the whole input as JSON, from values included, with only debug_redact
	// fields masked. A model wrote it: show it as text. It is nil in a list, and once pruned.
	Input json.RawMessage

	// Approval is set for a gated call.
	Approval *Approval
	// MayDecide says that the [Reviewer] who asked can decide the call now.
	MayDecide bool

	// Code and Message are what the caller was told of a failure. A list has no Message.
	Code    Code
	Message string
	// ResolvedBy and Resolution are the operator who settled an unknown outcome, and their comment.
	ResolvedBy string
	Resolution string
}

func (rt *Runtime) invocation(e *entry, withInput bool) *Invocation {
	v := &Invocation{
		Key: e.Key, ActorKind: e.ActorKind, CorrelationID: e.CorrelationID, CapabilityID: e.Capability,
		Changed: rt.changed(e), State: e.State, Created: e.Created, Updated: e.Updated,
		Code: e.Code, Message: e.message(), ResolvedBy: e.ResolvedBy, Resolution: e.Resolution,
	}
	if e.Approval != nil {
		v.Approval = rt.approvalOf(e)
	}
	c := rt.byName[e.Capability]
	if c == nil {
		return v
	}
	v.Capability = c.public
	if !withInput {
		return v
	}
	if input := c.storedInput(e); input != nil {
		var err error
		if v.Input, err = codec.Review(input, c.Input); err != nil {
			v.Input, v.Changed = nil, true
		}
	}
	return v
}

func (rt *Runtime) changed(e *entry) bool {
	c := rt.byName[e.Capability]
	return c == nil || c.Digest() != e.Contract
}
