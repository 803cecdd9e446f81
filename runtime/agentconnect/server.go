package agentconnect

import (
	"context"
	"fmt"
	"io"
	"slices"
	"sync"

	"connectrpc.com/connect/v2"

	"github.com/connect-agent/connect-agent/internal/callctx"
	"github.com/connect-agent/connect-agent/runtime/agent"
)

// Server returns a backend that calls a Connect v2 server in this process. The
// server's interceptors run, with the caller's credentials as request headers
// and the values of the caller's context. HTTP middleware around the server does
// not: use [Handler] for that.
//
// Register the services before [agent.New], which refuses a capability that the
// server lacks.
func Server(server *connect.Server) agent.Backend {
	return &serverBackend{server: server}
}

type serverBackend struct {
	server *connect.Server

	mu         sync.Mutex
	registered map[string]connect.StreamType
}

func (b *serverBackend) Check(capability *agent.Capability) error {
	want := specOf(capability.Method)
	switch streamType, ok := b.lookup(want.Procedure); {
	case !ok:
		return fmt.Errorf("%s is not registered on the Connect server; register its service before agent.New", want.Procedure)
	case streamType != want.StreamType:
		return fmt.Errorf("%s is a %s RPC in its descriptor and a %s RPC on the Connect server", want.Procedure, want.StreamType, streamType)
	}
	return nil
}

// lookup reads the server's procedures again only for one that it has not seen.
func (b *serverBackend) lookup(procedure string) (connect.StreamType, bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if _, ok := b.registered[procedure]; !ok && b.server != nil {
		b.registered = map[string]connect.StreamType{}
		for spec := range b.server.Specs() {
			b.registered[spec.Procedure] = spec.StreamType
		}
	}
	streamType, ok := b.registered[procedure]
	return streamType, ok
}

func (b *serverBackend) Call(ctx context.Context, procedure *agent.Procedure) error {
	info := &connect.CallInfo{Spec: specOf(procedure.Method)}
	for name, values := range procedure.Credentials {
		info.RequestHeader().SetValues(name, slices.Clone(values))
	}
	return handlerVerdict(b.server.Call(confine(ctx, info), info.Spec.Procedure, info, &procedureStream{procedure: procedure}))
}

// confine keeps the execution in ctx to the RPC that has info.
func confine(ctx context.Context, info *connect.CallInfo) context.Context {
	return callctx.Confine(ctx, func(ctx context.Context) bool {
		serving, _ := connect.CallInfoForServerContext(ctx)
		return serving == info
	})
}

// procedureStream is a procedure as a handler sees it: one request, and a place for its responses.
type procedureStream struct {
	procedure *agent.Procedure
	received  bool
}

func (s *procedureStream) Receive(message any) error {
	if s.received {
		return io.EOF
	}
	s.received = true
	return copyInto(message, s.procedure.Input)
}

func (s *procedureStream) SendHeaders() error { return nil }

func (s *procedureStream) Send(message any) error {
	response, err := as(s.procedure.Output, message)
	if err != nil {
		return err
	}
	return s.procedure.Send(response)
}
