package catalog_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/connect-agent/connect-agent/internal/testproto"
)

// wantProblems checks that err has one line for each want, in order, and that
// each line goes on to a fix.
func wantProblems(t *testing.T, err error, want ...string) {
	t.Helper()
	var lines []string
	if err != nil {
		lines = strings.Split(err.Error(), "\n")
	}
	if len(lines) != len(want) {
		t.Fatalf("got %v\nwant %q", err, want)
	}
	for i, line := range lines {
		if !strings.Contains(line, want[i]) || !strings.Contains(line, "; ") {
			t.Errorf("got %s\nwant %q and a fix", line, want[i])
		}
	}
}

func service(body string) string { return "service S {" + body + "} message M {}" }

func browser(options, fields string) string {
	return strings.Replace(api(options, fields), "{", "{ option (agent.v1.service).browser = true;", 1)
}

func TestChecks(t *testing.T) {
	const (
		unary       = "A(M) returns (M)"
		destructive = "side_effect: SIDE_EFFECT_DESTRUCTIVE risk: RISK_LOW "
		bound       = "string id = 1 [(agent.v1.field).bound = true];"
		hidden      = "string id = 1 [(agent.v1.field).hidden = true, "
		from        = `string id = 1 [(agent.v1.field).from = "actor.id"];`
	)
	// An empty want means that the source is accepted.
	for i, test := range []struct{ source, want string }{
		{api("risk: RISK_LOW", ""), "side_effect is required"},
		{api("side_effect: SIDE_EFFECT_NONE risk: RISK_UNSPECIFIED", ""), "risk is required"},
		{api(read+"expose: [SURFACE_UNSPECIFIED]", ""), "which is no surface"},
		{strings.Replace(api(read+`description: " "`, ""), "/* Does it. */", "", 1), "there is no description"},
		{api(read+`tags: [""]`, ""), "a tag is empty"},
		{api(read+`id: "refund"`, ""), "at least one dot"},
		{api(read+`id: ""`, ""), "not a dotted name"},
		{api(read+`id: "orders..refund"`, ""), "not a dotted name"},
		{api(read+`id: "3d.print"`, ""), "not a dotted name"},
		{api(read+`id: "bestellung.löschen"`, ""), "not a dotted name"},
		{api(read+`tool_name: "orders.refund"`, ""), "not valid for every provider"},
		{api(read+`id: "a.`+strings.Repeat("b", 62)+`"`, ""), ""},
		{api(read+`id: "a.`+strings.Repeat("b", 63)+`"`, ""), "has 65 characters"},
		{api(read+`id: "approvals.resume"`, ""), "is reserved"},
		{api(read+`tool_name: "capabilities_schema"`, ""), "is reserved"},
		{service(rpc(unary, read+`id: "a.b"`) + rpc("B(M) returns (M)", read+`id: "a.b"`)), `id "a.b" is taken by t.S.A (t.proto:3:`},
		{service(rpc(unary, read+`id: "a.b_c"`) + rpc("B(M) returns (M)", read+`id: "a_b.c"`)), `tool name "a_b_c" is taken`},
		{service(rpc("A(stream M) returns (M)", read)), "client or bidirectional stream"},
		{service(rpc("A(stream M) returns (stream M)", read)), "client or bidirectional stream"},
		{service(rpc("A(M) returns (stream M)", read)), ""},
		{strings.Replace(api(write, ""), "}; }", "}; option idempotency_level = NO_SIDE_EFFECTS; }", 1), "contradicts idempotency_level"},

		{api(destructive, ""), ""},
		{api(destructive+"expose: [SURFACE_MCP]", ""), "must state its approval"},
		{api("side_effect: SIDE_EFFECT_READ risk: RISK_CRITICAL expose: [SURFACE_MCP]", ""), "must state its approval"},
		{api(destructive+"expose: [SURFACE_MCP] approval: {required: false}", ""), ""},
		{api(write+`approval: {required: true when: "true"}`, ""), "both required and when"},
		{api(write+`approval: {type: "manager"}`, ""), "neither required nor when"},
		{api(write+`approval: {required: true type: "*"}`, ""), "name one type"},
		{api(write+`approval: {when: ""}`, ""), "the expression is empty"},
		{api(write+`approval: {when: "input.amount > 1"}`, ""), "undefined field 'amount'"},
		{api(write+`deny: {message: "No."}`, ""), "the expression is empty"},
		{api(write+`visible_when: "input.n > 1"`, "int32 n = 1;"), "undeclared reference to 'input'"},

		{api(write+"retry: {max_attempts: 2}", ""), "retry could repeat the effect"},
		{api(write+"retry: {max_attempts: 2} atomic: true", ""), ""},
		{api(read+"retry: {max_attempts: 10}", ""), ""},
		{api(read+"retry: {max_attempts: 11}", ""), "from 2 to 10"},
		{api(read+"retry: {}", ""), "from 2 to 10"},
		{api(read+"atomic: true", ""), "atomic needs an effect"},
		{service(rpc("A(M) returns (stream M)", write+"atomic: true")), "a stream has no one result"},
		{api(read+"rate_limit: {}", ""), "allows no calls"},
		{api(read+"timeout: {}", ""), "timeout is not a positive duration"},
		{api(read+"timeout: {seconds: 99999999999}", ""), "timeout is not a positive duration"},
		{api(read+"rate_limit: {calls: 1 per: {seconds: -1}}", ""), "rate_limit.per is not"},
		{api(read+"retry: {max_attempts: 2 backoff: {}}", ""), "retry.backoff is not"},
		{api(read+"approval: {required: true expires_in: {seconds: 1 nanos: -1}}", ""), "approval.expires_in is not"},

		{api(read+"contextual: true", bound), ""},
		{api(read, bound), "set contextual: true"},
		{api(read+"contextual: true", "message N {"+bound+"} map<string, N> n = 1;"), "only top-level fields"},
		{api(read+"contextual: true", bound+"In parent = 2;"), "only top-level fields"},
		{api(read+"contextual: true", `string id = 1 [(agent.v1.field) = {bound: true from: "actor.id"}];`), "contradicts from"},
		{api(read, hidden+"deprecated = true];"), ""},
		{api(read, hidden+"(google.api.field_behavior) = REQUIRED];"), "required and hidden"},
		{api(read, hidden+"(buf.validate.field).required = true];"), "required and hidden"},
		{api(read, "message N {"+hidden+"(buf.validate.field).string.uuid = true]; } repeated N n = 1;"), "required and hidden"},
		{api(read, "optional "+hidden+"(buf.validate.field).string.uuid = true];"), ""},
		{api(read, hidden+`(agent.v1.field).from = "actor.id", (buf.validate.field).required = true];`), ""},
		{api(read, `int64 id = 1 [(agent.v1.field).from = "actor.id"];`), "the result is string, not int"},
		{api(read, `string id = 1 [(agent.v1.field).from = ""];`), "the expression is empty"},
		{api(read, `string id = 1 [(agent.v1.field) = {from: "actor.id" hidden: false}];`), "always hidden"},
		{api(read, "oneof who {"+from+"string team = 2; }"), "out of the oneof"},
		{api(read, "") + `message OnlyInAny { string id = 1 [(agent.v1.field).from = "actor.name"]; }`, "undefined field 'name'"},

		{browser(write+`expose: [SURFACE_TOOLS] approval: {required: true reason: "Sure?"} timeout: {seconds: 5}`, ""), ""},
		{browser(destructive, ""), "observes the page"},
		{browser(read+"expose: [SURFACE_MCP]", ""), "SURFACE_TOOLS alone"},
		{browser(write+"atomic: true", ""), "atomic has no meaning"},
		{browser(read+"retry: {max_attempts: 2}", ""), "retry has no meaning"},
		{browser(read+"contextual: true", ""), "contextual has no meaning"},
		{browser(read+`visible_when: "true"`, ""), "visible_when has no meaning"},
		{browser(write+`approval: {required: true type: "manager"}`, ""), "approval.type has no meaning"},
		{browser(write+`approval: {when: "'intern' in actor.roles"}`, ""), "cannot depend on actor"},
		{browser(write+`approval: {when: "input.actor == 'actor'"}`, "string actor = 9;"), ""},
		{browser(read, from), "from has no meaning"},
		{strings.Replace(browser(read, ""), "(Out)", "(stream Out)", 1), "cannot stream"},
	} {
		t.Run(fmt.Sprint(i, " ", test.want), func(t *testing.T) {
			t.Parallel()
			_, _, err := load(t, compile(t, test.source), "")
			if test.want == "" {
				wantProblems(t, err)
			} else {
				wantProblems(t, err, test.want)
			}
		})
	}
}

