package main

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/connect-agent/connect-agent/internal/fixture"
	"github.com/connect-agent/connect-agent/internal/testenv"
	"github.com/connect-agent/connect-agent/internal/testissuer"
	"github.com/connect-agent/connect-agent/internal/testpb/bankv1"
	"github.com/connect-agent/connect-agent/internal/testsidecar"
)

func get(t *testing.T, client *http.Client, url string) (status int, body string) {
	t.Helper()
	response, err := client.Get(url)
	noError(t, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	noError(t, err)
	return response.StatusCode, string(text)
}

// receiver stands for a collector or a webhook, and returns what has been sent to a path.
func receiver(t *testing.T) (url string, received func(path string) string) {
	t.Helper()
	var mu sync.Mutex
	bodies := map[string]string{}
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		mu.Lock()
		defer mu.Unlock()
		bodies[r.URL.Path] += string(body)
	}))
	server.Config.Protocols = allProtocols()
	server.Start()
	t.Cleanup(server.Close)
	return server.URL, func(path string) string {
		mu.Lock()
		defer mu.Unlock()
		return bodies[path]
	}
}

func TestSIGTERMDrainsCallsAndAudit(t *testing.T) {
	t.Parallel()
	d := deploy(t)
	p, alice, manager := d.serve()
	waiting := launch(t, alice.command("call", "--wait", "bank.transfer", largeTransfer))
	approval := manager.awaited()
	alice.model().call("bank_get_account", `{"account_id":"a1"}`, "a1")
	release, letGo := context.WithCancel(t.Context())
	d.OnCall(func(context.Context, *bankv1.Account) error { <-release.Done(); return nil })
	running := launch(t, alice.command("call", "bank.transfer", smallTransfer))
	eventually(t, "the call reaches the upstream", func() bool { return len(d.Runs()) == 2 })

	answers := func(path string, want int) bool {
		status, _ := get(t, http.DefaultClient, p.URL+path)
		return status == want
	}
	if !answers("/readyz", http.StatusOK) {
		t.Error("it is not ready")
	}
	p.Terminate()
	eventually(t, "it is no longer ready", func() bool { return answers("/readyz", http.StatusServiceUnavailable) })
	if !answers("/healthz", http.StatusOK) {
		t.Error("it is not healthy while it drains")
	}
	letGo()
	running().expect(t, 0)
	p.Wait()

	_, _, manager = d.serve("--listen", strings.TrimPrefix(p.URL, "http://"))
	manager.do("audit").expect(t, 0, "bank.get_account", "completed")
	manager.do("approvals", "approve", approval).expect(t, 0)
	waiting().expect(t, 0, "64900")
	d.wantRuns(3)
}

func TestTLSOnBothSides(t *testing.T) {
	t.Parallel()
	d := newDeployment(t)
	d.upstream.EnableHTTP2, d.upstream.TLS = true, &tls.Config{ClientAuth: tls.RequireAnyClientCert}
	d.upstream.StartTLS()
	private, err := x509.MarshalPKCS8PrivateKey(d.upstream.TLS.Certificates[0].PrivateKey)
	noError(t, err)
	key := tempFile(t, "key.pem", string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private})))
	cert := tempFile(t, "cert.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: d.upstream.Certificate().Raw})))
	d.env = nil
	token := tempFile(t, "token", "\uFEFF"+upstreamToken+"\r\n")

	_, alice, _ := d.serve("--upstream-token-file", token)
	alice.do("call", "bank.transfer", smallTransfer).expect(t, 1, "UNAVAILABLE") // It does not trust the upstream.
	for _, protocol := range []string{"connect", "grpc"} {
		p, _, _ := d.serve("--reflect", "--protocol", protocol, "--upstream-token-file", token,
			"--upstream-ca", cert, "--upstream-cert", cert, "--upstream-key", key, "--tls-cert", cert, "--tls-key", key)
		client := &http.Client{Transport: bearing{d.upstream.Client().Transport}}
		m := connectModel(t, &mcp.StreamableClientTransport{Endpoint: p.URL + "/mcp", HTTPClient: client})
		m.call("bank_list_accounts", `{"count":2}`, `"account_id":"1"`)
		m.call("bank_transfer", largeTransfer, "https://127.0.0.1:")
	}
}

