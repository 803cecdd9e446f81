package catalog

import (
	"math"
	"regexp"
	"slices"
	"strings"

	"google.golang.org/protobuf/types/descriptorpb"
	"google.golang.org/protobuf/types/known/durationpb"

	agentv1 "github.com/connect-agent/connect-agent/gen/agent/v1"
)

var (
	validID = regexp.MustCompile(`^[A-Za-z_][\w-]*(\.[\w-]+)+$`)
	// validToolName is what every provider accepts, but for the length.
	validToolName = regexp.MustCompile(`^[A-Za-z_][\w-]*$`)
	// readsActor finds the variable in a rule, and not a field or a whole string of that name.
	readsActor = regexp.MustCompile(`(^|[^\w.'"])actor\b`)
	// reservedTools are the tools that surfaces add.
	reservedTools = []string{
		"approvals_resume", "capabilities_search", "capabilities_describe", "capabilities_call", "capabilities_schema",
	}
)

const maxToolName = 64

// refuse reports a problem with an option if broken is true.
type refuse func(broken bool, option, format string, args ...any)

func (b *builder) checkOptions(c *Capability, declared *agentv1.Capability) {
	refuse := func(broken bool, option, format string, args ...any) {
		if broken {
			b.report(c.Method, option, format, args...)
		}
	}
	checkNames(refuse, c.Options, declared)
	checkDescription(refuse, c)
	checkClasses(refuse, c)
	checkApproval(refuse, c)
	checkLimits(refuse, c.Options)
	if c.Browser {
		checkBrowser(refuse, c, declared)
	} else {
		checkRepetition(refuse, c)
	}
}

func checkNames(refuse refuse, o, declared *agentv1.Capability) {
	id, tool := o.GetId(), o.GetToolName()
	idIsValid := validID.MatchString(id)
	refuse(!idIsValid, "id",
		`id %q is not a dotted name; use letters, digits, _ and -, with a letter first and at least one dot, as in "orders.refund"`, id)
	refuse((idIsValid || declared.ToolName != nil) && !validToolName.MatchString(tool), "tool_name",
		"tool name %q is not valid for every provider; use letters, digits, _ and -, with a letter first and no dot", tool)
	refuse(len(tool) > maxToolName, "tool_name",
		"tool name %q has %d characters and providers accept %d; set a shorter id or tool_name", tool, len(tool), maxToolName)
	refuse(slices.Contains(reservedTools, tool), "tool_name", "tool name %q is reserved; set another id or tool_name", tool)
	refuse(slices.ContainsFunc(o.GetTags(), func(tag string) bool { return strings.TrimSpace(tag) == "" }), "tags",
		"a tag is empty; remove it")
}

func checkDescription(refuse refuse, c *Capability) {
	fix := "write a comment above the RPC"
	if c.Method.ParentFile().SourceLocations().Len() == 0 {
		fix = "use descriptors that have their comments (protoc needs --include_source_info)"
	}
	refuse(c.Options.GetDescription() == "", "description", "there is no description; %s, or set description", fix)
}

func checkClasses(refuse refuse, c *Capability) {
	o := c.Options
	refuse(!named(o.GetSideEffect(), agentv1.SideEffect_name), "side_effect",
		"side_effect is required; set it to SIDE_EFFECT_NONE, _READ, _WRITE, _DESTRUCTIVE or _EXTERNAL")
	refuse(!named(o.GetRisk(), agentv1.Risk_name), "risk", "risk is required; set it to RISK_LOW, _MEDIUM, _HIGH or _CRITICAL")
	for _, surface := range o.GetExpose() {
		refuse(!named(surface, agentv1.Surface_name), "expose",
			"expose lists %v, which is no surface; use SURFACE_DIRECT, _TOOLS, _MCP, _WORKFLOW, _A2A or _CLI", surface)
	}
	refuse(c.Method.IsStreamingClient(), "",
		"a client or bidirectional stream cannot be a capability; remove the option, or offer a unary or server-streaming RPC")
	standard, _ := c.Method.Options().(*descriptorpb.MethodOptions)
	refuse(c.Effectful() && standard.GetIdempotencyLevel() == descriptorpb.MethodOptions_NO_SIDE_EFFECTS, "side_effect",
		"%v contradicts idempotency_level = NO_SIDE_EFFECTS; correct one of them", o.GetSideEffect())
}

func named[E ~int32](value E, names map[int32]string) bool {
	return value != 0 && names[int32(value)] != ""
}

