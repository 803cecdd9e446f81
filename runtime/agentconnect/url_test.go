package agentconnect_test

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"reflect"
	"strings"
	"sync/atomic"
	"testing"

	"connectrpc.com/connect/v2"

	"github.com/connect-agent/connect-agent/internal/fixture"
	"github.com/connect-agent/connect-agent/internal/testpb/bankv1"
	"github.com/connect-agent/connect-agent/runtime/agent"
	"github.com/connect-agent/connect-agent/runtime/agentconnect"
)

func TestURLSendsItsOwnCredentialAndTheTrace(t *testing.T) {
	service, headers := new(fixture.Service), make(chan http.Header, 1)
	mux := mount(service.Server(agentconnect.Trust("", "old", token)))
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		headers <- r.Header.Clone()
		mux.ServeHTTP(w, r)
	}))
	server.EnableHTTP2 = true
	server.StartTLS()
	t.Cleanup(server.Close)
	bank := bankOn(t, agentconnect.URL(server.URL+"/", agentconnect.URLConfig{
		GRPC: true, Token: token, Header: http.Header{"x-api-key": {"k"}}, HTTPClient: server.Client(),
	}))
	actor := agent.Actor{
		ID: " zoë, 100% ", Kind: agent.ActorService, Tenant: "a+b/c", Roles: []string{"x,y", "", "\r\nInjected: 1"},
		Attributes:  map[string]string{"k=&": "\x00\"é"},
		Credentials: http.Header{"Authorization": {"Bearer caller"}, "Cookie": {"caller"}},
	}
	want(t, bank.Call(actor, agent.SurfaceTools, "bank.get_account", account), agent.StatusCompleted, "")
	header := <-headers
	if header.Get("Authorization") != "Bearer "+token || header.Get("Cookie") != "" || header.Get("X-Api-Key") != "k" ||
		!strings.Contains(header.Get("Traceparent"), bank.Spans.GetSpans()[0].SpanContext.TraceID().String()) {
		t.Errorf("the service got %v", header)
	}
	actor.Credentials = nil
	if got := service.Runs()[0].Execution.Actor; !reflect.DeepEqual(got, actor) {
		t.Errorf("the handler saw %#v", got)
	}
}

func TestTrustNeedsTheToken(t *testing.T) {
	service := new(fixture.Service)
	url := listen(t, mount(service.Server(agentconnect.Trust(token, ""))))
	for _, header := range []http.Header{
		{"Connect-Agent-Actor-Id": {"bob"}},
		{"Connect-Agent-Actor-Id": {"bob"}, "Authorization": {"Bearer alice"}},
		{"Connect-Agent-Actor-Id": {"bob"}, "Authorization": {"Bearer "}},
		{"Connect-Agent-Effect-Key": {"k"}, "Authorization": {"Bearer alice"}},
		{"Connect-Agent-Actor-Id": {"%zz"}, "Authorization": {"Bearer " + token}},
		{"Connect-Agent-Actor-Id": {"a", "b"}, "Authorization": {"Bearer " + token}},
	} {
		if _, err := bankClient(url, header).GetAccount(t.Context(), &bankv1.GetAccountRequest{}); connect.CodeOf(err) != connect.CodeUnauthenticated {
			t.Errorf("%v: got %v", header, err)
		}
	}
	if _, err := bankClient(url, fixture.Alice.Credentials).GetAccount(t.Context(), &bankv1.GetAccountRequest{}); err != nil {
		t.Fatal(err)
	}
	if runs := service.Runs(); len(runs) != 1 || runs[0].Execution.Actor.ID != "" {
		t.Errorf("runs %+v", runs)
	}
}

