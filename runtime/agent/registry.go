package agent

import (
	"errors"
	"fmt"
	"slices"
	"sync/atomic"

	"google.golang.org/protobuf/proto"

	"github.com/connect-agent/connect-agent/internal/catalog"
	"github.com/connect-agent/connect-agent/internal/shape"
	"github.com/connect-agent/connect-agent/internal/validate"
)

// registry holds the capabilities. It does not change after start-up.
type registry struct {
	sorted []*capability
	// byName has each under its id and its tool name. Only an id has a dot.
	byName    map[string]*capability
	validator *validate.Validator
}

// capability is a checked capability with all that a call needs of it.
type capability struct {
	*catalog.Capability
	public    *Capability
	id        string
	procedure string
	// types names the messages, without which stored payloads cannot be read.
	types string
	guard guard

	discovery, invocation, execution, replay, redaction phase

	// descriptors has a row for each of [shape.Dialects].
	descriptors [shape.DialectCount][NoSchemas + 1]atomic.Pointer[Descriptor]
}

func newRegistry(config *Config) (*registry, error) {
	if len(config.Services) == 0 || config.Backend == nil {
		return nil, errors.New("Config.Services and Config.Backend are required")
	}
	sources := make([]catalog.Source, len(config.Services))
	for i, service := range config.Services {
		if service.Descriptor == nil {
			return nil, fmt.Errorf("Config.Services[%d] has no descriptor; use the value that protoc-gen-agent wrote", i)
		}
		sources[i] = catalog.Source(service)
	}
	all, err := catalog.Build(sources)
	if err != nil {
		return nil, err
	}
	problems := append(checkPolicies(config.Policies, all), checkScope("Config.Only", config.Only, all)...)
	r := &registry{byName: map[string]*capability{}}
	var roots []*shape.Message
	for _, checked := range all {
		if !config.Only.covers(checked.Options) {
			continue
		}
		c := newCapability(checked, config)
		r.sorted = append(r.sorted, c)
		r.byName[c.id], r.byName[c.Options.GetToolName()] = c, c
		roots = append(roots, c.Input, c.Output)
		if err := c.checkWiring(config); err != nil {
			problems = append(problems, fmt.Errorf("%s: %w", c.id, err))
		}
	}
	r.validator, err = validate.New(roots)
	return r, errors.Join(append(problems, err)...)
}

func newCapability(checked *catalog.Capability, config *Config) *capability {
	method := checked.Method
	c := &capability{
		Capability: checked,
		public:     &Capability{Options: proto.CloneOf(checked.Options), Method: method, MayNeedApproval: checked.Gated(), shapes: checked.Input.Set},
		id:         checked.Options.GetId(),
		procedure:  fmt.Sprintf("/%s/%s", method.Parent().FullName(), method.Name()),
		types:      fmt.Sprintf("%s %s", method.Input().FullName(), method.Output().FullName()),
		guard:      guard{limit: int64(config.Limits.StuckCalls)},
	}
	c.addRules(uint64(config.Limits.RuleCost))
	for _, policy := range config.Policies {
		if policy.Scope.covers(checked.Options) {
			c.addPolicy(policy)
		}
	}
	return c
}

func (c *capability) checkWiring(config *Config) error {
	switch {
	case c.Browser:
		return errors.New("a browser service runs in a tab; give it to the agent host")
	case len(c.Options.GetExpose()) == 0:
		return nil
	case config.Store == nil && (c.Effectful() || c.public.MayNeedApproval):
		return errors.New("it is effectful or can need approval, so Config.Store is required; see agentsql.Open")
	}
	return config.Backend.Check(c.public)
}

func (c *capability) exposed(surface Surface) bool {
	return slices.Contains(c.Options.GetExpose(), surface)
}

func checkPolicies(policies []Policy, all []*catalog.Capability) (problems []error) {
	names := map[string]bool{}
	for i, p := range policies {
		switch {
		case p.Name == "":
			problems = append(problems, fmt.Errorf("Config.Policies[%d] has no name", i))
		case names[p.Name]:
			problems = append(problems, fmt.Errorf("two policies are named %q; the audit trail must tell them apart", p.Name))
		case p.Visible == nil && p.Check == nil && p.Gate == nil && p.Recheck == nil && p.Replay == nil && p.Redact == nil:
			problems = append(problems, fmt.Errorf("policy %q has no hook", p.Name))
		}
		names[p.Name] = true
		problems = append(problems, checkScope(fmt.Sprintf("policy %q", p.Name), p.Scope, all)...)
	}
	return problems
}

// checkScope finds the misspelt id or tag that would leave a capability without its policy.
func checkScope(owner string, scope Scope, all []*catalog.Capability) (problems []error) {
	matches := func(s Scope) bool {
		return slices.ContainsFunc(all, func(c *catalog.Capability) bool { return s.covers(c.Options) })
	}
	for _, id := range scope.IDs {
		if !matches(Scope{IDs: []string{id}, Tags: scope.Tags}) {
			problems = append(problems, fmt.Errorf("%s: the id %q selects no capability", owner, id))
		}
	}
	for _, tag := range scope.Tags {
		if !matches(Scope{IDs: scope.IDs, Tags: []string{tag}}) {
			problems = append(problems, fmt.Errorf("%s: the tag %q selects no capability", owner, tag))
		}
	}
	return problems
}
