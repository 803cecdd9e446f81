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
	// maxCost is the most that any evaluation can cost.
	maxCost uint64
	// loops is set if it has a comprehension, the only place where CEL looks at a context.
	loops bool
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

func (e *expression) compile(env *cel.Env, expr string, want *cel.Type) error {
	checked, err := check(env, expr, want)
	if err != nil {
		return err
	}
	estimate, err := env.EstimateCost(checked, unknownSizes{})
	if err != nil {
		return err
	}
	e.env, e.checked, e.maxCost = env, checked, estimate.Max
	e.loops = len(ast.MatchDescendants(ast.NavigateAST(checked.NativeRep()), ast.KindMatcher(ast.ComprehensionKind))) > 0
	_, err = e.program(DefaultCostLimit)
	return err
}

func (e *expression) program(costLimit uint64) (*program, error) {
	if p := e.latest.Load(); p != nil && p.costLimit == costLimit {
		return p, nil
	}
	options := []cel.ProgramOption{cel.EvalOptions(cel.OptOptimize), cel.CustomDecoratorV2(refuseNaN)}
	if e.maxCost > costLimit {
		options = append(options, cel.CostLimit(costLimit), cel.InterruptCheckFrequency(100))
	}
	planned, err := e.env.Program(e.checked, options...)
	if err != nil {
		return nil, err
	}
	p := &program{planned, costLimit}
	e.latest.Store(p)
	return p, nil
}

func (e *expression) eval(ctx context.Context, v *Vars, costLimit uint64) (ref.Val, error) {
	p, err := e.program(costLimit)
	if err != nil {
		return nil, err
	}
	var out ref.Val
	// Counting cost and watching the context take longer than most rules do.
	if e.maxCost > costLimit && e.loops {
		out, _, err = p.ContextEval(ctx, (*activation)(v))
	} else {
		out, _, err = p.Eval((*activation)(v))
	}
	if err != nil {
		return nil, fmt.Errorf("%q: %w", e, e.withoutValues(ctx, err, costLimit))
	}
	return out, nil
}

// withoutValues keeps the kind and the place of a failure. CEL's own text
// quotes keys and operands, which come from the input.
func (e *expression) withoutValues(ctx context.Context, err error, costLimit uint64) error {
	if stop, ok := errors.AsType[interpreter.EvalCancelledError](err); ok && stop.Cause == interpreter.CostLimitExceeded {
		return fmt.Errorf("the cost limit of %d was exceeded", costLimit)
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	kind := "evaluation failed"
	for _, known := range []string{
		"no such key", "no such overload", "no such attribute", "index out of bounds",
		"division by zero", "modulus by zero", "integer overflow", "type conversion error", unordered,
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

// unknownSizes makes CEL assume the worst of every string, list and map.
type unknownSizes struct{}

func (unknownSizes) EstimateSize(cost.AstNode) *cost.SizeEstimate { return nil }

func (unknownSizes) EstimateCallCost(string, string, *cost.AstNode, []cost.AstNode) *cost.CallEstimate {
	return nil
}
