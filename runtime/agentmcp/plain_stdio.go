package agentmcp

import (
	"context"
	"encoding/json"
	"fmt"
	"runtime/debug"
	"sync"
	"sync/atomic"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/connect-agent/connect-agent/internal/inbound"
)

// plainLines answers the plain requests of a stdio session. One for which the
// server may have to speak first, with progress or an elicitation, is the SDK's.
type plainLines struct {
	*server
	client client
	ctx    context.Context
	lines  *lines
	// legacy says that the session began with initialize, and cannot be elicited.
	legacy  atomic.Bool
	running sync.Map // jsonrpc.ID to context.CancelFunc
}

func (p *plainLines) watchInitialize(next mcp.MethodHandler) mcp.MethodHandler {
	return func(ctx context.Context, method string, request mcp.Request) (mcp.Result, error) {
		result, err := next(ctx, method, request)
		if params, ok := request.GetParams().(*mcp.InitializeParams); ok && err == nil {
			p.legacy.Store(!opensURLs(params.Capabilities))
		}
		return result, err
	}
}

// take reports whether it will answer the line, which it then keeps.
func (p *plainLines) take(line []byte) bool {
	request, ok := parseMessage(line)
	if !ok || request.progressToken != nil || !request.modern && !p.legacy.Load() {
		return false
	}
	var value any
	_ = json.Unmarshal(request.id, &value) // A plain id is a string or a small integer.
	id, _ := jsonrpc.MakeID(value)
	ctx, cancel := context.WithCancel(p.ctx)
	p.running.Store(id, cancel)
	p.lines.expect(id)
	go func() {
		defer p.lines.settle(id)
		defer cancel()
		r := &reply{Buffer: inbound.NewBuffer(), request: request}
		defer inbound.Recycle(r.Buffer)
		p.answer(ctx, r)
		p.running.Delete(id)
		if ctx.Err() == nil { // A cancelled request gets no answer.
			r.WriteByte('\n')
			_, _ = p.lines.write(r.Bytes()) // A client that has gone ends the session through its input.
		}
	}()
	return true
}

func (p *plainLines) answer(ctx context.Context, r *reply) {
	defer func() {
		if value := recover(); value != nil {
			r.Reset()
			r.begin()
			r.fail(p.conceal(ctx, fmt.Sprintf("panic: %v\n%s", value, debug.Stack())))
		}
	}()
	_ = p.answerPlain(ctx, p.client, r) // The error is in the reply.
}

func (p *plainLines) cancel(id jsonrpc.ID) {
	if cancel, ok := p.running.Load(id); ok {
		cancel.(context.CancelFunc)()
	}
}
