package rule

import (
	"slices"

	"cel.dev/cel-go/cel"
	"cel.dev/cel-go/common/ast"
	"cel.dev/cel-go/common/operators"
	"cel.dev/cel-go/common/types"
)

// actorKinds refuses a comparison of actor.kind with a kind that no actor has:
// in a deny rule, such a typo would let every call through.
type actorKinds struct{}

func (actorKinds) Name() string { return "agent.actor_kinds" }

func (actorKinds) Validate(_ *cel.Env, _ cel.ValidatorConfig, checked *ast.AST, issues *cel.Issues) {
	ast.PostOrderVisit(checked.Expr(), ast.NewExprVisitor(func(e ast.Expr) {
		for _, other := range comparedWithKind(checked, e) {
			kind, ok := other.AsLiteral().(types.String)
			if ok && kind != "user" && kind != "service" && kind != "automation" {
				issues.ReportErrorAtID(other.ID(), `actor.kind is "user", "service" or "automation", never %q`, string(kind))
			}
		}
	}))
}

// comparedWithKind returns what e compares with actor.kind, if anything.
func comparedWithKind(checked *ast.AST, e ast.Expr) []ast.Expr {
	isKind := func(e ast.Expr) bool {
		return e.Kind() == ast.SelectKind && e.AsSelect().FieldName() == "kind" &&
			checked.GetType(e.AsSelect().Operand().ID()).TypeName() == "agent.v1.Actor"
	}
	args := e.AsCall().Args()
	switch e.AsCall().FunctionName() {
	case operators.Equals, operators.NotEquals:
		if slices.ContainsFunc(args, isKind) {
			return args
		}
	case operators.In:
		if isKind(args[0]) {
			return args[1].AsList().Elements()
		}
	}
	return nil
}

// anyLists refuses to compare with a list of Any as a whole. CEL passes over an
// item that it cannot unpack there, where everywhere else the rule fails.
type anyLists struct{}

func (anyLists) Name() string { return "agent.any_lists" }

func (anyLists) Validate(_ *cel.Env, _ cel.ValidatorConfig, checked *ast.AST, issues *cel.Issues) {
	isAnyList := func(e ast.Expr) bool { return checked.GetType(e.ID()).IsExactType(cel.ListType(cel.AnyType)) }
	ast.PostOrderVisit(checked.Expr(), ast.NewExprVisitor(func(e ast.Expr) {
		switch e.AsCall().FunctionName() {
		case operators.In, operators.Equals, operators.NotEquals:
			if slices.ContainsFunc(e.AsCall().Args(), isAnyList) {
				issues.ReportErrorAtID(e.ID(), "a list of Any cannot be compared or searched whole; use exists or size")
			}
		}
	}))
}
