package agentconnect

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"strings"
	"sync/atomic"

	"connectrpc.com/connect/v2"
	"connectrpc.com/connect/v2/connecthttp"

	"github.com/connect-agent/connect-agent/internal/callctx"
	"github.com/connect-agent/connect-agent/internal/inbound"
	"github.com/connect-agent/connect-agent/internal/outbound"
	"github.com/connect-agent/connect-agent/runtime/agent"
)

// OwnErrorHeader in the metadata of a Connect v1 error tells [Handler] that the
// error is the handler's own. Connect v1 sends no metadata of an error that came
// from another service, so an interceptor can set it on every error.
const OwnErrorHeader = "Agent-Own-Error"

// inProcessHost is the host of a request that crosses no network.
const inProcessHost = "in-process.invalid"

// Handler returns a backend that serves each call to an HTTP handler in this
// process, as a binary Connect request. That covers Connect v1 and any middleware.
// The request has the caller's credentials as headers, and the values of the
// caller's context. A plain 401 or 403 is a refusal.
//
// Connect v1 sends an error from another service as if it were the handler's own.
// So once a handler has used a Connect v1 client, its errors are concealed unless
// they have [OwnErrorHeader].
//
// If the handler is an [*http.ServeMux], [agent.New] refuses a capability that it
// has no route for.
func Handler(handler http.Handler) agent.Backend {
	transport := connecthttp.NewTransport(loopback{}, "http://"+inProcessHost, connecthttp.WithCompressors(), connecthttp.WithReadMaxBytes(0))
	return &handlerBackend{handler, connect.NewClient(transport)}
}

type handlerBackend struct {
	handler http.Handler
	client  *connect.Client
}

func (b *handlerBackend) Check(capability *agent.Capability) error {
	if b.handler == nil {
		return errors.New("agentconnect.Handler was given no handler")
	}
	if mux, ok := b.handler.(*http.ServeMux); ok {
		path := procedureOf(capability.Method)
		if _, pattern := mux.Handler(&http.Request{Method: http.MethodPost, Host: inProcessHost, URL: &url.URL{Path: path}}); pattern == "" {
			return fmt.Errorf("the ServeMux has no route for %s; mount its service before agent.New", path)
		}
	}
	return nil
}

func (b *handlerBackend) Call(ctx context.Context, procedure *agent.Procedure) error {
	var calledOut atomic.Bool
	handlerCtx, cancel := context.WithCancel(watchV1Clients(confineHTTP(ctx, procedureOf(procedure.Method)), &calledOut))
	defer cancel()
	v := &visit{handler: b.handler, ctx: handlerCtx}

	// Only the handler has the deadline, so that a result that comes late is still heard.
	clientCtx, _ := outbound.Begin(context.WithValue(context.Background(), visitKey{}, v), inbound.Credentials(procedure.Credentials))
	err := exchange(clientCtx, b.client, procedure)
	if err != nil {
		cancel()
	}
	v.wait()
	if err != nil && calledOut.Load() && !v.turnedAway() && !markedOwn(clientCtx) {
		return fmt.Errorf("the handler used a Connect v1 client and may have passed on its error (see agentconnect.OwnErrorHeader): %w", err)
	}
	return wireVerdict(err)
}

// confineHTTP keeps the execution from any Connect v2 RPC but the one that the request starts.
func confineHTTP(ctx context.Context, procedure string) context.Context {
	outer, _ := connect.CallInfoForServerContext(ctx)
	return callctx.Confine(ctx, func(ctx context.Context) bool {
		serving, _ := connect.CallInfoForServerContext(ctx)
		if serving == outer {
			return true
		}
		_, overHTTP := connecthttp.ServerInfoForContext(ctx)
		return overHTTP && serving.Spec.Procedure == procedure
	})
}

// watchV1Clients notes a request that a Connect v1 client makes with the context.
func watchV1Clients(ctx context.Context, seen *atomic.Bool) context.Context {
	return httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{WroteHeaderField: func(name string, values []string) {
		if strings.EqualFold(name, "User-Agent") && len(values) > 0 && strings.Contains(values[0], "connect-go/1.") {
			seen.Store(true)
		}
	}})
}

func markedOwn(clientCtx context.Context) bool {
	info, _ := connect.CallInfoForClientContext(clientCtx)
	return info.ResponseHeader().Has(OwnErrorHeader) || info.ResponseTrailer().Has(OwnErrorHeader)
}
