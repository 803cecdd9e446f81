package agentconnect

import (
	"fmt"

	"connectrpc.com/connect/v2"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// specOf describes a method as generated code would.
func specOf(method protoreflect.MethodDescriptor) connect.Spec {
	spec := connect.Spec{Schema: method, Procedure: procedureOf(method)}
	if method.IsStreamingServer() {
		spec.StreamType = connect.StreamTypeServer
	}
	return spec
}

func procedureOf(method protoreflect.MethodDescriptor) string {
	return "/" + string(method.Parent().FullName()) + "/" + string(method.Name())
}

// copyInto makes target a deep copy of source. One may be generated and the other
// dynamic, with descriptors of their own.
func copyInto(target, source any) error {
	to, toOK := target.(proto.Message)
	from, fromOK := source.(proto.Message)
	if !toOK || !fromOK || to.ProtoReflect().Descriptor().FullName() != from.ProtoReflect().Descriptor().FullName() {
		return fmt.Errorf("agentconnect: a %T cannot be copied into a %T", source, target)
	}
	if to.ProtoReflect().Descriptor() == from.ProtoReflect().Descriptor() {
		proto.Reset(to)
		proto.Merge(to, from)
		return nil
	}
	data, err := proto.MarshalOptions{AllowPartial: true}.Marshal(from)
	if err != nil {
		return err
	}
	return proto.UnmarshalOptions{AllowPartial: true}.Unmarshal(data, to)
}

// as returns the message itself if it is of the type, and otherwise a copy that is.
func as(want protoreflect.MessageType, message any) (proto.Message, error) {
	if m, ok := message.(proto.Message); ok && m.ProtoReflect().Type() == want && m.ProtoReflect().IsValid() {
		return m, nil
	}
	converted := want.New().Interface()
	return converted, copyInto(converted, message)
}
