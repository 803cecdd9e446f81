package agent_test

import (
	"context"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"connectrpc.com/connect/v2"
	"google.golang.org/protobuf/proto"

	agentv1 "github.com/connect-agent/connect-agent/gen/agent/v1"
	"github.com/connect-agent/connect-agent/internal/fixture"
	"github.com/connect-agent/connect-agent/internal/testpb/bankv1"
	"github.com/connect-agent/connect-agent/internal/testpb/bankv1/bankv1agent"
	"github.com/connect-agent/connect-agent/runtime/agent"
)

func TestSameIDGivesTheStoredResult(t *testing.T) {
	t.Parallel()
	b := fixture.New(t)
	first := want(t, invoke(t.Context(), b, "bank.transfer", "c1", small), agent.StatusCompleted, "")
	for _, arguments := range []string{small, `{"amountCents": "100", "to": "a2"}`} {
		again := want(t, invoke(t.Context(), b, "bank_transfer", "c1", arguments), agent.StatusCompleted, "")
		if string(again.Output) != string(first.Output) {
			t.Errorf("the replay is %s, and the first result %s", again.Output, first.Output)
		}
	}
	want(t, invoke(t.Context(), b, "bank.transfer", "c1", large), agent.StatusFailed, agent.CodeConflict)
	want(t, invoke(t.Context(), b, "bank.transfer", "c1", `{`), agent.StatusFailed, agent.CodeConflict)
	want(t, invoke(t.Context(), b, "bank.wire", "c1", small), agent.StatusFailed, agent.CodeConflict)
	wantRuns(t, b, 1)
	wantEvents(t, b, "running", "completed", "replayed", "replayed", "refused", "refused", "refused")

	want(t, b.Runtime.As(fixture.Bob).Lookup(t.Context(), tools, "c1", 0), agent.StatusFailed, agent.CodeNotFound)
	if record, _ := b.Store.Get(t.Context(), agent.Ref{Key: key("c1")}); strings.Contains(string(record.Output), fixture.Card) {
		t.Error("the journal holds a redacted value")
	}
}

func TestReadsDoNotTouchTheJournal(t *testing.T) {
	t.Parallel()
	b := fixture.New(t)
	b.StoreDown.Store(true)
	for range 2 {
		want(t, invoke(t.Context(), b, "bank.get_account", "r1", account), agent.StatusCompleted, "")
	}
	wantRuns(t, b, 2)
	wantEvents(t, b, "read", "read")
}

func TestFinishedCallStaysFinishedAcrossADeploy(t *testing.T) {
	t.Parallel()
	b := fixture.New(t)
	list, err := b.Runtime.As(alice).Describe(t.Context(), tools, agent.Query{Scope: agent.Scope{IDs: []string{"bank.transfer"}}})
	if err != nil {
		t.Fatal(err)
	}
	call := agent.Call{Capability: "bank.transfer", ID: "c1", Arguments: []byte(small), Contract: list[0].Contract}
	want(t, b.Runtime.As(alice).Invoke(t.Context(), tools, call), agent.StatusCompleted, "")

	next := b.Replica(overlay("Transfer", &agentv1.Capability{Revision: proto.Uint32(2)})).Runtime.As(alice)
	want(t, next.Invoke(t.Context(), tools, call), agent.StatusCompleted, "")
	call.ID = "c2"
	want(t, next.Invoke(t.Context(), tools, call), agent.StatusFailed, agent.CodeContractMismatch)
	wantRuns(t, b, 1)
}

func TestCallWithoutAnIDJoinsAnOpenOne(t *testing.T) {
	t.Parallel()
	checked := make(chan struct{}, 100)
	b := fixture.New(t)
	other := b.Replica(policies(agent.Policy{Name: "watch", Check: func(context.Context, agent.Request) error {
		checked <- struct{}{}
		return nil
	}}))
	started, release := hold(t, b)
	first := async(func() agent.Result { return invoke(t.Context(), b, "bank.transfer", "", small) })
	<-started
	second := async(func() agent.Result { return invoke(t.Context(), other, "bank.transfer", "", small) })
	<-checked
	release <- nil
	if want(t, <-first, agent.StatusCompleted, "").Earlier || !want(t, <-second, agent.StatusCompleted, "").Earlier {
		t.Error("only the call that joined is told of an earlier one")
	}
	wantRuns(t, b, 1)

	b.OnCall(nil)
	want(t, invoke(t.Context(), b, "bank.transfer", "", small), agent.StatusCompleted, "")
	wantRuns(t, b, 2)
}