func TestEveryProblemIsReportedOnceWithItsPosition(t *testing.T) {
	_, _, err := load(t, compile(t, `service S {
  rpc A(M) returns (M) {
    option (agent.v1.capability) = {
      id: "a"
      side_effect: SIDE_EFFECT_READ
      deny: {when: "true"}
      deny: {when: "input.missing"}
    };
  }
  // Does B.
  rpc B(stream M) returns (M) {
    option (agent.v1.capability).side_effect = SIDE_EFFECT_READ;
    option (agent.v1.capability).risk = RISK_LOW;
    option (agent.v1.capability).approval.when = "1";
  }
}
message M {
  int32 n = 1 [(agent.v1.field).from = "actor.id"];
}`), "")
	wantProblems(t, err,
		"t.proto:4:5: t.S.A: risk is required",
		"t.proto:4:5: t.S.A: there is no description",
		`t.proto:5:7: t.S.A: id "a"`,
		`t.proto:8:14: t.S.A: deny.when "input.missing"`,
		"t.proto:12:3: t.S.B: a client or bidirectional stream",
		`t.proto:15:5: t.S.B: approval.when "1"`,
		`t.proto:19:16: t.M.n: from "actor.id"`)
}

func TestAnExtensionCannotBeFilled(t *testing.T) {
	_, _, err := load(t, testproto.Set(t, map[string]string{"t.proto": `syntax = "proto2"; import "agent/v1/agent.proto";
		message M { extensions 9; extend M { optional string tenant = 9 [(agent.v1.field).from = "actor.tenant"]; } }`}), "")
	wantProblems(t, err, "cannot fill an extension")
}
