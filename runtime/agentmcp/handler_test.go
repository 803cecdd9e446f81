package agentmcp

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/connect-agent/connect-agent/internal/fixture"
	"github.com/connect-agent/connect-agent/internal/inbound"
	"github.com/connect-agent/connect-agent/runtime/agent"
)

func TestOriginAndHost(t *testing.T) {
	t.Parallel()
	url := listen(t, fixture.New(t), Config{
		Resource: "https://API.example:443/mcp", AllowedOrigins: []string{"https://app.example/"}, AllowedHosts: []string{"Bank.internal"},
	})
	for _, c := range []struct {
		host, origin string
		status       int
	}{
		{"", "", 200}, {"", url, 200}, {"localhost:1", "http://localhost:1", 200}, {"[::1]:1", "", 200},
		{"api.example", "https://api.example", 200}, {"bank.internal:80", "", 200}, {"", "https://app.example", 200},
		{"", "https://other.example", 403}, {"", "null", 403}, {"", "http://localhost:1", 403}, {"", "http://app.example", 403},
		{"other.example", "", 403}, {"localhost.other.example", "", 403}, {"other.example", "http://other.example", 403},
		{"bank.internal", "http://bank.internal", 403},
	} {
		for _, accept := range routes {
			r := newRequest(t.Context(), url, listBody, "Origin", c.origin, "Accept", accept)
			r.Host = c.host
			if got := send(t, r); got.status != c.status {
				t.Errorf("%+v: got %d %.100s", c, got.status, got.body)
			}
		}
	}
	preflight := newRequest(t.Context(), url, "", "Origin", "https://app.example", "Authorization", "", "Access-Control-Request-Headers", "authorization")
	preflight.Method = http.MethodOptions
	got := send(t, preflight)
	if h := got.header; got.status != 204 || h.Get("Access-Control-Allow-Origin") != "https://app.example" || h.Get("Access-Control-Allow-Headers") != "authorization" {
		t.Errorf("the preflight got %+v", got)
	}
}

func TestChallengesLeadToTheMetadata(t *testing.T) {
	t.Parallel()
	config := Config{
		Resource: "https://api.example/v1/mcp", AuthorizationServers: []string{"https://id.example"}, OAuthScopes: []string{"read", "pay"},
		Authenticate: func(r *http.Request) (agent.Actor, error) {
			switch token := strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer "); token {
			case "nameless":
				return agent.Actor{}, nil
			case "FORBIDDEN", "UNAVAILABLE":
				return agent.Actor{}, fmt.Errorf("secret: %w", &agent.Error{Code: agent.Code(token), Message: "secret"})
			}
			return agent.Actor{}, errors.New("secret")
		},
	}
	url := listen(t, fixture.New(t), config)
	const where = `resource_metadata="https://api.example/.well-known/oauth-protected-resource/v1/mcp", scope="read pay"`
	for authorization, want := range map[string]string{
		"":                   "401 Bearer " + where,
		"Bearer wrong":       `401 Bearer error="invalid_token", ` + where,
		"Bearer nameless":    `401 Bearer error="invalid_token", ` + where,
		"Bearer FORBIDDEN":   `403 Bearer error="insufficient_scope", ` + where,
		"Bearer UNAVAILABLE": "503 ",
	} {
		r := send(t, newRequest(t.Context(), url, listBody, "Authorization", authorization))
		if got := fmt.Sprint(r.status, " ", r.header.Get("WWW-Authenticate")); got != want || strings.Contains(r.body, "secret") {
			t.Errorf("%q: got %s %s, want %s", authorization, got, r.body, want)
		}
	}
	r := newRequest(t.Context(), url+config.MetadataPath(), "", "Authorization", "", "Origin", "https://other.example")
	r.Method = http.MethodGet
	send(t, r).want(t, http.StatusOK, `"resource":"https://api.example/v1/mcp","authorization_servers":["https://id.example"]`)
}

func TestApprovalLinksLeadToTheResource(t *testing.T) {
	t.Parallel()
	url := listen(t, fixture.New(t), Config{Resource: "https://api.example/mcp"})
	send(t, newRequest(t.Context(), url, callBody("bank_transfer", largeTransfer, ""))).want(t, http.StatusOK, `"url":"https://api.example/approvals/apr_`)
}