func TestWriteOutlivesItsCallerAndIsCollectedOnce(t *testing.T) {
	t.Parallel()
	b := fixture.New(t)
	started, proceed := make(chan struct{}), make(chan struct{})
	b.OnCall(func(ctx context.Context, _ *bankv1.Account) error {
		close(started)
		<-proceed
		return ctx.Err()
	})
	ctx, leave := context.WithCancel(t.Context())
	gone := async(func() agent.Result { return invoke(ctx, b, "bank.transfer", "", small) })
	<-started
	leave()
	id := want(t, <-gone, agent.StatusOutcomeUnknown, "").InvocationID
	close(proceed)
	awaitState(t, b, id, agent.StateCompleted)

	b.OnCall(nil)
	if retry := want(t, invoke(t.Context(), b, "bank.transfer", "", small), agent.StatusCompleted, ""); !retry.Earlier {
		t.Errorf("the retry does not say that it is the earlier call's result: %s", retry.JSON())
	}
	wantRuns(t, b, 1)
	want(t, invoke(t.Context(), b, "bank.transfer", "", small), agent.StatusCompleted, "")
	wantRuns(t, b, 2)
}

func TestUnknownCallIsJoinedForADay(t *testing.T) {
	t.Parallel()
	b := fixture.New(t)
	b.OnCall(failWith(errDropped))
	id := want(t, invoke(t.Context(), b, "bank.transfer", "", small), agent.StatusOutcomeUnknown, "").InvocationID
	b.OnCall(nil)
	b.Advance(23 * time.Hour)
	if got := want(t, invoke(t.Context(), b, "bank.transfer", "", small), agent.StatusOutcomeUnknown, ""); got.InvocationID != id {
		t.Errorf("joined %s, want %s", got.InvocationID, id)
	}
	b.Advance(2 * time.Hour)
	want(t, invoke(t.Context(), b, "bank.transfer", "", small), agent.StatusCompleted, "")
	want(t, lookup(t, b, id, 0), agent.StatusOutcomeUnknown, "")
}

func TestLateResultSettlesAnUnknownCall(t *testing.T) {
	t.Parallel()
	for state, err := range map[agent.State]error{
		agent.StateCompleted: nil,
		agent.StateFailed:    connect.NewError(connect.CodeNotFound, "no such account"),
	} {
		t.Run(string(state), func(t *testing.T) {
			t.Parallel()
			b := fixture.New(t)
			_, release := hold(t, b)
			want(t, invoke(t.Context(), b, "bank.wire", "c1", small), agent.StatusOutcomeUnknown, "")
			release <- err
			if got := lookup(t, b, "c1", time.Minute); got.State != state {
				t.Errorf("the look-up gives %s", got.JSON())
			}
			if trail, _, _ := b.Store.ReadAudit(t.Context(), agent.AuditQuery{Tenant: "acme", Limit: 10}); !slices.ContainsFunc(trail, func(r agent.AuditRecord) bool {
				return r.Event == agent.Event(state)
			}) {
				t.Errorf("the late result is not in %v", trail)
			}
		})
	}
}

func TestOverdueClaimIsUnknownUntilAnOperatorResolvesIt(t *testing.T) {
	t.Parallel()
	b := fixture.New(t)
	started, release := hold(t, b)
	first := async(func() agent.Result { return invoke(t.Context(), b, "bank.transfer", "c1", small) })
	<-started
	later := b.Replica()
	later.Advance(time.Hour)
	operator := later.Runtime.Review(fixture.Manager)
	unknown, _, err := operator.List(t.Context(), agent.RecordQuery{States: []agent.State{agent.StateUnknown}})
	if err != nil || len(unknown) != 1 {
		t.Fatalf("the operator sees %v, %v", unknown, err)
	}
	want(t, invoke(t.Context(), later, "bank.transfer", "c1", small), agent.StatusOutcomeUnknown, "")

	clerk := agent.Approver{ID: "clerk", Tenant: "acme", Approves: []string{"*"}}
	_, err = later.Runtime.Review(clerk).Resolve(t.Context(), key("c1"), false, "")
	wantCode(t, err, agent.CodeNotFound)
	if _, err := operator.Resolve(t.Context(), key("c1"), false, "Not on the statement."); err != nil {
		t.Fatal(err)
	}
	want(t, lookup(t, later, "c1", 0), agent.StatusFailed, agent.CodeExecutionFailed)
	_, err = operator.Resolve(t.Context(), key("c1"), true, "")
	wantCode(t, err, agent.CodeConflict)

	release <- nil // The operator was wrong.
	want(t, <-first, agent.StatusCompleted, "")
	want(t, lookup(t, later, "c1", 0), agent.StatusCompleted, "")
	wantRuns(t, b, 1)
}

