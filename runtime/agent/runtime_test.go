package agent_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"connectrpc.com/connect/v2"

	"github.com/connect-agent/connect-agent/internal/fixture"
	"github.com/connect-agent/connect-agent/internal/testpb/bankv1"
	"github.com/connect-agent/connect-agent/internal/testpb/bankv1/bankv1agent"
	"github.com/connect-agent/connect-agent/runtime/agent"
	"github.com/connect-agent/connect-agent/runtime/agentconnect"
)

func allow(context.Context, agent.Request) error { return nil }

func TestBadWiringFailsInNew(t *testing.T) {
	t.Parallel()
	bank := []agent.Service{bankv1agent.BankService}
	backend := agentconnect.Server(new(fixture.Service).Server())
	for _, test := range []struct {
		config agent.Config
		says   []string
	}{
		{agent.Config{}, []string{"Config.Services and Config.Backend are required"}},
		{agent.Config{Services: []agent.Service{{}}, Backend: backend}, []string{"has no descriptor"}},
		{agent.Config{Services: slices.Concat(bank, bank), Backend: backend}, []string{"bank.v1.BankService"}},
		{agent.Config{Services: bank, Backend: backend, Limits: agent.Limits{Depth: -1}}, []string{"negative"}},
		{agent.Config{Services: bank, Backend: agentconnect.Server(connect.NewServer())}, []string{"GetAccount"}},
		{agent.Config{Services: bank, Backend: backend, Policies: []agent.Policy{
			{Check: allow},
			{Name: "empty"},
			{Name: "typo", Check: allow, Scope: agent.Scope{IDs: []string{"bank.transfer", "bank.tranfser"}}},
			{Name: "typo", Check: allow, Scope: agent.Scope{Tags: []string{"monies"}}},
		}}, []string{
			"Policies[0] has no name", `"empty" has no hook`, "bank.tranfser", "two policies", "monies", "bank.transfer: it is effectful",
		}},
	} {
		_, err := agent.New(test.config)
		for _, text := range test.says {
			if err == nil || !strings.Contains(err.Error(), text) {
				t.Errorf("want an error with %q, got %v", text, err)
			}
		}
	}
}

func TestDescribe(t *testing.T) {
	t.Parallel()
	b := fixture.New(t, func(c *agent.Config) { c.Only.Tags = []string{"money", "accounts"} })
	if ids := b.Visible(fixture.Bob, tools); slices.Contains(ids, "bank.inspect") || len(ids) != 6 {
		t.Errorf("Config.Only leaves %v", ids)
	}
	list, err := b.Runtime.As(alice).Describe(t.Context(), tools, agent.Query{Scope: agent.Scope{Tags: []string{"money"}}})
	if err != nil || len(list) != 3 {
		t.Fatalf("got %v, %v", list, err)
	}
	if d := list[1]; d.ID != "bank.transfer" || !d.MayNeedApproval || list[0].MayNeedApproval || d.OutputSchema != nil ||
		!strings.Contains(string(d.InputSchema), "receives the money") || strings.Contains(string(d.InputSchema), "tenant") {
		t.Errorf("got %+v with %s", d, d.InputSchema)
	}
	outside := agent.Call{Capability: "bank.get_account", Arguments: []byte(account), Scope: agent.Scope{Tags: []string{"money"}}}
	want(t, b.Runtime.As(alice).Invoke(t.Context(), tools, outside), agent.StatusFailed, agent.CodeNotFound)

	_, err = b.Runtime.As(agent.Actor{}).Describe(t.Context(), tools, agent.Query{})
	wantCode(t, err, agent.CodeUnauthenticated)
	want(t, b.Call(agent.Actor{}, tools, "bank.get_account", account), agent.StatusFailed, agent.CodeUnauthenticated)
	want(t, b.Call(agent.Actor{ID: "no tenant"}, tools, "bank.get_account", account), agent.StatusFailed, agent.CodeForbidden)
}

func TestSlowDiscoveryIsAnErrorAndNotAShortList(t *testing.T) {
	t.Parallel()
	b := fixture.New(t, func(c *agent.Config) { c.Limits.PolicyTimeout = 50 * time.Millisecond },
		policies(bankv1agent.BankServiceWire.Visible("slow", func(context.Context, agent.Request) (bool, error) {
			<-t.Context().Done()
			return true, nil
		})))
	_, err := b.Runtime.As(alice).Describe(t.Context(), tools, agent.Query{})
	wantCode(t, err, agent.CodeTimeout)
}

func TestTypedCall(t *testing.T) {
	t.Parallel()
	b := fixture.New(t)
	caller, transfer := b.Runtime.As(alice), bankv1agent.BankServiceTransfer
	for range 2 {
		response, result := transfer.Call(t.Context(), caller, "c1", &bankv1.TransferRequest{To: "a2", AmountCents: 5})
		if response.GetBalanceCents() != 5 || response.GetCardNumber() != "" {
			t.Errorf("got %v, %s", response, result.JSON())
		}
	}
	_, result := transfer.Call(t.Context(), caller, "", &bankv1.TransferRequest{To: "a2", AmountCents: 5, Tenant: "other"})
	want(t, result, agent.StatusFailed, agent.CodeInputInvalid)
	wantRuns(t, b, 1)
}

