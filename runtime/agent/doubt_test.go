package agent_test

import (
	"context"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	agentv1 "github.com/connect-agent/connect-agent/gen/agent/v1"
	"github.com/connect-agent/connect-agent/internal/fixture"
	"github.com/connect-agent/connect-agent/internal/testpb/bankv1"
	"github.com/connect-agent/connect-agent/internal/testpb/bankv1/bankv1agent"
	"github.com/connect-agent/connect-agent/runtime/agent"
)

// watchedStore lets a test fail a read of the journal, or panic in a write.
type watchedStore struct {
	agent.Store
	got func(*agent.Record) error
	put func(*agent.Record)
}

func (s watchedStore) Get(ctx context.Context, ref agent.Ref) (*agent.Record, error) {
	record, err := s.Store.Get(ctx, ref)
	if err == nil && s.got != nil {
		err = s.got(record)
	}
	return record, err
}

func (s watchedStore) Put(ctx context.Context, record *agent.Record, audit ...agent.AuditRecord) error {
	if s.put != nil {
		s.put(record)
	}
	return s.Store.Put(ctx, record, audit...)
}

func (s watchedStore) configure(config *agent.Config) {
	s.Store = config.Store
	config.Store = s
}

func TestRepeatThatLosesTheStoreDoesNotDenyTheEffect(t *testing.T) {
	t.Parallel()
	b := fixture.New(t)
	started, release := hold(t, b)
	first := async(func() agent.Result { return invoke(t.Context(), b, "bank.transfer", "c1", small) })
	<-started

	var sawRunning, sawEnd atomic.Bool
	other := b.Replica(watchedStore{got: func(record *agent.Record) error {
		switch {
		case !sawRunning.Swap(true):
			release <- nil
		case record.State == agent.StateCompleted && sawEnd.Swap(true):
			return errDropped
		}
		return nil
	}}.configure)
	want(t, invoke(t.Context(), other, "bank.transfer", "c1", small), agent.StatusOutcomeUnknown, agent.CodeUnavailable)
	want(t, <-first, agent.StatusCompleted, "")
}

func TestRefusalThatCouldNotReadTheJournalSaysSo(t *testing.T) {
	t.Parallel()
	b := fixture.New(t)
	pending := invoke(t.Context(), b, "bank.transfer", "", large)
	b.Approve(pending)
	want(t, b.Resume(alice, tools, pending), agent.StatusCompleted, "")

	blind, closed := b.Replica(watchedStore{got: func(*agent.Record) error { return errDropped }}.configure), b.Replica()
	if err := closed.Runtime.Close(t.Context()); err != nil {
		t.Fatal(err)
	}
	for _, replica := range []*fixture.Bank{blind, closed} {
		text := string(want(t, replica.Resume(alice, tools, pending), agent.StatusFailed, agent.CodeUnavailable).JSON())
		if strings.Contains(text, "Nothing was done") || !strings.Contains(text, "earlier") {
			t.Errorf("a model would take this for the outcome of the transfer: %s", text)
		}
	}
}

func TestPanicOfTheStoreIsAFailureOfTheStore(t *testing.T) {
	t.Parallel()
	var panicked atomic.Bool
	b := fixture.New(t, watchedStore{put: func(record *agent.Record) {
		if record.State == agent.StateCompleted && !panicked.Swap(true) {
			panic("the driver has a bug")
		}
	}}.configure)
	want(t, invoke(t.Context(), b, "bank.transfer", "c1", small), agent.StatusOutcomeUnknown, "")
	awaitState(t, b, "c1", agent.StateCompleted)
}

func TestLateResultKeepsItsOutputUnderARedactHook(t *testing.T) {
	t.Parallel()
	b := fixture.New(t, policies(bankv1agent.BankServiceWire.Redact("slow", func(ctx context.Context, _ agent.Request, _ *bankv1.Account) error {
		return ctx.Err()
	})))
	_, release := hold(t, b)
	want(t, invoke(t.Context(), b, "bank.wire", "c1", small), agent.StatusOutcomeUnknown, "")
	release <- nil
	want(t, lookup(t, b, "c1", time.Minute), agent.StatusCompleted, "")
}

func TestLateSuccessOfAnEarlierClaimSettlesAnIdempotentCall(t *testing.T) {
	t.Parallel()
	b := fixture.New(t)
	started, release := hold(t, b)
	first := async(func() agent.Result { return invoke(t.Context(), b, "bank.set_memo", "c1", account) })
	<-started
	later := b.Replica()
	later.Advance(time.Hour)
	b.OnCall(failWith(errDropped))
	want(t, invoke(t.Context(), later, "bank.set_memo", "c1", account), agent.StatusOutcomeUnknown, "")

	release <- nil
	want(t, <-first, agent.StatusCompleted, "")
	want(t, lookup(t, later, "c1", 0), agent.StatusCompleted, "")
}

