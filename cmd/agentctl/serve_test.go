package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"connectrpc.com/connect/v2"
	"connectrpc.com/connect/v2/connecthttp"
	"connectrpc.com/grpcreflect/v2"
	"github.com/modelcontextprotocol/go-sdk/mcp"
	"google.golang.org/protobuf/proto"

	"github.com/connect-agent/connect-agent/internal/fixture"
	"github.com/connect-agent/connect-agent/internal/invariants"
	"github.com/connect-agent/connect-agent/internal/testpb/bankv1"
	"github.com/connect-agent/connect-agent/internal/testsidecar"
	"github.com/connect-agent/connect-agent/runtime/agent"
	"github.com/connect-agent/connect-agent/runtime/agentconnect"
	"github.com/connect-agent/connect-agent/runtime/agentgateway"
)

const (
	upstreamToken = "the-sidecars-own"
	bankTokens    = `
- {token: alice, id: alice, tenant: acme}
- {token: bob, id: bob, tenant: acme, roles: [auditor]}
- {token: manager, id: manager, tenant: acme, approves: [manager], operator: true}
- {token: alice-approves, id: alice, tenant: acme, approves: ["*"]}
- {token: stranger, id: manager, tenant: other, approves: ["*"]}
`
	// Reflection has no comments to take descriptions from. Book is atomic, and
	// ListAccounts gets a timeout that a gateway's default budget has no room for.
	bankOverlay = `
methods:
  - {match: "*.GetAccount", capability: {description: Read it.}}
  - {match: "*.Inspect", capability: {description: Inspect it.}}
  - {match: "*.Wire", capability: {description: Wire money.}}
  - {match: "*.Close", capability: {description: Close it.}}
  - {match: "*.Transfer", capability: {description: Send money.}}
  - {match: "*.SetMemo", capability: {description: Set a memo.}}
  - {match: "*.Book", capability: {description: Book it., atomic: false}}
  - {match: "*.ListAccounts", capability: {description: List accounts., timeout: 120s}}
`
)

// deployment is the bank's plain server, and what a sidecar in front of it is given.
type deployment struct {
	*fixture.Service
	t        *testing.T
	upstream *httptest.Server
	db       string
	env      []string
}

// newDeployment returns one whose upstream has yet to be started.
func newDeployment(t *testing.T) *deployment {
	t.Helper()
	d := &deployment{Service: new(fixture.Service), t: t, db: filepath.Join(t.TempDir(), "agent.db")}
	d.env = []string{"AGENTCTL_UPSTREAM_TOKEN=" + upstreamToken}
	server, mux := d.Server(agentconnect.Trust(upstreamToken)), http.NewServeMux()
	grpcreflect.Register(server)
	connecthttp.Mount(mux, server)
	d.upstream = httptest.NewUnstartedServer(mux)
	d.upstream.Config.Protocols = allProtocols()
	t.Cleanup(d.upstream.Close)
	return d
}

func allProtocols() *http.Protocols {
	protocols := new(http.Protocols)
	protocols.SetHTTP1(true)
	protocols.SetHTTP2(true)
	protocols.SetUnencryptedHTTP2(true)
	return protocols
}

func deploy(t *testing.T) *deployment {
	t.Helper()
	d := newDeployment(t)
	d.upstream.Start()
	return d
}

// command has everything but a way in.
func (d *deployment) command(args ...string) *exec.Cmd {
	if !slices.Contains(args, "--reflect") {
		args = append(args, "--image", bankImage(d.t))
	}
	base := []string{"serve", "--overlay", tempFile(d.t, "overlay.yaml", bankOverlay), "--upstream", d.upstream.URL, "--db", d.db}
	return program(d.env, append(base, args...)...)
}

// serve starts a sidecar with the bank's tokens.
func (d *deployment) serve(args ...string) (p *testsidecar.Process, alice, manager user) {
	d.t.Helper()
	p = testsidecar.Start(d.t, d.command(append([]string{"--listen", "127.0.0.1:0", "--tokens", tempFile(d.t, "tokens.yaml", bankTokens)}, args...)...))
	return p, user{d.t, p.URL, "alice"}, user{d.t, p.URL, "manager"}
}