func TestNestedCallInheritsNothing(t *testing.T) {
	t.Parallel()
	var leaked atomic.Bool
	b := fixture.New(t, policies(agent.Policy{Name: "watch", Check: func(ctx context.Context, r agent.Request) error {
		_, inherited := agent.ExecutionFrom(ctx)
		leaked.CompareAndSwap(false, inherited || r.Actor.Credentials != nil)
		return nil
	}}))
	b.OnCall(func(ctx context.Context, _ *bankv1.Account) error {
		outer, _ := agent.ExecutionFrom(ctx)
		// The actor has no credentials here, so the application refuses it.
		return b.Runtime.As(outer.Actor).Invoke(ctx, tools, agent.Call{Capability: "bank.get_account", Arguments: []byte(account)}).Error
	})
	// A refusal that the handler passes on is not its own.
	want(t, invoke(t.Context(), b, "bank.transfer", "", small), agent.StatusOutcomeUnknown, "")
	wantRuns(t, b, 1)
	if leaked.Load() {
		t.Error("a policy saw the outer execution, or credentials")
	}
}

func TestStream(t *testing.T) {
	t.Parallel()
	b := fixture.New(t, func(c *agent.Config) { c.Limits.ResultBytes = 1000 })
	var progress []int
	result := b.Runtime.As(alice).Invoke(t.Context(), tools, agent.Call{
		Capability: "bank.list_accounts", Arguments: []byte(`{"count":2}`), Progress: func(n int) { progress = append(progress, n) },
	})
	const two = `{"messages":[{"account_id":"0","balance_cents":"0","memo":""},{"account_id":"1","balance_cents":"0","memo":""}]}`
	if string(result.Output) != two || !slices.Equal(progress, []int{1, 2}) {
		t.Errorf("got %s and the progress %v", result.JSON(), progress)
	}
	if none := b.Call(alice, tools, "bank.list_accounts", `{}`); string(none.Output) != `{"messages":[]}` {
		t.Errorf("got %s", none.JSON())
	}
	want(t, b.Call(alice, tools, "bank.list_accounts", `{"count":2000000000}`), agent.StatusFailed, agent.CodeOutputTooLarge)
	if n := len(b.Runs()); n > 30 {
		t.Errorf("the stream went on for %d messages", n)
	}
}

func TestCancelledRead(t *testing.T) {
	t.Parallel()
	b := fixture.New(t)
	ctx, cancel := context.WithCancel(t.Context())
	b.OnCall(func(ctx context.Context, _ *bankv1.Account) error {
		cancel()
		<-ctx.Done()
		return ctx.Err()
	})
	want(t, invoke(ctx, b, "bank.get_account", "", account), agent.StatusCancelled, agent.CodeCancelled)
	want(t, invoke(ctx, b, "bank.transfer", "", small), agent.StatusCancelled, agent.CodeCancelled)
	wantRuns(t, b, 1)
}

func TestRateLimits(t *testing.T) {
	t.Parallel()
	b := fixture.New(t)
	other := b.Replica()
	for i := range 5 {
		for range 2 { // A replay is not a new call.
			want(t, invoke(t.Context(), b, "bank.set_memo", fmt.Sprint(i), account), agent.StatusCompleted, "")
		}
	}
	for range 20 {
		want(t, b.Call(alice, tools, "bank.list_accounts", `{}`), agent.StatusCompleted, "")
	}
	for _, result := range []agent.Result{other.Call(alice, tools, "bank.set_memo", account), b.Call(alice, tools, "bank.list_accounts", `{}`)} {
		if err := want(t, result, agent.StatusFailed, agent.CodeRateLimited).Error; !err.Retryable || err.RetryAfter <= 0 || err.RetryAfter > time.Minute {
			t.Errorf("got %+v", err)
		}
	}
	want(t, b.Call(fixture.Bob, tools, "bank.set_memo", account), agent.StatusCompleted, "")
	b.Advance(time.Minute)
	want(t, b.Call(alice, tools, "bank.set_memo", account), agent.StatusCompleted, "")
	want(t, b.Call(alice, tools, "bank.list_accounts", `{}`), agent.StatusCompleted, "")
}

func TestStuckHandlersAreLimited(t *testing.T) {
	t.Parallel()
	b := fixture.New(t, func(c *agent.Config) { c.Limits.StuckCalls = 1 })
	_, release := hold(t, b)
	want(t, invoke(t.Context(), b, "bank.wire", "c1", small), agent.StatusOutcomeUnknown, "")
	if got := want(t, invoke(t.Context(), b, "bank.wire", "c2", small), agent.StatusFailed, agent.CodeUnavailable); !strings.Contains(got.Error.Message, "Limits.StuckCalls") {
		t.Errorf("got %s", got.JSON())
	}
	b.OnCall(nil)
	release <- nil
	for invoke(t.Context(), b, "bank.wire", "c2", small).Status != agent.StatusCompleted {
		time.Sleep(time.Millisecond)
	}
	wantRuns(t, b, 2)
}

