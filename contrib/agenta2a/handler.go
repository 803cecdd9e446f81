// Package agenta2a serves a runtime's capabilities to other agents over A2A 1.0,
// in its JSON-RPC binding. A capability is a skill, and a call is a task.
//
// The server keeps nothing: a task is read from the journal, so any replica
// answers for it.
package agenta2a

import (
	"bytes"
	"context"
	"encoding/json/jsontext"
	"errors"
	"fmt"
	"io"
	"net/http"

	"github.com/a2aproject/a2a-go/v2/a2a"
	"github.com/a2aproject/a2a-go/v2/a2asrv"

	"github.com/connect-agent/connect-agent/internal/inbound"
	"github.com/connect-agent/connect-agent/internal/outbound"
	"github.com/connect-agent/connect-agent/runtime/agent"
	"github.com/connect-agent/connect-agent/runtime/agenttool"
)

// Config describes an A2A server.
type Config struct {
	// Authenticate is required. It runs for each request but that for the public card.
	Authenticate agent.Authenticator
	// URL is where clients reach the handler, such as "https://api.example.com/a2a". It is required.
	URL string
	// Name, Description and Version are on the public card, and each has a default
	// that tells nothing of the application.
	Name, Description, Version string
	// Security tells clients the ways to authenticate, any one of which will do.
	// The default is a bearer token.
	Security a2a.NamedSecuritySchemes
	// Scope keeps every capability outside it from being listed, called or resumed.
	// GetTask and CancelTask still reach all of the actor's tasks.
	Scope agent.Scope
}

// envelopeBytes is room for all of a request but its arguments.
const envelopeBytes = 64 << 10

// NewHandler returns the A2A endpoint. Mount it at [Config.URL], and at
// [a2asrv.WellKnownAgentCardPath] for the public card, which lists no skills. An
// actor finds their own on the extended card.
func NewHandler(rt *agent.Runtime, config Config) (http.Handler, error) {
	if rt == nil || config.Authenticate == nil {
		return nil, errors.New("agenta2a.NewHandler: a runtime and Config.Authenticate are required")
	}
	address, err := outbound.ParseURL(config.URL)
	if err != nil {
		return nil, fmt.Errorf("agenta2a.NewHandler: Config.URL: %w", err)
	}
	s := &server{card: publicCard(config), origin: address.Scheme + "://" + address.Host}
	limit := rt.Limits().RequestBytes
	return http.NewCrossOriginProtection().Handler(&door{
		rt: rt, config: config,
		intake:   inbound.NewIntake(rt.Limits(), limit+envelopeBytes, fmt.Sprintf("%d bytes (Limits.RequestBytes)", limit)),
		card:     a2asrv.NewStaticAgentCardHandler(&s.card),
		protocol: a2asrv.NewJSONRPCHandler(&a2asrv.InterceptedHandler{Handler: s, Logger: rt.Logger()}),
	}), nil
}

// door authenticates and bounds a request before the SDK reads it.
type door struct {
	rt             *agent.Runtime
	config         Config
	intake         *inbound.Intake
	card, protocol http.Handler
}

func (d *door) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	exchange := inbound.Begin(w, r)
	defer exchange.End()
	w = exchange
	if r.Method != http.MethodPost {
		d.card.ServeHTTP(w, r)
		return
	}
	w.Header().Set("Cache-Control", "no-store")
	actor, err := inbound.Actor(r, d.config.Authenticate)
	if inbound.Unavailable(err) {
		http.Error(w, inbound.Undecided, http.StatusServiceUnavailable)
		return
	}
	if err != nil {
		w.Header().Set("WWW-Authenticate", "Bearer")
		http.Error(w, "The caller is not authenticated.", http.StatusUnauthorized)
		return
	}
	body, ok := d.read(exchange, actor)
	if !ok {
		return
	}
	box := agenttool.Box{Caller: d.rt.As(actor), Surface: agent.SurfaceA2A, Scope: d.config.Scope}
	r = r.WithContext(context.WithValue(inbound.Trace(r), boxKey{}, box))
	r.Body = io.NopCloser(body)
	d.protocol.ServeHTTP(w, r)
}

func (d *door) read(w *inbound.Exchange, actor agent.Actor) (*bytes.Buffer, bool) {
	body := new(bytes.Buffer)
	if refusal := w.Receive(d.intake, inbound.Sender{Tenant: actor.Tenant, ID: actor.ID}, body); refusal != nil {
		http.Error(w, refusal.Message, refusal.Status)
		return nil, false
	}
	if refusal := inbound.CheckJSON(body.Bytes(), d.rt.Limits()); refusal != nil {
		http.Error(w, refusal.Message, http.StatusRequestEntityTooLarge)
		return nil, false
	}
	// The SDK would keep the last of two values for a key, and replace bytes that are not UTF-8.
	if !jsontext.Value(body.Bytes()).IsValid() {
		w.Header().Set("Content-Type", "application/json")
		_, _ = io.WriteString(w, `{"jsonrpc":"2.0","id":null,"error":{"code":-32700,"message":"The request is not JSON in UTF-8, or repeats a key."}}`)
		return nil, false
	}
	return body, true
}

type boxKey struct{}

func boxOf(ctx context.Context) agenttool.Box { return ctx.Value(boxKey{}).(agenttool.Box) }