func checkApproval(refuse refuse, c *Capability) {
	o, approval := c.Options, c.Options.GetApproval()
	if approval == nil {
		grave := o.GetSideEffect() == agentv1.SideEffect_SIDE_EFFECT_DESTRUCTIVE || o.GetRisk() == agentv1.Risk_RISK_CRITICAL
		refuse(grave && len(o.GetExpose()) > 0, "approval",
			"an exposed destructive or critical capability must state its approval; add approval: {required: true}, {when: ...} or {required: false}")
		return
	}
	refuse(approval.Required != nil && approval.When != nil, "approval", "approval sets both required and when; keep one")
	refuse(approval.Required == nil && approval.When == nil, "approval", "approval sets neither required nor when; set one")
	refuse(approval.GetType() == "*", "approval.type", `approval.type "*" stands for every type in an approver's grant; name one type`)
}

func checkLimits(refuse refuse, o *agentv1.Capability) {
	positive := func(option string, d *durationpb.Duration) {
		refuse(d != nil && (!d.IsValid() || d.AsDuration() <= 0 || d.AsDuration() == math.MaxInt64), option,
			"%s is not a positive duration below 290 years; correct it, or remove it for the default", option)
	}
	positive("timeout", o.GetTimeout())
	positive("approval.expires_in", o.GetApproval().GetExpiresIn())
	positive("retry.backoff", o.GetRetry().GetBackoff())
	positive("rate_limit.per", o.GetRateLimit().GetPer())
	attempts := o.GetRetry().GetMaxAttempts()
	refuse(o.Retry != nil && (attempts < 2 || attempts > 10), "retry.max_attempts",
		"retry.max_attempts is %d; set it from 2 to 10, which counts the first attempt, or remove retry", attempts)
	refuse(o.RateLimit != nil && o.GetRateLimit().GetCalls() == 0, "rate_limit.calls",
		"rate_limit allows no calls; set calls, or remove rate_limit")
}

func checkRepetition(refuse refuse, c *Capability) {
	o := c.Options
	refuse(o.Retry != nil && c.Effectful() && !o.GetIdempotent() && !o.GetAtomic(), "retry",
		"retry could repeat the effect; remove it, or declare idempotent or atomic if the handler is")
	refuse(o.GetAtomic() && !c.Effectful() && o.SideEffect != nil, "atomic",
		"atomic needs an effect to commit with its receipt; remove it, or correct side_effect")
	refuse(o.GetAtomic() && c.Method.IsStreamingServer(), "atomic",
		"a stream has no one result to commit; remove atomic, or make the RPC unary")
}

// checkBrowser refuses the options that only the backend's pipeline enforces,
// since a call to a tab does not pass through it.
func checkBrowser(refuse refuse, c *Capability, o *agentv1.Capability) {
	approval := o.GetApproval()
	for option, set := range map[string]bool{
		"atomic":                   o.GetAtomic(),
		"idempotent":               o.GetIdempotent(),
		"retry":                    o.Retry != nil,
		"contextual":               o.GetContextual(),
		"rate_limit":               o.RateLimit != nil,
		"deny":                     len(o.GetDeny()) > 0,
		"visible_when":             o.VisibleWhen != nil,
		"approval.type":            approval.GetType() != "",
		"approval.allow_requester": approval.GetAllowRequester(),
	} {
		refuse(set, option, "%s has no meaning on a browser service; remove it, or move the RPC to a backend service", option)
	}
	refuse(o.GetSideEffect() > agentv1.SideEffect_SIDE_EFFECT_WRITE, "side_effect",
		"a browser capability observes the page (SIDE_EFFECT_NONE or _READ) or acts on it (_WRITE); move a %v RPC to a backend service",
		o.GetSideEffect())
	refuse(readsActor.MatchString(approval.GetWhen()), "approval.when",
		"the agent host keeps no roles or attributes, so a confirmation cannot depend on actor; write a condition over input")
	refuse(c.Method.IsStreamingServer(), "", "a browser capability cannot stream; make the RPC unary")
	for _, surface := range o.GetExpose() {
		refuse(surface != agentv1.Surface_SURFACE_TOOLS, "expose",
			"only the agent host's tool loop reaches a browser; remove %v and expose SURFACE_TOOLS alone", surface)
	}
}

func (b *builder) checkClashes(capabilities []*Capability) {
	ids, tools := map[string]*Capability{}, map[string]*Capability{}
	for _, c := range capabilities {
		id, tool := c.Options.GetId(), c.Options.GetToolName()
		if first, ok := ids[id]; ok {
			b.report(c.Method, "id", "id %q is taken by %s (%v); set another id, or an id_prefix on the service",
				id, first.Method.FullName(), locate(first.Method, "id"))
		} else if first, ok := tools[tool]; ok {
			b.report(c.Method, "tool_name", "tool name %q is taken by %s (%v); set another id or tool_name",
				tool, first.Method.FullName(), locate(first.Method, "tool_name"))
		} else {
			ids[id], tools[tool] = c, c
		}
	}
}
