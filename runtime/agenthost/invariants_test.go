package agenthost_test

import (
	"context"
	"crypto/rand"
	"fmt"
	"testing"

	"github.com/connect-agent/connect-agent/internal/fixture"
	"github.com/connect-agent/connect-agent/internal/hosttest"
	"github.com/connect-agent/connect-agent/internal/invariants"
	"github.com/connect-agent/connect-agent/runtime/agent"
	"github.com/connect-agent/connect-agent/runtime/agenthost"
)

// turns makes each call a turn of its own. A host has no tool that resumes, since
// it does that itself, so the suite's resumes go to the backend as the host's do.
type turns struct {
	invariants.Client
	user     hosttest.User
	tools    chan []string
	outcomes chan agenthost.Outcome
}

func (c turns) Tools(ctx context.Context) ([]string, error) {
	_, err := c.user.Chat(ctx, "tools", script())
	return <-c.tools, err
}

func (c turns) Call(ctx context.Context, tool, arguments string) invariants.Reply {
	transcript, err := c.user.Chat(ctx, rand.Text(), script(hosttest.Call(tool, arguments)))
	if err != nil || transcript.Code != "" {
		return invariants.Reply{Text: fmt.Sprint(err, transcript)}
	}
	outcome := <-c.outcomes
	if len(transcript.Interrupts) > 0 {
		return invariants.Parse(outcome.Result.JSON())
	}
	return invariants.Parse([]byte(transcript.Messages[2].Content))
}

func TestInvariants(t *testing.T) {
	invariants.Run(t, agent.SurfaceTools, func(t *testing.T, bank *fixture.Bank, actor agent.Actor) invariants.Client {
		w := onSQLite(t)
		w.use(bank.Runtime.As)
		c := turns{
			Client: invariants.Direct(bank.Runtime.As(actor), agent.SurfaceTools),
			tools:  make(chan []string, 1), outcomes: make(chan agenthost.Outcome, 1),
		}
		c.user = w.host(unprompted, func(config *agenthost.Config) {
			config.Observe = func(_ context.Context, o agenthost.Outcome) error { c.outcomes <- o; return nil }
			config.Loop = func(ctx context.Context, run *agenthost.Run) error {
				if run.ThreadID() != "tools" {
					return hosttest.Loop(ctx, run)
				}
				tools, err := run.Tools(ctx)
				c.tools <- names(tools)
				return err
			}
		}).as(actor.ID)
		return c
	})
}

func names(tools []*agent.Descriptor) (names []string) {
	for _, tool := range tools {
		names = append(names, tool.ToolName)
	}
	return names
}
