package agent

import (
	"context"
	"net/http"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/connect-agent/connect-agent/internal/callctx"
)

// Backend calls procedures. Package agentconnect has the usual ones.
type Backend interface {
	// Check reports, at start-up, why the backend cannot serve a capability.
	Check(capability *Capability) error
	// Call runs the procedure, and returns only when it has ended.
	//
	// An [*Error], not wrapped, says that there was no effect: the handler refused,
	// or with [CodeUnavailable] the request never left. Its message is shown. Any
	// other error is concealed, and leaves the outcome of an effectful call unknown.
	Call(ctx context.Context, procedure *Procedure) error
}

// Procedure is one attempt at an RPC.
type Procedure struct {
	Method protoreflect.MethodDescriptor
	// Input must not be changed: a handler gets a copy.
	Input proto.Message
	// Output is the type of the response.
	Output protoreflect.MessageType
	// Credentials are the caller's, for a backend in this process only.
	Credentials http.Header
	// Send takes the response, or each message of a stream, and neither keeps nor
	// changes it. After an error the backend should end the call.
	Send func(proto.Message) error
}

// Execution tells a handler about the governed call that it serves.
type Execution struct {
	// Actor has no credentials.
	Actor      Actor
	Surface    Surface
	Capability string
	// Procedure is the RPC's path, such as "/shop.v1.OrderService/Refund".
	Procedure    string
	InvocationID string
	// EffectKey is the same for each attempt at an effectful call, and differs
	// between calls. Pass it downstream as the idempotency key.
	EffectKey string
	// Approval is set if a person approved the call.
	Approval *Approval
}

type executionKey struct{}

// served is the execution in a handler's context.
type served struct {
	Execution
	// atomic is set where the handler writes its own receipt.
	atomic *dispatch
}

func servedBy(ctx context.Context) *served {
	if s, _ := ctx.Value(executionKey{}).(*served); s != nil && callctx.Owns(ctx) {
		return s
	}
	return nil
}

func (s *served) attach(ctx context.Context) context.Context {
	return context.WithValue(callctx.Confine(ctx, nil), executionKey{}, s)
}

// ExecutionFrom returns the governed call that a handler is serving. It reports
// false for an ordinary RPC, also for one that a governed handler makes in turn.
func ExecutionFrom(ctx context.Context) (Execution, bool) {
	if s := servedBy(ctx); s != nil {
		return s.Execution, true
	}
	return Execution{}, false
}

// WithExecution is for the remote end of a [Backend], which rebuilds the
// execution from a request that it has authenticated.
func WithExecution(ctx context.Context, execution Execution) context.Context {
	return (&served{Execution: execution}).attach(ctx)
}

// withoutExecution keeps a handler's execution out of a governed call that it makes.
func withoutExecution(ctx context.Context) context.Context {
	if ctx.Value(executionKey{}) == nil {
		return ctx
	}
	return (*served)(nil).attach(ctx)
}