// bearing sends Alice's token.
type bearing struct{ http.RoundTripper }

func (b bearing) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	r.Header.Set("Authorization", "Bearer alice")
	return b.RoundTripper.RoundTrip(r)
}

func TestOIDCSignsInAgentsAndApprovers(t *testing.T) {
	t.Parallel()
	d := deploy(t)
	boss := testissuer.Claims{"sub": "boss", "org": "acme", "aud": "console", "roles": []string{"lead"}}
	issuer := testissuer.New(t, boss)
	p := testsidecar.Start(t, d.command("--listen", "127.0.0.1:0", "--oidc-issuer", issuer.URL,
		"--oidc-tenant-claim", "org", "--oidc-client-id", "console", "--oidc-approves", "lead=manager", "--oidc-require-scope", "bank.use"))
	_, metadata := get(t, http.DefaultClient, p.URL+"/.well-known/oauth-protected-resource/mcp")
	if !strings.Contains(metadata, issuer.URL) || !strings.Contains(metadata, "bank.use") {
		t.Errorf("the metadata is %s", metadata)
	}
	as := func(audience string) user {
		return user{t, p.URL, issuer.Token(testissuer.Claims{"sub": "ann", "org": "acme", "aud": audience, "roles": []string{"lead"}, "scope": "bank.use"})}
	}
	unscoped := issuer.Token(testissuer.Claims{"sub": "ann", "org": "acme", "aud": p.URL + "/mcp"})
	if status, _ := get(t, fixture.Client(http.Header{"Authorization": {"Bearer " + unscoped}}), p.URL+"/mcp"); status != http.StatusForbidden {
		t.Errorf("a token without the scope gets %d", status)
	}
	as("another-api").do("call").expect(t, exitRefused, "UNAUTHENTICATED")
	ann := as(p.URL + "/mcp")
	id := ann.model().call("bank_transfer", largeTransfer, "approval-required").ApprovalID
	ann.do("approvals", "approve", id).expect(t, exitRefused, "UNAUTHENTICATED")
	user{t, p.URL, issuer.Token(boss)}.do("approvals", "approve", id).expect(t, 0)
	ann.model().resume(id, "64900")
}

func TestStdioServesOneActor(t *testing.T) {
	t.Parallel()
	d := deploy(t)
	_, _, manager := d.serve()
	cmd := d.command("--stdio", "--actor", "ann", "--actor-tenant", "acme", "--public-url", manager.url)
	m := connectModel(t, &mcp.CommandTransport{Command: cmd})
	id := m.call("bank_transfer", largeTransfer, manager.url+"/approvals/").ApprovalID
	manager.do("approvals", "approve", id).expect(t, 0, "ann")
	m.resume(id, "64900")
	m.call("bank_get_account", `{"account_id":"a1"}`, "a1")
	noError(t, m.session.Close())
	manager.do("audit", "--actor", "ann").expect(t, 0, "bank.get_account")
}

func TestSearchTagsWebhookAndPublicURL(t *testing.T) {
	t.Parallel()
	d := deploy(t)
	hook, received := receiver(t)
	d.env = append(d.env, "AGENTCTL_WEBHOOK_SECRET="+base64.StdEncoding.EncodeToString(make([]byte, 32)))
	_, alice, _ := d.serve("--search", "--output-schemas", "--tag", "money", "--webhook-url", hook+"/hook", "--public-url", "https://agents.test/")
	m := alice.model()
	if tools := m.tools(); slices.Contains(tools, "bank_transfer") || !slices.Contains(tools, "capabilities_search") {
		t.Errorf("the tools are %v", tools)
	}
	m.call("capabilities_describe", `{"name":"bank.transfer"}`, "balance_cents")
	alice.do("call", "bank.get_account").expect(t, 1, "CAPABILITY_NOT_FOUND")
	id := m.call("capabilities_call", `{"name":"bank.transfer","arguments":`+largeTransfer+`}`, "approval-required").ApprovalID
	eventually(t, "the webhook has the link", func() bool { return strings.Contains(received("/hook"), "https://agents.test/approvals/"+id) })
}

