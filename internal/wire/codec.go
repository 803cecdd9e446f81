package wire

import (
	"bytes"
	"context"
	"io"

	"connectrpc.com/connect/v2"
	"connectrpc.com/connect/v2/connectproto"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/connect-agent/connect-agent/internal/inbound"
	"github.com/connect-agent/connect-agent/runtime/agent"
)

// codecs returns those of a service, which count a message's values before they decode it.
func codecs(limits agent.Limits) []connect.Codec {
	// A misspelt field must not be dropped: it may be the id that makes a retry safe.
	strict := connectproto.NewJSONCodec()
	strict.UnmarshalOptions = protojson.UnmarshalOptions{}
	return []connect.Codec{
		checked{connectproto.NewBinaryCodec(), func(data []byte, m proto.Message) *agent.Error {
			return inbound.CheckValues(countFields(data, m.ProtoReflect().Descriptor()), limits)
		}},
		checked{strict, func(data []byte, _ proto.Message) *agent.Error { return inbound.CheckJSON(data, limits) }},
	}
}

type checked struct {
	connect.Codec
	check func([]byte, proto.Message) *agent.Error
}

func (c checked) UnmarshalRead(ctx context.Context, source io.Reader, message any) error {
	data, buffered := source.(*bytes.Buffer)
	if !buffered {
		data = new(bytes.Buffer)
		if _, err := data.ReadFrom(source); err != nil {
			return err
		}
	}
	if refusal := c.check(data.Bytes(), message.(proto.Message)); refusal != nil {
		return Error(refusal)
	}
	return c.Codec.UnmarshalRead(ctx, data, message)
}

// countFields stops at a fault, which decoding will report. No request's type contains itself.
func countFields(data []byte, message protoreflect.MessageDescriptor) (count int) {
	for ; ; count++ {
		number, kind, size := protowire.ConsumeField(data)
		if size < 0 {
			return count
		}
		if field := message.Fields().ByNumber(number); field != nil && field.Message() != nil && kind == protowire.BytesType {
			_, _, tag := protowire.ConsumeTag(data)
			content, _ := protowire.ConsumeBytes(data[tag:])
			count += countFields(content, field.Message())
		}
		data = data[size:]
	}
}
