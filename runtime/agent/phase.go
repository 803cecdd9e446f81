package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"google.golang.org/protobuf/proto"

	"github.com/connect-agent/connect-agent/internal/rule"
)

// A phase is the CEL rules and Go hooks that are asked at one step of the pipeline.
type phase struct {
	name  string
	hooks []hook
	// foreign is set if a hook is the application's code, which needs a guard.
	foreign bool
}

// A hook allows with nil and nil, and otherwise gives a demand, a denial or a failure.
type hook struct {
	policy string
	ask    func(context.Context, *question) (*Demand, error)
}

// question is a call in the two forms that hooks read.
type question struct {
	Request
	vars   rule.Vars
	output proto.Message
}

// ruling is what the hooks of a phase said together.
type ruling struct {
	verdicts []Verdict
	demands  []Demand
	// denial is the first one, or nil.
	denial error
	failed bool
	// late says that the failure was for want of time.
	late bool
	// limit names the limit behind the failure, if one is.
	limit string
}

func (r ruling) allows() bool { return r.denial == nil && !r.failed }

// refusal is all that a model is told of a failure.
func (r ruling) refusal() *Error {
	if r.limit == "" {
		return errInternal()
	}
	return failure(CodeInternal, "The server could not complete the call: checking it went past a limit (%s).", r.limit)
}

// limitBehind names the limit that made a hook fail.
func limitBehind(ctx context.Context, err error) string {
	switch _, costly := errors.AsType[rule.CostError](err); {
	case costly:
		return "Limits.RuleCost"
	case errors.Is(err, errStuck):
		return "Limits.StuckCalls"
	case errors.Is(context.Cause(ctx), errPolicyTimeout):
		return "Limits.PolicyTimeout"
	}
	return ""
}

var errPolicyTimeout = fmt.Errorf("Limits.PolicyTimeout has passed: %w", context.DeadlineExceeded)

const errHidden = denial("hidden")

func (c *capability) addRules(cost uint64) {
	c.discovery.name, c.invocation.name, c.execution.name = "discovery", "invocation", "execution"
	c.replay.name, c.redaction.name = "replay", "redaction"
	// add makes a hook that answers with demand and err where the rule's value is on.
	add := func(p *phase, name string, r *rule.Rule, on bool, demand *Demand, denied error) {
		p.hooks = append(p.hooks, hook{name, func(ctx context.Context, q *question) (*Demand, error) {
			if r != nil {
				if value, err := r.Eval(ctx, &q.vars, cost); err != nil || value != on {
					return nil, err
				}
			}
			return demand, denied
		}})
	}
	if c.Visible != nil {
		add(&c.discovery, "visible_when", c.Visible, false, nil, errHidden)
	}
	for i, r := range c.Deny {
		add(&c.invocation, fmt.Sprintf("deny[%d]", i), r, true, nil, Deny(c.Options.GetDeny()[i].GetMessage()))
	}
	if a := c.Options.GetApproval(); c.Gated() {
		add(&c.invocation, "approval", c.Approval, true, &Demand{
			Type: a.GetType(), Reason: a.GetReason(), ExpiresIn: a.GetExpiresIn().AsDuration(), AllowRequester: a.GetAllowRequester(),
		}, nil)
	}
}

func (c *capability) addPolicy(policy Policy) {
	c.public.Policies = append(c.public.Policies, policy)
	add := func(p *phase, ask func(context.Context, *question) (*Demand, error)) {
		p.hooks, p.foreign = append(p.hooks, hook{policy.Name, ask}), true
	}
	addCheck := func(p *phase, check func(context.Context, Request) error) {
		if check != nil {
			add(p, func(ctx context.Context, q *question) (*Demand, error) { return nil, check(ctx, q.Request) })
		}
	}
	addCheck(&c.invocation, policy.Check)
	addCheck(&c.execution, policy.Recheck)
	addCheck(&c.replay, policy.Replay)
	if policy.Visible != nil {
		addCheck(&c.discovery, func(ctx context.Context, r Request) error {
			if visible, err := policy.Visible(ctx, r); visible || err != nil {
				return err
			}
			return errHidden
		})
	}
	if policy.Gate != nil {
		c.public.MayNeedApproval = true
		add(&c.invocation, func(ctx context.Context, q *question) (*Demand, error) { return policy.Gate(ctx, q.Request) })
	}
	if policy.Redact != nil {
		add(&c.redaction, func(ctx context.Context, q *question) (*Demand, error) {
			return nil, policy.Redact(ctx, q.Request, q.output)
		})
	}
}

// consult asks every hook of a phase, whatever the earlier ones said.
func (rt *Runtime) consult(ctx context.Context, c *capability, p *phase, q *question) ruling {
	var current atomic.Int32
	askAll := func(ctx context.Context) (r ruling) {
		r.verdicts = make([]Verdict, len(p.hooks))
		for i, h := range p.hooks {
			current.Store(int32(i))
			var demand *Demand
			err := protect(func() (err error) {
				demand, err = h.ask(ctx, q)
				return err
			})
			outcome := r.add(demand, err)
			if outcome == "failed" {
				r.late, r.limit = r.late || ctx.Err() != nil, cmp.Or(r.limit, limitBehind(ctx, err))
				rt.logCause(ctx, "a policy failed", c, q.input, err, "policy", h.policy)
			}
			r.verdicts[i] = Verdict{Policy: h.policy, Phase: p.name, Outcome: outcome}
		}
		return r
	}
	if !p.foreign {
		return askAll(ctx)
	}
	ctx, cancel := context.WithTimeoutCause(ctx, rt.config.Limits.PolicyTimeout, errPolicyTimeout)
	defer cancel()
	answer := new(ruling)
	if err := c.guard.run(ctx, func() error { *answer = askAll(ctx); return nil }, nil); err != nil {
		policy := p.hooks[current.Load()].policy
		rt.logCause(ctx, "a policy failed", c, q.input, err, "policy", policy)
		verdicts := []Verdict{{Policy: policy, Phase: p.name, Outcome: "failed"}}
		return ruling{verdicts: verdicts, failed: true, late: true, limit: limitBehind(ctx, err)}
	}
	return *answer
}

// add takes one hook's answer into the ruling, and returns its outcome.
func (r *ruling) add(demand *Demand, err error) string {
	if denied, ok := errors.AsType[denial](err); ok {
		if r.denial == nil {
			r.denial = denied
		}
		return "deny"
	}
	switch {
	case err != nil:
		r.failed = true
		return "failed"
	case demand != nil:
		r.demands = append(r.demands, *demand)
		return "approval"
	}
	return "allow"
}
