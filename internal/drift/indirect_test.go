package drift

import (
	"fmt"
	"strings"
	"testing"
)

// These changes alter what reaches a handler without touching the option that says so.

func TestClosingAFieldThatHadToBeSet(t *testing.T) {
	const outputOnly = `(google.api.field_behavior) = OUTPUT_ONLY`
	runPairs(t, service(exposed+"contextual: true")+`message In { %s } message Out {}`, []pairCase{
		{`string f = 1 [(V).required = true];`, `string f = 1 [(F).hidden = true];`, Widening, Widening},
		{`string f = 1 [(V).string.uuid = true];`, `string f = 1 [(V).string.uuid = true, ` + outputOnly + `];`, Widening, Widening},
		{`string f = 1 [(V).string.min_len = 1];`, ``, Widening, Widening},
		{`string f = 1 [(F).bound = true];`, `string f = 1 [(F).hidden = true];`, Widening, Widening},
		{`string f = 1 [(V).string.uuid = true];`, `string f = 1 [(V).string.uuid = true, (F).from = "actor.id"];`, Narrowing, Widening},
		{`int32 f = 1 [(V).int32 = {gte: 0 lte: 100}];`, `int32 f = 1 [(F).hidden = true];`, Narrowing, Widening},
		{`optional string f = 1 [(V).string.uuid = true];`, ``, Narrowing, Widening},
		{`repeated string f = 1 [(V).repeated.items.string.uuid = true];`, ``, Narrowing, Widening},
	})
}

func TestFilledBelowAHiddenField(t *testing.T) {
	const (
		hidden = `Who who = 1 [(F).hidden = true];`
		tenant = `string tenant = 1 [(F).from = "actor.tenant"];`
	)
	in := func(field, who string) string { return `message In {` + field + `} message Who {` + who + `}` }
	runPairs(t, service(exposed)+`%s message Out {}`, []pairCase{
		{in(hidden, tenant), in(hidden, `string tenant = 1;`), Widening, Neutral},
		{in(hidden, tenant), in(hidden, ``), Widening, Neutral},
		{in(hidden, tenant), in(``, tenant), Widening, Neutral},
		{in(hidden, tenant), in(`repeated `+hidden, tenant), Widening, Widening},
		{in(hidden, tenant), in(hidden, strings.Replace(tenant, "actor.tenant", "actor.id", 1)), Widening, Widening},
		{in(hidden, tenant+`option (buf.validate.message).cel_expression = "this.tenant != 'root'";`), in(hidden, tenant), Widening, Narrowing},
		{in(`Who who = 1;`, tenant), in(`Who who = 1 [(google.api.field_behavior) = OUTPUT_ONLY];`, tenant), Widening, Widening},
		{in(`Who who = 1;`, tenant), in(hidden, tenant), Narrowing, Widening},
		{in(hidden, tenant), in(hidden, tenant+`string note = 2;`), Neutral, Neutral},
	})
}

func TestConstantsInRules(t *testing.T) {
	limit := func(n int) string { return fmt.Sprintf(`enum Limit { NONE = 0; MOST = %d; }`, n) }
	for _, frame := range []string{
		service(exposed+`deny: {when: "input.n > Limit.MOST"}`) + messages,
		service(exposed+`approval: {when: "input.n > t.Limit . MOST"}`) + messages,
		service(exposed) + `message In { int64 n = 1 [(V).cel_expression = "this < t.Limit.MOST"]; } message Out {}`,
	} {
		runPairs(t, frame+"%s", []pairCase{{limit(10), limit(1000), Widening, Widening}})
	}
}

func TestUpdates(t *testing.T) {
	// The first capability meets Book as it is declared, where its id is never an input.
	api := func(request, fields, id string) string {
		return fmt.Sprintf(`service A { rpc Get(Out) returns (Book) { option (agent.v1.capability) = {%s}; } }
			%s message Out {} message %s { Book book = 1; %s }
			message Book { string id = 1 [(google.api.field_behavior) = OUTPUT_ONLY %s]; }`,
			exposed, strings.Replace(service(exposed), "(In)", "("+request+")", 1), request, fields, id)
	}
	const (
		mask   = `google.protobuf.FieldMask update_mask = 2;`
		secret = `string note = 3 [(F).hidden = true];`
	)
	runPairs(t, "%s", []pairCase{
		{api("CreateBookRequest", "", ""), api("UpdateBookRequest", "", ""), Widening, Narrowing},
		{api("UpdateBookRequest", mask+"string id = 3;", ""), api("UpdateBookRequest", mask, ""), Widening, Widening},
		{api("UpdateBookRequest", mask, ", (V).string.max_len = 3"), api("UpdateBookRequest", mask, ""), Widening, Narrowing},
		{api("UpdateRequest", mask+secret, ""), api("UpdateBookRequest", mask+secret, ""), Widening, Narrowing},
		{api("UpdateRequest", mask, ""), api("UpdateBookRequest", mask, ""), Neutral, Neutral},
	})
}

func TestDefaults(t *testing.T) {
	with := func(fields string) *Snapshot {
		return take(t, map[string]string{"t.proto": `syntax = "proto2"; package t; import "agent/v1/agent.proto";` +
			service(exposed) + `message Out {} message In {` + fields + `}`})
	}
	for was, now := range map[string]string{
		`enum E { SOME = 1; ALL = 2; } optional E f = 1;`:                             `enum E { ALL = 2; SOME = 1; } optional E f = 1;`,
		`optional bool dry_run = 1 [default = true, (agent.v1.field).hidden = true];`: `optional bool dry_run = 1 [(agent.v1.field).hidden = true];`,
	} {
		if changes := Compare(stored(t, with(was)), with(now)); gravest(changes) != Widening {
			t.Errorf("%s => %s gave\n%s", was, now, Text(changes))
		}
	}
}

// A client that always allows a tool knows it by its name.
func TestTakingAnotherToolsName(t *testing.T) {
	named := func(first, second string) string {
		return service(exposed+`tool_name: "`+first+`"`) + strings.Replace(service(exposed+`tool_name: "`+second+`"`), "S {", "T {", 1)
	}
	runPairs(t, "%s"+messages, []pairCase{{named("look", "drop"), named("see", "look"), Widening, Widening}})
}
