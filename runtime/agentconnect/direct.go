package agentconnect

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"

	"connectrpc.com/connect/v2"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/dynamicpb"

	"github.com/connect-agent/connect-agent/internal/wire"
	"github.com/connect-agent/connect-agent/runtime/agent"
)

// Direct sends the RPCs of the application's own clients through the pipeline, on
// [agent.SurfaceDirect], so that they share the policies and the audit trail of agents.
//
// A client gets whole responses and the handler's own errors. Its Idempotency-Key
// header is the [agent.Call.ID]. An error that comes from the pipeline has an
// agent.v1.Result as its detail: failed_precondition for a call that needs
// approval, which the client repeats once it has it, and unknown for an unknown outcome.
//
// An RPC that is not a capability on that surface passes through untouched, and so
// does one that is already governed.
type Direct struct {
	identify func(context.Context) (agent.Actor, error)
	bound    atomic.Pointer[binding]
}

// binding is a runtime and its capabilities on the direct surface, by procedure.
type binding struct {
	rt       *agent.Runtime
	governed map[string]governed
}

type governed struct {
	id    string
	input protoreflect.MessageType
}

// NewDirect returns an interceptor that can be installed before the runtime
// exists. Identify finds the actor in the context of an RPC. Its error refuses
// the RPC: as it is if it is a Connect error, and otherwise as unauthenticated.
func NewDirect(identify func(context.Context) (agent.Actor, error)) *Direct {
	return &Direct{identify: identify}
}

// Bind gives the interceptor its runtime. Until then it cannot tell which RPCs
// are capabilities, and refuses them all as unavailable.
func (d *Direct) Bind(rt *agent.Runtime) {
	b := &binding{rt, map[string]governed{}}
	for _, c := range rt.Capabilities() {
		if slices.Contains(c.Options.GetExpose(), agent.SurfaceDirect) {
			b.governed[procedureOf(c.Method)] = governed{c.Options.GetId(), typeOf(c.Method.Input())}
		}
	}
	d.bound.Store(b)
}

func typeOf(desc protoreflect.MessageDescriptor) protoreflect.MessageType {
	if linked, err := protoregistry.GlobalTypes.FindMessageByName(desc.FullName()); err == nil && linked.Descriptor() == desc {
		return linked
	}
	return dynamicpb.NewMessageType(desc)
}

// Intercept is the [connect.ServerInterceptor]. Install it after those that
// authenticate and authorize, because a replay runs nothing that comes after it.
func (d *Direct) Intercept(next connect.ServerFunc) connect.ServerFunc {
	return func(ctx context.Context, spec connect.Spec, stream connect.ServerStream) error {
		if execution, ok := agent.ExecutionFrom(ctx); ok && execution.Procedure == spec.Procedure {
			return next(ctx, spec, stream)
		}
		b := d.bound.Load()
		if b == nil || d.identify == nil {
			return connect.NewError(connect.CodeUnavailable, "agentconnect.Direct needs a function that identifies the actor, and a call of Bind.")
		}
		capability, ok := b.governed[spec.Procedure]
		if !ok {
			return next(ctx, spec, stream)
		}
		actor, err := d.identify(ctx)
		if _, own := errors.AsType[*connect.Error](err); own {
			return err
		} else if err != nil {
			return connect.NewError(connect.CodeUnauthenticated, "The caller is not authenticated.").WithCause(err)
		}
		return capability.serve(ctx, b.rt.As(actor), stream, &rest{next: next, spec: spec})
	}
}

func (g governed) serve(ctx context.Context, caller agent.Caller, stream connect.ServerStream, r *rest) error {
	input := g.input.New().Interface()
	if err := stream.Receive(input); err != nil {
		return err
	}
	info, _ := connect.CallInfoForServerContext(ctx)
	r.request = detach(info)
	result := caller.Invoke(ctx, agent.SurfaceDirect, agent.Call{
		Capability: g.id, Input: input, ID: info.RequestHeader().Get("Idempotency-Key"), Next: r,
	})
	last := r.last.Load()
	if last != nil {
		copyHeader(info.ResponseHeader(), last.info.ResponseHeader())
		copyHeader(info.ResponseTrailer(), last.info.ResponseTrailer())
	}
	if result.Status == agent.StatusCompleted {
		return sendAll(stream, result.Messages)
	}
	if last != nil && last.err != nil && !result.Executed && ctx.Err() == nil {
		return last.err
	}
	return errorOf(result)
}

func sendAll(stream connect.ServerStream, messages []proto.Message) error {
	for _, message := range messages {
		if err := stream.Send(message); err != nil {
			return err
		}
	}
	return nil
}

// errorOf tells a client of a call that did not complete.
func errorOf(result agent.Result) error {
	var code connect.Code
	var message string
	switch {
	case result.Status == agent.StatusApprovalRequired:
		code, message = connect.CodeFailedPrecondition, "Nothing was done: the call needs approval "+result.Approval.ID+". Send it again once it is approved."
	case result.Status == agent.StatusOutcomeUnknown:
		code, message = connect.CodeUnknown, "The outcome of invocation "+result.InvocationID+" is unknown: its effect may have happened, or may still."
	case result.Executed:
		code, message = connect.CodeDataLoss, "The call had its effect, and its response is withheld. "+result.Error.Message
	default:
		code, message = wire.Code(result.Error.Code), result.Error.Message
	}
	return wire.Detailed(code, message, wire.Result(result))
}

// rest is the remainder of one RPC's interceptor chain, as a backend.
type rest struct {
	next    connect.ServerFunc
	spec    connect.Spec
	request *connect.CallInfo
	// last is how the latest attempt ended, once it has.
	last atomic.Pointer[ending]
}

type ending struct {
	info *connect.CallInfo
	err  error
}

func (*rest) Check(*agent.Capability) error { return nil }

// Call gives the handler a CallInfo of its own, because it can outlive the RPC.
// Only a server can put one in a context.
func (r *rest) Call(ctx context.Context, procedure *agent.Procedure) error {
	r.last.Store(nil)
	server, info := connect.NewServer(), detach(r.request)
	server.Register(connect.Method{Spec: r.spec, Handler: r.next})
	err := server.Call(confine(ctx, info), r.spec.Procedure, info, &procedureStream{procedure: procedure})
	r.last.Store(&ending{info, err})
	return handlerVerdict(err)
}

// detach returns the request's side of info, sharing nothing that can change.
func detach(info *connect.CallInfo) *connect.CallInfo {
	own := &connect.CallInfo{
		Spec: info.Spec, PeerAddr: info.PeerAddr, Protocol: info.Protocol, Codec: info.Codec, TransportInfo: info.TransportInfo,
		RequestEncoding: info.RequestEncoding, ResponseEncoding: info.ResponseEncoding, ReceiveStats: info.ReceiveStats,
	}
	copyHeader(own.RequestHeader(), info.RequestHeader())
	return own
}

func copyHeader(to, from *connect.Header) {
	for name, values := range from.All() {
		to.SetValues(name, slices.Concat(to.Values(name), values))
	}
}
