package agent

import (
	"context"
	"slices"
	"strings"
)

// resolve finds the capability, and answers with the same bytes whether it is
// unknown, out of scope, unexposed or hidden.
func (c *call) resolve(ctx context.Context) error {
	if err := c.authenticated(ctx); err != nil {
		return err
	}
	name := c.request.Capability
	if c.ref != nil {
		if err := c.loadOwn(ctx); err != nil {
			return err
		}
		name = c.entry.Capability
	}
	c.capability = c.rt.byName[name]
	if c.capability == nil {
		return c.missing(ctx)
	}
	excludes := func(s Scope) bool { return !s.covers(c.capability.Options) }
	if !c.capability.exposed(c.surface) || excludes(c.request.Scope) || slices.ContainsFunc(c.within, excludes) {
		c.trueCode = codeNotExposed
		return c.missing(ctx)
	}
	if p := &c.capability.discovery; len(p.hooks) > 0 {
		answer := c.rt.consult(ctx, c.capability, p, c.question(c.surface, c.capability, nil))
		c.verdicts = answer.verdicts
		if answer.failed && answer.denial == nil && c.entry != nil {
			// The call is the caller's own, and to hear that there is none would deny its effect.
			c.trueCode = codePolicyFailed
			return errInternal()
		}
		if !answer.allows() {
			c.trueCode = codeNotVisible
			return c.missing(ctx)
		}
	}
	return nil
}

// missing answers for a capability that the caller cannot reach. If the request
// repeats a call of the caller's own, the refusal must not deny that call's effect.
// The journal is asked whatever the reason, so that the answer gives none away.
func (c *call) missing(ctx context.Context) error {
	if c.verb != invoke {
		return errNoCall()
	}
	if c.request.ID == "" {
		return errNoCapability()
	}
	e, err := c.rt.journal.find(ctx, Ref{Key: c.key(c.surface, c.request.ID)})
	if err != nil {
		return err
	}
	if e != nil && e.ActorKind == c.actor.Kind && c.names(e.Capability) {
		c.seen = e
	}
	return errNoCapability()
}

// names reports whether the request asks for the capability with the id, which may be gone.
func (c *call) names(id string) bool {
	if c.capability != nil {
		return c.capability.id == id
	}
	return c.request.Capability == id || c.request.Capability == strings.ReplaceAll(id, ".", "_")
}

// loadOwn reads the record that the call names. Anyone else's does not exist.
func (c *call) loadOwn(ctx context.Context) error {
	e, err := c.rt.journal.find(ctx, *c.ref)
	if err != nil {
		return err
	}
	if e == nil || e.Key != c.key(c.surface, e.InvocationID) || e.ActorKind != c.actor.Kind {
		return errNoCall()
	}
	c.entry = e
	return nil
}
