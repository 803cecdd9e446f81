package agenthost_test

import (
	"context"
	"errors"

	"github.com/connect-agent/connect-agent/runtime/agent"
	"github.com/connect-agent/connect-agent/runtime/agenthost"
)

// askModel stands for a call to a provider's SDK, which passes each piece of text to say.
var askModel func(ctx context.Context, history []agenthost.Message, tools []*agent.Descriptor, say func(string)) (agenthost.Message, error)

func ExampleLoop() {
	loop := func(ctx context.Context, run *agenthost.Run) error {
		for {
			tools, err := run.Tools(ctx) // ErrSuspended, if a call of the last step waits.
			if err != nil {
				return err
			}
			step, err := askModel(ctx, run.History(), tools, run.Say)
			if err != nil {
				return err
			}
			if step, err = run.Step(ctx, step); err != nil || len(step.ToolCalls) == 0 {
				return err
			}
			for _, call := range step.ToolCalls {
				if _, err := run.Call(ctx, call); err != nil && !errors.Is(err, agenthost.ErrSuspended) {
					return err
				}
			}
		}
	}
	_ = agenthost.Config{Loop: loop}
}
