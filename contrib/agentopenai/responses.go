// Package agentopenai offers an actor's capabilities to OpenAI's models, and runs
// the calls that they make: [Tools] and [Run] for the Responses API, and
// [ChatTools] and [RunChat] for Chat Completions.
package agentopenai

import (
	"context"
	"encoding/json"
	"strings"

	"github.com/openai/openai-go/v4"
	"github.com/openai/openai-go/v4/responses"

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

// Turn has the input items that answer a response. If it is Paused, stop the loop and Resume it later.
type Turn = toolloop.Turn[responses.ResponseInputItemUnionParam]

var responsesAPI = toolloop.Provider[responses.ResponseInputItemUnionParam]{
	Loose: agent.DialectOpenAI, Strict: agent.DialectOpenAIStrict,
	Answer: func(calls []Call) []responses.ResponseInputItemUnionParam {
		items := make([]responses.ResponseInputItemUnionParam, len(calls))
		for i, c := range calls {
			items[i] = responses.ResponseInputItemParamOfFunctionCallOutput(string(c.Result.JSON()))
			items[i].OfFunctionCallOutput.CallID = openai.String(c.ID)
		}
		return items
	},
}

// Tools returns the actor's tools for the Responses API, or the limit of OpenAI's that they pass.
func Tools(ctx context.Context, config Config) ([]responses.ToolUnionParam, error) {
	return toolloop.Tools(ctx, responsesAPI, config, func(d *agent.Descriptor) (responses.ToolUnionParam, error) {
		parameters, err := toolloop.Keywords(d.InputSchema)
		return responses.ToolUnionParam{OfFunction: &responses.FunctionToolParam{
			Name: d.ToolName, Description: openai.String(d.Description), Parameters: parameters, Strict: openai.Bool(config.Strict),
		}}, err
	})
}

// Run runs the function calls of a response. Calls in a namespace, and those of
// other kinds of tool, are left for the application to answer.
//
// Each response of a run needs a number of its own. Running one again under its
// number repeats no effect. An error is a mistake in the configuration or the number.
func Run(ctx context.Context, config Config, number int, response *responses.Response) (*Turn, error) {
	reply := toolloop.Reply{ID: response.ID, Finished: response.Status == responses.ResponseStatusCompleted}
	for i := range response.Output {
		if item := &response.Output[i]; item.Type == "function_call" && item.Namespace == "" {
			reply.Calls = append(reply.Calls, Call{ID: item.CallID, Name: item.Name, Arguments: argumentsOf(item)})
			reply.Finished = reply.Finished && (item.Status == "" || item.Status == "completed")
		}
	}
	return responsesAPI.Run(ctx, config, number, reply)
}

// argumentsOf never takes an object for no arguments, as the SDK would. Stored with
// encoding/json, a response has its arguments in one, under the name of their Go field.
func argumentsOf(item *responses.ResponseOutputItemUnion) []byte {
	raw := item.JSON.Arguments.Raw()
	if !strings.HasPrefix(raw, "{") {
		return []byte(item.Arguments.OfString)
	}
	var stored struct{ OfString string }
	if json.Unmarshal([]byte(raw), &stored) == nil && stored.OfString != "" {
		return []byte(stored.OfString)
	}
	return []byte(raw)
}
