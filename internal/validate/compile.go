package validate

import (
	"errors"
	"fmt"
	"iter"
	"slices"

	"buf.build/go/protovalidate"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/connect-agent/connect-agent/internal/shape"
)

// withRules lists the messages with rules that the roots can hold, by the set that they are from.
func withRules(roots []*shape.Message) map[*shape.Set][]protoreflect.MessageDescriptor {
	found := map[*shape.Set][]protoreflect.MessageDescriptor{}
	for m := range reachable(roots...) {
		if m.Holds(shape.HoldsRules) {
			found[m.Set] = append(found[m.Set], m.Desc)
		}
	}
	return found
}

// reachable yields the roots and the messages that they can hold, each once.
func reachable(roots ...*shape.Message) iter.Seq[*shape.Message] {
	return func(yield func(*shape.Message) bool) {
		seen := map[*shape.Message]bool{nil: true}
		for queue := slices.Clone(roots); len(queue) > 0; queue = queue[1:] {
			m := queue[0]
			if seen[m] {
				continue
			}
			if seen[m] = true; !yield(m) {
				return
			}
			for _, f := range m.Fields {
				queue = append(queue, f.Message)
			}
		}
	}
}

// brokenRules draws out the errors that protovalidate keeps until a rule is
// reached. It validates an empty message, and since any error ends that, goes
// on without the part that failed until none does.
func brokenRules(engine protovalidate.Validator, m *shape.Message) (errs []error) {
	var failed []protoreflect.Descriptor
	for {
		var last protoreflect.Descriptor
		err := engine.Validate(m.Type.New().Interface(), protovalidate.WithFilter(protovalidate.FilterFunc(
			func(_ protoreflect.Message, desc protoreflect.Descriptor) bool {
				last = desc
				return !slices.Contains(failed, desc)
			})))
		if _, invalid := errors.AsType[*protovalidate.ValidationError](err); invalid || err == nil || slices.Contains(failed, last) {
			return errs
		}
		if _, broken := errors.AsType[*protovalidate.CompilationError](err); broken {
			errs = append(errs, fmt.Errorf("the validation rules of %s: %w", last.FullName(), err))
		}
		failed = append(failed, last)
	}
}
