package agentconsole_test

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/connect-agent/connect-agent/internal/fixture"
	"github.com/connect-agent/connect-agent/internal/testproto"
	"github.com/connect-agent/connect-agent/runtime/agent"
	"github.com/connect-agent/connect-agent/runtime/agenttest"
)

const shipProto = `service Ship {
  rpc Send(Parcel) returns (google.protobuf.Empty) { option (agent.v1.capability) = {
    id: "ship.send" description: "Send." side_effect: SIDE_EFFECT_WRITE risk: RISK_LOW revision: %d
    expose: [SURFACE_MCP] approval: {required: true type: "manager"} }; }
}
enum Speed { SPEED_UNSPECIFIED = 0; SPEED_FAST = 1; }
message Parcel {
  string note = 1;
  bool insured = 2;
  optional bool signed = 3;
  optional int64 grams = 4;
  Speed speed = 5;
  repeated string tags = 6;
  map<string, Stop> stops = 7;
  repeated Stop route = 8;
  google.protobuf.Struct extra = 9;
  google.protobuf.Any any = 10;
  string pin = 11 [debug_redact = true];
  string card = 12 [(agent.v1.field).redact = true];
  string owner = 13 [(agent.v1.field).from = "actor.id"];
}
message Stop { string city = 1; }`

func shipping(t *testing.T, revision int, store agent.Store) *agenttest.Kit {
	t.Helper()
	service := testproto.File(t, fmt.Sprintf(shipProto, revision)).Services().Get(0)
	return agenttest.New(t, agent.Config{Services: []agent.Service{{Descriptor: service}}, Store: store})
}

func review(t *testing.T, kit *agenttest.Kit, arguments string) *page {
	t.Helper()
	result := kit.Call(fixture.Alice, agent.SurfaceMCP, "ship.send", arguments)
	if result.Approval == nil {
		t.Fatalf("no approval: %.500s", result.JSON())
	}
	return signedIn(t, kit.Runtime, managerToken).get(result.Approval.URL)
}

func TestEveryKindOfValueIsLabelled(t *testing.T) {
	kit := shipping(t, 1, nil)
	review(t, kit, `{"signed":false}`).is(200,
		"Note empty text Insured false Signed false Speed SPEED_UNSPECIFIED Tags empty list Stops empty Route empty list",
		"Pin empty text", "Owner set by the server alice", "Not set: Grams, Extra, Any")
	shown := review(t, kit, `{"note":"[redacted]","grams":"9007199254740993","tags":["a",""],"stops":{"":{"city":"Oslo"}},"route":[{"city":"Rome"}],
		"extra":{"owner":"true","v":[true,null,{}]},"any":{"@type":"type.googleapis.com/google.protobuf.Duration","value":"3s"},"pin":"PIN-1234","card":"4111"}`)
	shown.lacks("PIN-1234").is(200, "Note [redacted]", "Grams 9007199254740993", "Tags 1 a 2 empty text", "Stops City Oslo", "Route 1 City Rome",
		"Extra owner true v 1 true 2 null 3 empty", "google.protobuf.Duration value 3s", "Pin a secret, not shown", "Card 4111", "Not set: Signed")
	for _, want := range []string{`"text"><bdi dir="ltr">true<`, `"literal">true<`, `"literal">9007199254740993<`} {
		if !strings.Contains(shown.body, want) {
			t.Errorf("text is not told from other values: no %s", want)
		}
	}
}

func TestWhatACallerWroteStaysTextOnEveryPage(t *testing.T) {
	const hostile = "\"'><img src=x>&lt;\u202eabc\u200b"
	bank := fixture.New(t, func(c *agent.Config) {
		c.Policies = []agent.Policy{{Name: "quote", Gate: func(context.Context, agent.Request) (*agent.Demand, error) {
			return &agent.Demand{Reason: hostile}, nil
		}}}
	})
	actor := fixture.Alice
	actor.ID = hostile
	quoted, _ := json.Marshal(hostile)
	result := bank.Runtime.As(actor).Invoke(t.Context(), agent.SurfaceMCP, agent.Call{
		Capability: "bank.transfer", Arguments: fmt.Appendf(nil, `{"to":%s,"amount_cents":1}`, quoted), ID: hostile, CorrelationID: hostile,
	})
	b := signedIn(t, bank.Runtime, "operator-token")
	for _, shown := range []*page{
		b.get("/approvals"), b.get("/approvals/history"), b.get("/approvals/audit"), b.get(result.Approval.URL),
		review(t, shipping(t, 1, nil), fmt.Sprintf(`{"stops":{%[1]s:{}},"extra":{%[1]s:[%[1]s]}}`, quoted)),
	} {
		shown.is(200, `"'><img src=x>&lt; ⟦U+202E⟧ abc ⟦U+200B⟧`).lacks("<img src=x", "\u202e", "\u200b")
	}
}

func TestALargeInputIsShownWhole(t *testing.T) {
	note := strings.Repeat("x", 1<<20) + "end"
	shown := review(t, shipping(t, 1, nil), `{"note":"`+note+`","tags":[`+strings.Repeat(`"item",`, 12_000)+`"last"],"stops":{"a":{"city":"Oslo"}}}`)
	shown.is(200, note, "9000 item", `"item","last" Stops The rest, as JSON "a":{"city":"Oslo"} Route empty list`, "Owner set by the server alice")
	if items := strings.Count(shown.body, "item"); items != 12_000 {
		t.Errorf("%d items are shown", items)
	}
}

func TestAChangedCallCanOnlyBeRejected(t *testing.T) {
	store := fixture.New(t).Store
	path := review(t, shipping(t, 1, store), `{"note":"hello"}`).address.Path
	form := signedIn(t, shipping(t, 2, store).Runtime, managerToken).get(path).is(200, "cannot be approved", "hello").lacks(`value="approve"`)
	form.submit(path, "decision", "approve").is(409)

	gone := signedIn(t, fixture.New(t, func(c *agent.Config) { c.Store = store }).Runtime, managerToken)
	gone.get("/approvals").is(200, "ship.send").follow(`class="row"`).is(200, "can no longer be read").lacks(`value="approve"`).
		submit(path, "decision", "reject").is(200, "Rejected by mia")
}
