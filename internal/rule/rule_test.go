package rule_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/descriptorpb"
	"google.golang.org/protobuf/types/dynamicpb"

	agentv1 "github.com/connect-agent/connect-agent/gen/agent/v1"
	"github.com/connect-agent/connect-agent/internal/rule"
	"github.com/connect-agent/connect-agent/internal/testproto"
)

var ada = &agentv1.Actor{
	Id: "ada", Kind: "user", Tenant: "acme", Roles: []string{"clerk", "lead"},
	Attributes: map[string]string{"level": "3", "huge": "3000000000", "blank": ""},
}

func order(tb testing.TB) protoreflect.MessageDescriptor {
	return testproto.File(tb, `
		enum State { STATE_UNSPECIFIED = 0; STATE_PAID = 1; }
		message Order {
			int64 cents = 1; string note = 2; State state = 3; repeated string items = 4; map<string, string> labels = 5;
			google.protobuf.Timestamp at = 6; google.protobuf.StringValue coupon = 7; google.protobuf.Struct extra = 8;
			double rate = 9; uint32 count = 10; int32 small = 11; bytes raw = 12; bool flag = 13; repeated int32 numbers = 14;
		}`).Messages().ByName("Order")
}

func vars(tb testing.TB, desc protoreflect.MessageDescriptor, text string) *rule.Vars {
	input := dynamicpb.NewMessage(desc)
	if err := prototext.Unmarshal([]byte(text), input); err != nil {
		tb.Fatal(err)
	}
	return &rule.Vars{Input: input, Actor: ada, Surface: agentv1.Surface_SURFACE_MCP}
}

func compile(tb testing.TB, expr string, input protoreflect.MessageDescriptor) *rule.Rule {
	tb.Helper()
	r, err := new(rule.Compiler).Compile(expr, input)
	if err != nil {
		tb.Fatal(err)
	}
	return r
}

func TestEval(t *testing.T) {
	desc := order(t)
	v := vars(t, desc, `cents: 9007199254740993 state: STATE_PAID items: ["a", "B"] at: {seconds: 100} coupon: {value: "x"}
		count: 2 extra: {fields: {key: "rush" value: {bool_value: true}}}`)
	for expr, want := range map[string]bool{
		`input.cents > 9007199254740992`:                           true,
		`input.count >= 2 && input.count <= 2 && input.rate < 0.5`: true,
		`input.count > 2 || input.count < 2 || input.note >= "a"`:  false,
		`input.count > 1`:                                         true,
		`input.state == State.STATE_PAID`:                         true,
		`input.items.exists(i, i.lowerAscii() == "b")`:            true,
		`input.at < timestamp("1970-01-01T00:01:00Z")`:            false,
		`input.coupon == "x"`:                                     true,
		`input.extra.rush`:                                        true,
		`surface == SURFACE_MCP`:                                  true,
		`surface in [SURFACE_CLI, SURFACE_TOOLS]`:                 false,
		`"lead" in actor.roles && actor.kind != "automation"`:     true,
		`actor.attributes[?"region"].orValue("none") == "europe"`: false,
	} {
		if got, err := compile(t, expr, desc).Eval(t.Context(), v, 0); got != want || err != nil {
			t.Errorf("%s = %t, %v; want %t", expr, got, err, want)
		}
	}
}

func TestMistakesFailToCompile(t *testing.T) {
	desc := order(t)
	for expr, want := range map[string]string{
		` `:                                 "the expression is empty",
		`input.cent > 1`:                    "undefined field 'cent' at column 6",
		`input.cents > "1"`:                 "no matching overload",
		`input.cents`:                       "the result is int, not bool",
		`input.cents >`:                     "Syntax error",
		`surface == SURFACE_MPC`:            "undeclared reference to 'SURFACE_MPC' at column 12",
		`surface == "mcp"`:                  "no matching overload",
		`actor.kind == "robot"`:             `never "robot"`,
		`"User" != actor.kind`:              `never "User"`,
		`actor.kind in ["user", "agent"]`:   `never "agent"`,
		`input.note.matches("(")`:           "invalid matches argument",
		`input.at > timestamp("yesterday")`: "invalid timestamp argument",
	} {
		_, err := new(rule.Compiler).Compile(expr, desc)
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "\n") {
			t.Errorf("%s: got %v, want one line with %q", expr, err, want)
		}
	}
	if _, err := new(rule.Compiler).Compile(`input.cents > 1`, nil); err == nil {
		t.Error("a rule without an input could read one")
	}
}

