package codegen

import (
	"encoding/json"
	"fmt"
	"io"

	"github.com/connect-agent/connect-agent/internal/catalog"
	"github.com/connect-agent/connect-agent/internal/schema"
	"github.com/connect-agent/connect-agent/internal/shape"
)

// descriptor describes a capability to tools that do not read protobuf.
type descriptor struct {
	ID              string          `json:"id"`
	ToolName        string          `json:"tool_name"`
	Title           string          `json:"title"`
	Description     string          `json:"description"`
	Method          string          `json:"method"`
	ServerStreaming bool            `json:"server_streaming,omitempty"`
	Browser         bool            `json:"browser,omitempty"`
	Contextual      bool            `json:"contextual,omitempty"`
	SideEffect      string          `json:"side_effect"`
	Risk            string          `json:"risk"`
	Expose          []string        `json:"expose"`
	Tags            []string        `json:"tags"`
	MayNeedApproval bool            `json:"may_need_approval"`
	Digest          string          `json:"digest"`
	InputSchema     json.RawMessage `json:"input_schema"`
	OutputSchema    json.RawMessage `json:"output_schema"`
}

func writeJSON(w io.Writer, u unit) error {
	var file struct {
		Source       string       `json:"source"`
		Capabilities []descriptor `json:"capabilities"`
	}
	file.Source = u.file.Desc.Path()
	for _, b := range u.bindings {
		d, err := describe(b.Capability)
		if err != nil {
			return fmt.Errorf("%s: %s: %w", file.Source, b.Method.FullName(), err)
		}
		file.Capabilities = append(file.Capabilities, d)
	}
	encoder := json.NewEncoder(w)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	return encoder.Encode(file)
}

func describe(c *catalog.Capability) (descriptor, error) {
	input, err := schema.Input(c.Input, shape.MCP, 0)
	if err != nil {
		return descriptor{}, err
	}
	output, err := schema.Output(c.Output, c.Method.IsStreamingServer(), 0)
	if err != nil {
		return descriptor{}, err
	}
	o, expose := c.Options, []string{}
	for _, surface := range o.GetExpose() {
		expose = append(expose, surface.String())
	}
	return descriptor{
		ID:              o.GetId(),
		ToolName:        o.GetToolName(),
		Title:           o.GetTitle(),
		Description:     o.GetDescription(),
		Method:          string(c.Method.FullName()),
		ServerStreaming: c.Method.IsStreamingServer(),
		Browser:         c.Browser,
		Contextual:      o.GetContextual(),
		SideEffect:      o.GetSideEffect().String(),
		Risk:            o.GetRisk().String(),
		Expose:          expose,
		Tags:            append([]string{}, o.GetTags()...),
		MayNeedApproval: c.Gated(),
		Digest:          c.Digest(),
		InputSchema:     input.JSON,
		OutputSchema:    output.JSON,
	}, nil
}
