package agentmcp

import (
	"encoding/json"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	agentv1 "github.com/connect-agent/connect-agent/gen/agent/v1"
	"github.com/connect-agent/connect-agent/runtime/agent"
)

// tool is a descriptor in MCP's form, encoded once for every list that has it.
type tool struct {
	*mcp.Tool
	json []byte
}

func newTool(d *agent.Descriptor) (*tool, error) {
	reads := d.SideEffect == agentv1.SideEffect_SIDE_EFFECT_NONE || d.SideEffect == agentv1.SideEffect_SIDE_EFFECT_READ
	external := d.SideEffect == agentv1.SideEffect_SIDE_EFFECT_EXTERNAL
	t := &mcp.Tool{
		Name: d.ToolName, Title: d.Title, Description: d.Description, InputSchema: d.InputSchema,
		Annotations: &mcp.ToolAnnotations{
			Title:        d.Title, // Revision 2025-03-26 has the title only here.
			ReadOnlyHint: reads,
			// What has left the system cannot be taken back either.
			DestructiveHint: new(external || d.SideEffect == agentv1.SideEffect_SIDE_EFFECT_DESTRUCTIVE),
			IdempotentHint:  reads || d.Idempotent,
			OpenWorldHint:   &external,
		},
	}
	var err error
	if d.OutputSchema != nil {
		if t.OutputSchema, err = resultSchema(d.OutputSchema); err != nil {
			return nil, err
		}
	}
	data, err := json.Marshal(t)
	return &tool{t, data}, err
}

// statusSchema fits [agent.Result.JSON] of a call that has not completed.
const statusSchema = `{"type":"object","description":"The call has not completed.","required":["status"],` +
	`"properties":{"status":{"enum":["approval-required","failed","cancelled","outcome-unknown"]}}}`

// resultSchema admits the output or a status, since clients check every structured result against it.
func resultSchema(output json.RawMessage) (json.RawMessage, error) {
	var completed map[string]json.RawMessage
	if err := json.Unmarshal(output, &completed); err != nil {
		return nil, err
	}
	// References start from the root, so their definitions must stay there.
	definitions := completed["$defs"]
	delete(completed, "$defs")
	return json.Marshal(struct {
		Type        string          `json:"type"`
		AnyOf       []any           `json:"anyOf"`
		Definitions json.RawMessage `json:"$defs,omitempty"`
	}{"object", []any{completed, json.RawMessage(statusSchema)}, definitions})
}