func TestFailuresHoldNoValues(t *testing.T) {
	desc := order(t)
	v := vars(t, desc, `note: "s3cret(" cents: 7331 rate: nan extra: {fields: {key: "k" value: {string_value: "s3cret"}}}`)
	for expr, want := range map[string]string{
		`input.labels[input.note] == ""`:   "no such key at column",
		`input.items[input.cents] == ""`:   "index out of bounds",
		`int(input.note) > 1`:              "type conversion error",
		`"a".matches(input.note)`:          "evaluation failed",
		`timestamp(input.note) > input.at`: "at column 10",
		`input.extra.k`:                    "not a bool",
		`input.rate > 500.0`:               "NaN cannot be ordered",
		`500 <= input.rate * 2.0`:          "NaN cannot be ordered",
		`input.extra.k < 5`:                "no such overload",
	} {
		_, err := compile(t, expr, desc).Eval(t.Context(), v, 0)
		if text := fmt.Sprint(err); !strings.Contains(text, want) || strings.Contains(text, "s3cret") || strings.Contains(text, "7331") {
			t.Errorf("%s: got %v, want %q and no value", expr, err, want)
		}
	}
}

func TestEvalIsBounded(t *testing.T) {
	desc := order(t)
	v := vars(t, desc, strings.Repeat(`items: "a" `, 2000))
	linear := compile(t, `input.items.all(i, i == "a")`, desc)
	for _, limit := range []uint64{0, 100, 0} {
		if holds, err := linear.Eval(t.Context(), v, limit); holds != (limit == 0) || (err == nil) != holds {
			t.Errorf("limit %d: got %t, %v", limit, holds, err)
		}
	}
	cubic := compile(t, `input.items.all(a, input.items.all(b, input.items.all(c, a == c)))`, desc)
	if _, err := cubic.Eval(t.Context(), v, 0); !strings.Contains(fmt.Sprint(err), "cost limit of 1000000") {
		t.Errorf("got %v, want the cost limit", err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := cubic.Eval(ctx, v, 1<<50); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v, want the context's error", err)
	}
}

func TestFill(t *testing.T) {
	desc := order(t)
	for _, test := range []struct{ field, expr, want, fails string }{
		{field: "note", expr: `actor.tenant + "/" + actor.id`, want: `note: "acme/ada"`},
		{field: "items", expr: `actor.roles`, want: `items: ["clerk", "lead"]`},
		{field: "labels", expr: `{"by": actor.id}`, want: `labels: {key: "by" value: "ada"}`},
		{field: "coupon", expr: `actor.id`, want: `coupon: {value: "ada"}`},
		{field: "cents", expr: `int(actor.attributes.huge)`, want: `cents: 3000000000`},
		{field: "count", expr: `uint(actor.attributes.level)`, want: `count: 3`},
		{field: "state", expr: `1`, want: `state: STATE_PAID`},
		{field: "raw", expr: `bytes(actor.id)`, want: `raw: "ada"`},
		{field: "flag", expr: `"lead" in actor.roles`, want: `flag: true`},

		{field: "note", expr: `actor.attributes.blank`, fails: "is empty"},
		{field: "coupon", expr: `actor.attributes.blank`, fails: "is empty"},
		{field: "items", expr: `actor.roles.filter(r, r == "admin")`, fails: "is empty"},
		{field: "items", expr: `[actor.attributes.blank]`, fails: "is empty"},
		{field: "labels", expr: `{"tenant": actor.attributes.blank}`, fails: "is empty"},
		{field: "labels", expr: `{actor.attributes.blank: "x"}`, fails: "is empty"},
		{field: "note", expr: `"tenants/" + actor.attributes.blank + "/books"`, fails: "is empty"},
		{field: "items", expr: `["a", actor.attributes.blank].map(r, "roles/" + r)`, fails: "is empty"},
		{field: "note", expr: `"tenants/" + actor.attributes.missing`, fails: "no such key"},
		{field: "flag", expr: `"admin" in actor.roles`, fails: "is empty"},
		{field: "note", expr: `actor.attributes.missing`, fails: "no such key"},
		{field: "small", expr: `int(actor.attributes.huge)`, fails: "does not fit"},
		{field: "numbers", expr: `[int(actor.attributes.huge)]`, fails: "does not fit"},
		{field: "state", expr: `7`, fails: "does not fit"},
		{field: "note", expr: `dyn(actor.roles)`, fails: "does not fit"},
		{field: "cents", expr: `actor.id`, fails: "the result is string, not int"},
		{field: "items", expr: `actor.id`, fails: "not list(string)"},
		{field: "note", expr: `input.note`, fails: "undeclared reference to 'input'"},
		{field: "at", expr: `timestamp(0)`, fails: "only a scalar"},
	} {
		field, got := desc.Fields().ByName(protoreflect.Name(test.field)), dynamicpb.NewMessage(desc)
		fill, err := rule.CompileFill(test.expr, got.Type(), field)
		if err == nil {
			var value protoreflect.Value
			if value, err = fill.Eval(ada); err == nil {
				got.Set(field, value)
			}
		}
		if (err == nil) != (test.fails == "") || !strings.Contains(fmt.Sprint(err), test.fails) || !proto.Equal(got, vars(t, desc, test.want).Input) {
			t.Errorf("%+v: got {%v}, %v", test, got, err)
		}
	}
}

// What a rule cannot read in an Any must fail it, even where it asks whether a field is there.
func TestRulesReadIntoAny(t *testing.T) {
	file := testproto.File(t, `message Job { google.protobuf.Any step = 1; repeated google.protobuf.Any steps = 2; }
		message Loaded { int64 seconds = 1; }`)
	desc := file.Messages().ByName("Job")
	for _, expr := range []string{`Loaded{seconds: 1} in input.steps`, `input.steps != [Loaded{}]`} {
		if _, err := new(rule.Compiler).Compile(expr, desc); !strings.Contains(fmt.Sprint(err), "use exists") {
			t.Errorf("%s: got %v", expr, err)
		}
	}
	lacking := vars(t, desc, `step {type_url: "x/agent.v1.Actor"}`)
	if holds, err := compile(t, `!(type(input.step) == Loaded && input.step.seconds > 7)`, desc).Eval(t.Context(), lacking, 0); !holds {
		t.Errorf("a field that the type lacks: %v", err)
	}
	for packed, readable := range map[string]bool{
		`type_url: "x/google.protobuf.compiler.Version"`:    false,
		`type_url: "x/agent.v1.Actor" value: "\x0a\x03eve"`: true,
		`type_url: "x/t.Loaded" value: "\x08\x01"`:          false,
		``: false,
	} {
		v := vars(t, desc, "step {"+packed+"} steps {"+packed+"}")
		for _, expr := range []string{
			`input.step.id == "eve"`, `has(input.step.id)`, `input.step.?id.orValue("") == "eve"`,
			`type(input.step) == agent.v1.Actor`, `input.steps.exists(s, has(s.id))`,
			`input.steps.exists(s, type(s) == agent.v1.Actor)`, `input.step == agent.v1.Actor{id: "eve"}`,
		} {
			if holds, err := compile(t, expr, desc).Eval(t.Context(), v, 0); holds != readable || (err == nil) != readable {
				t.Errorf("%s on {%s}: got %t, %v", expr, packed, holds, err)
			}
		}
	}
}

func BenchmarkEval(b *testing.B) {
	input := &descriptorpb.FieldDescriptorProto{Number: new(int32(64900))}
	v := &rule.Vars{Input: input, Actor: ada}
	for _, expr := range []string{`input.number > 50000`, `"lead" in actor.roles`, `actor.roles.exists(r, r == "lead")`} {
		b.Run(expr, func(b *testing.B) {
			r := compile(b, expr, input.ProtoReflect().Descriptor())
			b.ReportAllocs()
			for b.Loop() {
				if holds, err := r.Eval(b.Context(), v, 0); !holds {
					b.Fatal(err)
				}
			}
		})
	}
}

func TestCostLimitHoldsForAnyActor(t *testing.T) {
	r := compile(t, `"admin" in actor.roles`, order(t))
	for roles, exceeds := range map[int]bool{1: false, 1024: false, 5000: true} {
		_, err := r.Eval(t.Context(), &rule.Vars{Actor: &agentv1.Actor{Roles: make([]string, roles)}}, 2000)
		if got := strings.Contains(fmt.Sprint(err), "cost limit of 2000"); got != exceeds {
			t.Errorf("%d roles: got %v", roles, err)
		}
	}
}