func FuzzTrust(f *testing.F) {
	f.Add("alice", "%5B%22a%22%5D", `{"id":"1"}`)
	f.Add("%", "[", "null")
	f.Fuzz(func(t *testing.T, id, roles, approval string) {
		server := connect.NewServer(agentconnect.Trust(token))
		server.SetUnknownHandler(func(ctx context.Context, _ connect.Spec, _ connect.ServerStream) error {
			if e, _ := agent.ExecutionFrom(ctx); e.Actor.ID == "" {
				t.Error("an execution without an actor was believed")
			}
			return nil
		})
		info := &connect.CallInfo{}
		for name, value := range map[string]string{
			"Authorization": "Bearer " + token, "Connect-Agent-Actor-Id": id, "Connect-Agent-Roles": roles, "Connect-Agent-Approval": approval,
		} {
			info.RequestHeader().Set(name, value)
		}
		if err := server.Call(t.Context(), "/a/b", info, nil); err != nil && connect.CodeOf(err) != connect.CodeUnauthenticated {
			t.Error(err)
		}
	})
}

func TestURLRequestThatNeverLeft(t *testing.T) {
	service := new(fixture.Service)
	url := listen(t, mount(service.Server()))
	var up atomic.Bool
	client := &http.Client{Transport: &http.Transport{DialContext: func(ctx context.Context, network, address string) (net.Conn, error) {
		if !up.Load() {
			return nil, errors.New("no route to secret")
		}
		return new(net.Dialer).DialContext(ctx, network, address)
	}}}
	bank := bankOn(t, agentconnect.URL(url, agentconnect.URLConfig{Token: token, HTTPClient: client}))
	request := agent.Call{Capability: "bank.transfer", Arguments: []byte(transfer), ID: "t1"}
	result := bank.Runtime.As(fixture.Alice).Invoke(t.Context(), agent.SurfaceTools, request)
	want(t, result, agent.StatusFailed, agent.CodeUnavailable)
	if !result.Error.Retryable || strings.Contains(result.Error.Message, "secret") || !strings.Contains(bank.Logs(), "no route to secret") {
		t.Errorf("got %s, and the log %s", result.JSON(), bank.Logs())
	}
	up.Store(true)
	want(t, bank.Runtime.As(fixture.Alice).Invoke(t.Context(), agent.SurfaceTools, request), agent.StatusCompleted, "")
}

func TestURLUnclearReplies(t *testing.T) {
	reply := func(contentType, body string) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", contentType)
			w.Header().Set(http.TrailerPrefix+"Grpc-Status", "0")
			_, _ = io.WriteString(w, body)
		}
	}
	drop := func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }
	const empty = "\x00\x00\x00\x00\x00"
	for name, test := range map[string]struct {
		grpc  bool
		reply http.HandlerFunc
	}{
		"dropped":        {false, drop},
		"reset":          {true, drop},
		"redirect":       {false, http.RedirectHandler("/elsewhere", http.StatusTemporaryRedirect).ServeHTTP},
		"bad gateway":    {false, func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusBadGateway) }},
		"garbage":        {false, reply("application/proto", "\xff")},
		"too large":      {false, reply("application/proto", "\x1a\x7f"+strings.Repeat("x", 127))},
		"grpc garbage":   {true, reply("application/grpc", "\x00\x00\x00\x00\x01\xff")},
		"grpc cut short": {true, reply("application/grpc", "\x00\x00\x00\x00\x09\x08")},
		"no message":     {true, reply("application/grpc", "")},
		"two messages":   {true, reply("application/grpc", empty+empty)},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var requests atomic.Int32
			good := mount(new(fixture.Service).Server())
			url := listen(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				if requests.Add(1) == 1 {
					good.ServeHTTP(w, r)
					return
				}
				_, _ = io.Copy(io.Discard, r.Body)
				test.reply(w, r)
			}))
			// With this header, on a connection that it has used before, net/http would send a request again.
			bank := bankOn(t, agentconnect.URL(url, agentconnect.URLConfig{
				GRPC: test.grpc, Token: token, Header: http.Header{"Idempotency-Key": {"k"}}, MaxReplyBytes: 100,
			}))
			want(t, call(bank, "bank.get_account", account), agent.StatusCompleted, "")
			want(t, call(bank, "bank.transfer", transfer), agent.StatusOutcomeUnknown, "")
			if n := requests.Load() - 1; n != 1 {
				t.Errorf("the transfer was sent %d times", n)
			}
		})
	}
}
