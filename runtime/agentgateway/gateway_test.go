package agentgateway_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"reflect"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"go.opentelemetry.io/otel/trace"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/dynamicpb"

	agentv1 "github.com/connect-agent/connect-agent/gen/agent/v1"
	"github.com/connect-agent/connect-agent/internal/fixture"
	"github.com/connect-agent/connect-agent/internal/invariants"
	"github.com/connect-agent/connect-agent/internal/testpb/bankv1"
	"github.com/connect-agent/connect-agent/runtime/agent"
	"github.com/connect-agent/connect-agent/runtime/agentgateway"
)

const tools = agent.SurfaceTools

var (
	read     = agent.Call{Capability: "bank.get_account", Arguments: []byte(`{"account_id":"a1"}`)}
	transfer = agent.Call{Capability: "bank.transfer", Arguments: []byte(`{"to":"a2","amount_cents":100}`), ID: "t1"}
	gated    = agent.Call{Capability: "bank.transfer", Arguments: []byte(`{"to":"a2","amount_cents":64900}`), ID: "g1"}
)

func newHandler(tb testing.TB, bank *fixture.Bank, config agentgateway.Config) http.Handler {
	tb.Helper()
	config.Authenticate = fixture.Authenticate
	handler, err := agentgateway.NewHandler(bank.Runtime, config)
	if err != nil {
		tb.Fatal(err)
	}
	return handler
}

func listen(t *testing.T, handler http.Handler) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

func newClient(t *testing.T, url string, config agentgateway.ClientConfig) agent.Caller {
	t.Helper()
	if config.Credentials == nil {
		config.Credentials = agentgateway.Bearer("alice")
	}
	config.Logger = slog.New(slog.DiscardHandler)
	client, err := agentgateway.NewClient(url, config)
	if err != nil {
		t.Fatal(err)
	}
	return client
}

// dial returns Alice's client of a new gateway.
func dial(t *testing.T, bank *fixture.Bank, config agentgateway.Config) agent.Caller {
	return newClient(t, listen(t, newHandler(t, bank, config)), agentgateway.ClientConfig{})
}

func want(t *testing.T, result agent.Result, status agent.Status, code agent.Code) {
	t.Helper()
	if result.Status != status || code != "" && result.Error.Code != code {
		t.Fatalf("want %s %s, got %s", status, code, result.JSON())
	}
}

func wantRefusal(t *testing.T, result agent.Result, code agent.Code) {
	t.Helper()
	if !result.Refused || result.Error.Code != code {
		t.Fatalf("want a refusal with %s, got %s", code, result.JSON())
	}
}

func TestInvariants(t *testing.T) {
	invariants.Run(t, tools, func(t *testing.T, bank *fixture.Bank, actor agent.Actor) invariants.Client {
		return invariants.Direct(newClient(t, listen(t, newHandler(t, bank, agentgateway.Config{})), agentgateway.ClientConfig{
			Credentials: func(context.Context) (http.Header, error) { return actor.Credentials, nil },
		}), tools)
	})
}

