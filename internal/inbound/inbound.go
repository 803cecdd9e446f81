// Package inbound is what the surfaces that serve HTTP do alike with a request.
package inbound

import (
	"context"
	"errors"
	"net/http"
	"strings"

	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"github.com/connect-agent/connect-agent/runtime/agent"
)

// Actor authenticates a request, and gives the actor the request's headers as
// its credentials unless the authenticator chose some.
func Actor(r *http.Request, authenticate agent.Authenticator) (agent.Actor, error) {
	actor, err := authenticate(r)
	if err != nil || actor.Credentials != nil {
		return actor, err
	}
	actor.Credentials = Credentials(r.Header)
	return actor, nil
}

// Undecided is what a caller is told when [Unavailable] is true.
const Undecided = "The credential cannot be checked now. Try again shortly."

// Unavailable reports whether an authenticator's error says that it could not tell.
func Unavailable(err error) bool {
	refusal, classed := errors.AsType[*agent.Error](err)
	return classed && refusal.Code == agent.CodeUnavailable
}

// Credentials returns the headers that may identify a caller. An application can
// use any name, so only those that describe the message itself are left out.
func Credentials(header http.Header) http.Header {
	credentials := make(http.Header, len(header))
	for name, values := range header {
		if !describesMessage(name) {
			credentials[name] = values
		}
	}
	return credentials
}

func describesMessage(name string) bool {
	switch name {
	case "Connection", "Expect", "Keep-Alive", "Te", "Trailer", "Transfer-Encoding", "Upgrade",
		"Accept", "Accept-Encoding", "Traceparent", "Tracestate", "Idempotency-Key", "Last-Event-Id":
		return true
	}
	prefix, _, found := strings.Cut(name, "-")
	return found && (prefix == "Content" || prefix == "Connect" || prefix == "Grpc" || prefix == "Mcp" || prefix == "A2a")
}

// Origin returns the scheme and host at which the request reached this server.
func Origin(r *http.Request) string {
	if r.TLS != nil || r.URL.Scheme == "https" { // An adapter for a function platform sets only the scheme.
		return "https://" + r.Host
	}
	return "http://" + r.Host
}

// Locate makes the approval URL of a result absolute, if the runtime left it relative.
func Locate(result *agent.Result, origin string) {
	if a := result.Approval; a != nil && strings.HasPrefix(a.URL, "/") {
		a.URL = origin + a.URL
	}
}

// Trace returns the request's context, in the caller's trace unless the
// application's own middleware has joined one already.
func Trace(r *http.Request) context.Context {
	ctx := r.Context()
	if r.Header["Traceparent"] == nil || trace.SpanContextFromContext(ctx).IsValid() {
		return ctx
	}
	return propagation.TraceContext{}.Extract(ctx, propagation.HeaderCarrier(r.Header))
}
