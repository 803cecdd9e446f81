package agentgateway

import (
	"math"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/dynamicpb"

	agentv1 "github.com/connect-agent/connect-agent/gen/agent/v1"
	"github.com/connect-agent/connect-agent/internal/wire"
	"github.com/connect-agent/connect-agent/runtime/agent"
)

func invokeRequest(surface agent.Surface, call agent.Call) (request *agentv1.InvokeRequest, err error) {
	request = &agentv1.InvokeRequest{
		Surface: surface, Capability: call.Capability, Arguments: string(call.Arguments), Dialect: string(call.Dialect),
		Bound: string(call.Bound), InvocationId: call.ID, CorrelationId: call.CorrelationID, Contract: call.Contract, Scope: scope(call.Scope),
	}
	if request.Input, _ = call.Input.(*agentv1.TypedMessage); request.Input == nil && call.Input != nil {
		request.Input, err = pack(call.Input)
	}
	return request, err
}

func readCall(m *agentv1.InvokeRequest) agent.Call {
	call := agent.Call{
		Capability: m.Capability, Arguments: wire.JSON(m.Arguments), Dialect: agent.Dialect(m.Dialect),
		Bound: wire.JSON(m.Bound), ID: m.InvocationId, CorrelationID: m.CorrelationId, Contract: m.Contract, Scope: readScope(m.Scope),
	}
	if m.Input != nil {
		call.Input = m.Input
	}
	return call
}

func describeRequest(surface agent.Surface, q agent.Query) *agentv1.DescribeRequest {
	return &agentv1.DescribeRequest{
		Surface: surface, Scope: scope(q.Scope), Dialect: string(q.Dialect), Schemas: agentv1.Schemas(q.Schemas), Part: q.Part,
	}
}

func readQuery(m *agentv1.DescribeRequest) agent.Query {
	schemas := agent.Schemas(min(uint32(m.Schemas), math.MaxUint8)) // An unknown choice stays unknown.
	return agent.Query{Scope: readScope(m.Scope), Dialect: agent.Dialect(m.Dialect), Schemas: schemas, Part: m.Part}
}

func scope(s agent.Scope) *agentv1.Scope { return &agentv1.Scope{Ids: s.IDs, Tags: s.Tags} }

func readScope(m *agentv1.Scope) agent.Scope { return agent.Scope{IDs: m.GetIds(), Tags: m.GetTags()} }

func descriptor(d *agent.Descriptor) *agentv1.CapabilityDescriptor {
	return &agentv1.CapabilityDescriptor{
		Id: d.ID, ToolName: d.ToolName, Title: d.Title, Description: d.Description,
		SideEffect: d.SideEffect, Risk: d.Risk, Tags: d.Tags, Contract: d.Contract,
		MayNeedApproval: d.MayNeedApproval, Idempotent: d.Idempotent, Atomic: d.Atomic,
		Streams: d.Streams, Contextual: d.Contextual, Bound: d.Bound,
		InputSchema: string(d.InputSchema), OutputSchema: string(d.OutputSchema), Collapsed: d.Collapsed,
	}
}

func readDescriptor(m *agentv1.CapabilityDescriptor) *agent.Descriptor {
	return &agent.Descriptor{
		ID: m.Id, ToolName: m.ToolName, Title: m.Title, Description: m.Description,
		SideEffect: m.SideEffect, Risk: m.Risk, Tags: m.Tags, Contract: m.Contract,
		MayNeedApproval: m.MayNeedApproval, Idempotent: m.Idempotent, Atomic: m.Atomic,
		Streams: m.Streams, Contextual: m.Contextual, Bound: m.Bound,
		InputSchema: wire.JSON(m.InputSchema), OutputSchema: wire.JSON(m.OutputSchema), Collapsed: m.Collapsed,
	}
}

func resultMessage(result agent.Result) (*agentv1.Result, error) {
	m := wire.Result(result)
	for _, message := range result.Messages {
		packed, err := pack(message)
		if err != nil {
			return nil, err
		}
		m.Messages = append(m.Messages, packed)
	}
	return m, nil
}

func pack(message proto.Message) (*agentv1.TypedMessage, error) {
	value, err := proto.MarshalOptions{AllowPartial: true}.Marshal(message)
	return &agentv1.TypedMessage{Type: string(proto.MessageName(message)), Value: value}, err
}

// unpack reads the responses to input. It returns none if this program lacks their type.
func unpack(packed []*agentv1.TypedMessage, input proto.Message) []proto.Message {
	if len(packed) == 0 || input == nil {
		return nil
	}
	responseType, err := responseType(protoreflect.FullName(packed[0].Type), input)
	if err != nil {
		return nil
	}
	messages := make([]proto.Message, len(packed))
	for i, m := range packed {
		messages[i] = responseType.New().Interface()
		if (proto.UnmarshalOptions{AllowPartial: true}).Unmarshal(m.Value, messages[i]) != nil {
			return nil
		}
	}
	return messages
}

// responseType looks among the services of a dynamic input's file, and then among the linked types.
func responseType(name protoreflect.FullName, input proto.Message) (protoreflect.MessageType, error) {
	if dynamic, ok := input.(*dynamicpb.Message); ok {
		services := dynamic.Descriptor().ParentFile().Services()
		for i := range services.Len() {
			methods := services.Get(i).Methods()
			for j := range methods.Len() {
				if output := methods.Get(j).Output(); output.FullName() == name {
					return dynamicpb.NewMessageType(output), nil
				}
			}
		}
	}
	return protoregistry.GlobalTypes.FindMessageByName(name)
}

func each[From, To any](items []From, convert func(From) To) []To {
	converted := make([]To, len(items))
	for i, item := range items {
		converted[i] = convert(item)
	}
	return converted
}