func TestBadConfigIsReportedAtOnce(t *testing.T) {
	t.Parallel()
	bank := fixture.New(t)
	_, err := NewHandler(bank.Runtime, Config{
		Scope: agent.Scope{Tags: []string{"mony"}, IDs: []string{"bank.close"}}, ApprovalWait: -1, AuthorizationServers: []string{"id.example"},
		OAuthScopes: []string{"a b"}, AllowedOrigins: []string{"https://*.example"}, AllowedHosts: []string{"https://x"},
	})
	for _, want := range []string{
		`"mony"`, `"bank.close"`, "ApprovalWait", "Authenticate", "needs Config.Resource", `"id.example"`, `"a b"`, "wildcard", `"https://x"`,
	} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("no %s in: %v", want, err)
		}
	}
}

func TestLimitsAreNamed(t *testing.T) {
	t.Parallel()
	url := listen(t, fixture.New(t, func(c *agent.Config) { c.Limits.RequestBytes = 1000 }), Config{})
	sized := func(n int) *http.Request {
		return newRequest(t.Context(), url, callBody("bank_get_account", `{"account_id":"`+strings.Repeat("x", n)+`"}`, ""))
	}
	send(t, sized(1000)).want(t, http.StatusOK, "Limits.RequestBytes")
	send(t, sized(70_000)).want(t, http.StatusRequestEntityTooLarge, "Limits.RequestBytes")
	chunked := sized(70_000)
	chunked.ContentLength = -1
	send(t, chunked).want(t, http.StatusRequestEntityTooLarge, "Limits.RequestBytes")

	batch := func(n int) *http.Request {
		var calls []string
		for id := range n {
			calls = append(calls, fmt.Sprintf(`{"jsonrpc":"2.0","id":%d,"method":"ping"}`, id))
		}
		return newRequest(t.Context(), url, "["+strings.Join(calls, ",")+"]")
	}
	send(t, batch(maxBatch)).want(t, http.StatusOK, `"id":31`)
	send(t, batch(maxBatch+1)).want(t, http.StatusRequestEntityTooLarge, "32 messages")
}

// pipeListener gives a server one connection in memory, on which time can be simulated.
type pipeListener struct {
	conns chan net.Conn
	close func()
}

func (l pipeListener) Accept() (net.Conn, error) {
	if conn, ok := <-l.conns; ok {
		return conn, nil
	}
	return nil, net.ErrClosed
}
func (l pipeListener) Close() error   { l.close(); return nil }
func (l pipeListener) Addr() net.Addr { return &net.UnixAddr{} }

// dial returns a connection to h, and a channel that is closed when h has returned.
func dial(t *testing.T, h http.Handler) (net.Conn, <-chan struct{}) {
	near, far := net.Pipe()
	conns, served := make(chan net.Conn, 1), make(chan struct{})
	conns <- far
	server := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		defer close(served)
		h.ServeHTTP(w, r)
	})}
	go server.Serve(pipeListener{conns, sync.OnceFunc(func() { close(conns) })}) //nolint:errcheck // It ends with the test.
	t.Cleanup(func() { server.Close() })
	return near, served
}

func TestSlowClientsAreDropped(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		bank := fixture.New(t)
		h := newTestHandler(t, bank, Config{})
		status := func(conn net.Conn) int {
			got, err := http.ReadResponse(bufio.NewReader(conn), nil)
			check(t, err)
			defer got.Body.Close()
			return got.StatusCode
		}
		sender, _ := dial(t, h)
		_, err := io.WriteString(sender, "POST / HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer alice\r\nContent-Length: 9\r\n\r\n{")
		check(t, err)
		if got := status(sender); got != http.StatusRequestTimeout {
			t.Errorf("a slow sender got %d", got)
		}

		for _, accept := range routes {
			reader, served := dial(t, h)
			check(t, newRequest(t.Context(), "http://localhost", callBody("bank_list_accounts", `{"count":500}`, ""), "Accept", accept).Write(reader))
			<-served
		}

		// A call that is slow itself is no slow client.
		waiter, _ := dial(t, newTestHandler(t, fixture.New(t, func(c *agent.Config) {
			c.Decide = func(context.Context, *agent.Invocation) (*agent.Decision, error) {
				time.Sleep(3 * inbound.StallTimeout)
				return &agent.Decision{By: fixture.Manager, Approve: true}, nil
			}
		}), Config{}))
		check(t, newRequest(t.Context(), "http://localhost", callBody("bank_transfer", largeTransfer, "")).Write(waiter))
		got, err := http.ReadResponse(bufio.NewReader(waiter), nil)
		check(t, err)
		defer got.Body.Close()
		if body, _ := io.ReadAll(got.Body); !strings.Contains(string(body), "balance_cents") {
			t.Errorf("a slow call got %s", body)
		}
	})
}