func (d *deployment) wantRuns(n int) {
	d.t.Helper()
	if runs := d.Runs(); len(runs) != n {
		d.t.Fatalf("the upstream ran %d calls, want %d", len(runs), n)
	}
}

// model is the official MCP client.
type model struct {
	t       *testing.T
	session *mcp.ClientSession
}

func connectModel(t *testing.T, transport mcp.Transport) model {
	t.Helper()
	session, err := mcp.NewClient(&mcp.Implementation{Name: "test", Version: "1"}, nil).Connect(t.Context(), transport, nil)
	noError(t, err)
	t.Cleanup(func() { _ = session.Close() })
	return model{t, session}
}

func (u user) model() model {
	client := fixture.Client(http.Header{"Authorization": {"Bearer " + u.token}})
	return connectModel(u.t, &mcp.StreamableClientTransport{Endpoint: u.url + "/mcp", HTTPClient: client})
}

func (m model) tools() (names []string) {
	m.t.Helper()
	for tool, err := range m.session.Tools(m.t.Context(), nil) {
		noError(m.t, err)
		names = append(names, tool.Name)
	}
	return names
}

// call returns all that the model is shown, which must have the text.
func (m model) call(tool, arguments, want string) invariants.Reply {
	m.t.Helper()
	var shown []byte
	if result, err := m.session.CallTool(m.t.Context(), &mcp.CallToolParams{Name: tool, Arguments: json.RawMessage(arguments)}); err != nil {
		shown = []byte(err.Error())
	} else {
		shown, _ = json.Marshal(result.StructuredContent)
	}
	if !strings.Contains(string(shown), want) {
		m.t.Fatalf("%s %s: no %q in %s", tool, arguments, want, shown)
	}
	return invariants.Parse(shown)
}

func (m model) resume(approvalID, want string) {
	m.t.Helper()
	m.call("approvals_resume", `{"approval_id":"`+approvalID+`"}`, want)
}

// The shared suite changes Go policies in its own process, so these tests hold
// the program to the same promises from outside.
func TestTheSidecarKeepsTheInvariants(t *testing.T) {
	for name, args := range map[string][]string{"connect": nil, "grpc by reflection": {"--protocol", "grpc", "--reflect"}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			for name, test := range map[string]func(*deployment, []string){
				"access": sidecarGuardsAccess, "effects": sidecarGuardsEffects, "leaks": sidecarLeaksNothing,
			} {
				t.Run(name, func(t *testing.T) { test(deploy(t), args) })
			}
		})
	}
}

func sidecarGuardsAccess(d *deployment, args []string) {
	t := d.t
	_, alice, manager := d.serve(args...)
	m, bob := alice.model(), user{t, alice.url, "bob"}
	if slices.Contains(m.tools(), "bank_inspect") || !slices.Contains(bob.model().tools(), "bank_inspect") {
		t.Error("bank_inspect must be listed for the auditor only")
	}
	unknown := m.call("bank_nothing", `{}`, "")
	for _, tool := range []string{"bank_close", "bank_reconcile", "bank_inspect"} {
		if reply := m.call(tool, `{"account_id":"a1"}`, ""); reply.Text != unknown.Text {
			t.Errorf("%s answers %s, and an unknown tool %s", tool, reply.Text, unknown.Text)
		}
	}
	m.call("bank_get_account", `{"account_id":"a1","tenant":"other"}`, "INPUT_INVALID")
	m.call("bank_transfer", `{"to":"a2","amount_cents":0}`, "INPUT_INVALID")
	m.call("bank_transfer", `{"to":"a2","amount_cents":500000}`, "POLICY_DENIED")
	manager.do("call", "bank.transfer", smallTransfer).expect(t, 1, "UNAUTHENTICATED")
	if status, _ := get(t, http.DefaultClient, alice.url+"/bank.v1.BankService/GetAccount"); status != http.StatusNotFound {
		t.Errorf("an RPC's own path answers %d", status)
	}
	d.wantRuns(0)

	caller, err := agentgateway.NewClient(alice.url, agentgateway.ClientConfig{Credentials: agentgateway.Bearer("alice")})
	noError(t, err)
	for i, surface := range []agent.Surface{agent.SurfaceTools, agent.SurfaceCLI, agent.SurfaceWorkflow} {
		reply := invariants.Direct(caller, surface).Call(t.Context(), "bank_get_account", `{"account_id":"a1"}`)
		d.wantRuns(i + 1)
		run := d.Runs()[i]
		if reply.Status != agent.StatusCompleted || run.Execution.Actor.ID != "alice" || run.Execution.Surface != surface ||
			!proto.Equal(run.Request, &bankv1.GetAccountRequest{AccountId: "a1", Tenant: "acme"}) {
			t.Errorf("%s gave %s after %+v", surface, reply.Text, run)
		}
	}
	d.OnCall(func(context.Context, *bankv1.Account) error {
		return connect.NewError(connect.CodePermissionDenied, "not yours")
	})
	m.call("bank_transfer", smallTransfer, "FORBIDDEN")
}

