package validate_test

import (
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/connect-agent/connect-agent/internal/codec"
	"github.com/connect-agent/connect-agent/internal/shape"
	"github.com/connect-agent/connect-agent/internal/testpb/guarded"
	"github.com/connect-agent/connect-agent/internal/testpb/kinds"
	"github.com/connect-agent/connect-agent/internal/testproto"
	"github.com/connect-agent/connect-agent/internal/validate"
)

var shapes shape.Set

func shapeOf(msg proto.Message) *shape.Message { return shapes.Of(msg.ProtoReflect().Descriptor()) }

// compile returns the shape of the first message in body.
func compile(t testing.TB, body string) *shape.Message {
	return shapes.Of(testproto.File(t, body).Messages().Get(0))
}

func prepare(t testing.TB, m *shape.Message, text string) (*validate.Validator, proto.Message) {
	t.Helper()
	validator, err := validate.New([]*shape.Message{m})
	if err != nil {
		t.Fatal(err)
	}
	msg := m.Type.New().Interface()
	if err := (protojson.UnmarshalOptions{AllowPartial: true}).Unmarshal([]byte(text), msg); err != nil {
		t.Fatal(err)
	}
	return validator, msg
}

// verdict is "" for no error, the text of a caller's mistake, or "ours: " and the text of any other.
func verdict(err error) string {
	if _, theirs := errors.AsType[*codec.Error](err); theirs {
		return err.Error()
	} else if err != nil {
		return "ours: " + err.Error()
	}
	return ""
}

func TestInput(t *testing.T) {
	required, quoting := shapeOf(&guarded.Required{}), shapeOf(&guarded.Quoting{})
	choice := compile(t, `message M {
		option (buf.validate.message).oneof = {fields: ["c", "mole"]};
		oneof pick {
			option (buf.validate.oneof).required = true;
			string a = 1;
			string b = 2;
			string spy = 3 [(agent.v1.field).hidden = true];
		}
		string c = 4;
		string mole = 5 [(agent.v1.field).hidden = true];
	}`)
	private := compile(t, `message M {
		string pin = 1 [(agent.v1.field).redact = true, (buf.validate.field).cel = {id: "pin.short", expression: "this == '' ? '' : this + ' is bad'"}];
		string page = 2 [(agent.v1.field).bound = true, (buf.validate.field).string.max_len = 1];
		map<string, int32> m = 3 [(buf.validate.field).cel = {id: "lookup", expression: "this.all(k, this[k + '!'] > 0)"}];
		google.protobuf.Any trace = 4 [(agent.v1.field).hidden = true];
	}`)
	behaviors := compile(t, `message M {
		string name = 1 [(google.api.field_behavior) = REQUIRED, (buf.validate.field).required = true];
		oneof to {
			string a = 2 [(google.api.field_behavior) = REQUIRED];
			string b = 3;
		}
	}`)
	for _, c := range []struct {
		m          *shape.Message
		sent, want string
	}{
		{required, `{"name":"a","limit":0,"items":["a"]}`, ""},
		{required, `{}`, "name: value is required; limit: value is required; items: value is required"},
		{behaviors, `{"b":"x"}`, "name: value is required"},
		{behaviors, `{"name":"x"}`, "a: value is required"},
		{shapeOf(&kinds.Proto2{}), `{"header":{"inner":{"part":{}}}}`, "header.inner.part.id: value is required"},
		{shapeOf(&kinds.Batch{}), `{"lines":[{"sku":"a"},{"tags":["a",""]}]}`,
			"id: must be at least 1 characters; lines[1].sku: must be at least 1 characters; lines[1].tags[1]: must be at least 1 characters"},
		{shapeOf(&kinds.Proto3{}), `{"by_name":{"k":{"any_list":[{"@type":"x/guarded.v1.Quoting","tenant":"a","path":"ab","scores":{"s":0}}]}}}`,
			`by_name["k"].any_list[0].scores["s"]: must be greater than 0`},
		{quoting, `{"tenant":"acme","path":"x"}`, "breaks the rule quoting.prefix"},
		{quoting, `{"tenant":"acme","path":"acme"}`, "breaks a rule of this service"},
		{quoting, `{"tenant":"acme","path":"acme/a","low":3,"high":2}`, "low is above 2"},
		{choice, `{}`, "set one of a, b"},
		{choice, `{"a":"","c":"x","mole":"x"}`, "breaks the rule message.oneof"},
		{private, `{"pin":"1234"}`, "pin: breaks the rule pin.short"},
		{private, `{"page":"ab"}`, "a value that the page supplied is not valid"},
		{private, `{"m":{"SECRET":1}}`, `ours: the validation rule "lookup" in t.M could not be evaluated`},
		{private, `{"trace":{"@type":"x/kinds.v1.Batch"}}`, `ours: t.M.trace, which the caller cannot set, is invalid: trace.id: breaks the rule "string.min_len"`},
		{shapeOf(&guarded.Request{}), `{"account":{"internal_note":"SECRET, and far too long"}}`,
			`ours: guarded.v1.Account.internal_note, which the caller cannot set, is invalid: it breaks the rule "string.max_len"`},
	} {
		validator, msg := prepare(t, c.m, c.sent)
		if got := verdict(validator.Input(msg, c.m, codec.Limits{})); got != c.want {
			t.Errorf("%s\ngot  %s\nwant %s", c.sent, got, c.want)
		}
	}
}

