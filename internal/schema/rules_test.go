package schema_test

import (
	"strings"
	"testing"

	"github.com/connect-agent/connect-agent/internal/schema"
	"github.com/connect-agent/connect-agent/internal/shape"
	"github.com/connect-agent/connect-agent/internal/testpb/guarded"
)

func TestFieldSchemas(t *testing.T) {
	const rule = "(buf.validate.field)"
	for _, test := range []struct {
		field, want string
		required    bool
	}{
		{"\n// Who <it> is.\nstring f = 1", `{"type":"string","description":"Who \u003cit\u003e is."}`, false},
		{"string f = 1 [deprecated = true]", `{"type":"string","description":"Deprecated."}`, false},
		{"string f = 1 [" + rule + ".string.min_len = 2]", `{"type":"string","minLength":2}`, true},
		{"optional string f = 1 [" + rule + ".string.min_len = 2]", `{"type":"string","minLength":2}`, false},
		{
			"string f = 1 [" + rule + " = {ignore: IGNORE_IF_ZERO_VALUE, string: {min_len: 2, max_len: 4}}]",
			`{"type":"string","description":"Unless zero or empty:\nAt least 2 characters.","maxLength":4}`, false,
		},
		{"string f = 1 [" + rule + " = {ignore: IGNORE_ALWAYS, required: true, string: {len: 2}}]", `{"type":"string"}`, false},
		{
			"string f = 1 [" + rule + `.string = {prefix: "a.", suffix: "z"}]`,
			`{"type":"string","description":"Must end with \"z\".","pattern":"^a\\."}`, true,
		},
		{
			"int32 f = 1 [" + rule + ".int32 = {gt: 10, lte: 5}]",
			`{"type":"integer","description":"Must be at most 5 or greater than 10."}`, false,
		},
		{"float f = 1 [" + rule + ".float = {gte: 0, lt: 0.1}]", `{"type":"number","exclusiveMaximum":0.1,"minimum":0}`, false},
		{
			"int64 f = 1 [" + rule + ".int64.lt = 9007199254740993]",
			`{"type":["integer","string"],"description":"Must be less than 9007199254740993.","pattern":"^-?[0-9]+$"}`, false,
		},
		{"E f = 1", `{"type":"string","description":"E_A: The first.","enum":["E_UNSPECIFIED","E_A","E_B"]}`, false},
		{"E f = 1 [" + rule + " = {required: true, enum: {not_in: [1]}}]", `{"type":"string","enum":["E_B"]}`, true},
		{
			"google.protobuf.Duration f = 1 [" + rule + ".duration.lte.seconds = 60]",
			`{"type":"string","description":"Seconds, such as \"1.5s\".\nMust be at most \"60s\"."}`, false,
		},
		{
			"map<string, int32> f = 1 [" + rule + ".map = {min_pairs: 1, keys: {string: {max_len: 3}}, values: {int32: {gt: 0}}}]",
			`{"type":"object","additionalProperties":{"type":"integer","exclusiveMinimum":0},` +
				`"propertyNames":{"type":"string","maxLength":3},"minProperties":1}`, true,
		},
		{
			"int32 f = 1 [" + rule + `.cel = {id: "even", message: "must be even", expression: "this % 2 == 0"}]`,
			`{"type":"integer","description":"Rule: must be even"}`, false,
		},
	} {
		m := compile(t, "message M { "+test.field+"; } enum E { E_UNSPECIFIED = 0;\n// The first.\nE_A = 1; E_B = 2; }")
		got := outlineOf(t, input(t, m, shape.MCP, 0).JSON)
		if string(got.Properties["f"]) != test.want || (got.Required != nil) != test.required {
			t.Errorf("%s\ngot  %s, required %v\nwant %s", test.field, got.Properties["f"], got.Required, test.want)
		}
	}
}

func TestAnUpdateRequiresItsMaskAndNotItsResourcesFields(t *testing.T) {
	got := outlineOf(t, input(t, shapeOf(&guarded.UpdateBook{}), shape.MCP, 0).JSON)
	if book := outlineOf(t, got.Properties["book"]); strings.Join(got.Required, " ") != "book update_mask" || book.Required != nil {
		t.Errorf("the request requires %v, and the book %v", got.Required, book.Required)
	}
	part, err := schema.Part(shapeOf(&guarded.UpdateBook{}), "guarded.v1.Book.Printing", 0)
	check(t, err)
	if outlineOf(t, part.JSON).Required != nil {
		t.Errorf("a part of the book is %s", part.JSON)
	}
}

func TestAnUpdateOffersItsResourcesName(t *testing.T) {
	m := compile(t, `message M { Node node = 1; google.protobuf.FieldMask update_mask = 2; }
		message Node { string name = 1 [(google.api.field_behavior) = OUTPUT_ONLY]; Node left = 2; Node right = 3; }`)
	part, err := schema.Part(m, "t.Node", 0)
	check(t, err)
	for _, s := range []schema.Schema{input(t, m, shape.MCP, 0), input(t, m, shape.Gemini, 0), part} {
		if strings.Count(string(s.JSON), `"name"`) != 1 {
			t.Errorf("%s", s.JSON)
		}
	}
}

func TestSchemasNeverNameWhatAModelCannotSee(t *testing.T) {
	m := compile(t, `message M {
		option (buf.validate.message).cel_expression = "this.a != this.covert";
		option (buf.validate.message).cel_expression = "this.inner.all(i, i.covert_too != '')";
		option (buf.validate.message).cel_expression = "this.a != this.b";
		option (buf.validate.message).oneof = {fields: ["a", "b", "covert"], required: true};
		string a = 1;
		string b = 2;
		string covert = 3 [(agent.v1.field).hidden = true];
		repeated Inner inner = 4;
		string card = 5 [(agent.v1.field).redact = true];
	}
	message Inner { oneof o { string c = 1; string covert_too = 2 [(agent.v1.field).hidden = true]; } }`)
	for _, d := range shape.Dialects() {
		s := input(t, m, d, 0).JSON
		want := "Set at most one of: a, b.\nRule, in CEL: this.a != this.b"
		if strings.Contains(string(s), "covert") || outlineOf(t, s).Description != want {
			t.Errorf("%s: %s", d, s)
		}
	}
	output, err := schema.Output(m, false, 0)
	check(t, err)
	if text := string(output.JSON); strings.Contains(text, "covert") || strings.Contains(text, "card") {
		t.Error(text)
	}
}

func TestAnthropicStrictKeepsAWideRequestsFields(t *testing.T) {
	m := compile(t, "message M {"+lines(40, "optional string f%[1]d = %[1]d;")+lines(30, "bool g%[1]d = 10%[1]d;")+"}")
	if got := outlineOf(t, input(t, m, shape.AnthropicStrict, 0).JSON); len(got.Properties) != 70 || len(got.Required) != 70-24 {
		t.Errorf("got %d properties, %d of them required", len(got.Properties), len(got.Required))
	}
	checkProperties(t, m, 0, 10)
}
