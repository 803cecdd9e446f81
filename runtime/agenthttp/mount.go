// Package agenthttp serves a runtime beside the ordinary Connect API: MCP, the
// gateways, the approval service and the console. It only assembles them; each
// has a package of its own, for an application that wants other paths or ports.
package agenthttp

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/connect-agent/connect-agent/runtime/agent"
	"github.com/connect-agent/connect-agent/runtime/agentapprovals"
	"github.com/connect-agent/connect-agent/runtime/agentconsole"
	"github.com/connect-agent/connect-agent/runtime/agentgateway"
	"github.com/connect-agent/connect-agent/runtime/agentmcp"
)

// Config says who may enter, and what is served.
type Config struct {
	// Authenticate finds the actor behind an agent's request. It is required.
	Authenticate agent.Authenticator
	// Approvers finds the person behind a request to the console or the approval
	// service. It is required if a capability can need approval; without it neither
	// is served. An Authorization header that Authenticate accepts is refused here.
	Approvers agent.ApproverAuthenticator

	// Gateways lists the surfaces on which agents in other processes may call. The default is none.
	Gateways []agent.Surface
	// GatewayBudget is [agentgateway.Config.Budget].
	GatewayBudget time.Duration
	// MCP and Console hold further settings. Leave their Authenticate empty.
	MCP     agentmcp.Config
	Console agentconsole.Config
}

// Mount adds MCP at /mcp, the console at /approvals, agent.v1.ApprovalService and
// each gateway to mux. After an error it has added nothing.
func Mount(mux *http.ServeMux, rt *agent.Runtime, config Config) error {
	routes := routes{}
	err := config.check(rt)
	if err == nil {
		err = errors.Join(routes.addMCP(rt, config), routes.addGateways(rt, config), routes.addApprovals(rt, config))
	}
	if err != nil {
		return fmt.Errorf("agenthttp.Mount: %w", err)
	}
	for pattern, handler := range routes {
		mux.Handle(pattern, handler)
	}
	return nil
}

func (c Config) check(rt *agent.Runtime) error {
	switch {
	case rt == nil || c.Authenticate == nil:
		return errors.New("a runtime and Config.Authenticate are required")
	case c.MCP.Authenticate != nil || c.Console.Authenticate != nil:
		return errors.New("set Config.Authenticate and Config.Approvers, and not the authenticators within MCP and Console")
	case c.Approvers != nil:
		return nil
	}
	all := rt.Capabilities()
	if i := slices.IndexFunc(all, func(c *agent.Capability) bool { return c.MayNeedApproval && len(c.Options.GetExpose()) > 0 }); i >= 0 {
		return fmt.Errorf("%s can need approval, so Config.Approvers is required", all[i].Options.GetId())
	}
	return nil
}

type routes map[string]http.Handler

func (r routes) addMCP(rt *agent.Runtime, config Config) (err error) {
	config.MCP.Authenticate = config.Authenticate
	r["/mcp"], err = agentmcp.NewHandler(rt, config.MCP)
	if path := config.MCP.MetadataPath(); path != "" {
		r[path] = r["/mcp"]
	}
	return err
}

func (r routes) addGateways(rt *agent.Runtime, config Config) (err error) {
	for _, surface := range config.Gateways {
		prefix, ok := agentgateway.Prefix(surface)
		if !ok {
			return fmt.Errorf("no gateway serves %s", surface)
		}
		r[prefix+agentgateway.Path], err = agentgateway.NewHandler(rt, agentgateway.Config{
			Surface: surface, Authenticate: config.Authenticate, Budget: config.GatewayBudget,
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (r routes) addApprovals(rt *agent.Runtime, config Config) (err error) {
	if config.Approvers == nil {
		return nil
	}
	config.Console.Authenticate = exceptAgents(rt, config.Approvers, config.Authenticate)
	if r[agentapprovals.Path], err = agentapprovals.NewHandler(rt, config.Console.Authenticate); err != nil {
		return err
	}
	r[agentconsole.Path], err = agentconsole.NewHandler(rt, config.Console)
	r[agentconsole.Path+"/"] = r[agentconsole.Path]
	return err
}

// exceptAgents keeps a token that is handed to agents from deciding their
// approvals, also where both authenticators ask one identity provider.
func exceptAgents(rt *agent.Runtime, approvers agent.ApproverAuthenticator, agents agent.Authenticator) agent.ApproverAuthenticator {
	asAgent := func(r *http.Request, header http.Header) error {
		probe := r.WithContext(r.Context())
		probe.Header = header
		_, err := agents(probe)
		return err
	}
	return func(r *http.Request) (agent.Approver, error) {
		approver, err := approvers(r)
		token := r.Header["Authorization"]
		if err != nil || len(token) == 0 {
			return approver, err
		}
		refused := asAgent(r, http.Header{"Authorization": token})
		if classed, ok := errors.AsType[*agent.Error](refused); ok && classed.Code == agent.CodeUnavailable {
			return agent.Approver{}, refused // Whose token it is cannot be told now.
		}
		// Where agents pass without a token, their passing says nothing of this one.
		if refused != nil || asAgent(r, http.Header{}) == nil {
			return approver, nil
		}
		const why = "the approver's token is also an agent's; give approvers a credential of their own"
		rt.Logger().WarnContext(r.Context(), "agenthttp: "+why, "approver", approver.ID)
		return agent.Approver{}, errors.New(why)
	}
}
