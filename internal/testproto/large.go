package testproto

import (
	"fmt"
	"strings"
)

// LargeAPI returns the sources of an API with the given number of capabilities,
// 20 to a file. Each has its own commented and validated messages and a share
// in common ones. One in four is a write with two CEL rules of its own.
func LargeAPI(rpcs int) map[string]string {
	const perFile = 20
	sources := map[string]string{"common.proto": Header + commonSource}
	for first := 0; first < rpcs; first += perFile {
		var service, messages strings.Builder
		for i := first; i < min(first+perFile, rpcs); i++ {
			options := "side_effect: SIDE_EFFECT_READ risk: RISK_LOW"
			if i%4 == 0 {
				options = fmt.Sprintf(writeOptions, 1000+i)
			}
			fmt.Fprintf(&service, rpcSource, i, options)
			fmt.Fprintf(&messages, messagesSource, i)
		}
		sources[fmt.Sprintf("service%d.proto", first)] = fmt.Sprintf(
			"%simport \"common.proto\";\nservice Area%dService {%s}\n%s", Header, first, &service, &messages)
	}
	return sources
}

const commonSource = `
// An amount in one currency.
message Money {
  // An ISO 4217 code.
  string currency = 1 [(buf.validate.field).string.len = 3];
  // In the smallest unit.
  int64 units = 2;
}
// Where an item is in its life.
enum State {
  STATE_UNSPECIFIED = 0;
  // It can still change.
  STATE_OPEN = 1;
  STATE_CLOSED = 2;
}
`

const writeOptions = `side_effect: SIDE_EFFECT_WRITE risk: RISK_HIGH approval: {when: "input.amount.units > %[1]d"}
  deny: {when: "actor.kind == 'automation' && input.limit > %[1]d"}`

const rpcSource = `
  // Does job %[1]d on the items that match, and returns them.
  rpc Job%[1]d(Job%[1]dRequest) returns (Job%[1]dResponse) {
    option (agent.v1.capability) = {%[2]s expose: [SURFACE_MCP, SURFACE_TOOLS]};
  }
`

const messagesSource = `
message Job%[1]dRequest {
  // The item to start from.
  string id = 1 [(buf.validate.field).string.uuid = true];
  // The most items to return.
  int32 limit = 2 [(buf.validate.field).int32 = {gte: 1, lte: 5000}];
  repeated string labels = 3 [(buf.validate.field).repeated.max_items = 10];
  State state = 4;
  Money amount = 5;
  string tenant = 6 [(agent.v1.field).from = "actor.tenant"];
}
message Job%[1]dResponse {
  // The items that matched.
  repeated string ids = 1;
  Money total = 2;
  google.protobuf.Timestamp done_at = 3;
  string card = 4 [(agent.v1.field).redact = true];
}
`
