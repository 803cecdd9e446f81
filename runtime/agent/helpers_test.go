package agent_test

import (
	"context"
	"errors"
	"slices"
	"testing"
	"time"

	"go.uber.org/goleak"

	agentv1 "github.com/connect-agent/connect-agent/gen/agent/v1"
	"github.com/connect-agent/connect-agent/internal/fixture"
	"github.com/connect-agent/connect-agent/internal/testpb/bankv1"
	"github.com/connect-agent/connect-agent/runtime/agent"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	tools   = agent.SurfaceTools
	account = `{"account_id":"a1"}`
	small   = `{"to":"a2","amount_cents":100}`
	large   = `{"to":"a2","amount_cents":64900}`
)

var (
	alice      = fixture.Alice
	errDropped = errors.New("the line dropped")
)

func invoke(ctx context.Context, b *fixture.Bank, capability, id, arguments string) agent.Result {
	return b.Runtime.As(alice).Invoke(ctx, tools, agent.Call{Capability: capability, ID: id, Arguments: []byte(arguments)})
}

func want(t *testing.T, result agent.Result, status agent.Status, code agent.Code) agent.Result {
	t.Helper()
	var got agent.Code
	if result.Error != nil {
		got = result.Error.Code
	}
	if result.Status != status || got != code {
		t.Fatalf("want %s %s, got %s", status, code, result.JSON())
	}
	return result
}

func wantRuns(t *testing.T, b *fixture.Bank, n int) {
	t.Helper()
	if got := len(b.Runs()); got != n {
		t.Fatalf("handlers ran %d times, want %d", got, n)
	}
}

func wantEvents(t *testing.T, b *fixture.Bank, events ...agent.Event) {
	t.Helper()
	var got []agent.Event
	for _, r := range b.Audit() {
		got = append(got, r.Event)
	}
	if !slices.Equal(got, events) {
		t.Fatalf("the audit trail is %v, want %v", got, events)
	}
}

func wantCode(t *testing.T, err error, code agent.Code) {
	t.Helper()
	if failure, ok := errors.AsType[*agent.Error](err); !ok || failure.Code != code {
		t.Fatalf("want %s, got %v", code, err)
	}
}

func policies(list ...agent.Policy) func(*agent.Config) {
	return func(config *agent.Config) { config.Policies = list }
}

func overlay(method string, options *agentv1.Capability) func(*agent.Config) {
	return func(config *agent.Config) {
		config.Services[0].Overlay = &agentv1.Overlay{Methods: []*agentv1.Overlay_MethodEntry{
			{Match: "bank.v1.BankService." + method, Capability: options},
		}}
	}
}

func failWith(err error) fixture.Hook {
	return func(context.Context, *bankv1.Account) error { return err }
}

// hold makes handlers wait, whatever their deadline, for an error to return.
func hold(t *testing.T, b *fixture.Bank) (started <-chan struct{}, release chan<- error) {
	entered, proceed := make(chan struct{}, 1000), make(chan error)
	b.OnCall(func(context.Context, *bankv1.Account) error {
		entered <- struct{}{}
		select {
		case err := <-proceed:
			return err
		case <-t.Context().Done():
			return errDropped
		}
	})
	return entered, proceed
}

func async(call func() agent.Result) <-chan agent.Result {
	done := make(chan agent.Result, 1)
	go func() { done <- call() }()
	return done
}

func lookup(t *testing.T, b *fixture.Bank, id string, wait time.Duration) agent.Result {
	return b.Runtime.As(alice).Lookup(t.Context(), tools, id, wait)
}

func key(id string) agent.Key {
	return agent.Key{Tenant: alice.Tenant, ActorID: alice.ID, Surface: tools, InvocationID: id}
}

// awaitState reads the store itself, so that it collects no result.
func awaitState(t *testing.T, b *fixture.Bank, id string, state agent.State) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(2 * time.Millisecond) {
		if record, _ := b.Store.Get(t.Context(), agent.Ref{Key: key(id)}); record != nil && record.State == state {
			return
		}
	}
	t.Fatalf("%s did not become %s", id, state)
}
