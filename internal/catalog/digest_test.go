package catalog_test

import (
	"strings"
	"testing"
)

var contract = api(write+`expose: [SURFACE_MCP]`, `
	string id = 1 [(buf.validate.field).string = {min_len: 1, max_len: 9}];
	map<string, Line> lines = 2;
	oneof pay { int64 cents = 3; Kind kind = 4; }
	google.protobuf.Timestamp at = 5;
	string tenant = 6 [(agent.v1.field).from = "actor.tenant"];`) + `
	message Line { repeated Line parts = 1; string card = 2; }
	enum Kind { KIND_UNSPECIFIED = 0; KIND_GIFT = 1; }`

// Digests are stored, so a change here supersedes every open approval.
func TestDigestVectors(t *testing.T) {
	for source, want := range map[string]string{
		api(read, ""): "00ea02b1b5df1c6f00d3c8f831319255c5c551760d1db1f28f61cc8da7f0ccbd",
		contract:      "dfde515d0ec8246cd2c3c7a12bdd289ddf7a5199ba46cd385d122fd964720850",
	} {
		if got := build(t, source)[0].Digest(); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestWhatADigestCovers(t *testing.T) {
	base := build(t, contract)[0].Digest()
	for _, test := range []struct {
		old, new string
		changes  bool
	}{
		{"Does it.", "Does it well.", false},
		{"RISK_LOW", `RISK_HIGH id: "a.b" timeout: {seconds: 1} approval: {required: true}`, false},
		{"card = 2", `card = 2 [(agent.v1.field).description = "A card."]`, false},
		{"repeated Line parts = 1; string card = 2;", "string card = 2; repeated Line parts = 1;", false},
		{"string = {min_len: 1, max_len: 9}", "string.max_len = 9, (buf.validate.field).string.min_len = 1", false},
		{"message Out {}", "message Out {} message Unrelated {}", false},

		{"Refund", "Repay", true},
		{"(Out)", "(stream Out)", true},
		{"SIDE_EFFECT_WRITE", "SIDE_EFFECT_EXTERNAL", true},
		{"RISK_LOW", "RISK_LOW revision: 1", true},
		{"RISK_LOW", "RISK_LOW idempotent: true", true},
		{"RISK_LOW", "RISK_LOW atomic: true", true},
		{"message Out {}", "message Out { bool ok = 1; }", true},
		{"max_len: 9", "max_len: 8", true},
		{"oneof pay {", "oneof pay { option (buf.validate.oneof).required = true;", true},
		{"message Line {", `message Line { option (buf.validate.message).cel = {id: "a" expression: "true"};`, true},
		{"oneof pay { int64 cents = 3;", "optional int64 cents = 3; oneof pay {", true},
		{"int64 cents", "int32 cents", true},
		{"int64 cents", "int64 dollars", true},
		{"card = 2", "card = 3", true},
		{"string card", "optional string card", true},
		{"string card", "repeated string card", true},
		{"map<string,", "map<int32,", true},
		{"Timestamp", "Duration", true},
		{"KIND_GIFT = 1", "KIND_GIFT = 2", true},
		{"actor.tenant", "actor.id", true},
		{"card = 2", "card = 2 [(agent.v1.field).redact = true]", true},
		{"card = 2", "card = 2 [(agent.v1.field).hidden = true]", true},
		{"card = 2", "card = 2 [(google.api.field_behavior) = OUTPUT_ONLY]", true},
	} {
		if !strings.Contains(contract, test.old) {
			t.Fatalf("the contract has no %q", test.old)
		}
		if changed := build(t, strings.Replace(contract, test.old, test.new, 1))[0].Digest() != base; changed != test.changes {
			t.Errorf("%q to %q: changed = %t", test.old, test.new, changed)
		}
	}
}
