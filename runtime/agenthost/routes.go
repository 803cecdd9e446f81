package agenthost

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"connectrpc.com/connect/v2"
	"connectrpc.com/connect/v2/connecthttp"
	"github.com/rs/cors"

	"github.com/connect-agent/connect-agent/gen/agent/v1/agentv1connect"
	"github.com/connect-agent/connect-agent/internal/inbound"
	"github.com/connect-agent/connect-agent/runtime/agent"
)

// tabRequestBytes is the room for a tab's request apart from an output.
const tabRequestBytes = 1 << 20

func (h *Host) routes() (http.Handler, error) {
	server := connect.NewServer(h.concealErrors)
	agentv1connect.RegisterTabServiceHandler(server, tabService{h})
	agentv1connect.RegisterWakeServiceHandler(server, wakeService{h})
	services := http.NewServeMux()
	// In JSON, an output takes a third more.
	connecthttp.Mount(services, server, connecthttp.WithReadMaxBytes(tabRequestBytes+2*h.limits.TabResultBytes))

	// Two of the largest requests may be under way at once, and one of each user.
	size := h.limits.RequestBytes
	h.intake = inbound.NewIntake(agent.Limits{InFlightBytes: 2 * size}, size, fmt.Sprintf("%d bytes (Limits.RequestBytes)", size))

	mux := http.NewServeMux()
	mux.Handle("POST /chat", exchanged(h.chat))
	mux.Handle("/"+agentv1connect.TabServiceName+"/", h.withSession(services))
	mux.Handle("/"+agentv1connect.WakeServiceName+"/", exchanged(func(w *inbound.Exchange, r *http.Request) { services.ServeHTTP(w, r) }))
	return AllowOrigins(h.config.Origins, mux)
}

// exchanged is a handler that a slow client cannot hold for ever.
type exchanged func(*inbound.Exchange, *http.Request)

func (serve exchanged) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	exchange := inbound.Begin(w, r)
	defer exchange.End()
	serve(exchange, r)
}

// AllowOrigins lets pages of the listed origins call a handler with their
// credentials, and refuses unsafe requests from all other origins. A [Host] does
// this itself; use it on a backend that is apart from the page.
func AllowOrigins(origins []string, next http.Handler) (http.Handler, error) {
	protection := http.NewCrossOriginProtection()
	for _, origin := range origins {
		if err := protection.AddTrustedOrigin(origin); err != nil || strings.Contains(origin, "*") {
			return nil, fmt.Errorf("%q is not an origin; write a scheme and a host, as in https://app.example.com", origin)
		}
	}
	if len(origins) == 0 {
		return protection.Handler(next), nil
	}
	return cors.New(cors.Options{
		AllowedOrigins: origins, AllowedHeaders: []string{"*"}, AllowCredentials: true, MaxAge: 7200,
	}).Handler(protection.Handler(next)), nil
}

type sessionKey struct{}

func sessionOf(ctx context.Context) Session { return ctx.Value(sessionKey{}).(Session) }

func (h *Host) authenticate(r *http.Request) (agent.Actor, Session, bool) {
	actor, err := h.config.Authenticate(r)
	return actor, Session{Tenant: actor.Tenant, User: actor.ID}, err == nil && actor.ID != ""
}

func (h *Host) withSession(next http.Handler) http.Handler {
	errs := connecthttp.NewErrorWriter()
	return exchanged(func(w *inbound.Exchange, r *http.Request) {
		_, session, ok := h.authenticate(r)
		if !ok {
			_ = errs.Write(w, r, connect.NewError(connect.CodeUnauthenticated, "the request is not authenticated")) // The client may have left.
			return
		}
		next.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), sessionKey{}, session)))
	})
}

// concealErrors keeps the database's errors from clients.
func (h *Host) concealErrors(next connect.ServerFunc) connect.ServerFunc {
	return func(ctx context.Context, spec connect.Spec, stream connect.ServerStream) error {
		err := next(ctx, spec, stream)
		if _, shown := errors.AsType[*connect.Error](err); err == nil || shown {
			return err
		}
		h.report(ctx, "a request failed", err)
		return connect.NewError(connect.CodeUnavailable, "the host could not complete the request; try again")
	}
}
