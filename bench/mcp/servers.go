package main

import (
	"context"
	"encoding/json"
	"net/http"

	"buf.build/go/protovalidate"
	mark3 "github.com/mark3labs/mcp-go/mcp"
	mark3server "github.com/mark3labs/mcp-go/server"
	"github.com/modelcontextprotocol/go-sdk/mcp"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/connect-agent/connect-agent/bench/internal/workload"
	"github.com/connect-agent/connect-agent/runtime/agent"
	"github.com/connect-agent/connect-agent/runtime/agentauth"
	"github.com/connect-agent/connect-agent/runtime/agentmcp"
)

// A contender is one way to serve the tools. A peer takes only their descriptions from the runtime.
type contender struct {
	name string
	// sessions is set if it keeps one for each client, which saves it work on each request.
	sessions bool
	handler  func(context.Context, *agent.Runtime) (http.Handler, error)
}

// contenders has ours first.
var contenders = []contender{
	{"connect-agent", false, governed},
	{"go-sdk", false, official(false)},
	{"go-sdk-sessions", true, official(true)},
	{"mcp-go", false, mark3labs(false)},
	{"mcp-go-sessions", true, mark3labs(true)},
}

func governed(_ context.Context, rt *agent.Runtime) (http.Handler, error) {
	tokens, err := agentauth.NewTokens(workload.Token)
	if err != nil {
		return nil, err
	}
	return agentmcp.NewHandler(rt, agentmcp.Config{Authenticate: tokens.Actor})
}

// A rawTool is all that a peer does with the arguments: protojson, and protovalidate on the input alone.
type rawTool func(arguments []byte) (json.RawMessage, error)

func eachTool(ctx context.Context, rt *agent.Runtime, add func(*agent.Descriptor, rawTool)) error {
	validator, err := protovalidate.New(protovalidate.WithMessages(workload.Kinds()...))
	if err != nil {
		return err
	}
	kinds := map[string]proto.Message{}
	for i := range workload.Tools {
		kind := workload.Kinds()[i%2]
		kinds[workload.ToolName(kind, i/2)] = kind
	}
	descriptors, err := rt.As(agent.Actor{ID: workload.Token.ID, Roles: workload.Token.Roles}).Describe(ctx, agent.SurfaceMCP, agent.Query{})
	for _, d := range descriptors {
		kind := kinds[d.ToolName].ProtoReflect().Type()
		add(d, func(arguments []byte) (json.RawMessage, error) {
			m := kind.New().Interface()
			if err := protojson.Unmarshal(arguments, m); err != nil {
				return nil, err
			}
			if err := validator.Validate(m); err != nil {
				return nil, err
			}
			workload.Handle(m)
			return workload.JSON.Marshal(m)
		})
	}
	return err
}

func official(sessions bool) func(context.Context, *agent.Runtime) (http.Handler, error) {
	return func(ctx context.Context, rt *agent.Runtime) (http.Handler, error) {
		server := mcp.NewServer(&mcp.Implementation{Name: "peer", Version: "1"}, nil)
		err := eachTool(ctx, rt, func(d *agent.Descriptor, run rawTool) {
			hints := &mcp.ToolAnnotations{ReadOnlyHint: true, IdempotentHint: true, DestructiveHint: new(false), OpenWorldHint: new(false)}
			tool := &mcp.Tool{Name: d.ToolName, Description: d.Description, InputSchema: d.InputSchema, Annotations: hints}
			server.AddTool(tool, func(_ context.Context, request *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
				output, err := run(request.Params.Arguments)
				return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: string(output)}}, StructuredContent: output}, err
			})
		})
		options := &mcp.StreamableHTTPOptions{Stateless: !sessions, JSONResponse: true}
		return mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, options), err
	}
}

func mark3labs(sessions bool) func(context.Context, *agent.Runtime) (http.Handler, error) {
	return func(ctx context.Context, rt *agent.Runtime) (http.Handler, error) {
		server := mark3server.NewMCPServer("peer", "1")
		err := eachTool(ctx, rt, func(d *agent.Descriptor, run rawTool) {
			tool := mark3.NewToolWithRawSchema(d.ToolName, d.Description, d.InputSchema)
			tool.Annotations = mark3.ToolAnnotation{ReadOnlyHint: new(true), IdempotentHint: new(true), DestructiveHint: new(false), OpenWorldHint: new(false)}
			server.AddTool(tool, func(_ context.Context, request mark3.CallToolRequest) (*mark3.CallToolResult, error) {
				output, err := run(request.Params.RawArguments)
				return &mark3.CallToolResult{Content: []mark3.Content{mark3.NewTextContent(string(output))}, RawStructuredContent: output}, err
			})
		})
		state := mark3server.WithStateLess(true)
		if sessions {
			state = mark3server.WithStateful(true)
		}
		return mark3server.NewStreamableHTTPServer(server, state), err
	}
}
