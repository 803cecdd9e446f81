// Package catalog turns options into checked capabilities. The plugin, agentctl
// and the runtime all use it, so they accept and refuse the same protos.
package catalog

import (
	"cmp"
	"fmt"
	"slices"

	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/descriptorpb"

	agentv1 "github.com/connect-agent/connect-agent/gen/agent/v1"
	"github.com/connect-agent/connect-agent/internal/overlay"
	"github.com/connect-agent/connect-agent/internal/rule"
	"github.com/connect-agent/connect-agent/internal/shape"
)

// Source is one service, with what its descriptor may lack.
type Source struct {
	Descriptor protoreflect.ServiceDescriptor
	// Comments falls back to the descriptors' source info.
	Comments map[protoreflect.FullName]string
	Overlay  *agentv1.Overlay
	// Files holds descriptors loaded at run time, whose messages are dynamic.
	// Nil means the types linked into the program.
	Files *protoregistry.Files
}

// Capability is an RPC whose options have passed every check. It must not be
// changed, and is safe for concurrent use.
type Capability struct {
	// Options is merged with the overlay and the service's options. Its defaults
	// are filled in, but for the timeout, which stays nil if none is declared.
	Options *agentv1.Capability
	Method  protoreflect.MethodDescriptor
	// Browser is set if the RPC runs in a browser tab.
	Browser       bool
	Input, Output *shape.Message
	// Visible and Approval are nil without visible_when and approval.when.
	Visible, Approval *rule.Rule
	// Deny is parallel to Options.Deny.
	Deny []*rule.Rule

	family *family
	digest func() string
}

// Effectful reports whether a call can change anything.
func (c *Capability) Effectful() bool {
	return c.Options.GetSideEffect() >= agentv1.SideEffect_SIDE_EFFECT_WRITE
}

// Gated reports whether the options demand approval of some or all calls.
func (c *Capability) Gated() bool {
	return c.Options.GetApproval().GetRequired() || c.Options.GetApproval().GetWhen() != ""
}

// Digest identifies the contract: the method, its side effect, revision and
// repeatability, and the structure, validation rules and field options of its
// messages. Comments and descriptions are no part of it.
func (c *Capability) Digest() string { return c.digest() }

// From returns the value that f.From gives a field for an actor. An empty or
// zero value is an error.
func (c *Capability) From(f *shape.Field, actor *agentv1.Actor) (protoreflect.Value, error) {
	fill, err := c.family.fill(f)
	if err != nil {
		return protoreflect.Value{}, err
	}
	return fill.Eval(actor)
}

// Build returns the capabilities of the sources, sorted by id, including those
// exposed nowhere. Its error lists every problem, one to a line.
func Build(sources []Source) ([]*Capability, error) {
	b := newBuilder()
	capabilities := b.build(sources)
	if err := b.err(); err != nil {
		return nil, err
	}
	return capabilities, nil
}

type builder struct {
	problems
	rules    rule.Compiler
	families map[familyKey]*family
	visited  map[visit]bool
}

func newBuilder() *builder {
	return &builder{families: map[familyKey]*family{}, visited: map[visit]bool{}}
}

func (b *builder) build(sources []Source) []*Capability {
	var capabilities []*Capability
	listed := map[protoreflect.FullName]bool{}
	for i, source := range sources {
		switch {
		case source.Descriptor == nil:
			b.add(position{}, "service %d of %d has no descriptor; use the value that protoc-gen-agent generates", i+1, len(sources))
		case listed[source.Descriptor.FullName()]:
			b.report(source.Descriptor, "", "the service is listed twice; list it once")
		default:
			listed[source.Descriptor.FullName()] = true
			capabilities = append(capabilities, b.service(source)...)
		}
	}
	b.checkClashes(capabilities)
	slices.SortFunc(capabilities, func(x, y *Capability) int { return cmp.Compare(x.Options.GetId(), y.Options.GetId()) })
	return capabilities
}

func (b *builder) service(source Source) []*Capability {
	desc := source.Descriptor
	if built, ok := desc.(*builtService); ok {
		return built.capabilities
	}
	service, err := option[*descriptorpb.ServiceOptions, *agentv1.Service](desc, agentv1.E_Service)
	b.reportUnreadable(desc, err)
	service = overlay.Service(source.Overlay, desc, service)

	var capabilities []*Capability
	for i := range desc.Methods().Len() {
		method := desc.Methods().Get(i)
		options, err := option[*descriptorpb.MethodOptions, *agentv1.Capability](method, agentv1.E_Capability)
		b.reportUnreadable(method, err)
		if options = overlay.Method(source.Overlay, method, options); options != nil {
			capabilities = append(capabilities, b.capability(b.familyOf(source), method, service, options))
		}
	}
	return capabilities
}

func (b *builder) capability(f *family, method protoreflect.MethodDescriptor, service *agentv1.Service, declared *agentv1.Capability) *Capability {
	c := &Capability{
		Options: withDefaults(declared, service, method, f.shapes.Comment(method)),
		Method:  method,
		Browser: service.GetBrowser(),
		Input:   f.shapes.Of(method.Input()),
		Output:  f.shapes.Of(method.Output()),
		family:  f,
	}
	c.digest = lazyDigest(c)
	b.checkOptions(c, declared)
	b.checkMessages(c)
	b.compileRules(c)
	return c
}

func (b *builder) compileRules(c *Capability) {
	compile := func(option, path, expr string, input protoreflect.MessageDescriptor) *rule.Rule {
		compiled, err := b.rules.Compile(expr, input)
		if err != nil {
			scope := "actor and surface (a constant such as SURFACE_MCP)"
			if input != nil {
				scope = "input (" + string(input.FullName()) + "), " + scope
			}
			b.report(c.Method, path, "%s %q: %v; write a CEL condition over %s", option, expr, err, scope)
		}
		return compiled
	}
	if c.Options.VisibleWhen != nil {
		c.Visible = compile("visible_when", "visible_when", c.Options.GetVisibleWhen(), nil)
	}
	if approval := c.Options.GetApproval(); approval != nil && approval.When != nil {
		c.Approval = compile("approval.when", "approval.when", approval.GetWhen(), c.Method.Input())
	}
	for i, deny := range c.Options.GetDeny() {
		c.Deny = append(c.Deny, compile("deny.when", fmt.Sprintf("deny.%d.when", i), deny.GetWhen(), c.Method.Input()))
	}
}