func TestTypedRepeatFindsItsCallAcrossADeploy(t *testing.T) {
	t.Parallel()
	b := fixture.New(t)
	call := agent.Call{Capability: "bank.transfer", ID: "c1", Input: &bankv1.TransferRequest{To: "a2", AmountCents: 1, Memo: "rent"}}
	want(t, b.Runtime.As(alice).Invoke(t.Context(), tools, call), agent.StatusCompleted, "")

	next := b.Replica(func(config *agent.Config) {
		config.Services[0].Overlay = &agentv1.Overlay{Fields: []*agentv1.Overlay_FieldEntry{
			{Match: "bank.v1.TransferRequest.memo", Field: &agentv1.Field{Hidden: new(true)}},
		}}
	}).Runtime.As(alice)
	want(t, next.Invoke(t.Context(), tools, call), agent.StatusCompleted, "")
	call.Input = &bankv1.TransferRequest{To: "a2", AmountCents: 2}
	want(t, next.Invoke(t.Context(), tools, call), agent.StatusFailed, agent.CodeConflict)
	wantRuns(t, b, 1)
}

func TestRateLimitDoesNotHoldBackAnApprovedRead(t *testing.T) {
	t.Parallel()
	b := fixture.New(t, overlay("GetAccount", &agentv1.Capability{
		Approval:  &agentv1.Approval{Required: new(true)},
		RateLimit: &agentv1.RateLimit{Calls: proto.Uint32(1), Per: durationpb.New(time.Hour)},
	}))
	b.Approve(invoke(t.Context(), b, "bank.get_account", "c1", account))
	want(t, invoke(t.Context(), b, "bank.get_account", "c2", account), agent.StatusFailed, agent.CodeRateLimited)
	want(t, invoke(t.Context(), b, "bank.get_account", "c1", account), agent.StatusCompleted, "")
}

func TestCallThatAnOperatorFoundUndoneCanBeMadeAgain(t *testing.T) {
	t.Parallel()
	b := fixture.New(t)
	b.OnCall(failWith(errDropped))
	id := want(t, invoke(t.Context(), b, "bank.transfer", "", small), agent.StatusOutcomeUnknown, "").InvocationID
	if _, err := b.Runtime.Review(fixture.Manager).Resolve(t.Context(), key(id), false, ""); err != nil {
		t.Fatal(err)
	}
	b.OnCall(nil)
	if told := want(t, invoke(t.Context(), b, "bank.transfer", "", small), agent.StatusFailed, agent.CodeExecutionFailed); !strings.Contains(told.Advice(), "a new call") {
		t.Errorf("the model is not told that it may ask again: %s", told.JSON())
	}
	want(t, invoke(t.Context(), b, "bank.transfer", "", small), agent.StatusCompleted, "")
}

func TestFailedVisibilityPolicyDoesNotDenyTheCallersOwnEffect(t *testing.T) {
	t.Parallel()
	b := fixture.New(t)
	pending := invoke(t.Context(), b, "bank.transfer", "", large)
	b.Approve(pending)
	want(t, b.Resume(alice, tools, pending), agent.StatusCompleted, "")

	broken := b.Replica(policies(agent.Policy{Name: "directory", Visible: func(context.Context, agent.Request) (bool, error) {
		return false, errDropped
	}}))
	if got := want(t, broken.Resume(alice, tools, pending), agent.StatusFailed, agent.CodeInternal); !got.Executed {
		t.Errorf("got %s", got.JSON())
	}
	want(t, broken.Resume(fixture.Bob, tools, pending), agent.StatusFailed, agent.CodeNotFound)
	want(t, invoke(t.Context(), broken, "bank.transfer", "", small), agent.StatusFailed, agent.CodeNotFound)
}

func TestRepeatOfAnUnreachableCapabilityDoesNotDenyItsEffect(t *testing.T) {
	t.Parallel()
	b := fixture.New(t)
	want(t, invoke(t.Context(), b, "bank.transfer", "c1", small), agent.StatusCompleted, "")
	for name, deploy := range map[string]func(*agent.Config){
		"removed": func(c *agent.Config) { c.Only.Tags = []string{"accounts"} },
		"failing policy": policies(agent.Policy{Name: "directory", Visible: func(context.Context, agent.Request) (bool, error) {
			return false, errDropped
		}}),
	} {
		next := b.Replica(deploy)
		if got := want(t, invoke(t.Context(), next, "bank_transfer", "c1", small), agent.StatusFailed, agent.CodeNotFound); !got.Executed || got.Output != nil {
			t.Errorf("%s: got %s", name, got.JSON())
		}
		unknown := invoke(t.Context(), next, "bank_nothing", "c1", small)
		if hidden := invoke(t.Context(), next, "bank_wire", "c1", small); string(hidden.JSON()) != string(unknown.JSON()) || unknown.Executed {
			t.Errorf("%s: another capability answers %s, and an unknown one %s", name, hidden.JSON(), unknown.JSON())
		}
	}
}
