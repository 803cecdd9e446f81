package agent_test

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/connect-agent/connect-agent/internal/fixture"
	"github.com/connect-agent/connect-agent/internal/testpb/bankv1"
	"github.com/connect-agent/connect-agent/runtime/agent"
)

func TestAFloodOfFailuresIsCountedInTheLog(t *testing.T) {
	t.Parallel()
	bank := fixture.New(t, func(config *agent.Config) { config.Limits.LogLines = 3 })
	bank.OnCall(func(context.Context, *bankv1.Account) error { return errors.New("down") })
	for _, capability := range append(strings.Fields(strings.Repeat("bank.get_account ", 10)), "bank.inspect") {
		bank.Runtime.As(fixture.Bob).Invoke(t.Context(), agent.SurfaceTools, agent.Call{Capability: capability, Arguments: []byte(`{"account_id":"a1"}`)})
	}
	if err := bank.Runtime.Close(t.Context()); err != nil {
		t.Fatal(err)
	}
	for text, want := range map[string]int{"bank.get_account cause=": 3, "bank.inspect cause=": 1, "bank.get_account count=7": 1} {
		if got := strings.Count(bank.Logs(), text); got != want {
			t.Errorf("the log has %q %d times, want %d", text, got, want)
		}
	}
}
