package agent

import (
	"slices"

	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"

	agentv1 "github.com/connect-agent/connect-agent/gen/agent/v1"
	"github.com/connect-agent/connect-agent/internal/shape"
)

// SupportsGeneratedCodeV1 is referred to by generated code, which therefore
// does not compile against a runtime that is too old for it.
const SupportsGeneratedCodeV1 = true

// Service is an annotated service. protoc-gen-agent writes one for each.
type Service struct {
	Descriptor protoreflect.ServiceDescriptor
	// Comments describe what the descriptor reaches, where it has no source information.
	Comments map[protoreflect.FullName]string
	// Overlay holds options that are not in the protos themselves.
	Overlay *agentv1.Overlay
	// Files is set for descriptors loaded at run time, whose messages are dynamic.
	Files *protoregistry.Files
}

// Surface is the way by which a call arrives. The server fixes it, never the model.
type Surface = agentv1.Surface

// The surfaces.
const (
	SurfaceDirect   = agentv1.Surface_SURFACE_DIRECT
	SurfaceTools    = agentv1.Surface_SURFACE_TOOLS
	SurfaceMCP      = agentv1.Surface_SURFACE_MCP
	SurfaceWorkflow = agentv1.Surface_SURFACE_WORKFLOW
	SurfaceA2A      = agentv1.Surface_SURFACE_A2A
	SurfaceCLI      = agentv1.Surface_SURFACE_CLI
)

// Capability is a registered RPC as the application sees it. Do not modify it.
type Capability struct {
	// Options are those of the proto, after the overlay and with their defaults.
	// The timeout is nil unless it was declared.
	Options *agentv1.Capability
	Method  protoreflect.MethodDescriptor
	// Policies are the Go policies that cover it.
	Policies []Policy
	// MayNeedApproval is set by an approval rule, or by a policy with a Gate.
	MayNeedApproval bool

	shapes *shape.Set
}

// FieldOptions returns the options of a field that the capability's messages
// reach, after the overlay, and with its comment as the default description.
func (c *Capability) FieldOptions(field protoreflect.FieldDescriptor) *agentv1.Field {
	if field.IsExtension() {
		return &agentv1.Field{}
	}
	f := *c.shapes.Of(field.ContainingMessage()).Fields[field.Index()]
	return &agentv1.Field{Description: &f.Description, Hidden: &f.Hidden, From: &f.From, Redact: &f.Redact, Bound: &f.Bound}
}

// Scope selects the capabilities that have one of the IDs and one of the tags.
// An empty list sets no condition, so the zero Scope selects them all.
type Scope struct {
	// IDs are capability ids or tool names.
	IDs  []string
	Tags []string
}

func (s Scope) covers(options *agentv1.Capability) bool {
	if len(s.IDs) > 0 && !slices.Contains(s.IDs, options.GetId()) && !slices.Contains(s.IDs, options.GetToolName()) {
		return false
	}
	return len(s.Tags) == 0 || slices.ContainsFunc(s.Tags, func(tag string) bool {
		return slices.Contains(options.GetTags(), tag)
	})
}