func TestClientAnswersAsTheRuntimeDoes(t *testing.T) {
	bank := fixture.New(t)
	local, remote := bank.Runtime.As(fixture.Alice), dial(t, bank, agentgateway.Config{})
	bank.OnCall(func(_ context.Context, response *bankv1.Account) error {
		response.BalanceCents = 1<<63 - 1
		return nil
	})
	for _, query := range []agent.Query{
		{}, {Dialect: agent.DialectGemini, Schemas: agent.InputAndOutputSchemas}, {Schemas: agent.NoSchemas, Scope: agent.Scope{Tags: []string{"money"}}},
		{Part: "bank.v1.TransferRequest"}, {Dialect: "klingon"}, {Schemas: 9},
	} {
		expected, expectedErr := local.Describe(t.Context(), tools, query)
		if got, err := remote.Describe(t.Context(), tools, query); len(got)+len(expected) > 0 && !reflect.DeepEqual(got, expected) || !reflect.DeepEqual(err, expectedErr) {
			t.Errorf("%+v: got %v, %v; want %v, %v", query, got, err, expected, expectedErr)
		}
	}
	for _, call := range []agent.Call{
		read, transfer,
		{Capability: "bank.transfer", Arguments: []byte(`{"to":"a3","amount_cents":1}`), ID: transfer.ID},
		{Capability: "bank.transfer", Arguments: []byte(`{"amount_cents":-1}`)},
		{Capability: "bank.transfer", Arguments: []byte(`{"to":`)},
		{Capability: "bank.list_accounts", Arguments: []byte(`{"count":2,"memo":null}`), Dialect: agent.DialectOpenAIStrict},
		{Capability: read.Capability, Arguments: read.Arguments, Contract: "old"},
		{Capability: read.Capability, Arguments: read.Arguments, Bound: []byte(`{"x":1}`)},
		{Capability: read.Capability, Arguments: read.Arguments, Scope: agent.Scope{IDs: []string{"bank.wire"}}},
		{Capability: read.Capability, Input: &bankv1.GetAccountRequest{AccountId: "a1"}},
		{Capability: read.Capability, Input: &bankv1.GetAccountRequest{AccountId: "a1", SkipChecks: true}},
		{Capability: "bank.list_accounts", Input: &bankv1.ListAccountsRequest{Count: 3}},
		{Capability: "bank.list_accounts", Input: &agentv1.TypedMessage{Type: "bank.v1.ListAccountsRequest", Value: []byte{8, 2}}},
		{Capability: "bank.inspect", Input: &agentv1.Scope{}},
	} {
		expected, got := local.Invoke(t.Context(), tools, call), remote.Invoke(t.Context(), tools, call)
		if !slices.EqualFunc(got.Messages, expected.Messages, proto.Equal) {
			t.Errorf("%+v: got the messages %v, want %v", call, got.Messages, expected.Messages)
		}
		if got.Messages, expected.Messages = nil, nil; !reflect.DeepEqual(got, expected) {
			t.Errorf("%+v:\n got %+v %s\nwant %+v %s", call, got, got.JSON(), expected, expected.JSON())
		}
	}
}

func TestResumeKeepsItsScope(t *testing.T) {
	bank := fixture.New(t)
	client := dial(t, bank, agentgateway.Config{})
	pending := bank.Call(fixture.Alice, tools, "bank.transfer", `{"to":"a2","amount_cents":64900}`)
	bank.Approve(pending)
	wantRefusal(t, client.Resume(t.Context(), tools, pending.Approval.ID, agent.Scope{Tags: []string{"accounts"}}), agent.CodeNotFound)
	if got := client.Resume(t.Context(), tools, pending.Approval.ID, agent.Scope{Tags: []string{"money"}}); got.Status != agent.StatusCompleted {
		t.Errorf("within its scope: %s", got.JSON())
	}
}

func TestTypedInput(t *testing.T) {
	client := dial(t, fixture.New(t), agentgateway.Config{})
	desc := (&bankv1.ListAccountsRequest{}).ProtoReflect().Descriptor()
	input := dynamicpb.NewMessage(desc)
	input.Set(desc.Fields().ByName("count"), protoreflect.ValueOfInt32(1))
	result := client.Invoke(t.Context(), tools, agent.Call{Capability: "bank.list_accounts", Input: input})
	if len(result.Messages) != 1 || reflect.TypeOf(result.Messages[0]) != reflect.TypeOf(input) {
		t.Errorf("got %v, %s", result.Messages, result.JSON())
	}
	for text, unknown := range map[string]string{"not a message": "\xff", "limit of 100000 values": strings.Repeat("\x08\x01", 400_000)} {
		input.SetUnknown([]byte(unknown))
		result = client.Invoke(t.Context(), tools, agent.Call{Capability: "bank.list_accounts", Input: input})
		if wantRefusal(t, result, agent.CodeInputInvalid); !strings.Contains(result.Error.Message, text) {
			t.Errorf("want %q, got %s", text, result.JSON())
		}
	}
	wantRefusal(t, client.Invoke(t.Context(), tools, agent.Call{Capability: read.Capability, Input: &bankv1.Account{}}), agent.CodeInputInvalid)
}

