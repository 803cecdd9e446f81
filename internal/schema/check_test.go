package schema_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/connect-agent/connect-agent/internal/schema"
	"github.com/connect-agent/connect-agent/internal/shape"
)

func tools(n int, input string) []schema.Tool {
	list := make([]schema.Tool, n)
	for i := range list {
		list[i] = schema.Tool{Name: fmt.Sprint("tool_", i), Input: json.RawMessage(input)}
	}
	return list
}

func TestCheck(t *testing.T) {
	const (
		optional = `{"type":"object","properties":{"a":{},"b":{},"c":{"items":{"properties":{"d":{}}}}},"required":["c"]}`
		union    = `{"properties":{"a":{"type":["string","null"]},"b":{"anyOf":[{},{}]}},"required":["a","b"]}`
	)
	nested := func(n int) string { return strings.Repeat(`{"properties":{"a":`, n) + "{}" + strings.Repeat("}}", n) }
	for _, test := range []struct {
		dialect shape.Dialect
		tools   []schema.Tool
		want    string
	}{
		{"", tools(1000, optional), ""},
		{shape.OpenAI, tools(128, "{}"), ""},
		{shape.OpenAIStrict, tools(129, "{}"), "openai-strict allows 128 tools in a request, but there are 129 " +
			"(tool_0, tool_1, tool_2, tool_3, tool_4, and 124 more): scope the tools by tag, or use search mode"},
		{shape.Gemini, tools(513, "{}"), "512 tools"},
		{shape.AnthropicStrict, tools(21, "{}"), "or use the dialect anthropic"},
		{shape.AnthropicStrict, tools(8, optional), ""},
		{shape.AnthropicStrict, tools(9, optional), "24 optional parameters in a request, but there are 27"},
		{shape.AnthropicStrict, tools(9, union), "16 parameters with union types"},
		{shape.OpenAIStrict, tools(2, nested(10)), ""},
		{shape.OpenAIStrict, tools(1, nested(11)), "10 levels of nesting in a tool, but there are 11 (tool_0)"},
		{shape.OpenAIStrict, tools(1, `{"$defs":{"e":{"enum":[0`+lines(1000, ",%[1]d")+"]}}}"), "1000 enum values"},
		{shape.OpenAIStrict, tools(1, `{"properties":{"":{}`+lines(5000, `,"%[1]d":{}`)+"}}"), "5000 properties"},
		{shape.OpenAIStrict, tools(1, `{"enum":["`+strings.Repeat("x", 120_001)+`"]}`), "120000 characters"},
		{shape.OpenAIStrict, tools(1, `{"enum":[""`+lines(250, `,"%061[1]d"`)+"]}"), "15000 characters"},
		{shape.MCP, append(tools(1, "{}"), tools(1, "{}")...), "two tools are named tool_0"},
		{shape.MCP, []schema.Tool{{Name: "a.b", Input: []byte("{}")}}, `"a.b" does not match`},
		{shape.MCP, tools(1, "["), "tool_0 is not a JSON object"},
		{"claude", nil, `unknown dialect "claude"`},
	} {
		err := schema.Check(test.dialect, test.tools)
		if (err == nil) != (test.want == "") || err != nil && !strings.Contains(err.Error(), test.want) {
			t.Errorf("%s: got %v, want %q", test.dialect, err, test.want)
		}
	}
}

func TestDefinition(t *testing.T) {
	const in, head = `{"properties":{"a":{}}}`, `"name":"n","description":"d"`
	for d, want := range map[shape.Dialect]string{
		shape.MCP:             `{` + head + `,"inputSchema":` + in + `}`,
		shape.OpenAI:          `{"type":"function",` + head + `,"parameters":` + in + `,"strict":false}`,
		shape.OpenAIStrict:    `{"type":"function",` + head + `,"parameters":` + in + `,"strict":true}`,
		shape.Anthropic:       `{` + head + `,"input_schema":` + in + `}`,
		shape.AnthropicStrict: `{` + head + `,"input_schema":` + in + `,"strict":true}`,
		shape.Gemini:          `{` + head + `,"parameters":` + in + `}`,
	} {
		if got := schema.Definition(d, schema.Tool{Name: "n", Description: "d", Input: []byte(in)}); string(got) != want {
			t.Errorf("%s: got %s, want %s", d, got, want)
		}
	}
	empty := schema.Tool{Name: "n", Description: "d", Input: input(t, compile(t, "message M {}"), shape.Gemini, 0).JSON}
	if got := schema.Definition(shape.Gemini, empty); string(got) != "{"+head+"}" {
		t.Errorf("a Gemini tool without parameters is %s", got)
	}
}
