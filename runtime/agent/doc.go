// Package agent governs the calls that AI agents make to a protobuf API.
//
// A [Runtime] holds the capabilities of annotated services. Each call, from any
// surface, passes its one pipeline: exposure, validation, policies, approval,
// the journal, the deadline, redaction and audit. An agent's side of it is a
// [Caller]; a person's side is a [Reviewer].
//
// The package speaks no protocol and no SQL. Package agentconnect supplies the
// [Backend], agentsql the [Store], and agenthttp serves the result.
package agent
