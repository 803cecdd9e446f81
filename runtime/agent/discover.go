package agent

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/connect-agent/connect-agent/internal/schema"
	"github.com/connect-agent/connect-agent/internal/shape"
)

// discoveryWorkers bounds how many Go visibility policies one listing runs at once.
const discoveryWorkers = 8

func (s *session) Describe(ctx context.Context, surface Surface, query Query) ([]*Descriptor, error) {
	if err := s.authenticated(ctx); err != nil {
		return nil, err
	}
	query.Dialect = cmp.Or(query.Dialect, DialectMCP)
	row := slices.Index(shape.Dialects(), query.Dialect)
	if row < 0 || query.Schemas > NoSchemas {
		return nil, failure(CodeInputInvalid, "The dialect or the choice of schemas is unknown. The dialects are %v.", shape.Dialects())
	}
	visible, failed := s.visible(ctx, surface, query.Scope)
	if failed != nil {
		return nil, failed
	}
	list := make([]*Descriptor, 0, len(visible))
	for _, c := range visible {
		d, err := c.describe(&query, row, s.rt.config.Limits.SchemaBytes)
		if errors.Is(err, schema.ErrNoPart) {
			continue
		}
		if err != nil {
			s.rt.logCause(ctx, "a schema could not be written", c, nil, err)
			return nil, errInternal()
		}
		list = append(list, d)
	}
	return list, nil
}

// visible is the pipeline's first step over the whole registry.
func (s *session) visible(ctx context.Context, surface Surface, scope Scope) ([]*capability, *Error) {
	ctx, cancel := context.WithTimeout(ctx, s.rt.config.Limits.PolicyTimeout)
	defer cancel()
	list := make([]*capability, len(s.rt.sorted))
	ask := func(c *capability) ruling {
		return s.rt.consult(ctx, c, &c.discovery, s.question(surface, c, nil))
	}
	// A rule reads only the actor and the surface, so equal rules give equal answers.
	byRule := map[string]bool{"": true}
	var group errgroup.Group
	group.SetLimit(discoveryWorkers)
	for i, c := range s.rt.sorted {
		if !scope.covers(c.Options) || !c.exposed(surface) {
			continue
		}
		if c.discovery.foreign {
			group.Go(func() error {
				if ctx.Err() != nil {
					return errAbandoned
				}
				answer := ask(c)
				if answer.late {
					return errAbandoned
				}
				if answer.allows() {
					list[i] = c
				}
				return nil
			})
			continue
		}
		allowed, known := byRule[c.Options.GetVisibleWhen()]
		if !known {
			allowed = ask(c).allows()
			byRule[c.Options.GetVisibleWhen()] = allowed
		}
		if allowed {
			list[i] = c
		}
	}
	if group.Wait() != nil || ctx.Err() != nil {
		return nil, interrupted(ctx, "The list of capabilities was not ready within Limits.PolicyTimeout.")
	}
	return slices.DeleteFunc(list, func(c *capability) bool { return c == nil }), nil
}

// describe writes each descriptor once, when it is first asked for.
func (c *capability) describe(query *Query, row, budget int) (*Descriptor, error) {
	if query.Part != "" {
		part, err := schema.Part(c.Input, query.Part, budget)
		d := c.summary()
		d.InputSchema, d.Collapsed = part.JSON, part.Collapsed
		return d, err
	}
	kept := &c.descriptors[row][query.Schemas]
	if d := kept.Load(); d != nil {
		return d, nil
	}
	d := c.summary()
	if query.Schemas != NoSchemas {
		input, err := schema.Input(c.Input, query.Dialect, budget)
		if err != nil {
			return nil, err
		}
		d.InputSchema, d.Collapsed = input.JSON, input.Collapsed
	}
	if query.Schemas == InputAndOutputSchemas {
		output, err := schema.Output(c.Output, d.Streams, budget)
		if err != nil {
			return nil, err
		}
		d.OutputSchema = output.JSON
	}
	kept.CompareAndSwap(nil, d)
	return kept.Load(), nil
}

func (c *capability) summary() *Descriptor {
	o := c.public.Options
	d := &Descriptor{
		ID: c.id, ToolName: o.GetToolName(), Title: o.GetTitle(), Description: o.GetDescription(),
		SideEffect: o.GetSideEffect(), Risk: o.GetRisk(), Tags: o.GetTags(), Contract: c.Digest(),
		MayNeedApproval: c.public.MayNeedApproval, Idempotent: o.GetIdempotent(), Atomic: o.GetAtomic(),
		Streams: c.Method.IsStreamingServer(), Contextual: o.GetContextual(),
	}
	for _, field := range c.Input.Fields {
		if field.Bound {
			d.Bound = append(d.Bound, field.Name)
		}
	}
	return d
}
