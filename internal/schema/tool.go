package schema

import (
	"encoding/json"

	"github.com/connect-agent/connect-agent/internal/shape"
)

// Tool is a tool with its input schema in some dialect.
type Tool struct {
	Name, Description string
	Input             json.RawMessage
}

// Definition returns the tool in the provider's own form: for OpenAI, that of
// the Responses API. It returns nil if Input is not JSON, which [Check] reports.
func Definition(d shape.Dialect, t Tool) json.RawMessage {
	definition := struct {
		Type           string          `json:"type,omitempty"`
		Name           string          `json:"name"`
		Description    string          `json:"description"`
		MCPInput       json.RawMessage `json:"inputSchema,omitempty"`
		AnthropicInput json.RawMessage `json:"input_schema,omitempty"`
		Parameters     json.RawMessage `json:"parameters,omitempty"`
		Strict         *bool           `json:"strict,omitempty"`
	}{Name: t.Name, Description: t.Description}
	switch d {
	case shape.OpenAI, shape.OpenAIStrict:
		// The Responses API takes a missing flag for true.
		definition.Type, definition.Parameters, definition.Strict = "function", t.Input, new(d == shape.OpenAIStrict)
	case shape.Anthropic:
		definition.AnthropicInput = t.Input
	case shape.AnthropicStrict:
		definition.AnthropicInput, definition.Strict = t.Input, new(true)
	case shape.Gemini:
		// Gemini refuses an object with no properties.
		var root struct{ Properties map[string]json.RawMessage }
		if err := json.Unmarshal(t.Input, &root); err != nil || len(root.Properties) > 0 {
			definition.Parameters = t.Input
		}
	default:
		definition.MCPInput = t.Input
	}
	data, _ := json.Marshal(definition)
	return data
}
