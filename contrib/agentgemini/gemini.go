// Package agentgemini offers an actor's capabilities to Gemini, and runs the
// calls that it makes.
package agentgemini

import (
	"context"
	"encoding/json/v2"
	"strings"

	"google.golang.org/genai"

	"github.com/connect-agent/connect-agent/contrib/internal/exact"
	"github.com/connect-agent/connect-agent/contrib/internal/toolloop"
	"github.com/connect-agent/connect-agent/runtime/agent"
)

// Config describes one run of a model for one actor. Caller and RunID are
// required; Scope, Search, Parallel and Own are optional.
type Config = toolloop.Config

// Call is one tool call of a reply, with its result.
type Call = toolloop.Call

// OwnTool is a function tool of the application, for Config.Own.
type OwnTool = toolloop.OwnTool

// Turn has the one content that answers a response. If it is Paused, stop the loop and Resume it later.
type Turn = toolloop.Turn[*genai.Content]

var provider = toolloop.Provider[*genai.Content]{
	Loose: agent.DialectGemini, Strict: agent.DialectGemini,
	Answer: func(calls []Call) []*genai.Content {
		parts := make([]*genai.Part, len(calls))
		for i, c := range calls {
			parts[i] = &genai.Part{FunctionResponse: &genai.FunctionResponse{ID: c.ID, Name: c.Name, Response: exact.Object(c.Result.JSON())}}
		}
		return []*genai.Content{genai.NewContentFromParts(parts, genai.RoleUser)}
	},
}

// Tools returns one tool that declares all of the actor's functions, or the limit
// of Gemini's that they pass.
func Tools(ctx context.Context, config Config) ([]*genai.Tool, error) {
	functions, err := toolloop.Tools(ctx, provider, config, declare)
	if len(functions) == 0 {
		return nil, err
	}
	return []*genai.Tool{{FunctionDeclarations: functions}}, nil
}

func declare(d *agent.Descriptor) (*genai.FunctionDeclaration, error) {
	// The dialect puts a bound that a float64 would change in the description.
	var schema genai.Schema
	if err := json.Unmarshal(d.InputSchema, &schema); err != nil {
		return nil, err
	}
	function := &genai.FunctionDeclaration{Name: d.ToolName, Description: d.Description}
	if len(schema.Properties) > 0 { // Gemini refuses an object without any.
		function.Parameters = &schema
		capitalizeTypes(&schema)
	}
	return function, nil
}

func capitalizeTypes(schema *genai.Schema) {
	schema.Type = genai.Type(strings.ToUpper(string(schema.Type)))
	if schema.Items != nil {
		capitalizeTypes(schema.Items)
	}
	for _, property := range schema.Properties {
		capitalizeTypes(property)
	}
}

// Run runs the function calls of a response's first candidate. The SDK has read
// their numbers as float64, so a call with one of 2^53 or more is refused, and
// the model is told to send it in a string.
//
// Each response of a run needs a number of its own. Running one again, with its
// ResponseID and under its number, repeats no effect. An error is a mistake in
// the configuration or the number.
func Run(ctx context.Context, config Config, number int, response *genai.GenerateContentResponse) (*Turn, error) {
	reply := toolloop.Reply{ID: response.ResponseID}
	if len(response.Candidates) > 0 && response.Candidates[0].Content != nil {
		candidate := response.Candidates[0]
		reply.Finished = candidate.FinishReason == genai.FinishReasonStop
		for _, part := range candidate.Content.Parts {
			if f := part.FunctionCall; f != nil {
				reply.Calls = append(reply.Calls, read(f))
				reply.Finished = reply.Finished && !partial(f)
			}
		}
	}
	return provider.Run(ctx, config, number, reply)
}

func read(f *genai.FunctionCall) Call {
	call := Call{ID: f.ID, Name: f.Name, Arguments: []byte("{}")}
	if len(f.Args) > 0 {
		var refusal *agent.Error
		if call.Arguments, refusal = exact.Arguments(f.Args); refusal != nil {
			call.Result = agent.Refusal(refusal)
		}
	}
	return call
}

// partial reports whether this is a piece of a streamed call, whose Args are not all there is.
func partial(f *genai.FunctionCall) bool {
	return len(f.PartialArgs) > 0 || f.WillContinue != nil && *f.WillContinue
}