func TestApprovalFlow(t *testing.T) {
	bank := fixture.New(t)
	url := listen(t, newHandler(t, bank, agentgateway.Config{}))
	token := "alice"
	client := newClient(t, url, agentgateway.ClientConfig{Credentials: func(ctx context.Context) (http.Header, error) {
		return agentgateway.Bearer(token)(ctx)
	}})
	pending := client.Invoke(t.Context(), tools, gated)
	want(t, pending, agent.StatusApprovalRequired, "")
	if a := pending.Approval; a.URL != url+"/approvals/"+a.ID || a.Types[0] != "manager" || a.ExpiresAt.IsZero() {
		t.Errorf("approval %+v", a)
	}
	woken := make(chan agent.Result)
	go func() { woken <- client.Lookup(t.Context(), tools, gated.ID, time.Hour) }()
	bank.Decide(pending.Approval.ID, true)
	if result := <-woken; result.State != agent.StateApproved || result.Approval.DecidedBy != "" {
		t.Fatalf("got %+v", result)
	}

	token = "revoked"
	wantRefusal(t, client.Resume(t.Context(), tools, pending.Approval.ID), agent.CodeUnauthenticated)
	token = "bob"
	wantRefusal(t, client.Resume(t.Context(), tools, pending.Approval.ID), agent.CodeNotFound)
	token = "alice"
	want(t, client.Resume(t.Context(), tools, pending.Approval.ID), agent.StatusCompleted, "")
	want(t, client.Lookup(t.Context(), tools, gated.ID, 0), agent.StatusCompleted, "")

	second := gated
	second.ID = "g2"
	if result := client.Withdraw(t.Context(), tools, client.Invoke(t.Context(), tools, second).Approval.ID); result.State != agent.StateWithdrawn {
		t.Errorf("got %+v", result)
	}
	if n := len(bank.Runs()); n != 1 {
		t.Errorf("%d runs", n)
	}
}

func TestEachSurfaceHasItsMount(t *testing.T) {
	bank, mux := fixture.New(t), http.NewServeMux()
	client := newClient(t, listen(t, http.StripPrefix("/base", mux))+"/base/", agentgateway.ClientConfig{})
	for i, surface := range []agent.Surface{tools, agent.SurfaceCLI, agent.SurfaceWorkflow, agent.SurfaceA2A, agent.SurfaceMCP} {
		wantRefusal(t, client.Invoke(t.Context(), surface, read), agent.CodeUnavailable)
		prefix, _ := agentgateway.Prefix(surface)
		mux.Handle(prefix+agentgateway.Path, newHandler(t, bank, agentgateway.Config{Surface: surface}))
		want(t, client.Invoke(t.Context(), surface, read), agent.StatusCompleted, "")
		if got := bank.Runs()[i].Execution.Surface; got != surface {
			t.Errorf("want %s, got %s", surface, got)
		}
	}
	wantRefusal(t, client.Invoke(t.Context(), agent.SurfaceDirect, read), agent.CodeForbidden)
	wantRefusal(t, dial(t, bank, agentgateway.Config{Surface: agent.SurfaceCLI}).Invoke(t.Context(), tools, read), agent.CodeForbidden)
}

func TestBadConfiguration(t *testing.T) {
	rt := fixture.New(t).Runtime
	for text, config := range map[string]agentgateway.Config{
		"Authenticate":                 {},
		"SURFACE_DIRECT":               {Authenticate: fixture.Authenticate, Surface: agent.SurfaceDirect},
		"negative":                     {Authenticate: fixture.Authenticate, Budget: -1},
		"bank.wire declares a timeout": {Authenticate: fixture.Authenticate, Budget: time.Second},
	} {
		if _, err := agentgateway.NewHandler(rt, config); err == nil || !strings.Contains(err.Error(), text) {
			t.Errorf("want %q, got %v", text, err)
		}
	}
	if _, err := agentgateway.NewClient("127.0.0.1:1", agentgateway.ClientConfig{Credentials: agentgateway.Bearer("x")}); err == nil {
		t.Error("a URL without a scheme was taken")
	}
	if _, err := agentgateway.NewClient("http://127.0.0.1:1", agentgateway.ClientConfig{}); err == nil {
		t.Error("a client without credentials was made")
	}
}

