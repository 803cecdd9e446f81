package rule

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"

	"cel.dev/cel-go/cel"
	"cel.dev/cel-go/common/ast"
	"cel.dev/cel-go/common/cost"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/interpreter"
	"google.golang.org/protobuf/proto"

	agentv1 "github.com/connect-agent/connect-agent/gen/agent/v1"
)

// DefaultCostLimit bounds one evaluation, in CEL's units of cost.
const DefaultCostLimit = 1_000_000

// CostError is the limit that an evaluation went past.
type CostError uint64

func (e CostError) Error() string { return fmt.Sprintf("the cost limit of %d was exceeded", uint64(e)) }

// Vars holds what an expression can read.
type Vars struct {
	Input   proto.Message
	Actor   *agentv1.Actor
	Surface agentv1.Surface
}

// Rule is a compiled condition. It is safe for concurrent use.
type Rule struct{ expression }

// Eval reports whether the condition holds. A costLimit of 0 means
// [DefaultCostLimit]. The error's text holds no value from v.
func (r *Rule) Eval(ctx context.Context, v *Vars, costLimit uint64) (bool, error) {
	out, err := r.eval(ctx, v, cmp.Or(costLimit, DefaultCostLimit))
	if err != nil {
		return false, err
	}
	holds, ok := out.(types.Bool)
	if !ok {
		return false, fmt.Errorf("%q: the result is not a bool", r)
	}
	return bool(holds), nil
}

type expression struct {
	env     *cel.Env
	checked *cel.Ast
	// options are those of this kind of expression.
	options []cel.ProgramOption
	// maxCost is the most that any evaluation can cost, and usualCost the most for an actor of the usual size.
	maxCost, usualCost uint64
	// loops is set if it has a comprehension, the only place where CEL looks at a context.
	loops bool
	// free counts no cost, which takes longer than most rules do.
	free cel.Program
	// CEL fixes the cost limit in the program. A runtime has one limit, so the
	// latest program is the only one worth keeping.
	latest atomic.Pointer[program]
}

type program struct {
	cel.Program
	costLimit uint64
}

// String returns the expression's source.
func (e *expression) String() string { return e.checked.Source().Content() }

func (e *expression) compile(env *cel.Env, checked *cel.Ast) error {
	e.env, e.checked = env, checked
	e.loops = len(ast.MatchDescendants(ast.NavigateAST(checked.NativeRep()), ast.KindMatcher(ast.ComprehensionKind))) > 0
	worst, err := env.EstimateCost(checked, sizes{})
	if err != nil {
		return err
	}
	usual := worst
	if worst.Max > DefaultCostLimit && !e.loops { // A loop's variable could hide the name "actor".
		if usual, err = env.EstimateCost(checked, sizes{usualActor: true}); err != nil {
			return err
		}
	}
	e.maxCost, e.usualCost = worst.Max, usual.Max
	e.free, err = e.plan()
	return err
}

func (e *expression) plan(options ...cel.ProgramOption) (cel.Program, error) {
	options = append(options, cel.EvalOptions(cel.OptOptimize), cel.CustomDecoratorV2(refuseNaN))
	return e.env.Program(e.checked, append(options, e.options...)...)
}

func (e *expression) eval(ctx context.Context, v *Vars, costLimit uint64) (out ref.Val, err error) {
	if e.maxCost <= costLimit || e.usualCost <= costLimit && isUsual(v.Actor) {
		out, _, err = e.free.Eval((*activation)(v))
	} else {
		out, err = e.evalWithin(ctx, v, costLimit)
	}
	if err != nil {
		return nil, fmt.Errorf("%q: %w", e, e.withoutValues(ctx, err, costLimit))
	}
	return out, nil
}

func (e *expression) evalWithin(ctx context.Context, v *Vars, costLimit uint64) (out ref.Val, err error) {
	p := e.latest.Load()
	if p == nil || p.costLimit != costLimit {
		p = &program{costLimit: costLimit}
		if p.Program, err = e.plan(cel.CostLimit(costLimit), cel.InterruptCheckFrequency(100)); err != nil {
			return nil, err
		}
		e.latest.Store(p)
	}
	if e.loops {
		out, _, err = p.ContextEval(ctx, (*activation)(v))
	} else {
		out, _, err = p.Eval((*activation)(v))
	}
	return out, err
}

// withoutValues keeps the kind and the place of a failure. CEL's own text
// quotes keys and operands, which come from the input.
func (e *expression) withoutValues(ctx context.Context, err error, costLimit uint64) error {
	if stop, ok := errors.AsType[interpreter.EvalCancelledError](err); ok && stop.Cause == interpreter.CostLimitExceeded {
		return CostError(costLimit)
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	kind := "evaluation failed"
	for _, known := range []string{
		"no such key", "no such overload", "no such attribute", "index out of bounds",
		"division by zero", "modulus by zero", "integer overflow", "type conversion error", unordered, emptyPart,
	} {
		if strings.HasPrefix(err.Error(), known) {
			kind = known
		}
	}
	if failure, ok := errors.AsType[*types.Err](err); ok {
		place := e.checked.NativeRep().SourceInfo().GetStartLocation(failure.NodeID())
		kind += at(place.Line(), place.Column())
	}
	return errors.New(kind)
}

type activation Vars

func (a *activation) Parent() cel.Activation { return nil }

func (a *activation) ResolveName(name string) (any, bool) {
	switch name {
	case "input":
		return a.Input, a.Input != nil
	case "actor":
		return a.Actor, a.Actor != nil
	case "surface":
		return types.Int(a.Surface), true
	}
	return nil, false
}

// usualSize bounds each string, list and map of a usual actor.
const usualSize = 1024

func isUsual(actor *agentv1.Actor) bool {
	size := max(len(actor.GetId()), len(actor.GetKind()), len(actor.GetTenant()), len(actor.GetRoles()), len(actor.GetAttributes()))
	for _, role := range actor.GetRoles() {
		size = max(size, len(role))
	}
	for name, value := range actor.GetAttributes() {
		size = max(size, len(name), len(value))
	}
	return size <= usualSize
}

// sizes makes CEL assume the worst of every string, list and map, or of all but an actor's.
type sizes struct{ usualActor bool }

func (s sizes) EstimateSize(node cost.AstNode) *cost.SizeEstimate {
	if path := node.Path(); s.usualActor && len(path) > 1 && path[0] == "actor" {
		return &cost.SizeEstimate{Max: usualSize}
	}
	return nil
}

func (sizes) EstimateCallCost(string, string, *cost.AstNode, []cost.AstNode) *cost.CallEstimate {
	return nil
}
