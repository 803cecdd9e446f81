// Package agenttool turns an actor's capabilities into the tools of a model, and
// runs the calls that the model makes. The MCP server and the model SDK adapters
// are built on it, and so can a loop of your own be.
package agenttool

import (
	"cmp"
	"context"
	"slices"

	"github.com/connect-agent/connect-agent/internal/schema"
	"github.com/connect-agent/connect-agent/runtime/agent"
)

// The names of the built-in tools. No capability can take one.
const (
	// ResumeTool runs an approved call. It is listed where something can need approval.
	ResumeTool = "approvals_resume"
	// SchemaTool describes a part that an input schema left open. It is listed where one did.
	SchemaTool = schema.PartTool
	// SearchTool, DescribeTool and CallTool stand in for all capabilities in search mode.
	SearchTool   = "capabilities_search"
	DescribeTool = "capabilities_describe"
	CallTool     = "capabilities_call"
)

// Box is one actor's tools on one surface. It holds no state, so it costs nothing
// to make one for each request, and it is safe for concurrent use.
type Box struct {
	Caller  agent.Caller
	Surface agent.Surface
	// Dialect is that of the schemas and of the arguments. The default is [agent.DialectMCP].
	Dialect agent.Dialect
	// Scope conceals every capability outside it, in lists, calls and resumes.
	Scope agent.Scope
	// Search offers three tools that find, describe and call capabilities, in place of one for each.
	Search bool
	// OutputSchemas adds the schema of each capability's output to its description.
	OutputSchemas bool
}

// List returns the tools to offer the model: the capabilities that the actor can
// see, less the contextual ones, and then the built-in tools that they need. The
// error is an [*agent.Error], or names the provider's limit that the tools pass.
// The descriptors are shared: do not modify one.
func (b Box) List(ctx context.Context) ([]*agent.Descriptor, error) {
	query := agent.Query{Scope: b.Scope, Dialect: b.Dialect, Schemas: b.schemas()}
	if b.Search {
		query.Schemas = agent.NoSchemas
	}
	tools, err := b.describe(ctx, query)
	if err != nil {
		return nil, err
	}
	gated := slices.ContainsFunc(tools, func(d *agent.Descriptor) bool { return d.MayNeedApproval })
	collapsed := slices.ContainsFunc(tools, func(d *agent.Descriptor) bool { return len(d.Collapsed) > 0 })
	dialect := cmp.Or(b.Dialect, agent.DialectMCP)
	builtin := descriptors()[dialect]
	switch {
	case b.Search:
		tools = []*agent.Descriptor{builtin[SearchTool], builtin[DescribeTool], builtin[CallTool]}
	case collapsed:
		tools = append(tools, builtin[SchemaTool])
	}
	if gated {
		tools = append(tools, builtin[ResumeTool])
	}
	if err := checkLimits(dialect, tools); err != nil {
		return nil, err
	}
	return tools, nil
}

// Call runs the tool that call.Capability names, a built-in one included. The
// box's dialect and scope replace those of the call.
func (b Box) Call(ctx context.Context, call agent.Call) agent.Result {
	call.Dialect, call.Scope = b.Dialect, b.Scope
	if !b.Builtin(call.Capability) {
		return b.Caller.Invoke(ctx, b.Surface, call)
	}
	args, err := builtins[call.Capability].parse(call.Arguments)
	if err != nil {
		return agent.Refusal(err)
	}
	switch call.Capability {
	case ResumeTool:
		return b.Caller.Resume(ctx, b.Surface, args.text("approval_id"), b.Scope)
	case SearchTool:
		return b.search(ctx, args.text("query"), args.count("offset"), args.count("limit"))
	case CallTool:
		// The model has read the schema from DescribeTool, where no provider restricts it.
		call.Capability, call.Arguments, call.Dialect = args.text("name"), args["arguments"], agent.DialectMCP
		return b.Caller.Invoke(ctx, b.Surface, call)
	}
	return b.explain(ctx, args.text("name"), args.text("part"))
}

// Builtin reports whether the box answers a tool itself. If it does,
// [agent.CodeNotFound] is about an argument of the tool, and not the tool.
func (b Box) Builtin(name string) bool {
	switch name {
	case ResumeTool, SchemaTool:
		return true
	case SearchTool, DescribeTool, CallTool:
		return b.Search
	}
	return false
}

func (b Box) schemas() agent.Schemas {
	if b.OutputSchemas {
		return agent.InputAndOutputSchemas
	}
	return agent.InputSchemas
}

func (b Box) describe(ctx context.Context, query agent.Query) ([]*agent.Descriptor, error) {
	all, err := b.Caller.Describe(ctx, b.Surface, query)
	// The list may be the caller's own, so it is filtered into another.
	offered := make([]*agent.Descriptor, 0, len(all)+2)
	for _, d := range all {
		if !d.Contextual {
			offered = append(offered, d)
		}
	}
	return offered, err
}

func checkLimits(dialect agent.Dialect, list []*agent.Descriptor) error {
	if dialect == agent.DialectMCP {
		return nil // MCP limits nothing but names, which the catalog has checked.
	}
	tools := make([]schema.Tool, len(list))
	for i, d := range list {
		tools[i] = schema.Tool{Name: d.ToolName, Description: d.Description, Input: d.InputSchema}
	}
	return schema.Check(dialect, tools)
}