func sidecarGuardsEffects(d *deployment, args []string) {
	t := d.t
	p, alice, _ := d.serve(args...)
	m := alice.model()
	id := m.call("bank_transfer", largeTransfer, p.URL+"/approvals/").ApprovalID
	for _, token := range []string{"alice", "alice-approves", "stranger"} {
		user{t, p.URL, token}.do("approvals", "approve", id).expect(t, exitRefused)
	}
	m.resume(id, "approval-required")
	d.wantRuns(0)

	// The sidecar is killed while a call is at the upstream, and another awaits approval.
	d.OnCall(func(context.Context, *bankv1.Account) error {
		return cmp.Or(p.Cmd.Process.Kill(), errors.New("nobody hears this"))
	})
	transfer := []string{"call", "bank.wire", smallTransfer, "--id", "once"}
	alice.do(transfer...).expect(t, 4)
	d.OnCall(nil)
	_, alice, manager := d.serve(args...)
	m = alice.model()
	manager.do("audit", "--invocation", "once").expect(t, 0, "running")
	manager.do("approvals", "approve", id).expect(t, 0)
	for range 2 {
		m.resume(id, "64900")
	}
	alice.do(transfer...).expect(t, 4)
	d.wantRuns(2)

	d.OnCall(func(context.Context, *bankv1.Account) error { <-t.Context().Done(); return nil })
	for range 2 {
		m.call("bank_wire", largeTransfer, "outcome-unknown")
	}
	d.wantRuns(3)
}

func sidecarLeaksNothing(d *deployment, args []string) {
	const marker, secret = "marker-7f3a", "db-password"
	p, alice, manager := d.serve(append(slices.Clone(args), "--log-level", "debug")...)
	m := alice.model()
	list := `{"count":3,"memo":"` + marker + `"}`
	shown := m.call("bank_list_accounts", list, `"account_id":"2"`).Text
	shown += m.call("bank_transfer", `{"to":"`+marker+`","amount_cents":1}`, marker).Text
	d.OnCall(func(context.Context, *bankv1.Account) error { return connect.NewError(connect.CodeInternal, secret) })
	shown += m.call("bank_list_accounts", list, "EXECUTION_FAILED").Text
	shown += m.call("bank_transfer", smallTransfer, "outcome-unknown").Text
	if strings.Contains(shown, secret) || strings.Contains(shown, fixture.Card) {
		d.t.Errorf("the model was shown %s", shown)
	}
	alice.do("call", "bank.list_accounts").expect(d.t, 0) // A gateway answers once the trail is written.
	observed := manager.do("audit", "--json").expect(d.t, 0, "bank.list_accounts").stdout + p.Log()
	for _, private := range []string{marker, fixture.Card, upstreamToken} {
		if strings.Contains(observed, private) {
			d.t.Errorf("%s is in the audit trail or the log:\n%s", private, observed)
		}
	}
	if !strings.Contains(p.Log(), secret) {
		d.t.Error("the cause is not in the log")
	}
}
