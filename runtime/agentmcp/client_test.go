package agentmcp

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/connect-agent/connect-agent/internal/fixture"
	"github.com/connect-agent/connect-agent/internal/invariants"
	"github.com/connect-agent/connect-agent/runtime/agent"
)

const (
	legacyRevision = "2025-11-25"
	account        = `{"account_id":"a1"}`
	largeTransfer  = `{"to":"a2","amount_cents":64900}`
	modernMeta     = `"io.modelcontextprotocol/protocolVersion":"2026-07-28","io.modelcontextprotocol/clientCapabilities":`
)

func check(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

func newTestHandler(tb testing.TB, bank *fixture.Bank, config Config) http.Handler {
	tb.Helper()
	if config.Authenticate == nil {
		config.Authenticate = fixture.Authenticate
	}
	h, err := NewHandler(bank.Runtime, config)
	check(tb, err)
	return h
}

func listen(t *testing.T, bank *fixture.Bank, config Config) string {
	t.Helper()
	server := httptest.NewServer(newTestHandler(t, bank, config))
	t.Cleanup(server.Close)
	return server.URL
}

// A way is a transport and a revision by which the official client reaches the server.
type way struct {
	stdio    bool
	revision string
}

var ways = map[string]way{
	"HTTP-" + legacyRevision: {false, legacyRevision}, "HTTP-" + modernRevision: {false, modernRevision},
	"stdio-" + legacyRevision: {true, legacyRevision}, "stdio-" + modernRevision: {true, modernRevision},
}

func eachWay(t *testing.T, test func(*testing.T, way)) {
	for name, w := range ways {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, w)
		})
	}
}

func (w way) connect(t *testing.T, bank *fixture.Bank, actor agent.Actor, config Config, options *mcp.ClientOptions) session {
	t.Helper()
	var transport mcp.Transport
	if w.stdio {
		serverIn, clientOut := io.Pipe()
		clientIn, serverOut := io.Pipe()
		done := make(chan error, 1)
		go func() { done <- ServeStdio(t.Context(), bank.Runtime, actor, config, serverIn, serverOut) }()
		t.Cleanup(func() {
			if err := <-done; err != nil && !errors.Is(err, context.Canceled) && !errors.Is(err, io.ErrClosedPipe) {
				t.Errorf("the server ended with %v", err)
			}
		})
		transport = &mcp.IOTransport{Reader: clientIn, Writer: clientOut}
	} else {
		transport = &mcp.StreamableClientTransport{Endpoint: listen(t, bank, config), HTTPClient: fixture.Client(actor.Credentials)}
	}
	s, err := mcp.NewClient(&mcp.Implementation{Name: "test", Version: "1"}, options).
		Connect(t.Context(), transport, &mcp.ClientSessionOptions{ProtocolVersion: w.revision})
	check(t, err)
	t.Cleanup(func() { s.Close() })
	if got := s.InitializeResult().ProtocolVersion; got != w.revision {
		t.Fatalf("the revision is %s, want %s", got, w.revision)
	}
	return session{s}
}

// session is the official client as the invariants see a surface.
type session struct{ *mcp.ClientSession }

func (s session) Tools(ctx context.Context) (names []string, err error) {
	for tool, err := range s.ClientSession.Tools(ctx, nil) {
		if err != nil {
			return nil, err
		}
		names = append(names, tool.Name)
	}
	return names, nil
}

func (s session) Call(ctx context.Context, tool, arguments string) invariants.Reply {
	result, err := s.CallTool(ctx, &mcp.CallToolParams{Name: tool, Arguments: json.RawMessage(arguments)})
	if refusal, ok := errors.AsType[*jsonrpc.Error](err); ok && refusal.Code == jsonrpc.CodeInvalidParams {
		return invariants.Reply{Text: err.Error(), Status: agent.StatusFailed, Code: agent.CodeNotFound}
	} else if err != nil {
		return invariants.Reply{Text: err.Error()}
	}
	text := []byte(result.Content[0].(*mcp.TextContent).Text)
	reply := invariants.Parse(text)
	if reply.Status == "" && !result.IsError {
		reply.Status, reply.Output = agent.StatusCompleted, text
	}
	all, _ := json.Marshal(result)
	reply.Text = string(all)
	return reply
}

func (s session) Resume(ctx context.Context, approvalID string) invariants.Reply {
	return s.Call(ctx, "approvals_resume", `{"approval_id":"`+approvalID+`"}`)
}

// newRequest returns Alice's request to this machine. Its headers are names and values in turn.
func newRequest(ctx context.Context, url, body string, headers ...string) *http.Request {
	r, _ := http.NewRequestWithContext(ctx, http.MethodPost, url, strings.NewReader(body))
	r.Header = http.Header{
		"Authorization": {"Bearer alice"}, "Content-Type": {"application/json"}, "Accept": {"application/json, text/event-stream"},
	}
	for ; len(headers) > 0; headers = headers[2:] {
		if r.Header.Set(headers[0], headers[1]); headers[1] == "" {
			r.Header.Del(headers[0])
		}
	}
	return r
}

type response struct {
	status int
	header http.Header
	body   string
}

func send(t *testing.T, r *http.Request) response {
	t.Helper()
	got, err := http.DefaultClient.Do(r)
	check(t, err)
	defer got.Body.Close()
	body, err := io.ReadAll(got.Body)
	check(t, err)
	return response{got.StatusCode, got.Header, string(body)}
}

func (r response) want(t *testing.T, status int, text string) {
	t.Helper()
	if r.status != status || !strings.Contains(r.body, text) {
		t.Errorf("got %d %s, want %d with %q", r.status, r.body, status, text)
	}
}

const listBody = `{"jsonrpc":"2.0","id":1,"method":"tools/list"}`

// callBody returns a tools/call. More is members of its params, each after a comma.
func callBody(tool, arguments, more string) string {
	return `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"` + tool + `","arguments":` + arguments + more + `}}`
}

func modernHeaders(tool string) []string {
	return []string{"Mcp-Protocol-Version", modernRevision, "Mcp-Method", methodCall, "Mcp-Name", tool}
}