type sinkFunc func([]agent.AuditRecord)

func (f sinkFunc) WriteAudit(_ context.Context, records []agent.AuditRecord) error {
	f(records)
	return nil
}

func TestAuditIsWrittenBeforeTheReply(t *testing.T) {
	var written atomic.Int32
	bank := fixture.New(t, func(config *agent.Config) {
		config.Audit = []agent.AuditSink{sinkFunc(func(records []agent.AuditRecord) {
			time.Sleep(20 * time.Millisecond)
			written.Add(int32(len(records)))
		})}
	})
	client := dial(t, bank, agentgateway.Config{})
	conflict := agent.Call{Capability: transfer.Capability, Arguments: gated.Arguments, ID: transfer.ID}
	for i, call := range []agent.Call{read, {Capability: "nothing"}, transfer, transfer, conflict} {
		before := written.Load()
		client.Invoke(t.Context(), tools, call)
		if after := written.Load(); after == before || int(after) != len(bank.Audit()) {
			t.Errorf("call %d: %d records before it, %d at its reply, %d in the end", i, before, after, len(bank.Audit()))
		}
	}
}

type hangingStore struct {
	agent.Store
	release chan struct{}
}

func (s hangingStore) Put(context.Context, *agent.Record, ...agent.AuditRecord) error {
	<-s.release
	return errors.New("the database has gone")
}

func TestBudget(t *testing.T) {
	config := agentgateway.Config{Budget: 1500 * time.Millisecond}
	// The client would wait longer than the test does, so only the budget can end these calls.
	run := func(name string, test func(*testing.T, context.Context, chan struct{})) {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			ctx, cancel := context.WithCancel(t.Context())
			defer time.AfterFunc(9*time.Second, cancel).Stop()
			release := make(chan struct{})
			defer close(release)
			if test(t, ctx, release); ctx.Err() != nil {
				t.Error("the budget did not end the request")
			}
		})
	}
	run("a handler that hangs", func(t *testing.T, ctx context.Context, release chan struct{}) {
		bank := fixture.New(t)
		bank.OnCall(func(context.Context, *bankv1.Account) error { <-release; return nil })
		want(t, dial(t, bank, config).Invoke(ctx, tools, transfer), agent.StatusOutcomeUnknown, "")
	})
	run("a store that hangs", func(t *testing.T, ctx context.Context, release chan struct{}) {
		bank := fixture.New(t, func(c *agent.Config) { c.Store = hangingStore{c.Store, release} })
		want(t, dial(t, bank, config).Invoke(ctx, tools, transfer), agent.StatusOutcomeUnknown, "")
	})
	run("a sink that hangs", func(t *testing.T, ctx context.Context, release chan struct{}) {
		bank := fixture.New(t, func(c *agent.Config) { c.Audit = []agent.AuditSink{sinkFunc(func([]agent.AuditRecord) { <-release })} })
		want(t, dial(t, bank, config).Invoke(ctx, tools, read), agent.StatusCompleted, "")
	})
	run("a long wait", func(t *testing.T, ctx context.Context, _ chan struct{}) {
		bank := fixture.New(t)
		bank.Runtime.As(fixture.Alice).Invoke(ctx, tools, gated)
		if result := dial(t, bank, config).Lookup(ctx, tools, gated.ID, time.Hour); result.Status == agent.StatusCompleted {
			t.Errorf("got %s", result.JSON())
		}
	})
	run("a body that never ends", func(t *testing.T, ctx context.Context, _ chan struct{}) {
		body, writer := io.Pipe()
		defer writer.Close()
		request, _ := http.NewRequestWithContext(ctx, http.MethodPost, listen(t, newHandler(t, fixture.New(t), config))+agentgateway.Path+"Invoke", body)
		request.Header = http.Header{"Authorization": {"Bearer alice"}, "Content-Type": {"application/json"}}
		if response, err := http.DefaultClient.Do(request); err == nil {
			response.Body.Close()
		}
	})
}

