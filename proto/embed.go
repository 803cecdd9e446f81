// Package proto holds the source of the options file, for tools that copy it
// into a project.
package proto

import _ "embed"

// Agent is the text of agent/v1/agent.proto.
//
//go:embed agent/v1/agent.proto
var Agent []byte
