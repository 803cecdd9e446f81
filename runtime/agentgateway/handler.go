package agentgateway

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"connectrpc.com/connect/v2"

	agentv1 "github.com/connect-agent/connect-agent/gen/agent/v1"
	"github.com/connect-agent/connect-agent/gen/agent/v1/agentv1connect"
	"github.com/connect-agent/connect-agent/internal/inbound"
	"github.com/connect-agent/connect-agent/internal/wire"
	"github.com/connect-agent/connect-agent/runtime/agent"
)

// Config describes one mount of the gateway.
type Config struct {
	// Surface is that of every call. The default is [agent.SurfaceTools], and it
	// cannot be [agent.SurfaceDirect].
	Surface agent.Surface
	// Authenticate is required. It runs for each request, before the body is read.
	Authenticate agent.Authenticator
	// Budget bounds a request, the writing of its audit records included. A tenth
	// of it, at most 2 s, is kept for that, and a handler gets no more than the
	// rest. The default is 25 s.
	Budget time.Duration
}

// envelopeBytes is room for all of a request but its arguments.
const envelopeBytes = 256 << 10

// NewHandler returns the gateway for one surface. Mount it at the surface's
// [Prefix] and [Path]; the prefix may be stripped or not. It refuses requests from
// pages of another origin. It is an error for a capability on the surface to
// declare a timeout that the budget has no room for.
func NewHandler(rt *agent.Runtime, config Config) (http.Handler, error) {
	budget := cmp.Or(config.Budget, 25*time.Second)
	s := &service{
		rt: rt, surface: cmp.Or(config.Surface, agent.SurfaceTools), authenticate: config.Authenticate,
		reserve: min(budget/10, 2*time.Second),
	}
	if err := s.check(budget); err != nil {
		return nil, fmt.Errorf("agentgateway.NewHandler: %w", err)
	}
	s.reads, s.flusher.flush = plainReads(rt), s.flush
	limit := rt.Limits().RequestBytes
	door := wire.Door{
		Prefix: prefixes[s.surface], Admit: s.admit, Budget: budget, Limits: rt.Limits(),
		// In a JSON request, arguments are a string, whose quotes take twice the room.
		MaxBytes: 2*limit + envelopeBytes, MaxName: fmt.Sprintf("%d bytes (Limits.RequestBytes)", limit),
	}
	return door.Handler(func(server *connect.Server) { agentv1connect.RegisterGatewayServiceHandler(server, s) }), nil
}

func (s *service) check(budget time.Duration) error {
	switch _, served := Prefix(s.surface); {
	case s.rt == nil || s.authenticate == nil:
		return errors.New("a runtime and Config.Authenticate are required")
	case !served:
		return fmt.Errorf("a gateway cannot serve %s", s.surface)
	case budget < 0:
		return errors.New("Config.Budget is negative")
	}
	var problems []error
	for _, c := range s.rt.Capabilities() {
		timeout, room := c.Options.GetTimeout().AsDuration(), budget-s.reserve
		if timeout > room && slices.Contains(c.Options.GetExpose(), s.surface) {
			problems = append(problems, fmt.Errorf("%s declares a timeout of %s, and a budget of %s has room for %s; shorten the timeout or raise Config.Budget",
				c.Options.GetId(), timeout, budget, room))
		}
	}
	return errors.Join(problems...)
}

func plainReads(rt *agent.Runtime) map[string]bool {
	reads := map[string]bool{}
	for _, c := range rt.Capabilities() {
		if c.Options.GetSideEffect() < agentv1.SideEffect_SIDE_EFFECT_WRITE && !c.MayNeedApproval {
			reads[c.Options.GetId()], reads[c.Options.GetToolName()] = true, true
		}
	}
	return reads
}

// guest is an authenticated request.
type guest struct {
	caller agent.Caller
	origin string
}

type guestKey struct{}

func (s *service) admit(r *http.Request) (context.Context, inbound.Sender, error) {
	actor, err := inbound.Actor(r, s.authenticate)
	if err != nil {
		return nil, inbound.Sender{}, err
	}
	ctx := context.WithValue(inbound.Trace(r), guestKey{}, &guest{s.rt.As(actor), inbound.Origin(r)})
	return ctx, inbound.Sender{Tenant: actor.Tenant, ID: actor.ID}, nil
}
