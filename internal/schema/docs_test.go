package schema_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/connect-agent/connect-agent/internal/shape"
)

// constructs are the rows of the manual's table: a label, and a field's type and rules.
var constructs = [][3]string{
	{"`bool`", "bool"},
	{"`string`", "string"},
	{"`bytes`", "bytes"},
	{"`int32`", "int32"},
	{"`uint32`", "uint32"},
	{"`int64`", "int64"},
	{"`double`, `float`", "double"},
	{"Enum", "E"},
	{"Message", "Item"},
	{"Recursive message", "Tree"},
	{"`repeated string`", "repeated string"},
	{"`map<string, bool>`", "map<string, bool>"},
	{"`Timestamp`", "google.protobuf.Timestamp"},
	{"`Duration`", "google.protobuf.Duration"},
	{"`FieldMask`", "google.protobuf.FieldMask"},
	{"`Int32Value` and other wrappers", "google.protobuf.Int32Value"},
	{"`Struct`", "google.protobuf.Struct"},
	{"`Value`", "google.protobuf.Value"},
	{"`ListValue`", "google.protobuf.ListValue"},
	{"`Any`", "google.protobuf.Any"},
	{"`Empty`", "google.protobuf.Empty"},
	{"", "int32", "int32.gt = 0"},
	{"", "int64", "int64.lte = 100"},
	{"", "string", "string.max_len = 8"},
	{"", "string", `string.pattern = "^[[:digit:]]+$"`},
	{"", "string", `string.in = "a"`},
	{"", "string", "string.uuid = true"},
	{"", "string", "string.email = true"},
	{"", "repeated string", "repeated.max_items = 5"},
	{"", "repeated string", "repeated.unique = true"},
}

func TestTheManualsTableIsTrue(t *testing.T) {
	var table strings.Builder
	for _, construct := range constructs {
		label, options := construct[0], "(google.api.field_behavior) = REQUIRED"
		if rule := construct[2]; rule != "" {
			label, options = "`"+rule+"`", options+", (buf.validate.field)."+rule
		}
		m := compile(t, "message M { "+construct[1]+" f = 1 ["+options+"]; } enum E { A = 0; B = 1; }"+
			"message Item { string id = 1; } message Tree { Tree next = 1; }")
		cells := map[shape.Dialect]string{}
		for _, d := range shape.Dialects() {
			var field map[string]any
			check(t, json.Unmarshal(outlineOf(t, input(t, m, d, 0).JSON).Properties["f"], &field))
			cells[d] = sketch(field)
		}
		if cells[shape.OpenAI] != cells[shape.MCP] || cells[shape.Anthropic] != cells[shape.MCP] {
			t.Errorf("%s differs between the dialects that share a column: %v", label, cells)
		}
		fmt.Fprintf(&table, "| %s | %s | %s | %s | %s |\n", label,
			cells[shape.MCP], cells[shape.OpenAIStrict], cells[shape.AnthropicStrict], cells[shape.Gemini])
	}
	page, err := os.ReadFile("../../docs/schemas.md")
	check(t, err)
	if !strings.Contains(strings.ReplaceAll(string(page), "\r", ""), "|\n"+table.String()+"\n") {
		t.Errorf("the rows of the table in docs/schemas.md should be:\n%s", &table)
	}
}

// sketch gives a schema in a few words.
func sketch(s map[string]any) string {
	description, _ := s["description"].(string)
	text := strings.NewReplacer("[", "", "]", "", " ", " or ").Replace(fmt.Sprint(s["type"]))
	switch properties, _ := s["properties"].(map[string]any); {
	case s["$ref"] != nil:
		return "`$ref`"
	case strings.HasPrefix(description, "JSON text"):
		return "JSON text"
	case s["type"] == nil:
		return "any"
	case s["items"] != nil:
		text += " of " + sketch(s["items"].(map[string]any))
	case properties != nil:
		var members []string
		for _, name := range slices.Sorted(maps.Keys(properties)) {
			members = append(members, name+": "+sketch(properties[name].(map[string]any)))
		}
		text = "{" + strings.Join(members, "; ") + "}"
	case s["additionalProperties"] != nil:
		text += " of " + sketch(s["additionalProperties"].(map[string]any))
	}
	for _, keyword := range slices.Sorted(maps.Keys(s)) {
		if !slices.Contains([]string{"type", "description", "items", "properties", "required", "additionalProperties"}, keyword) {
			text += fmt.Sprintf(", `%s: %v`", keyword, s[keyword])
		}
	}
	if description != "" {
		text += ", “" + strings.ReplaceAll(description, "\n", " ") + "”"
	}
	return text
}
