package agenteino

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/cloudwego/eino/adk"
	"github.com/cloudwego/eino/components/tool"
	"github.com/cloudwego/eino/compose"
	"github.com/cloudwego/eino/schema"
	"github.com/eino-contrib/jsonschema"

	"github.com/connect-agent/connect-agent/runtime/agent"
	"github.com/connect-agent/connect-agent/runtime/agenthost"
)

// lister gives the model the run's tools before each step.
type lister struct {
	adk.BaseChatModelAgentMiddleware
	tools
}

func (l *lister) BeforeModelRewriteState(ctx context.Context, state *adk.ChatModelAgentState, _ *adk.ModelContext) (context.Context, *adk.ChatModelAgentState, error) {
	descriptors, err := l.run.Tools(ctx)
	if err != nil {
		return nil, nil, err
	}
	state.ToolInfos = make([]*schema.ToolInfo, len(descriptors))
	for i, d := range descriptors {
		l.withheld[d.ToolName] = true
		input := new(jsonschema.Schema)
		if err := json.Unmarshal(d.InputSchema, input); err != nil {
			return nil, nil, fmt.Errorf("agenteino: the schema of %s: %w", d.ToolName, err)
		}
		state.ToolInfos[i] = &schema.ToolInfo{Name: d.ToolName, Desc: d.Description, ParamsOneOf: schema.NewParamsOneOfByJSONSchema(input)}
	}
	return ctx, state, nil
}

// tools hands every call to the host. It is also the one tool that Eino knows,
// without which it would not loop, under a name that no model is shown.
type tools struct {
	run      *agenthost.Run
	handlers []adk.ChatModelAgentMiddleware
	// withheld has the host's tools that the handlers kept from the model in this step.
	withheld map[string]bool
}

const placeholder = "agenthost.tools"

func (tools) Info(context.Context) (*schema.ToolInfo, error) {
	return &schema.ToolInfo{Name: placeholder}, nil
}

func (t tools) InvokableRun(ctx context.Context, arguments string, _ ...tool.Option) (string, error) {
	return t.invoke(ctx, placeholder, arguments)
}

// call applies the handlers' wrappers, which Eino does only for the tools that it knows.
func (t tools) call(ctx context.Context, name, arguments string) (result string, err error) {
	endpoint := func(ctx context.Context, arguments string, _ ...tool.Option) (string, error) {
		return t.invoke(ctx, name, arguments)
	}
	for _, handler := range slices.Backward(t.handlers) {
		endpoint, err = handler.WrapInvokableToolCall(ctx, endpoint, &adk.ToolContext{Name: name, CallID: compose.GetToolCallID(ctx)})
		if err != nil {
			return "", err
		}
	}
	return endpoint(ctx, arguments)
}

func (t tools) invoke(ctx context.Context, name, arguments string) (string, error) {
	if t.withheld[name] {
		return string(agent.Refusal(&agent.Error{Code: agent.CodeNotFound, Message: "There is no such capability."}).JSON()), nil
	}
	result, err := t.run.Call(ctx, agenthost.ToolCall{ID: compose.GetToolCallID(ctx), Name: name, Arguments: arguments})
	if errors.Is(err, agenthost.ErrSuspended) {
		return "", tool.Interrupt(ctx, err.Error())
	}
	return result, err
}