func TestIdempotentCallRunsAgainUnderTheSameEffectKey(t *testing.T) {
	t.Parallel()
	b := fixture.New(t)
	b.OnCall(failWith(errDropped))
	want(t, invoke(t.Context(), b, "bank.set_memo", "c1", account), agent.StatusOutcomeUnknown, "")
	wantRuns(t, b, 2) // Its declared retry.

	// After one unclear attempt, a refusal proves nothing.
	b.OnCall(failWith(connect.NewError(connect.CodeAlreadyExists, "that key was used")))
	want(t, invoke(t.Context(), b, "bank.set_memo", "c1", account), agent.StatusOutcomeUnknown, "")
	b.OnCall(nil)
	want(t, lookup(t, b, "c1", 0), agent.StatusOutcomeUnknown, "")
	want(t, invoke(t.Context(), b, "bank.set_memo", "c1", account), agent.StatusCompleted, "")
	want(t, invoke(t.Context(), b, "bank.set_memo", "c2", account), agent.StatusCompleted, "")
	wantRuns(t, b, 5)
	runs := b.Runs()
	for i, run := range runs {
		if same := run.Execution.EffectKey == runs[0].Execution.EffectKey; same != (i < 4) {
			t.Errorf("run %d has the effect key %q", i, run.Execution.EffectKey)
		}
	}
}

type unreachable struct {
	agent.Backend
	down *atomic.Bool
}

func (u unreachable) Call(ctx context.Context, p *agent.Procedure) error {
	if u.down.Load() {
		return &agent.Error{Code: agent.CodeUnavailable, Message: "no route"}
	}
	return u.Backend.Call(ctx, p)
}

func TestRequestThatNeverLeftIsClaimedAgain(t *testing.T) {
	t.Parallel()
	var down atomic.Bool
	b := fixture.New(t, func(c *agent.Config) { c.Backend = unreachable{c.Backend, &down} })
	pending := invoke(t.Context(), b, "bank.transfer", "c2", large)
	b.Approve(pending)
	down.Store(true)
	for _, result := range []agent.Result{invoke(t.Context(), b, "bank.transfer", "c1", small), b.Resume(alice, tools, pending)} {
		if !want(t, result, agent.StatusFailed, agent.CodeUnavailable).Error.Retryable {
			t.Error("it is not retryable")
		}
	}
	down.Store(false)
	want(t, invoke(t.Context(), b, "bank.transfer", "c1", small), agent.StatusCompleted, "")
	want(t, b.Resume(alice, tools, pending), agent.StatusCompleted, "")
	wantRuns(t, b, 2)
}

func TestResultIsNotAcknowledgedBeforeItIsStored(t *testing.T) {
	t.Parallel()
	b := fixture.New(t)
	b.OnCall(func(context.Context, *bankv1.Account) error {
		b.StoreDown.Store(true)
		return nil
	})
	want(t, invoke(t.Context(), b, "bank.transfer", "c1", small), agent.StatusOutcomeUnknown, "")
	b.StoreDown.Store(false)
	want(t, invoke(t.Context(), b, "bank.transfer", "c1", small), agent.StatusCompleted, "")
	wantRuns(t, b, 1)
}

// lostAck loses the reply to the first write of a result.
type lostAck struct {
	agent.Store
	lost atomic.Bool
}

func (s *lostAck) Put(ctx context.Context, record *agent.Record, audit ...agent.AuditRecord) error {
	err := s.Store.Put(ctx, record, audit...)
	if err == nil && record.State == agent.StateCompleted && !s.lost.Swap(true) {
		return errDropped
	}
	return err
}

func TestResultWhoseWriteWasInDoubtIsStillJoined(t *testing.T) {
	t.Parallel()
	b := fixture.New(t, func(config *agent.Config) { config.Store = &lostAck{Store: config.Store} })
	want(t, invoke(t.Context(), b, "bank.transfer", "", small), agent.StatusOutcomeUnknown, "")
	if err := b.Runtime.Close(t.Context()); err != nil {
		t.Fatal(err)
	}
	if again := want(t, invoke(t.Context(), b.Replica(), "bank.transfer", "", small), agent.StatusCompleted, ""); !again.Earlier {
		t.Error("the result is not said to be the earlier call's")
	}
	wantRuns(t, b, 1)
}

