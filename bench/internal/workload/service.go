package workload

import (
	"context"
	"fmt"
	"slices"

	"connectrpc.com/connect/v2"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/descriptorpb"

	"github.com/connect-agent/connect-agent/bench/internal/benchv1"
	agentv1 "github.com/connect-agent/connect-agent/gen/agent/v1"
	"github.com/connect-agent/connect-agent/runtime/agent"
	"github.com/connect-agent/connect-agent/runtime/agentauth"
	"github.com/connect-agent/connect-agent/runtime/agentconnect"
)

const (
	// Tools is the number of capabilities. Half take an order, and half a ledger.
	Tools = 300
	// Card is what every handler puts in the redacted field.
	Card = "4111"
)

// Token is the caller's. It may see and call every capability.
var Token = agentauth.Token{Token: "bench-agent-0123456789abcdef", ID: "alice", Tenant: "acme", Roles: []string{"support"}}

// ToolName returns the name of one of the tools that take a message's type, for any i.
func ToolName(m proto.Message, i int) string {
	if _, ok := m.(*benchv1.Order); ok {
		return fmt.Sprintf("orders_echo%d", i%(Tools/2))
	}
	return fmt.Sprintf("ledgers_echo%d", i%(Tools/2))
}

// Kinds returns an empty message of each type that a tool takes.
func Kinds() []proto.Message { return []proto.Message{new(benchv1.Order), new(benchv1.Ledger)} }

// Handle is the business logic of every tool: it makes the request its own response.
func Handle(m proto.Message) {
	switch m := m.(type) {
	case *benchv1.Order:
		m.Card = Card
	case *benchv1.Ledger:
		m.Card = Card
	}
}

// New returns the API as a Connect server and as a runtime in front of it. Each
// call passes three policies: a visibility rule, a deny rule and one in Go.
func New(store agent.Store) (*connect.Server, *agent.Runtime, error) {
	service, err := describe()
	if err != nil {
		return nil, nil, err
	}
	server := connect.NewServer()
	for i := range Tools {
		method, kind := service.Methods().Get(i), Kinds()[i%2].ProtoReflect().Type()
		server.Register(connect.Method{
			Spec: connect.Spec{Schema: method, Procedure: fmt.Sprintf("/%s/%s", service.FullName(), method.Name())},
			Handler: func(_ context.Context, _ connect.Spec, stream connect.ServerStream) error {
				m := kind.New().Interface()
				if err := stream.Receive(m); err != nil {
					return err
				}
				Handle(m)
				return stream.Send(m)
			},
		})
	}
	rt, err := agent.New(agent.Config{
		Services: []agent.Service{{Descriptor: service}}, Backend: agentconnect.Server(server), Store: store,
		Policies: []agent.Policy{{Name: "not-suspended", Check: func(_ context.Context, r agent.Request) error {
			if slices.Contains(r.Actor.Roles, "suspended") {
				return agent.Deny("This account is suspended.")
			}
			return nil
		}}},
	})
	return server, rt, err
}

// describe builds the service over the generated messages, in place of 300 generated RPCs.
func describe() (protoreflect.ServiceDescriptor, error) {
	service := &descriptorpb.ServiceDescriptorProto{Name: new("EchoService")}
	for i := range Tools {
		kind := Kinds()[i%2]
		options := &descriptorpb.MethodOptions{}
		proto.SetExtension(options, agentv1.E_Capability, &agentv1.Capability{
			Id: new(fmt.Sprintf("echo.tool%d", i)), ToolName: new(ToolName(kind, i/2)),
			Description: new("Check a record against the books, and return it as it is stored."),
			SideEffect:  agentv1.SideEffect_SIDE_EFFECT_READ.Enum(), Risk: agentv1.Risk_RISK_LOW.Enum(),
			Expose:      []agent.Surface{agent.SurfaceMCP, agent.SurfaceTools},
			VisibleWhen: new("'support' in actor.roles"),
			Deny:        []*agentv1.Deny{{When: new("input.customer == actor.id"), Message: new("You cannot read your own records.")}},
		})
		name := "." + string(proto.MessageName(kind))
		service.Method = append(service.Method, &descriptorpb.MethodDescriptorProto{
			Name: new(fmt.Sprintf("Echo%d", i)), InputType: &name, OutputType: &name, Options: options,
		})
	}
	file, err := protodesc.NewFile(&descriptorpb.FileDescriptorProto{
		Name: new("bench/v1/echo.proto"), Package: new("bench.v1"), Syntax: new("proto3"),
		Dependency: []string{benchv1.File_bench_v1_bench_proto.Path()}, Service: []*descriptorpb.ServiceDescriptorProto{service},
	}, protoregistry.GlobalFiles)
	if err != nil {
		return nil, err
	}
	return file.Services().Get(0), nil
}