func TestOutput(t *testing.T) {
	inputOnly := compile(t, `message M {
		string password = 1 [(google.api.field_behavior) = INPUT_ONLY, (buf.validate.field).string.min_len = 8];
		string name = 2 [(google.api.field_behavior) = REQUIRED];
	}`)
	for _, c := range []struct {
		m          *shape.Message
		sent, want string
	}{
		{inputOnly, `{}`, ""},
		{shapeOf(&guarded.Required{}), `{}`, `ours: invalid guarded.v1.Required: id: breaks the rule "string.min_len"`},
		{shapeOf(&kinds.Proto3{}), `{"by_name":{"SECRET":{"any":{"@type":"x/guarded.v1.Quoting","path":"a","low":1,"scores":{"SECRET":0}}}}}`,
			`ours: invalid kinds.v1.Proto3: by_name[*].any: breaks the rule "quoting.range"; by_name[*].any.scores[*]: breaks the rule "int32.gt"`},
	} {
		validator, msg := prepare(t, c.m, c.sent)
		if got := verdict(validator.Output(msg, c.m)); got != c.want {
			t.Errorf("%s\ngot  %s\nwant %s", c.sent, got, c.want)
		}
	}
}

func TestNewReportsEveryBrokenRule(t *testing.T) {
	_, err := validate.New([]*shape.Message{compile(t, `
		message M { map<string, Inner> inner = 1; }
		message Inner {
			option (buf.validate.message).cel = {id: "fails.when.empty", expression: "1 / this.n > 0"};
			int32 n = 1 [(buf.validate.field).cel = {id: "this.too", expression: "1 / this > 0"}];
			optional string wrong_type = 2 [(buf.validate.field).int32.gt = 0];
			repeated string wrong_syntax = 3 [(buf.validate.field).repeated.items.cel = {id: "x", expression: "this +"}];
			string wrong_pattern = 4 [(buf.validate.field).string.pattern = "("];
		}`)})
	for _, want := range []string{"t.Inner.wrong_type", "t.Inner.wrong_syntax", "t.Inner.wrong_pattern"} {
		if !strings.Contains(fmt.Sprint(err), "the validation rules of "+want) {
			t.Errorf("%s is not reported in: %v", want, err)
		}
	}
	if strings.Contains(fmt.Sprint(err), "t.Inner.n") {
		t.Errorf("a sound rule is reported in: %v", err)
	}
}

func TestManyInvalidItemsTakeLittleMemory(t *testing.T) {
	m := shapeOf(&kinds.Batch{})
	validator, _ := prepare(t, m, `{}`)
	wide := &kinds.Batch_Line{Sku: "a", Tags: make([]string, 300)}
	for name, msg := range map[string]*kinds.Batch{
		"messages":     {Id: "a", Lines: slices.Repeat([]*kinds.Batch_Line{{}}, 350_000)},
		"strings":      {Id: "a", Lines: []*kinds.Batch_Line{{Sku: "a", Tags: make([]string, 350_000)}}},
		"nested lists": {Id: "a", Lines: slices.Repeat([]*kinds.Batch_Line{wide}, 1000)},
	} {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		err := validator.Input(msg, m, codec.Limits{Violations: 5})
		runtime.ReadMemStats(&after)
		refusal, ok := errors.AsType[*codec.Error](err)
		if used := after.TotalAlloc - before.TotalAlloc; !ok || len(refusal.Violations) > 5 || used > 8<<20 {
			t.Errorf("%s: allocated %d bytes for: %.500v", name, used, err)
		}
	}
}

func BenchmarkNew(b *testing.B) {
	var body strings.Builder
	for i := range 6000 {
		fmt.Fprintf(&body, `message M%d {
			string id = 1 [(buf.validate.field).string.uuid = true];
			int64 amount = 2 [(buf.validate.field).int64.gt = %[1]d];
			repeated string tags = 3 [(buf.validate.field).repeated.max_items = 9];
			string note = 4;
			google.protobuf.Timestamp time = 5;
		}`, i)
	}
	messages := testproto.File(b, body.String()).Messages()
	for b.Loop() {
		var set shape.Set
		var roots []*shape.Message
		for i := range messages.Len() {
			roots = append(roots, set.Of(messages.Get(i)))
		}
		if _, err := validate.New(roots); err != nil {
			b.Fatal(err)
		}
	}
}