func TestTelemetryFollowsTheStandardVariables(t *testing.T) {
	t.Parallel()
	const grpc = "/opentelemetry.proto.collector."
	for variable, paths := range map[string][]string{
		"OTEL_TRACES_EXPORTER=otlp":        {"/v1/traces", "/v1/metrics"},
		"OTEL_METRICS_EXPORTER=none":       {"/v1/traces"},
		"OTEL_EXPORTER_OTLP_PROTOCOL=grpc": {grpc + "trace.v1.TraceService/Export", grpc + "metrics.v1.MetricsService/Export"},
		"OTEL_SDK_DISABLED=true":           nil,
	} {
		d := deploy(t)
		collector, received := receiver(t)
		d.env = append(d.env, variable, "OTEL_EXPORTER_OTLP_ENDPOINT="+collector, "OTEL_SERVICE_NAME=bank-sidecar")
		p, alice, _ := d.serve()
		alice.do("call", "bank.transfer", `{"to":"marker","amount_cents":1}`).expect(t, 0)
		p.Terminate()
		p.Wait()
		for _, path := range append(paths, "/v1/traces", "/v1/metrics") {
			sent := received(path)
			if arrived := strings.Contains(sent, "bank-sidecar") && strings.Contains(sent, "bank.transfer"); arrived != slices.Contains(paths, path) || strings.Contains(sent, "marker") {
				t.Errorf("with %s, %s got %q", variable, path, sent)
			}
		}
	}
}

func TestReadinessFollowsPostgreSQL(t *testing.T) {
	t.Parallel()
	postgres, d := testenv.Postgres(t), deploy(t)
	d.db = postgres.Database(t)
	runHere(t, "migrate", "--db", d.db).expect(t, 0)
	p, alice, _ := d.serve()
	ready := func() bool { status, _ := get(t, http.DefaultClient, p.URL+"/readyz"); return status == http.StatusOK }
	postgres.Stop()
	if ready() {
		t.Error("it is ready without its database")
	}
	alice.do("call", "bank.transfer", smallTransfer).expect(t, 1, "UNAVAILABLE")
	d.wantRuns(0)
	noError(t, postgres.Start())
	eventually(t, "it is ready again", ready)
	eventually(t, "calls run again", func() bool { return alice.do("call", "bank.transfer", smallTransfer, "--id", "x").code == 0 })
	d.wantRuns(1)
}

func TestServeRefusesAMistakeAtStartUp(t *testing.T) {
	t.Parallel()
	d := deploy(t)
	tokens := " --listen 127.0.0.1:0 --tokens " + tempFile(t, "tokens.yaml", bankTokens)
	for args, want := range map[string]string{
		"":                                            "nobody could sign in",
		"--stdio":                                     "--actor",
		"--stdio --actor ann":                         "bank.transfer can need approval",
		"--actor ann" + tokens:                        "needs --stdio",
		"--tag mony" + tokens:                         `"mony"`,
		"--tag=" + tokens:                             "--tag is empty",
		"--tls-key k" + tokens:                        "go together",
		"--oidc-operator ops" + tokens:                "needs --oidc-issuer",
		"--upstream-ca ca.pem" + tokens:               "https://",
		"--upstream localhost:7233" + tokens:          "--upstream: the URL must be",
		"--upstream-token-file t" + tokens:            "both set",
		"--public-url https://a.test/agents" + tokens: "no path",
		"--webhook-url " + d.upstream.URL + tokens:    "AGENTCTL_WEBHOOK_SECRET",
		"--overlay " + tempFile(t, "o.yaml", "methods: []") + tokens: "atomic",
	} {
		launch(t, d.command(strings.Fields(args)...))().expect(t, exitTrouble, want)
	}
}
