package agenttest

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"connectrpc.com/connect/v2"
	"google.golang.org/protobuf/proto"

	"github.com/connect-agent/connect-agent/runtime/agent"
	"github.com/connect-agent/connect-agent/runtime/agentconnect"
)

// Handle replaces the handler of one capability, and with it the application's
// interceptors. Its errors are classed like those of any Connect handler. For a
// server stream, its response is the only message.
func Handle[Req, Res proto.Message](k *Kit, method agent.Method[Req, Res], handler func(context.Context, Req) (Res, error)) {
	k.tb.Helper()
	all := k.Runtime.Capabilities()
	i := slices.IndexFunc(all, func(c *agent.Capability) bool { return c.Options.GetId() == method.ID })
	if i < 0 {
		k.tb.Fatalf("agenttest: %s is not in the runtime", method.ID)
	}
	rpc := all[i].Method
	spec := connect.Spec{Procedure: fmt.Sprintf("/%s/%s", rpc.Parent().FullName(), rpc.Name()), Schema: rpc}
	if rpc.IsStreamingServer() {
		spec.StreamType = connect.StreamTypeServer
	}
	server := connect.NewServer()
	server.Register(connect.Method{Spec: spec, Handler: func(ctx context.Context, _ connect.Spec, stream connect.ServerStream) error {
		var none Req
		request := none.ProtoReflect().New().Interface().(Req)
		if err := stream.Receive(request); err != nil {
			return err
		}
		response, err := handler(ctx, request)
		if err != nil {
			return err
		}
		return stream.Send(response)
	}})
	k.backend.replaced.Store(rpc.FullName(), agentconnect.Server(server))
}

// backend is the application's, but for the procedures that a test has replaced.
type backend struct {
	application agent.Backend
	replaced    sync.Map // a method's full name to its agent.Backend
}

func (b *backend) Check(capability *agent.Capability) error {
	if b.application == nil {
		return nil
	}
	return b.application.Check(capability)
}

func (b *backend) Call(ctx context.Context, procedure *agent.Procedure) error {
	if replacement, ok := b.replaced.Load(procedure.Method.FullName()); ok {
		return replacement.(agent.Backend).Call(ctx, procedure)
	}
	if b.application == nil {
		message := fmt.Sprintf("%s has no handler: set Config.Backend, or call agenttest.Handle", procedure.Method.FullName())
		return &agent.Error{Code: agent.CodeExecutionFailed, Message: message}
	}
	return b.application.Call(ctx, procedure)
}
