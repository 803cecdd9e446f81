// Package agentanthropic offers an actor's capabilities to Anthropic's models, and
// runs the calls that they make.
package agentanthropic

import (
	"context"

	"github.com/anthropics/anthropic-sdk-go/v2"

	"github.com/connect-agent/connect-agent/contrib/internal/toolloop"
	"github.com/connect-agent/connect-agent/runtime/agent"
)

// Config describes one run of a model for one actor. Caller and RunID are
// required; Strict, Scope, Search, Parallel and Own are optional.
type Config = toolloop.Config

// Call is one tool call of a reply, with its result.
type Call = toolloop.Call

// OwnTool is a function tool of the application, for Config.Own.
type OwnTool = toolloop.OwnTool

// Turn has the one user message that answers a reply. If it is Paused, stop the loop and Resume it later.
type Turn = toolloop.Turn[anthropic.MessageParam]

var provider = toolloop.Provider[anthropic.MessageParam]{
	Loose: agent.DialectAnthropic, Strict: agent.DialectAnthropicStrict,
	Answer: func(calls []Call) []anthropic.MessageParam {
		blocks := make([]anthropic.ContentBlockParamUnion, len(calls))
		for i, c := range calls {
			blocks[i] = anthropic.NewToolResultBlock(c.ID, string(c.Result.JSON()), c.Result.Error != nil)
		}
		return []anthropic.MessageParam{anthropic.NewUserMessage(blocks...)}
	},
}

// Tools returns the actor's tools, or the limit of Anthropic's that they pass.
func Tools(ctx context.Context, config Config) ([]anthropic.ToolUnionParam, error) {
	return toolloop.Tools(ctx, provider, config, func(d *agent.Descriptor) (anthropic.ToolUnionParam, error) {
		keywords, err := toolloop.Keywords(d.InputSchema)
		schema := anthropic.ToolInputSchemaParam{Properties: keywords["properties"], ExtraFields: keywords}
		delete(keywords, "properties")
		tool := &anthropic.ToolParam{Name: d.ToolName, Description: anthropic.String(d.Description), InputSchema: schema}
		if config.Strict {
			tool.Strict = anthropic.Bool(true)
		}
		return anthropic.ToolUnionParam{OfTool: tool}, err
	})
}

// Run runs the tool_use blocks of a message. Those of a toolset are left for the
// application to answer.
//
// Each message of a run needs a number of its own. Running one again under its
// number repeats no effect. An error is a mistake in the configuration or the number.
func Run(ctx context.Context, config Config, number int, message *anthropic.Message) (*Turn, error) {
	reply := toolloop.Reply{ID: message.ID}
	switch message.StopReason {
	case anthropic.StopReasonToolUse, anthropic.StopReasonEndTurn, anthropic.StopReasonPauseTurn:
		reply.Finished = true
	}
	for i := range message.Content {
		if block := &message.Content[i]; block.Type == "tool_use" && block.ToolsetName == "" {
			reply.Calls = append(reply.Calls, Call{ID: block.ID, Name: block.Name, Arguments: block.Input})
		}
	}
	return provider.Run(ctx, config, number, reply)
}
