package agentconnect

import (
	"context"
	"errors"
	"io"

	"connectrpc.com/connect/v2"

	"github.com/connect-agent/connect-agent/runtime/agent"
)

// exchange makes the procedure's RPC as a client, and passes on each response.
func exchange(ctx context.Context, client *connect.Client, procedure *agent.Procedure) error {
	spec := specOf(procedure.Method)
	if spec.StreamType == connect.StreamTypeUnary {
		response := procedure.Output.New().Interface()
		if err := client.CallUnary(ctx, spec, procedure.Input, response); err != nil {
			return err
		}
		return procedure.Send(response)
	}
	stream, err := client.CallServerStream(ctx, spec, procedure.Input)
	if err != nil {
		return err
	}
	defer stream.Close()
	for {
		response := procedure.Output.New().Interface()
		if err := stream.Receive(response); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if err := procedure.Send(response); err != nil {
			return err
		}
	}
}
