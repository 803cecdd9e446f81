package agenthttp_test

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/connect-agent/connect-agent/internal/fixture"
	"github.com/connect-agent/connect-agent/runtime/agent"
	"github.com/connect-agent/connect-agent/runtime/agenthttp"
	"github.com/connect-agent/connect-agent/runtime/agentmcp"
)

const (
	listApprovals = "/agent.v1.ApprovalService/ListApprovals"
	describe      = "/agent.v1.GatewayService/Describe"
)

func status(t *testing.T, mux *http.ServeMux, path, token string) int {
	method, body := http.MethodPost, `{}`
	switch {
	case path == "/mcp":
		body = `{"jsonrpc":"2.0","id":1,"method":"tools/list"}`
	case path == "/cli"+describe:
		body = `{"surface":"SURFACE_CLI"}`
	case strings.HasPrefix(path, "/approvals"), strings.HasPrefix(path, "/.well-known"):
		method = http.MethodGet
	}
	r := httptest.NewRequestWithContext(t.Context(), method, "http://127.0.0.1"+path, strings.NewReader(body))
	r.Header.Set("Content-Type", "application/json")
	r.Header.Set("Accept", "application/json, text/event-stream")
	if token != "" {
		r.Header.Set("Authorization", "Bearer "+token)
	}
	w := httptest.NewRecorder()
	mux.ServeHTTP(w, r)
	return w.Code
}

func TestEachDoorOpensToItsOwnCredential(t *testing.T) {
	t.Parallel()
	mux := http.NewServeMux()
	if err := agenthttp.Mount(mux, fixture.New(t).Runtime, agenthttp.Config{
		Authenticate: fixture.Authenticate, Approvers: fixture.Approvers, Gateways: []agent.Surface{agent.SurfaceCLI},
		MCP: agentmcp.Config{Resource: "http://127.0.0.1/mcp", AuthorizationServers: []string{"https://id.example"}},
	}); err != nil {
		t.Fatal(err)
	}
	for path, owner := range map[string]string{
		"/mcp": "alice", "/cli" + describe: "alice", listApprovals: "manager", "/approvals": "manager", "/approvals/catalog": "manager",
	} {
		for _, token := range []string{"", "wrong", "alice", "manager"} {
			if got := status(t, mux, path, token); (got == http.StatusOK) != (token == owner) {
				t.Errorf("%s answers %q with %d", path, token, got)
			}
		}
	}
	if got := status(t, mux, describe, "alice"); got != http.StatusNotFound {
		t.Errorf("a gateway that was not asked for answers %d", got)
	}
	if got := status(t, mux, "/.well-known/oauth-protected-resource/mcp", ""); got != http.StatusOK {
		t.Errorf("the resource metadata answers %d", got)
	}
}

func TestAnAgentsTokenIsNeverAnApprovers(t *testing.T) {
	t.Parallel()
	mux := http.NewServeMux()
	anyone := func(*http.Request) (agent.Approver, error) { return fixture.Manager, nil }
	if err := agenthttp.Mount(mux, fixture.New(t).Runtime, agenthttp.Config{Authenticate: fixture.Authenticate, Approvers: anyone}); err != nil {
		t.Fatal(err)
	}
	if agents, others := status(t, mux, listApprovals, "alice"), status(t, mux, listApprovals, "manager"); agents != http.StatusUnauthorized || others != http.StatusOK {
		t.Errorf("an agent's token gets %d, and another %d", agents, others)
	}
}

func TestNoTokenIsAnApproversWhileAgentsCannotBeTold(t *testing.T) {
	t.Parallel()
	mux := http.NewServeMux()
	if err := agenthttp.Mount(mux, fixture.New(t).Runtime, agenthttp.Config{
		Authenticate: func(*http.Request) (agent.Actor, error) {
			return agent.Actor{}, &agent.Error{Code: agent.CodeUnavailable}
		},
		Approvers: func(*http.Request) (agent.Approver, error) { return fixture.Manager, nil },
	}); err != nil {
		t.Fatal(err)
	}
	if got := status(t, mux, listApprovals, "alice"); got == http.StatusOK {
		t.Error("an agent's token opened the approval service")
	}
}

func TestBadWiringMountsNothing(t *testing.T) {
	t.Parallel()
	rt := fixture.New(t).Runtime
	for says, config := range map[string]agenthttp.Config{
		"Config.Authenticate":    {},
		"Config.Approvers":       {Authenticate: fixture.Authenticate},
		"no gateway serves":      {Authenticate: fixture.Authenticate, Approvers: fixture.Approvers, Gateways: []agent.Surface{agent.SurfaceDirect}},
		"within MCP and Console": {Authenticate: fixture.Authenticate, MCP: agentmcp.Config{Authenticate: fixture.Authenticate}},
	} {
		mux := http.NewServeMux()
		if err := agenthttp.Mount(mux, rt, config); err == nil || !strings.Contains(err.Error(), says) {
			t.Errorf("want an error with %q, got %v", says, err)
		}
		if got := status(t, mux, "/mcp", "alice"); got != http.StatusNotFound {
			t.Errorf("after %q, /mcp answers %d", says, got)
		}
	}
}
