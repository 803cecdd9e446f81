// Package rule compiles and evaluates the CEL expressions in options.
package rule

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"cel.dev/cel-go/cel"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/ext"
	"google.golang.org/protobuf/reflect/protoreflect"

	agentv1 "github.com/connect-agent/connect-agent/gen/agent/v1"
)

// actorEnv declares what every expression may use.
var actorEnv = sync.OnceValues(func() (*cel.Env, error) {
	return cel.NewEnv(
		cel.Types(&agentv1.Actor{}),
		cel.Variable("actor", cel.ObjectType("agent.v1.Actor")),
		cel.CrossTypeNumericComparisons(true),
		cel.OptionalTypes(),
		ext.Strings(),
		cel.ASTValidators(
			cel.ValidateDurationLiterals(), cel.ValidateTimestampLiterals(), cel.ValidateRegexLiterals(),
			actorKinds{}, anyLists{},
		),
	)
})

// surfaceEnv adds `surface` and the constants to compare it with.
var surfaceEnv = sync.OnceValues(func() (*cel.Env, error) {
	env, err := actorEnv()
	if err != nil {
		return nil, err
	}
	options := []cel.EnvOption{cel.Variable("surface", cel.IntType)}
	for number, name := range agentv1.Surface_name {
		if number != 0 {
			options = append(options, cel.Constant(name, cel.IntType, types.Int(number)))
		}
	}
	return env.Extend(options...)
})

// Compiler compiles conditions, and shares work between them. Its zero value is
// ready to use. It is not safe for concurrent use, though its rules are.
type Compiler struct {
	files map[protoreflect.FileDescriptor]*cel.Env
	rules map[ruleKey]*Rule
}

type ruleKey struct {
	expr  string
	input protoreflect.MessageDescriptor
}

// Compile type-checks a condition over `actor`, `surface` and, unless it is
// nil, `input`.
func (c *Compiler) Compile(expr string, input protoreflect.MessageDescriptor) (*Rule, error) {
	if c.rules == nil {
		c.files, c.rules = map[protoreflect.FileDescriptor]*cel.Env{}, map[ruleKey]*Rule{}
	}
	key := ruleKey{expr, input}
	if r, ok := c.rules[key]; ok {
		return r, nil
	}
	env, err := c.env(input)
	if err != nil {
		return nil, err
	}
	// Only the check needs the input's type. An environment for each input would be most of a rule's memory.
	typed := env
	if input != nil {
		if typed, err = env.Extend(cel.Variable("input", cel.ObjectType(string(input.FullName())))); err != nil {
			return nil, err
		}
	}
	checked, err := check(typed, expr, cel.BoolType)
	if err != nil {
		return nil, err
	}
	r := &Rule{}
	if err := r.compile(env, checked); err != nil {
		return nil, err
	}
	c.rules[key] = r
	return r, nil
}

// env knows the types that an input can reach. It is shared by the inputs of one file.
func (c *Compiler) env(input protoreflect.MessageDescriptor) (*cel.Env, error) {
	base, err := surfaceEnv()
	if err != nil || input == nil {
		return base, err
	}
	file := input.ParentFile()
	env, ok := c.files[file]
	if !ok {
		// The container lets a rule name an enum value without its package.
		env, err = base.Extend(cel.Container(string(file.Package())), cel.TypeDescs(withImports(nil, file)...))
		if err != nil {
			return nil, err
		}
		c.files[file] = env
	}
	return env, nil
}

func withImports(files []any, file protoreflect.FileDescriptor) []any {
	if file.IsPlaceholder() || slices.Contains(files, any(file)) {
		return files
	}
	files = append(files, file)
	for i := range file.Imports().Len() {
		files = withImports(files, file.Imports().Get(i).FileDescriptor)
	}
	return files
}

// check parses and type-checks an expression. Its error fits on one line.
func check(env *cel.Env, expr string, want *cel.Type) (*cel.Ast, error) {
	if strings.TrimSpace(expr) == "" {
		return nil, errors.New("the expression is empty")
	}
	checked, issues := env.Compile(expr)
	if issues.Err() != nil {
		var found []string
		for _, issue := range issues.Errors() {
			text, _, _ := strings.Cut(issue.Message, " (in container")
			found = append(found, text+at(issue.Location.Line(), issue.Location.Column()))
		}
		return nil, errors.New(strings.Join(found, "; "))
	}
	// Values from a Struct or an Any have a type only once they are known.
	if got := checked.OutputType(); !want.IsAssignableType(got) && !got.IsExactType(cel.DynType) {
		return nil, fmt.Errorf("the result is %s, not %s", got, want)
	}
	return checked, nil
}

func at(line, column int) string {
	switch {
	case line < 1:
		return ""
	case line == 1:
		return fmt.Sprintf(" at column %d", column+1)
	}
	return fmt.Sprintf(" at line %d, column %d", line, column+1)
}
