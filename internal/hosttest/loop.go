package hosttest

import (
	"context"
	"encoding/json"
	"errors"
	"slices"

	"github.com/connect-agent/connect-agent/runtime/agent"
	"github.com/connect-agent/connect-agent/runtime/agenthost"
)

// Step is the tool calls that a model makes at once.
type Step []agenthost.ToolCall

// Call is a step of one call.
func Call(tool, arguments string) Step { return Step{{Name: tool, Arguments: arguments}} }

// Script is the input of a turn whose user message tells [Next] which steps to take.
func Script(steps ...Step) Object {
	text, _ := json.Marshal(steps) // Strings always encode.
	return Turn(string(text))
}

// Done is what the scripted model says after its last step.
const Done = "All done."

// Next is the scripted model. It keeps no state, so it works on any host.
func Next(history []agenthost.Message) agenthost.Message {
	var steps []Step
	taken := 0
	for _, m := range slices.Backward(history) {
		if m.Role == agenthost.RoleUser {
			_ = json.Unmarshal([]byte(m.Content), &steps) // Other text has no steps.
			break
		}
		if m.Role == agenthost.RoleAssistant {
			taken++
		}
	}
	if taken < len(steps) {
		return agenthost.Message{ToolCalls: steps[taken]}
	}
	return agenthost.Message{Content: Done}
}

// Loop is the least loop, around [Next].
var Loop = Watched(func(context.Context, []*agent.Descriptor) {})

// Watched is [Loop] with a function that is shown the tools of each step.
func Watched(watch func(context.Context, []*agent.Descriptor)) agenthost.Loop {
	return func(ctx context.Context, run *agenthost.Run) error {
		for {
			tools, err := run.Tools(ctx)
			if err != nil {
				return err
			}
			watch(ctx, tools)
			step, err := run.Step(ctx, Next(run.History()))
			if err != nil || len(step.ToolCalls) == 0 {
				return err
			}
			for _, call := range step.ToolCalls {
				if _, err := run.Call(ctx, call); err != nil && !errors.Is(err, agenthost.ErrSuspended) {
					return err
				}
			}
		}
	}
}