func TestAtomicHandlerWithoutAReceiptIsReported(t *testing.T) {
	t.Parallel()
	b := fixture.New(t)
	want(t, invoke(t.Context(), b, "bank.book", "c1", small), agent.StatusCompleted, "")
	if !strings.Contains(b.Logs(), "without settling") {
		t.Errorf("the log is %q", b.Logs())
	}
}

func TestWithheldOutputStillSaysThatTheEffectHappened(t *testing.T) {
	t.Parallel()
	b := fixture.New(t, func(c *agent.Config) { c.Limits.ResultBytes = 100 })
	long := `{"to":"a2","amount_cents":1,"memo":"` + strings.Repeat("x", 200) + `"}`
	want(t, invoke(t.Context(), b, "bank.transfer", "pruned", small), agent.StatusCompleted, "")
	if err := b.Store.Prune(t.Context(), time.Now().Add(time.Hour), time.Time{}); err != nil {
		t.Fatal(err)
	}
	for _, result := range []agent.Result{
		want(t, invoke(t.Context(), b, "bank.transfer", "c1", long), agent.StatusFailed, agent.CodeOutputTooLarge),
		want(t, invoke(t.Context(), b, "bank.transfer", "c1", long), agent.StatusFailed, agent.CodeOutputTooLarge),
		want(t, invoke(t.Context(), b, "bank.transfer", "pruned", small), agent.StatusFailed, agent.CodeInternal),
	} {
		if !result.Executed || result.Error.Retryable {
			t.Errorf("got %s", result.JSON())
		}
	}
	wantRuns(t, b, 2)
}

func TestReplayIsAuthorizedAndRedactedAgain(t *testing.T) {
	t.Parallel()
	b := fixture.New(t)
	arguments := `{"to":"a2","amount_cents":1,"memo":"rent"}`
	want(t, invoke(t.Context(), b, "bank.transfer", "c1", arguments), agent.StatusCompleted, "")
	want(t, invoke(t.Context(), b, "bank.set_memo", "c2", account), agent.StatusCompleted, "")

	transfer := bankv1agent.BankServiceTransfer
	masking := b.Replica(policies(transfer.Redact("memo", func(_ context.Context, _ agent.Request, a *bankv1.Account) error {
		a.Memo = "…"
		return nil
	})))
	if got := want(t, lookup(t, masking, "c1", 0), agent.StatusCompleted, ""); strings.Contains(string(got.Output), "rent") {
		t.Errorf("the replay shows %s", got.Output)
	}

	refusing := b.Replica(policies(transfer.Replay("owner", func(_ context.Context, _ agent.Request, r *bankv1.TransferRequest) error {
		return agent.Deny("You no longer own " + r.GetTo())
	})))
	if got := want(t, lookup(t, refusing, "c1", 0), agent.StatusFailed, agent.CodePolicyDenied); !got.Refused || !got.Executed {
		t.Errorf("got %+v", got)
	}

	moved := alice
	moved.Attributes = map[string]string{"branch": "south"}
	want(t, b.Runtime.As(moved).Lookup(t.Context(), tools, "c2", 0), agent.StatusFailed, agent.CodeForbidden)
}

// A journal outlives releases, so what it stores of a request must not change.
func TestStoredHashesArePinned(t *testing.T) {
	t.Parallel()
	b := fixture.New(t)
	want(t, invoke(t.Context(), b, "bank.transfer", "c1", small), agent.StatusCompleted, "")
	pending := invoke(t.Context(), b, "bank.transfer", "", large)
	done, _ := b.Store.Get(t.Context(), agent.Ref{Key: key("c1")})
	open, _ := b.Store.Get(t.Context(), agent.Ref{ApprovalID: pending.Approval.ID})
	for got, pinned := range map[string]string{
		b.Runs()[0].Execution.EffectKey: "836df4bb-1139-5668-aa4f-15eb51b61cbc",
		string(done.Detail):             `"arguments":"5cef8249fbab1e27a7100088d092df36dd5e1fe3c60ea4560896fdae15e1e30d"`,
		open.JoinKey:                    "eb8ca9fc3a27deb77f808ac69641cec62c2307101fca81f467e7984f5a3419aa",
	} {
		if !strings.Contains(got, pinned) {
			t.Errorf("%s lacks %s", got, pinned)
		}
	}
}
