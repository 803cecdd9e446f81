package agent

import (
	"context"

	"google.golang.org/protobuf/proto"
)

// Method is the typed binding of one capability. protoc-gen-agent writes one for each.
type Method[Req, Res proto.Message] struct {
	ID string
}

// Call invokes the capability on [SurfaceDirect]. The id is a [Call.ID], and may
// be empty. The redacted response is nil unless the result is completed. For a
// server stream it is the last message, and [Result.Messages] has them all.
func (m Method[Req, Res]) Call(ctx context.Context, caller Caller, id string, request Req) (Res, Result) {
	result := caller.Invoke(ctx, SurfaceDirect, Call{Capability: m.ID, ID: id, Input: request})
	var response Res
	if n := len(result.Messages); n > 0 {
		response, _ = result.Messages[n-1].(Res)
	}
	return response, result
}

// Visible returns a policy on this capability with the hook [Policy.Visible].
func (m Method[Req, Res]) Visible(name string, hook func(context.Context, Request) (bool, error)) Policy {
	return Policy{Name: name, Scope: m.scope(), Visible: hook}
}

// Check returns a policy on this capability with the hook [Policy.Check].
func (m Method[Req, Res]) Check(name string, hook func(context.Context, Request, Req) error) Policy {
	return Policy{Name: name, Scope: m.scope(), Check: typed(hook)}
}

// Gate returns a policy on this capability with the hook [Policy.Gate].
func (m Method[Req, Res]) Gate(name string, hook func(context.Context, Request, Req) (*Demand, error)) Policy {
	return Policy{Name: name, Scope: m.scope(), Gate: func(ctx context.Context, r Request) (*Demand, error) {
		return hook(ctx, r, r.Input().(Req))
	}}
}

// Recheck returns a policy on this capability with the hook [Policy.Recheck].
func (m Method[Req, Res]) Recheck(name string, hook func(context.Context, Request, Req) error) Policy {
	return Policy{Name: name, Scope: m.scope(), Recheck: typed(hook)}
}

// Replay returns a policy on this capability with the hook [Policy.Replay].
func (m Method[Req, Res]) Replay(name string, hook func(context.Context, Request, Req) error) Policy {
	return Policy{Name: name, Scope: m.scope(), Replay: typed(hook)}
}

// Redact returns a policy on this capability with the hook [Policy.Redact].
func (m Method[Req, Res]) Redact(name string, hook func(context.Context, Request, Res) error) Policy {
	return Policy{Name: name, Scope: m.scope(), Redact: func(ctx context.Context, r Request, output proto.Message) error {
		return hook(ctx, r, output.(Res))
	}}
}

func (m Method[Req, Res]) scope() Scope { return Scope{IDs: []string{m.ID}} }

func typed[Req proto.Message](hook func(context.Context, Request, Req) error) func(context.Context, Request) error {
	return func(ctx context.Context, r Request) error { return hook(ctx, r, r.Input().(Req)) }
}
