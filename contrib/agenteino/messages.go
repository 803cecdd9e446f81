package agenteino

import (
	"context"
	"encoding/json"
	"reflect"
	"slices"

	"github.com/cloudwego/eino/adk"
	"github.com/cloudwego/eino/components/model"
	"github.com/cloudwego/eino/schema"

	"github.com/connect-agent/connect-agent/runtime/agenthost"
)

// recorder streams the model's text to the user, and saves each step before its tools run.
type recorder struct {
	adk.BaseChatModelAgentMiddleware
	tools
}

func (r *recorder) WrapModel(_ context.Context, m model.BaseChatModel, _ *adk.ModelContext) (model.BaseChatModel, error) {
	return speaker{m, r.run}, nil
}

type speaker struct {
	model.BaseChatModel
	run *agenthost.Run
}

func (s speaker) Stream(ctx context.Context, input []*schema.Message, options ...model.Option) (*schema.StreamReader[*schema.Message], error) {
	stream, err := s.BaseChatModel.Stream(ctx, input, options...)
	if err != nil {
		return nil, err
	}
	return schema.StreamReaderWithConvert(stream, func(chunk *schema.Message) (*schema.Message, error) {
		s.run.Say(chunk.Content)
		return chunk, nil
	}), nil
}

func (r *recorder) AfterModelRewriteState(ctx context.Context, state *adk.ChatModelAgentState, _ *adk.ModelContext) (context.Context, *adk.ChatModelAgentState, error) {
	for _, shown := range state.ToolInfos {
		delete(r.withheld, shown.Name)
	}
	last := &state.Messages[len(state.Messages)-1]
	step, err := fromEino(*last)
	if err == nil {
		step, err = r.run.Step(ctx, step)
	}
	if err != nil {
		return nil, nil, err
	}
	saved := **last
	saved.ToolCalls = slices.Clone(saved.ToolCalls)
	for i, tc := range step.ToolCalls {
		saved.ToolCalls[i].ID = tc.ID
	}
	*last = &saved
	return ctx, state, nil
}

// extra is what a provider may want back with a step. Its JSON is a storage format.
type extra struct {
	Reasoning string                 `json:"reasoning,omitempty"`
	Message   map[string]any         `json:"message,omitempty"`
	Calls     map[int]map[string]any `json:"calls,omitempty"`
}

func fromEino(m *schema.Message) (step agenthost.Message, err error) {
	step.Content = m.Content
	more := extra{Reasoning: m.ReasoningContent, Message: m.Extra}
	for i, tc := range m.ToolCalls {
		step.ToolCalls = append(step.ToolCalls, agenthost.ToolCall{ID: tc.ID, Name: tc.Function.Name, Arguments: tc.Function.Arguments})
		if len(tc.Extra) > 0 {
			if more.Calls == nil {
				more.Calls = map[int]map[string]any{}
			}
			more.Calls[i] = tc.Extra
		}
	}
	if !reflect.ValueOf(more).IsZero() {
		step.Extra, err = json.Marshal(more)
	}
	return step, err
}

func toEino(history []agenthost.Message) ([]*schema.Message, error) {
	messages := make([]*schema.Message, len(history))
	for i, m := range history {
		var more extra
		if m.Extra != nil {
			if err := json.Unmarshal(m.Extra, &more); err != nil {
				return nil, err
			}
		}
		messages[i] = &schema.Message{
			Role: schema.RoleType(m.Role), Content: m.Content, ToolCallID: m.ToolCallID, ToolName: m.ToolName,
			ReasoningContent: more.Reasoning, Extra: more.Message,
		}
		for j, tc := range m.ToolCalls {
			messages[i].ToolCalls = append(messages[i].ToolCalls, schema.ToolCall{
				ID: tc.ID, Type: "function", Function: schema.FunctionCall{Name: tc.Name, Arguments: tc.Arguments}, Extra: more.Calls[j],
			})
		}
	}
	return messages, nil
}
