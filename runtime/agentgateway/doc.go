// Package agentgateway lets an agent run in another process than its
// capabilities. [NewHandler] serves agent.v1.GatewayService beside the runtime,
// and [NewClient] returns an [agent.Caller] for it, so that whatever works on a
// local runtime works on a remote one.
package agentgateway

import "github.com/connect-agent/connect-agent/runtime/agent"

// Path is where the service's procedures are, below a surface's [Prefix].
const Path = "/agent.v1.GatewayService/"

// Prefix returns what comes between a base URL and [Path] for a surface: nothing
// for tool loops, and "/cli", "/workflow", "/a2a" or "/mcp-gateway". It reports
// false for a surface that no gateway serves, such as [agent.SurfaceDirect].
func Prefix(surface agent.Surface) (string, bool) {
	prefix, ok := prefixes[surface]
	return prefix, ok
}

var prefixes = map[agent.Surface]string{
	agent.SurfaceTools:    "",
	agent.SurfaceCLI:      "/cli",
	agent.SurfaceWorkflow: "/workflow",
	agent.SurfaceA2A:      "/a2a",
	agent.SurfaceMCP:      "/mcp-gateway",
}
