package sidecar

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/connect-agent/connect-agent/internal/catalog"
	"github.com/connect-agent/connect-agent/internal/image"
	"github.com/connect-agent/connect-agent/runtime/agent"
	"github.com/connect-agent/connect-agent/runtime/agentconsole"
	"github.com/connect-agent/connect-agent/runtime/agentmcp"
	"github.com/connect-agent/connect-agent/runtime/agentsql"
	"github.com/connect-agent/connect-agent/runtime/agentwebhook"
)

const (
	// overhead is what a call may take beside its handler: policies, the journal and the audit trail.
	overhead = 10 * time.Second
	// replyGrace is the time for the last answers to leave, once their calls have ended.
	replyGrace = 3 * time.Second
)

// sidecar is a running [Config].
type sidecar struct {
	Config
	// budget has room for the slowest capability.
	budget time.Duration
	store  *agentsql.Store
	rt     *agent.Runtime
	// web is nil if HTTP is not served.
	web *web
}

// Run serves until ctx ends. It then takes no new call, lets those under way
// finish, and writes out the audit trail and the telemetry.
func Run(ctx context.Context, config Config) (err error) {
	s := &sidecar{Config: config}
	if err := errors.Join(s.check(), s.survey()); err != nil {
		return err
	}
	if s.servesHTTP() {
		if s.web, err = listen(ctx, &s.Config); err != nil {
			return err
		}
		defer s.web.listener.Close()
	}
	settings, err := s.runtimeConfig()
	if err != nil {
		return err
	}
	flushTelemetry, err := exportTelemetry(ctx, &settings)
	if err != nil {
		return err
	}
	defer flushTelemetry()
	if s.store, err = agentsql.Open(ctx, s.DB); err != nil {
		return fmt.Errorf("--db: %w", err)
	}
	defer func() { err = errors.Join(err, s.store.Close()) }()
	settings.Store = s.store
	if s.rt, err = agent.New(settings); err != nil {
		return err
	}
	return s.serve(ctx)
}

// survey finds what the capabilities ask of the configuration.
func (s *sidecar) survey() error {
	exposed, err := image.Exposed(s.API, nil, s.Tags)
	if err != nil {
		return err
	}
	exposed = slices.DeleteFunc(exposed, func(c *catalog.Capability) bool { return c.Browser })
	if len(exposed) == 0 {
		return errors.New("no RPC is exposed, so there is nothing to serve; set (agent.v1.capability) with expose, in the protos or in --overlay")
	}
	for _, c := range exposed {
		if c.Gated() && !s.servesHTTP() && s.PublicURL == "" {
			return fmt.Errorf("%s can need approval, and nobody could give it: add --tokens or --oidc-issuer to serve the console, "+
				"or the --public-url of another sidecar on the same --db", c.Options.GetId())
		}
		s.budget = max(s.budget, cmp.Or(c.Options.GetTimeout().AsDuration(), agent.DefaultTimeout)+overhead)
	}
	return nil
}

func (s *sidecar) runtimeConfig() (agent.Config, error) {
	config := agent.Config{
		Only: agent.Scope{Tags: s.Tags}, Backend: s.Upstream.backend(), Logger: s.Logger,
		PayloadRetention: s.PayloadRetention, AuditRetention: s.AuditRetention,
	}
	for _, source := range s.API.Sources() {
		config.Services = append(config.Services, agent.Service(source))
	}
	// A link that is not the answer to an HTTP request cannot take its origin from one.
	if s.PublicURL != "" {
		config.ConsoleURL = s.PublicURL + agentconsole.Path
	} else if s.web != nil && (s.Stdio != nil || s.Webhook.URL != "") {
		config.ConsoleURL = s.web.origin + agentconsole.Path
	}
	if s.Webhook.URL != "" {
		webhook, err := agentwebhook.New(s.Webhook)
		if err != nil {
			return config, fmt.Errorf("--webhook-url and AGENTCTL_WEBHOOK_SECRET: %w", err)
		}
		config.Notify = webhook.Notify
	}
	return config, nil
}

// serve runs the surfaces until ctx or one of them ends, and closes the runtime.
func (s *sidecar) serve(ctx context.Context) error {
	ended := make(chan error, 2)
	var stops []func(context.Context)
	if s.web != nil {
		if err := s.web.mount(s); err != nil {
			return errors.Join(err, s.stop(nil))
		}
		go func() { ended <- s.web.serve() }()
		stops = append(stops, s.web.stop)
		s.Listening(s.web.url)
	}
	if s.Stdio != nil {
		stops = append(stops, s.startStdio(ended))
	}
	s.Logger.Info("serving", "capabilities", len(s.rt.Capabilities()), "upstream", s.Upstream.url.String())
	select {
	case <-ctx.Done():
		return s.stop(stops)
	case err := <-ended:
		return errors.Join(err, s.stop(stops))
	}
}

func (s *sidecar) startStdio(ended chan<- error) (stop func(context.Context)) {
	session, end := context.WithCancel(context.Background())
	done := make(chan struct{})
	go func() {
		defer close(done)
		ended <- agentmcp.ServeStdio(session, s.rt, s.Stdio.Actor, s.MCP, s.Stdio.In, s.Stdio.Out)
	}()
	return func(grace context.Context) {
		defer end()
		select {
		case <-done:
		case <-grace.Done():
		}
	}
}

// stop closes the runtime before the surfaces: that ends the requests that only
// wait for a decision, and until then /readyz tells a load balancer to look elsewhere.
func (s *sidecar) stop(surfaces []func(context.Context)) error {
	s.Logger.Info("stopping")
	if s.web != nil {
		s.web.stopping.Store(true)
	}
	drain, cancel := context.WithTimeout(context.Background(), s.budget)
	defer cancel()
	err := s.rt.Close(drain)

	grace, cancel := context.WithTimeout(context.Background(), replyGrace)
	defer cancel()
	for _, stop := range surfaces {
		stop(grace)
	}
	return err
}
