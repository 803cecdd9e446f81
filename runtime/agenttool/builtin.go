package agenttool

import (
	"encoding/json"
	"strings"
	"sync"

	"github.com/invopop/jsonschema"

	agentv1 "github.com/connect-agent/connect-agent/gen/agent/v1"
	"github.com/connect-agent/connect-agent/internal/shape"
	"github.com/connect-agent/connect-agent/runtime/agent"
)

// A builtin is a tool that no proto defines. Its parameters give both its schema and its parser.
type builtin struct {
	title, description string
	// runs is set if the tool can run any capability, and so must be taken for the worst.
	runs, idempotent bool
	parameters       []parameter
}

type parameter struct {
	name        string
	kind        kind
	optional    bool
	description string
}

// A kind is named by its JSON Schema type.
type kind string

const (
	text   kind = "string"
	count  kind = "integer"
	object kind = "object"
)

var builtins = map[string]builtin{
	ResumeTool: {
		title: "Resume an approved call",
		description: "Run a call that returned the status approval-required, once a person has approved it. " +
			"It runs once, exactly as it was requested. This tool approves nothing: until a person decides, it says that the call still waits.",
		runs: true, idempotent: true,
		parameters: []parameter{{"approval_id", text, false, "The approval_id of that result."}},
	},
	SchemaTool: {
		title:       "Get the schema of a part",
		description: "Get the JSON Schema of a part that a tool's input schema names but leaves open.",
		parameters: []parameter{
			{"name", text, true, "The name of the tool."},
			{"part", text, false, "The name of the part, as the schema gives it."},
		},
	},
	SearchTool: {
		title: "Search capabilities",
		description: "Find what you can do here. Returns the capabilities that best match some keywords. " +
			"Read one's arguments with " + DescribeTool + ", then run it with " + CallTool + ".",
		parameters: []parameter{
			{"query", text, true, "Keywords for the action and its object, such as \"cancel order\". Without any, all are listed."},
			{"limit", count, true, "How many to return: 10 by default, and at most 50."},
			{"offset", count, true, "How many to skip, from next_offset."},
		},
	},
	DescribeTool: {
		title:       "Describe a capability",
		description: "Get the whole description of a capability, and the JSON Schema of its arguments.",
		parameters: []parameter{
			{"name", text, false, "A name from " + SearchTool + "."},
			{"part", text, true, "A part that the schema names but leaves open, to get the schema of that part."},
		},
	},
	CallTool: {
		title:       "Call a capability",
		description: "Run a capability. Read its arguments with " + DescribeTool + " first.",
		runs:        true,
		parameters: []parameter{
			{"name", text, false, "A name from " + SearchTool + "."},
			{"arguments", object, true, "The arguments, as a JSON object that fits the capability's input_schema."},
		},
	},
}

// descriptors holds the built-in tools by dialect and name.
var descriptors = sync.OnceValue(func() map[agent.Dialect]map[string]*agent.Descriptor {
	all := map[agent.Dialect]map[string]*agent.Descriptor{}
	for _, dialect := range shape.Dialects() {
		all[dialect] = map[string]*agent.Descriptor{}
		for name, tool := range builtins {
			d := &agent.Descriptor{
				ID: strings.Replace(name, "_", ".", 1), ToolName: name, Title: tool.title, Description: tool.description,
				SideEffect: agentv1.SideEffect_SIDE_EFFECT_NONE, Risk: agentv1.Risk_RISK_LOW,
				Idempotent: tool.idempotent, InputSchema: tool.schema(dialect),
			}
			if tool.runs {
				d.SideEffect, d.Risk = agentv1.SideEffect_SIDE_EFFECT_EXTERNAL, agentv1.Risk_RISK_HIGH
			}
			all[dialect][name] = d
		}
	}
	return all
})

func (t builtin) schema(dialect agent.Dialect) json.RawMessage {
	root := &jsonschema.Schema{Type: string(object), Properties: jsonschema.NewProperties()}
	if dialect != agent.DialectGemini {
		root.AdditionalProperties = jsonschema.FalseSchema
	}
	for _, p := range t.parameters {
		s := &jsonschema.Schema{Type: string(p.kind), Description: p.description}
		if p.kind == object && dialect.Closed() {
			s.Type, s.Description = string(text), p.description+" Write it in a string."
		}
		nullable := p.optional && dialect == agent.DialectOpenAIStrict
		if nullable {
			s.Type, s.Extras = "", map[string]any{"type": []string{s.Type, "null"}}
		}
		if nullable || !p.optional {
			root.Required = append(root.Required, p.name)
		}
		root.Properties.Set(p.name, s)
	}
	data, _ := json.Marshal(root) // Strings and lists of them always encode.
	return data
}
