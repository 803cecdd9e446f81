package agent_test

import (
	"testing"

	"github.com/connect-agent/connect-agent/internal/fixture"
	"github.com/connect-agent/connect-agent/internal/invariants"
	"github.com/connect-agent/connect-agent/runtime/agent"
)

func TestInvariants(t *testing.T) {
	t.Parallel()
	invariants.Run(t, agent.SurfaceTools, func(_ *testing.T, bank *fixture.Bank, actor agent.Actor) invariants.Client {
		return invariants.Direct(bank.Runtime.As(actor), agent.SurfaceTools)
	})
}
