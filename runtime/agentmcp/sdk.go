package agentmcp

import (
	"context"
	"crypto/rand"
	"fmt"
	"runtime/debug"
	"strings"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// privately keeps one actor's answer out of a cache that others read. It has no
// time to live, because a policy can change its mind at any moment.
var privately = mcp.Cacheable{CacheScope: "private"}

// connection is a client with the lifetime of its transport, which the SDK does not pass on.
type connection struct {
	client
	ctx context.Context
}

type connectionKey struct{}

func withConnection(ctx context.Context, c client) context.Context {
	return context.WithValue(ctx, connectionKey{}, connection{c, ctx})
}

// newSDK returns the official server, for requests whose context is from [withConnection].
// It is given no tools, since it would let every actor call one that it has.
func (s *server) newSDK() *mcp.Server {
	sdk := mcp.NewServer(s.info, &mcp.ServerOptions{
		Instructions:              s.config.Instructions,
		Capabilities:              &mcp.ServerCapabilities{Tools: &mcp.ToolCapabilities{}},
		SupportedProtocolVersions: revisions,
		SetCacheable:              func(_ context.Context, _ mcp.Request, c *mcp.Cacheable) { *c = privately },
	})
	sdk.AddReceivingMiddleware(s.intercept)
	return sdk
}

func (s *server) intercept(next mcp.MethodHandler) mcp.MethodHandler {
	return func(ctx context.Context, method string, request mcp.Request) (result mcp.Result, err error) {
		defer func() {
			// The SDK runs this on a goroutine of its own, where a panic would end the process.
			if value := recover(); value != nil {
				result, err = nil, s.conceal(ctx, fmt.Sprintf("panic: %v\n%s", value, debug.Stack()))
			}
		}()
		conn := ctx.Value(connectionKey{}).(connection)
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		defer context.AfterFunc(conn.ctx, cancel)()

		switch request := request.(type) {
		case *mcp.ListToolsRequest:
			return s.listForSDK(ctx, conn.client, request)
		case *mcp.CallToolRequest:
			return s.callForSDK(ctx, conn.client, request)
		}
		if feature, _, _ := strings.Cut(method, "/"); feature == "resources" || feature == "prompts" {
			// The SDK would answer these, although the server does not declare them.
			return nil, &jsonrpc.Error{Code: jsonrpc.CodeMethodNotFound, Message: "This server offers only tools."}
		}
		return next(ctx, method, request)
	}
}

func (s *server) listForSDK(ctx context.Context, c client, request *mcp.ListToolsRequest) (mcp.Result, error) {
	if request.Params != nil && request.Params.Cursor != "" {
		return nil, &jsonrpc.Error{Code: jsonrpc.CodeInvalidParams, Message: "The list has one page, and takes no cursor."}
	}
	tools, err := s.list(ctx, c)
	if err != nil {
		return nil, err
	}
	result := &mcp.ListToolsResult{Cacheable: privately, Tools: make([]*mcp.Tool, len(tools))}
	for i, t := range tools {
		result.Tools[i] = t.Tool
	}
	return result, nil
}

func (s *server) callForSDK(ctx context.Context, c client, request *mcp.CallToolRequest) (mcp.Result, error) {
	params := request.Params
	call := &toolCall{
		name: params.Name, arguments: params.Arguments, opensURLs: opensURLs(request.ClientCapabilities()),
		state: params.RequestState, opened: accepted(params.InputResponses[elicitationKey]),
	}
	call.traceParent, _ = params.Meta["traceparent"].(string)
	call.traceState, _ = params.Meta["tracestate"].(string)
	if token := params.GetProgressToken(); token != nil {
		call.progress = func(messages int) {
			// A client that has gone ends the call through its context.
			_ = request.Session.NotifyProgress(ctx, &mcp.ProgressNotificationParams{ProgressToken: token, Progress: float64(messages)})
		}
	}
	a, err := s.call(ctx, c, call)
	if a.elicit != nil && request.ProtocolVersion() < modernRevision {
		a, err = s.elicitInSession(ctx, c, request.Session, call, a)
	}
	switch {
	case err != nil:
		return nil, err
	case a.elicit != nil:
		return &mcp.CallToolResult{
			Content: []mcp.Content{}, InputRequests: mcp.InputRequestMap{elicitationKey: a.elicit}, RequestState: a.state,
		}, nil
	}
	result := &mcp.CallToolResult{
		Content: []mcp.Content{&mcp.TextContent{Text: string(a.structured)}}, StructuredContent: a.structured, IsError: a.isError,
	}
	if a.earlier {
		result.Meta = mcp.Meta{metaEarlier: true}
	}
	if a.advice != "" {
		result.Content = append(result.Content, &mcp.TextContent{Text: a.advice})
	}
	return result, nil
}

// promptTimeout is how long a user has to follow or decline the link.
const promptTimeout = 5 * time.Minute

// elicitInSession asks a client of the revisions in which a server sends requests
// of its own. If that fails, the model is told of the approval as it is without elicitation.
func (s *server) elicitInSession(ctx context.Context, c client, session *mcp.ServerSession, call *toolCall, first answer) (answer, *jsonrpc.Error) {
	first.elicit.ElicitationID = rand.Text()
	asking, cancel := context.WithTimeout(ctx, promptTimeout)
	defer cancel()
	response, _ := session.Elicit(asking, first.elicit)
	call.state, call.opened = first.state, accepted(response)
	if call.opened {
		defer session.NotifyElicitationComplete(ctx, &mcp.ElicitationCompleteParams{ElicitationID: first.elicit.ElicitationID}) //nolint:errcheck // It only lets the client close its prompt.
	}
	return s.call(ctx, c, call)
}
