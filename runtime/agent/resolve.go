package agent

import (
	"context"
	"slices"
)

// resolve finds the capability, and answers with the same bytes whether it is
// unknown, out of scope, unexposed or hidden.
func (c *call) resolve(ctx context.Context) error {
	if err := c.authenticated(ctx); err != nil {
		return err
	}
	name, missing := c.request.Capability, errNoCapability
	if c.verb != invoke {
		missing = errNoCall
	}
	if c.ref != nil {
		if err := c.loadOwn(ctx); err != nil {
			return err
		}
		name = c.entry.Capability
	}
	c.capability = c.rt.byName[name]
	if c.capability == nil {
		return missing()
	}
	excludes := func(s Scope) bool { return !s.covers(c.capability.Options) }
	if !c.capability.exposed(c.surface) || excludes(c.request.Scope) || slices.ContainsFunc(c.within, excludes) {
		c.trueCode = codeNotExposed
		return missing()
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
			return missing()
		}
	}
	return nil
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
