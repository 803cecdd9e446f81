// Package agentmcp serves a runtime's capabilities as MCP tools, over HTTP and
// over standard input and output, in the revisions 2025-03-26 to 2026-07-28.
//
// Each actor is listed its own tools. HTTP is stateless in every revision, so any
// replica can answer any request.
package agentmcp

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/connect-agent/connect-agent/runtime/agent"
)

// Config describes an MCP server. [ServeStdio] ignores what is marked as HTTP's.
type Config struct {
	// Authenticate is required for HTTP. Its error is answered with 401, unless it
	// is an [*agent.Error] with [agent.CodeForbidden] (403, insufficient_scope) or
	// [agent.CodeUnavailable] (503).
	Authenticate agent.Authenticator

	// Name and Version identify the server to clients. The defaults are "connect-agent" and "1".
	Name, Version string
	// Instructions tell a model what the tools are for as a whole.
	Instructions string

	// Scope conceals every capability outside it. Each of its ids and tags must match one.
	Scope agent.Scope
	// Search offers three tools that find, describe and call capabilities, in place of one for each.
	Search bool
	// OutputSchemas declares the result of each tool.
	OutputSchemas bool
	// ApprovalWait is how long a call waits for a decision once its user has opened
	// the console. The default is 45 seconds, since clients tend to give up at 60.
	ApprovalWait time.Duration

	// Resource is the URL at which HTTP clients reach the server, such as
	// "https://api.example.com/mcp". Set it behind a proxy, and for OAuth.
	Resource string
	// AuthorizationServers are the OAuth issuers whose tokens Authenticate accepts.
	// With them the handler also answers at [Config.MetadataPath].
	AuthorizationServers []string
	// OAuthScopes are the scopes that a client should ask them for.
	OAuthScopes []string
	// AllowedOrigins are the web origins, beside that of Resource, whose pages may
	// call the server over HTTP, such as "https://app.example.com".
	AllowedOrigins []string
	// AllowedHosts are the host names, beside that of Resource, under which a proxy
	// on the same machine passes HTTP requests on to a loopback address.
	AllowedHosts []string
}

func (c *Config) setDefaults(rt *agent.Runtime) error {
	if rt == nil {
		return errors.New("the runtime is nil")
	}
	c.Name, c.Version = cmp.Or(c.Name, "connect-agent"), cmp.Or(c.Version, "1")
	c.ApprovalWait = cmp.Or(c.ApprovalWait, 45*time.Second)
	var problems []error
	if c.ApprovalWait < 0 {
		problems = append(problems, errors.New("Config.ApprovalWait is negative; zero takes the default"))
	}
	var ids, tags []string
	for _, capability := range rt.Capabilities() {
		if o := capability.Options; slices.Contains(o.GetExpose(), agent.SurfaceMCP) {
			ids, tags = append(ids, o.GetId(), o.GetToolName()), append(tags, o.GetTags()...)
		}
	}
	check := func(what string, wanted, known []string) {
		for _, name := range wanted {
			if !slices.Contains(known, name) {
				problems = append(problems, fmt.Errorf("Config.Scope: the %s %q selects no capability that is exposed to MCP", what, name))
			}
		}
	}
	check("id", c.Scope.IDs, ids)
	check("tag", c.Scope.Tags, tags)
	return errors.Join(problems...)
}

// envelopeBytes is the room that a request has beside its arguments.
const envelopeBytes = 64 << 10

func requestLimit(rt *agent.Runtime) int { return rt.Limits().RequestBytes + envelopeBytes }
