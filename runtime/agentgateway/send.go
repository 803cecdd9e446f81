package agentgateway

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	"connectrpc.com/connect/v2"

	"github.com/connect-agent/connect-agent/internal/outbound"
	"github.com/connect-agent/connect-agent/internal/wire"
	"github.com/connect-agent/connect-agent/runtime/agent"
)

// failure is why a request has no answer from the runtime.
type failure struct {
	err *agent.Error
	// unclear says that the runtime may have acted on the request.
	unclear bool
}

func refused(code agent.Code, format string, args ...any) *failure {
	return &failure{err: &agent.Error{Code: code, Message: fmt.Sprintf(format, args...), Retryable: code == agent.CodeUnavailable}}
}

func notText() *failure {
	return refused(agent.CodeInputInvalid, "The input is not valid: it has text that is not UTF-8.")
}

// turnedAway has the statuses with which a proxy or a router answers in place of a gateway.
// It lacks 413, which some platforms also give for a response that is too large. None
// becomes FORBIDDEN or RATE_LIMITED, by which the runtime says that a call had no effect.
var turnedAway = map[int]agent.Code{
	http.StatusUnauthorized:    agent.CodeUnauthenticated,
	http.StatusForbidden:       agent.CodeUnavailable,
	http.StatusNotFound:        agent.CodeUnavailable,
	http.StatusTooManyRequests: agent.CodeUnavailable,
}

// send makes one request to the surface's gateway, with fresh credentials.
func send[Req, Res any](ctx context.Context, c *client, surface agent.Surface,
	rpc func(gateway, context.Context, *Req) (*Res, error), request *Req,
) (*Res, *failure) {
	g, ok := c.gateways[surface]
	if !ok {
		return nil, refused(agent.CodeForbidden, "A gateway cannot serve %s.", surface)
	}
	ctx, cancel := context.WithTimeout(ctx, c.config.Timeout)
	defer cancel()
	header, err := c.config.Credentials(ctx)
	if err != nil {
		return nil, c.withoutCredentials(ctx, err)
	}
	ctx, attempt := outbound.Begin(ctx, header)
	response, err := rpc(g, ctx, request)
	if err != nil {
		return nil, c.unanswered(ctx, attempt, err)
	}
	return response, nil
}

func (c *client) withoutCredentials(ctx context.Context, cause error) *failure {
	if shown, ok := errors.AsType[*agent.Error](cause); ok {
		return &failure{err: shown}
	}
	if ctx.Err() != nil {
		return interrupted(ctx)
	}
	c.config.Logger.ErrorContext(ctx, "agentgateway: no credentials for a request", "cause", cause)
	return refused(agent.CodeUnauthenticated, "The caller is not authenticated.")
}

func (c *client) unanswered(ctx context.Context, attempt *outbound.Attempt, cause error) *failure {
	if refusal := wire.ReadError(cause); refusal != nil {
		return &failure{err: refusal}
	}
	status := attempt.Status()
	if code, ok := turnedAway[status]; ok {
		return refused(code, "The request did not reach a gateway: the server answered %d %s.", status, http.StatusText(status))
	}
	unsent := attempt.Recall()
	var failed *failure
	switch {
	case ctx.Err() != nil:
		failed = interrupted(ctx)
	case unsent && connect.CodeOf(cause) == connect.CodeInternal:
		failed = notText() // Nothing else keeps a request from being encoded.
	default:
		c.config.Logger.ErrorContext(ctx, "agentgateway: a request got no answer", "cause", cause)
		failed = refused(agent.CodeUnavailable, "The gateway did not answer. Try again shortly.")
	}
	failed.unclear = !unsent
	return failed
}

func interrupted(ctx context.Context) *failure {
	if errors.Is(ctx.Err(), context.Canceled) {
		return refused(agent.CodeCancelled, "The call was cancelled.")
	}
	return refused(agent.CodeUnavailable, "The gateway did not answer in time. Try again shortly.")
}
