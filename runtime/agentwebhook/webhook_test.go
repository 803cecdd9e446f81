package agentwebhook_test

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/connect-agent/connect-agent/internal/fixture"
	"github.com/connect-agent/connect-agent/runtime/agent"
	"github.com/connect-agent/connect-agent/runtime/agentwebhook"
)

const secret = "whsec_dHdlbnR5LWZvdXIgYnl0ZXMgb3IgbW9yZSBvZiBrZXk="

var call = &agent.Invocation{Approval: &agent.Approval{ID: "apr_1"}}

type delivery struct {
	header http.Header
	body   []byte
}

// receiver answers with each status in turn. A status of 0 never answers.
func receiver(t *testing.T, statuses ...int) (*agentwebhook.Webhook, chan delivery) {
	t.Helper()
	received := make(chan delivery, 20)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		status := statuses[min(len(received), len(statuses)-1)]
		received <- delivery{r.Header, body}
		if status == 0 {
			<-r.Context().Done()
			return
		}
		w.Header().Set("Location", "/elsewhere")
		w.WriteHeader(status)
	}))
	t.Cleanup(server.Close)
	hook, err := agentwebhook.New(agentwebhook.Config{URL: server.URL + "/private-path", Secret: secret})
	if err != nil {
		t.Fatal(err)
	}
	return hook, received
}

func TestANewApprovalIsAnnouncedSignedAndWithoutItsInput(t *testing.T) {
	hook, received := receiver(t, http.StatusNoContent)
	bank := fixture.New(t, func(c *agent.Config) { c.Notify, c.ConsoleURL = hook.Notify, "https://bank.example/approvals" })
	result := bank.Call(fixture.Alice, agent.SurfaceMCP, "bank.transfer", `{"to":"private-payee","amount_cents":60000}`)
	if len(received) != 1 {
		t.Fatalf("%d requests came", len(received))
	}
	got := <-received
	verifier, err := standardwebhooks.NewWebhook(secret)
	if err == nil {
		err = verifier.Verify(got.body, got.header)
	}
	if err != nil || strings.Contains(string(got.body), "private-payee") {
		t.Fatalf("%v: %s", err, got.body)
	}
	var event agentwebhook.Event
	if err := json.Unmarshal(got.body, &event); err != nil {
		t.Fatal(err)
	}
	want := agentwebhook.Approval{
		ApprovalID: result.Approval.ID, InvocationID: result.InvocationID, CorrelationID: bank.Pending(result).CorrelationID,
		Tenant: "acme", ActorID: "alice", Capability: "bank.transfer", Risk: "high", Types: []string{"manager"},
		Reasons: []string{"Transfer above $500"}, ExpiresAt: result.Approval.ExpiresAt, URL: "https://bank.example/approvals/" + result.Approval.ID,
	}
	if diff := cmp.Diff(want, event.Data); diff != "" || event.Type != "approval.requested" {
		t.Error(event.Type, diff)
	}
}

func TestOnlyAFailureOfTheReceiverIsTriedAgain(t *testing.T) {
	for _, statuses := range [][]int{{503, 200}, {500, 500, 500}, {400}, {307}, {302}} {
		hook, received := receiver(t, statuses...)
		err := hook.Notify(t.Context(), call)
		if (err == nil) != slices.Contains(statuses, 200) || len(received) != len(statuses) {
			t.Errorf("answers %v: %d requests, and the error %v", statuses, len(received), err)
		}
		for len(received) > 0 {
			if id := (<-received).header.Get("Webhook-Id"); id != "apr_1" {
				t.Errorf("an attempt has the id %q", id)
			}
		}
	}
}

func TestASilentReceiverIsLeftWithoutQuotingItsPath(t *testing.T) {
	hook, _ := receiver(t, 0)
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	if err := hook.Notify(ctx, call); err == nil || strings.Contains(err.Error(), "private-path") {
		t.Errorf("got %v", err)
	}
}

func TestNewRefusesABadURLOrAWeakSecret(t *testing.T) {
	for _, config := range []agentwebhook.Config{
		{Secret: secret},
		{URL: "hooks.example/private", Secret: secret},
		{URL: "https://hooks.example"},
		{URL: "https://hooks.example", Secret: "private1"},
		{URL: "https://hooks.example", Secret: "a private phrase that is long, and is not base64"},
	} {
		if _, err := agentwebhook.New(config); err == nil || strings.Contains(err.Error(), "private") {
			t.Errorf("%v: got %v", config, err)
		}
	}
}
