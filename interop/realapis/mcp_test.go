package realapis_test

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"net/http/httptest"
	"testing"

	agentv1 "github.com/connect-agent/connect-agent/gen/agent/v1"
	"github.com/connect-agent/connect-agent/interop/internal/node"
	"github.com/connect-agent/connect-agent/runtime/agent"
	"github.com/connect-agent/connect-agent/runtime/agentmcp"
)

// uncalled is the backend of a server that is only listed.
type uncalled struct{}

func (uncalled) Check(*agent.Capability) error { return nil }

func (uncalled) Call(context.Context, *agent.Procedure) error { return errors.ErrUnsupported }

// overlaid exposes every RPC that can be a capability, described by its own name.
func overlaid() (all []agent.Service) {
	overlay := &agentv1.Overlay{}
	for _, method := range methods() {
		overlay.Methods = append(overlay.Methods, &agentv1.Overlay_MethodEntry{
			Match: string(method.FullName()),
			Capability: &agentv1.Capability{
				Description: new(string(method.FullName())),
				SideEffect:  agentv1.SideEffect_SIDE_EFFECT_READ.Enum(),
				Risk:        agentv1.Risk_RISK_LOW.Enum(),
				Expose:      []agentv1.Surface{agentv1.Surface_SURFACE_MCP},
			},
		})
	}
	for _, service := range services() {
		all = append(all, agent.Service{Descriptor: service, Overlay: overlay})
	}
	return all
}

func TestTheOfficialMCPClientListsEveryRPC(t *testing.T) {
	t.Parallel()
	rt, err := agent.New(agent.Config{Services: overlaid(), Backend: uncalled{}})
	check(t, err)
	t.Cleanup(func() { check(t, rt.Close(context.Background())) })
	handler, err := agentmcp.NewHandler(rt, agentmcp.Config{
		Authenticate:  func(*http.Request) (agent.Actor, error) { return agent.Actor{ID: "lister"}, nil },
		OutputSchemas: true,
	})
	check(t, err)
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)

	var tools []struct {
		Description               string
		InputSchema, OutputSchema json.RawMessage
	}
	node.Run(t, "list.mjs", map[string]string{"url": server.URL}, &tools)
	listed := map[string]bool{}
	for _, tool := range tools {
		listed[tool.Description] = tool.InputSchema != nil && tool.OutputSchema != nil
	}
	for _, method := range methods() {
		if !listed[string(method.FullName())] {
			t.Errorf("%s is not listed with its schemas", method.FullName())
		}
	}
}