func TestTraceIsJoined(t *testing.T) {
	bank := fixture.New(t)
	parent := trace.NewSpanContext(trace.SpanContextConfig{TraceID: trace.TraceID{1}, SpanID: trace.SpanID{2}, TraceFlags: trace.FlagsSampled})
	call := read
	call.CorrelationID = "run-1"
	dial(t, bank, agentgateway.Config{}).Invoke(trace.ContextWithSpanContext(t.Context(), parent), tools, call)
	if spans := bank.Spans.GetSpans(); len(spans) != 1 || spans[0].Parent.SpanID() != parent.SpanID() {
		t.Errorf("spans %+v", spans)
	}
	if record := bank.Audit()[0]; record.TraceID != parent.TraceID().String() || record.CorrelationID != "run-1" {
		t.Errorf("audit %+v", record)
	}
}

func TestRequestsFromOtherClients(t *testing.T) {
	bank := fixture.New(t, func(c *agent.Config) { c.Limits.RequestBytes = 1000 })
	handler := newHandler(t, bank, agentgateway.Config{})
	const good = `{"surface":"SURFACE_TOOLS","capability":"bank.get_account","arguments":"{\"account_id\":\"a1\"}"}`
	for _, test := range []struct {
		name, body, header, value string
		status                    int
		text                      string
	}{
		{"JSON", good, "Sec-Fetch-Site", "same-origin", 200, "completed"},
		{"a caller's deadline", good, "Connect-Timeout-Ms", "0", 200, "completed"},
		{"no credential", good, "Authorization", "", 401, "not authenticated"},
		{"an approver's credential", good, "Authorization", "Bearer manager", 401, "not authenticated"},
		{"another site", good, "Sec-Fetch-Site", "cross-site", 403, "another origin"},
		{"another origin", good, "Origin", "https://elsewhere.example", 403, "another origin"},
		{"a form", good, "Content-Type", "text/plain", 415, ""},
		{"no surface", `{"capability":"bank.get_account"}`, "X", "", 403, "SURFACE_UNSPECIFIED"},
		{"a misspelt field", `{"surface":"SURFACE_TOOLS","invocation":"1"}`, "X", "", 400, "invocation"},
		{"too large", fmt.Sprintf(`{"arguments":%q}`, strings.Repeat("x", 1<<20)), "X", "", 400, "Limits.RequestBytes"},
	} {
		body := strings.NewReader(test.body)
		request, response := httptest.NewRequest(http.MethodPost, agentgateway.Path+"Invoke", body), httptest.NewRecorder()
		request.Header = http.Header{"Authorization": {"Bearer alice"}, "Content-Type": {"application/json"}}
		request.Header.Set(test.header, test.value)
		handler.ServeHTTP(response, request)
		if response.Code != test.status || !strings.Contains(response.Body.String(), test.text) {
			t.Errorf("%s: got %d %s", test.name, response.Code, response.Body)
		}
		if test.status == http.StatusUnauthorized && body.Len() < len(test.body) {
			t.Errorf("%s: the body was read", test.name)
		}
	}
	if n := len(bank.Runs()); n != 2 {
		t.Errorf("%d runs", n)
	}
}

func TestAnAuthenticatorThatIsDownRejectsNobody(t *testing.T) {
	t.Parallel()
	handler, err := agentgateway.NewHandler(fixture.New(t).Runtime, agentgateway.Config{
		Authenticate: func(*http.Request) (agent.Actor, error) {
			return agent.Actor{}, &agent.Error{Code: agent.CodeUnavailable, Message: "the issuer is down"}
		},
	})
	if err != nil {
		t.Fatal(err)
	}
	result := newClient(t, listen(t, handler), agentgateway.ClientConfig{}).Invoke(t.Context(), tools, transfer)
	want(t, result, agent.StatusFailed, agent.CodeUnavailable)
	if !result.Refused || !result.Error.Retryable || strings.Contains(result.Error.Message, "issuer") {
		t.Errorf("got %s", result.JSON())
	}
}
