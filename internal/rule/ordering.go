package rule

import (
	"math"
	"slices"

	"cel.dev/cel-go/common/operators"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/common/types/traits"
	"cel.dev/cel-go/interpreter"
)

const unordered = "NaN cannot be ordered"

// orderings holds the results of a comparison that make each operator true.
var orderings = map[string][]types.Int{
	operators.Less:          {-1},
	operators.LessEquals:    {-1, 0},
	operators.Greater:       {1},
	operators.GreaterEquals: {0, 1},
}

// refuseNaN makes ordering a NaN an error. CEL answers false, so a model that
// sent NaN as an amount would pass under every rule such as `amount > 500.0`.
func refuseNaN(step interpreter.InterpretableV2) (interpreter.InterpretableV2, error) {
	call, ok := step.(interpreter.InterpretableCall)
	if !ok || orderings[call.Function()] == nil {
		return step, nil
	}
	accepted := orderings[call.Function()]
	return interpreter.NewCall(call.ID(), call.Function(), call.OverloadID(), call.Args(), func(args ...ref.Val) ref.Val {
		left, ok := args[0].(traits.Comparer)
		if !ok {
			return types.NoSuchOverloadErr()
		}
		if slices.ContainsFunc(args, isNaN) {
			return types.NewErr(unordered)
		}
		result := left.Compare(args[1])
		if order, ok := result.(types.Int); ok {
			return types.Bool(slices.Contains(accepted, order))
		}
		return result
	}), nil
}

func isNaN(value ref.Val) bool {
	number, ok := value.(types.Double)
	return ok && math.IsNaN(float64(number))
}
