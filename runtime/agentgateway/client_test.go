package agentgateway_test

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/connect-agent/connect-agent/internal/fixture"
	"github.com/connect-agent/connect-agent/runtime/agent"
	"github.com/connect-agent/connect-agent/runtime/agentgateway"
)

func TestLostReplyIsUnknownUntilLookedUp(t *testing.T) {
	bank := fixture.New(t)
	handler := newHandler(t, bank, agentgateway.Config{})
	var lose atomic.Bool
	client := newClient(t, listen(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if lose.Load() {
			handler.ServeHTTP(httptest.NewRecorder(), r)
			panic(http.ErrAbortHandler)
		}
		handler.ServeHTTP(w, r)
	})), agentgateway.ClientConfig{})
	approval := client.Invoke(t.Context(), tools, gated).Approval.ID
	bank.Decide(approval, true)

	lose.Store(true)
	if result := client.Invoke(t.Context(), tools, transfer); result.Status != agent.StatusOutcomeUnknown || result.InvocationID != transfer.ID || result.Refused {
		t.Errorf("got %+v", result)
	}
	want(t, client.Resume(t.Context(), tools, approval), agent.StatusOutcomeUnknown, "")
	wantRefusal(t, client.Lookup(t.Context(), tools, transfer.ID, 0), agent.CodeUnavailable)

	lose.Store(false)
	want(t, client.Lookup(t.Context(), tools, transfer.ID, 0), agent.StatusCompleted, "")
	want(t, client.Resume(t.Context(), tools, approval), agent.StatusCompleted, "")
	if n := len(bank.Runs()); n != 2 {
		t.Errorf("%d runs", n)
	}
}

func TestRequestThatNeverLeft(t *testing.T) {
	url := listen(t, http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("a request arrived") }))
	unreachable := newClient(t, url, agentgateway.ClientConfig{HTTPClient: &http.Client{Transport: &http.Transport{
		DialContext: func(context.Context, string, string) (net.Conn, error) { return nil, errors.New("no route") },
	}}})
	wantRefusal(t, unreachable.Invoke(t.Context(), tools, transfer), agent.CodeUnavailable)
	wantRefusal(t, unreachable.Resume(t.Context(), tools, "a"), agent.CodeUnavailable)
	if _, err := unreachable.Describe(t.Context(), tools, agent.Query{}); !strings.HasPrefix(err.Error(), string(agent.CodeUnavailable)) {
		t.Errorf("got %v", err)
	}

	anonymous := newClient(t, url, agentgateway.ClientConfig{Credentials: func(context.Context) (http.Header, error) { return nil, errors.New("expired") }})
	wantRefusal(t, anonymous.Invoke(t.Context(), tools, transfer), agent.CodeUnauthenticated)

	client := newClient(t, url, agentgateway.ClientConfig{})
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	wantRefusal(t, client.Invoke(ctx, tools, transfer), agent.CodeCancelled)
	wantRefusal(t, client.Invoke(t.Context(), tools, agent.Call{Arguments: []byte("\xff")}), agent.CodeInputInvalid)
	wantRefusal(t, client.Invoke(t.Context(), tools, agent.Call{ID: "\xff"}), agent.CodeInputInvalid)
}

func TestAnswersThatAreNotAGateways(t *testing.T) {
	for status, code := range map[int]agent.Code{
		200: "", 307: "", 413: "", 500: "", 502: "", 503: "", 504: "",
		401: agent.CodeUnauthenticated, 403: agent.CodeUnavailable, 404: agent.CodeUnavailable, 429: agent.CodeUnavailable,
	} {
		var requests atomic.Int32
		client := newClient(t, listen(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			requests.Add(1)
			_, _ = io.Copy(io.Discard, r.Body)
			w.Header().Set("Content-Type", "application/proto")
			w.Header().Set("Location", "/elsewhere")
			w.WriteHeader(status)
		})), agentgateway.ClientConfig{})
		if result := client.Invoke(t.Context(), tools, transfer); code == "" {
			want(t, result, agent.StatusOutcomeUnknown, "")
		} else {
			wantRefusal(t, result, code)
		}
		if requests.Load() != 1 {
			t.Errorf("%d: %d requests", status, requests.Load())
		}
	}
}

func TestOversizedArgumentsAreRefusedByName(t *testing.T) {
	client := dial(t, fixture.New(t), agentgateway.Config{})
	for _, size := range []int{5 << 20, 40 << 20} {
		result := client.Invoke(t.Context(), tools, agent.Call{Capability: transfer.Capability, Arguments: []byte(strings.Repeat(" ", size))})
		if wantRefusal(t, result, agent.CodeInputInvalid); !strings.Contains(result.Error.Message, "Limits.RequestBytes") {
			t.Errorf("got %s", result.JSON())
		}
	}
}
