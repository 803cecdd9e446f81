package agentmcp

import (
	"context"
	"encoding/json"
	"errors"
	"sync"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"
	"go.opentelemetry.io/otel/propagation"

	"github.com/connect-agent/connect-agent/internal/inbound"
	"github.com/connect-agent/connect-agent/runtime/agent"
	"github.com/connect-agent/connect-agent/runtime/agenttool"
)

const (
	methodList, methodCall = "tools/list", "tools/call"
	// modernRevision is the first without initialize, where each request describes its client.
	modernRevision = "2026-07-28"
)

var revisions = []string{modernRevision, "2025-11-25", "2025-06-18", "2025-03-26"}

// server answers the two methods that are ours, whichever transport and framing brought them.
type server struct {
	rt     *agent.Runtime
	config Config
	info   *mcp.Implementation
	meta   string // See serverMeta.

	mu    sync.Mutex
	tools map[*agent.Descriptor]*tool
}

func newServer(rt *agent.Runtime, config Config) (*server, error) {
	err := config.setDefaults(rt)
	info := &mcp.Implementation{Name: config.Name, Version: config.Version}
	return &server{rt: rt, config: config, info: info, meta: serverMeta(info), tools: map[*agent.Descriptor]*tool{}}, err
}

// client is what a transport knows of a request's sender.
type client struct {
	actor agent.Actor
	// origin is where a relative link to the console leads, if that is known.
	origin string
}

func (s *server) box(c client) agenttool.Box {
	return agenttool.Box{
		Caller: s.rt.As(c.actor), Surface: agent.SurfaceMCP,
		Scope: s.config.Scope, Search: s.config.Search, OutputSchemas: s.config.OutputSchemas,
	}
}

func (s *server) list(ctx context.Context, c client) ([]*tool, *jsonrpc.Error) {
	descriptors, err := s.box(c).List(ctx)
	if shown, ok := errors.AsType[*agent.Error](err); ok {
		return nil, &jsonrpc.Error{Code: jsonrpc.CodeInternalError, Message: shown.Message}
	} else if err != nil {
		return nil, s.conceal(ctx, err)
	}
	tools := make([]*tool, len(descriptors))
	s.mu.Lock()
	defer s.mu.Unlock()
	for i, d := range descriptors {
		if tools[i] = s.tools[d]; tools[i] != nil {
			continue
		}
		if tools[i], err = newTool(d); err != nil {
			return nil, s.conceal(ctx, err)
		}
		s.tools[d] = tools[i]
	}
	return tools, nil
}

func (s *server) conceal(ctx context.Context, cause any) *jsonrpc.Error {
	s.rt.Logger().ErrorContext(ctx, "agentmcp: a request failed", "cause", cause)
	return &jsonrpc.Error{Code: jsonrpc.CodeInternalError, Message: "The server could not complete the request."}
}

// toolCall is a tools/call request.
type toolCall struct {
	name      string
	arguments json.RawMessage
	// traceParent and traceState are from _meta.
	traceParent, traceState string
	// progress is nil unless the client asked for it.
	progress func(messages int)
	// opensURLs says that the client has declared URL elicitation.
	opensURLs bool
	// state is set when the client comes back from an elicitation, and opened if its user followed the link.
	state  string
	opened bool
}

// answer is the result of a tools/call, or else the elicitation that must come first.
type answer struct {
	// structured is compact JSON, which is also sent as the first text.
	structured json.RawMessage
	// advice is a second text, for what an output cannot say of itself.
	advice string
	// earlier says that the call joined an identical one, whose result this is.
	earlier bool
	isError bool

	elicit *mcp.ElicitParams
	state  string
}

// metaEarlier is the key in a result's _meta that tells a program what advice tells a model.
const metaEarlier = "connect-agent/earlier"

// errUnknownTool does not name the tool, so that it is the same for all that are concealed.
var errUnknownTool = &jsonrpc.Error{Code: jsonrpc.CodeInvalidParams, Message: "Unknown tool."}

func (s *server) call(ctx context.Context, c client, request *toolCall) (answer, *jsonrpc.Error) {
	if request.traceParent != "" {
		carrier := propagation.MapCarrier{"traceparent": request.traceParent, "tracestate": request.traceState}
		ctx = propagation.TraceContext{}.Extract(ctx, carrier)
	}
	box := s.box(c)
	var result agent.Result
	if request.state == "" {
		result = box.Call(ctx, agent.Call{Capability: request.name, Arguments: request.arguments, Progress: paced(request.progress)})
		if result.Refused && result.InvocationID == "" && result.Error.Code == agent.CodeNotFound && !box.Builtin(request.name) {
			return answer{}, errUnknownTool
		}
	} else {
		var err *jsonrpc.Error
		if result, err = s.proceed(ctx, box.Caller, request); err != nil {
			return answer{}, err
		}
	}
	inbound.Locate(&result, c.origin)
	switch {
	case result.Status == agent.StatusCompleted:
		return answer{structured: result.Output, advice: result.Advice(), earlier: result.Earlier}, nil
	case request.shouldElicit(result):
		return request.elicitation(result), nil
	}
	// Waiting for a person is no error: clients abort on one, and models try another way.
	return answer{structured: result.JSON(), earlier: result.Earlier, isError: result.Status != agent.StatusApprovalRequired}, nil
}

// paced passes on the progress of a stream's first messages, and after them ten reports a second.
func paced(report func(int)) func(int) {
	if report == nil {
		return nil
	}
	var last time.Time
	return func(messages int) {
		if now := time.Now(); messages <= 10 || now.Sub(last) >= 100*time.Millisecond {
			last = now
			report(messages)
		}
	}
}
