package agentopenai

import (
	"context"

	"github.com/openai/openai-go/v4"

	"github.com/connect-agent/connect-agent/contrib/internal/toolloop"
	"github.com/connect-agent/connect-agent/runtime/agent"
)

// ChatTurn is a [Turn] with the tool messages of Chat Completions.
type ChatTurn = toolloop.Turn[openai.ChatCompletionMessageParamUnion]

var chatAPI = toolloop.Provider[openai.ChatCompletionMessageParamUnion]{
	Loose: agent.DialectOpenAI, Strict: agent.DialectOpenAIStrict,
	Answer: func(calls []Call) []openai.ChatCompletionMessageParamUnion {
		messages := make([]openai.ChatCompletionMessageParamUnion, len(calls))
		for i, c := range calls {
			messages[i] = openai.ToolMessage(string(c.Result.JSON()), c.ID)
		}
		return messages
	},
}

// ChatTools is [Tools] for Chat Completions.
func ChatTools(ctx context.Context, config Config) ([]openai.ChatCompletionToolUnionParam, error) {
	return toolloop.Tools(ctx, chatAPI, config, func(d *agent.Descriptor) (openai.ChatCompletionToolUnionParam, error) {
		parameters, err := toolloop.Keywords(d.InputSchema)
		return openai.ChatCompletionFunctionTool(openai.FunctionDefinitionParam{
			Name: d.ToolName, Description: openai.String(d.Description), Parameters: parameters, Strict: openai.Bool(config.Strict),
		}), err
	})
}

// RunChat is [Run] for the first choice of a chat completion.
func RunChat(ctx context.Context, config Config, number int, completion *openai.ChatCompletion) (*ChatTurn, error) {
	reply := toolloop.Reply{ID: completion.ID}
	if len(completion.Choices) > 0 {
		choice := &completion.Choices[0]
		// A call that tool_choice forced ends with "stop".
		reply.Finished = choice.FinishReason == "tool_calls" || choice.FinishReason == "stop"
		for _, c := range choice.Message.ToolCalls {
			if c.Type != "custom" {
				reply.Calls = append(reply.Calls, Call{ID: c.ID, Name: c.Function.Name, Arguments: []byte(c.Function.Arguments)})
			}
		}
	}
	return chatAPI.Run(ctx, config, number, reply)
}