func TestAuditHasTheTrueCode(t *testing.T) {
	t.Parallel()
	b := fixture.New(t)
	b.Call(alice, tools, "bank.nothing", account)
	b.Call(alice, tools, "bank.close", account)
	b.Call(alice, tools, "bank.inspect", account)
	b.OnCall(func(context.Context, *bankv1.Account) error { panic("boom") })
	b.Call(alice, tools, "bank.get_account", account)
	var codes []agent.Code
	for _, r := range b.Audit() {
		codes = append(codes, r.Code)
	}
	if !slices.Equal(codes, []agent.Code{"CAPABILITY_NOT_FOUND", "NOT_EXPOSED", "NOT_VISIBLE", "HANDLER_PANIC"}) {
		t.Errorf("the codes are %v", codes)
	}
	stored, _, err := b.Runtime.Review(fixture.Manager).Audit(t.Context(), agent.AuditQuery{ActorID: alice.ID})
	if err != nil || len(stored) != 4 {
		t.Errorf("the store has %v, %v", stored, err)
	}
	_, _, err = b.Runtime.Review(agent.Approver{ID: "clerk", Tenant: "acme", Approves: []string{"*"}}).Audit(t.Context(), agent.AuditQuery{})
	wantCode(t, err, agent.CodeForbidden)
}

func TestFloodOfRefusalsIsCounted(t *testing.T) {
	t.Parallel()
	b := fixture.New(t, func(c *agent.Config) { c.Limits.AuditedRefusals = 10 })
	for range 1000 {
		b.Call(alice, tools, "bank.close", account)
	}
	if err := b.Runtime.Close(t.Context()); err != nil {
		t.Fatal(err)
	}
	if trail := b.Audit(); len(trail) != 11 || trail[10].Count != 990 || trail[10].Capability != "bank.close" {
		t.Errorf("the trail has %d records, the last %+v", len(trail), trail[len(trail)-1])
	}
	want(t, b.Call(alice, tools, "bank.get_account", account), agent.StatusFailed, agent.CodeUnavailable)
}

type flakySink struct {
	down  atomic.Bool
	mu    sync.Mutex
	reads int
}

func (s *flakySink) WriteAudit(_ context.Context, records []agent.AuditRecord) error {
	if s.down.Load() {
		return errors.New("down")
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, r := range records {
		if r.Event == agent.EventRead {
			s.reads++
		}
	}
	return nil
}

func TestFullAuditQueueStopsCallsAndDropsNothing(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		sink := new(flakySink)
		rt, err := agent.New(agent.Config{
			Services: []agent.Service{bankv1agent.BankService},
			Only:     agent.Scope{IDs: []string{"bank.get_account"}},
			Backend:  agentconnect.Server(new(fixture.Service).Server()),
			Audit:    []agent.AuditSink{sink},
			Logger:   slog.New(slog.DiscardHandler),
		})
		if err != nil {
			t.Fatal(err)
		}
		read := func() agent.Result {
			return rt.As(alice).Invoke(t.Context(), tools, agent.Call{Capability: "bank.get_account", Arguments: []byte(account)})
		}
		sink.down.Store(true)
		served := 0
		for ; served < 100_000 && read().Status == agent.StatusCompleted; served++ {
			continue
		}
		want(t, read(), agent.StatusFailed, agent.CodeUnavailable)
		sink.down.Store(false)
		want(t, read(), agent.StatusCompleted, "")
		if err := rt.Close(t.Context()); err != nil || sink.reads != served+1 {
			t.Errorf("the sink has %d of %d reads: %v", sink.reads, served+1, err)
		}
	})
}

func TestResumeIsLinkedToItsRequest(t *testing.T) {
	t.Parallel()
	b := fixture.New(t)
	pending := b.Call(alice, agent.SurfaceMCP, "bank.transfer", large)
	b.Approve(pending)
	b.Resume(alice, agent.SurfaceMCP, pending)
	b.Call(alice, tools, "bank.get_account", account)
	spans := b.Spans.GetSpans()
	if len(spans) != 3 || spans[1].Name != "tools/call bank_transfer" || spans[2].Name != "execute_tool bank_get_account" {
		t.Fatalf("the spans are %+v", spans)
	}
	if links := spans[1].Links; len(links) != 1 || links[0].SpanContext.SpanID() != spans[0].SpanContext.SpanID() || len(spans[0].Links) > 0 {
		t.Errorf("the links are %+v", links)
	}
	if got := b.Audit()[0].TraceID; got != spans[0].SpanContext.TraceID().String() {
		t.Errorf("the audit record has the trace %q", got)
	}
	if metrics := b.Observed()["metrics"]; !strings.Contains(metrics, "mcp.server.operation.duration") || !strings.Contains(metrics, "gen_ai.client.operation.duration") {
		t.Errorf("the metrics are %s", metrics)
	}
}
