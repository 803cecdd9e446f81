package validate

import (
	"errors"
	"fmt"
	"math"
	"strings"

	validatepb "buf.build/gen/go/bufbuild/protovalidate/protocolbuffers/go/buf/validate"
	"buf.build/go/protovalidate"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/connect-agent/connect-agent/internal/codec"
	"github.com/connect-agent/connect-agent/internal/shape"
)

// surveyBudget is how many fields and items are checked to list an invalid message's problems.
const surveyBudget = 2000

var failFast = protovalidate.WithFailFast()

// rules runs protovalidate, which either stops at the first violation or keeps
// them all, at a kilobyte or more each. So the verdict comes from a run that
// stops, and the list from a survey of a bounded part of the message.
func (w *walk) rules(msg protoreflect.Message, m *shape.Message, in scope) {
	engine, err := w.validator.engine(m.Set)
	if err != nil {
		w.fail(err)
		return
	}
	if engine.Validate(msg.Interface(), failFast) == nil {
		return
	}
	survey := filter{set: m.Set, input: w.input, budget: surveyBudget}
	err = engine.Validate(msg.Interface(), protovalidate.WithFilter(&survey))
	invalid, ok := errors.AsType[*protovalidate.ValidationError](err)
	if !ok && (err != nil || survey.partial) {
		err = engine.Validate(msg.Interface(), failFast, protovalidate.WithFilter(&filter{set: m.Set, input: w.input, budget: math.MaxInt}))
		invalid, ok = errors.AsType[*protovalidate.ValidationError](err)
	}
	if !ok {
		w.fail(withoutValues(err, m))
		return
	}
	for _, violation := range invalid.Violations {
		if !w.Stopped() {
			w.violation(violation.Proto, m, in)
		}
	}
}

// withoutValues drops the cause of a rule's failure to run, which may quote the message.
func withoutValues(err error, m *shape.Message) error {
	if _, ok := errors.AsType[*protovalidate.RuntimeError](err); !ok {
		return err
	}
	_, rule, _ := strings.Cut(err.Error(), "error evaluating ")
	rule, _, _ = strings.Cut(rule, ": ")
	return fmt.Errorf("the validation rule %q in %s could not be evaluated", rule, m.Desc.FullName())
}

// filter passes over what is past its budget, and over unset fields that do
// not travel in this direction: nobody could satisfy their rules.
type filter struct {
	set     *shape.Set
	input   bool
	budget  int
	partial bool
}

func (s *filter) ShouldValidate(msg protoreflect.Message, desc protoreflect.Descriptor) bool {
	cost := 1
	switch field, ok := desc.(protoreflect.FieldDescriptor); {
	case !ok:
	case !msg.Has(field):
		if f := s.set.Of(msg.Descriptor()).Field(field); s.input && f.OutputOnly || !s.input && !f.InOutput() {
			return false
		}
	case field.IsList():
		cost += msg.Get(field).List().Len()
	case field.IsMap():
		cost += msg.Get(field).Map().Len()
	}
	if cost > s.budget {
		s.partial = true
		return false
	}
	s.budget -= cost
	return true
}

// site is where a violation is.
type site struct {
	path string
	// field is the last field on the path, and message the type of the value there, if it is one.
	field   *shape.Field
	message *shape.Message
	// oneof is set if the violation is that none of its members is.
	oneof protoreflect.OneofDescriptor
	// foreign is the first field on the path that a model does not send.
	foreign *shape.Field
	private bool
}

func locate(path *validatepb.FieldPath, m *shape.Message, showKeys bool) site {
	at := site{message: m}
	for _, element := range path.GetElements() {
		if at.message == nil {
			break
		}
		desc := at.message.Desc.Fields().ByNumber(protoreflect.FieldNumber(element.GetFieldNumber()))
		if desc == nil {
			at.oneof = at.message.Desc.Oneofs().ByName(protoreflect.Name(element.GetFieldName()))
			break
		}
		f := at.message.Field(desc)
		at.field, at.message, at.private = f, f.Message, at.private || f.Private()
		if at.foreign == nil && !f.InInput() {
			at.foreign = f
		}
		at.path = codec.Join(at.path, f.Name)
		parts := element.ProtoReflect()
		if key := parts.WhichOneof(parts.Descriptor().Oneofs().ByName("subscript")); key != nil {
			at.path += subscript(f, parts.Get(key), showKeys)
		}
	}
	return at
}

func (w *walk) violation(v *validatepb.Violation, m *shape.Message, in scope) {
	at := locate(v.GetField(), m, w.input)
	at.private = at.private || in.private
	switch {
	case !w.input:
		w.Add(at.path, "breaks the rule %q", v.GetRuleId())
	case at.foreign != nil && !w.whole:
		w.foreign(at.foreign, fmt.Sprintf("it breaks the rule %q", v.GetRuleId()))
	case v.GetForKey():
		w.Add(at.path, "bad key: %s", explain(v, at))
	default:
		w.Add(at.path, "%s", explain(v, at))
	}
}
