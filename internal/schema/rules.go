package schema

import (
	"cmp"
	"math"
	"regexp"
	"slices"

	"buf.build/gen/go/bufbuild/protovalidate/protocolbuffers/go/buf/validate"
	"github.com/invopop/jsonschema"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/connect-agent/connect-agent/internal/shape"
)

// fieldRules are the rules of a field or an element, with their ignore setting applied.
type fieldRules struct {
	*validate.FieldRules // nil if there are none
	// allowZero lets the zero value pass, whatever the rules say.
	allowZero bool
	// required is set for a field that must be sent, and needsValue if its zero value will not do.
	required, needsValue bool
	leeway
}

// apply returns what is left of the declared rules of a field or an element.
func (l leeway) apply(declared *validate.FieldRules) fieldRules {
	if l.unchecked = l.unchecked || declared.GetIgnore() == validate.Ignore_IGNORE_ALWAYS; l.unchecked {
		return fieldRules{leeway: l}
	}
	return fieldRules{FieldRules: declared, allowZero: declared.GetIgnore() == validate.Ignore_IGNORE_IF_ZERO_VALUE, leeway: l}
}

func (r fieldRules) allowsEnum(number protoreflect.EnumNumber) bool {
	rules, n := r.GetEnum(), int32(number)
	if n == 0 && (r.allowZero || r.needsValue) {
		return !r.needsValue
	}
	return (!rules.HasConst() || rules.GetConst() == n) && !slices.Contains(rules.GetNotIn(), n) &&
		(len(rules.GetIn()) == 0 || slices.Contains(rules.GetIn(), n))
}

// A rule is one standard or predefined rule, such as string.min_len.
type rule struct {
	family protoreflect.Name // "string"
	field  protoreflect.FieldDescriptor
	value  protoreflect.Value
}

// name returns the name of a standard rule, and "" for a predefined one.
func (r rule) name() protoreflect.Name {
	if r.field.IsExtension() {
		return ""
	}
	return r.field.Name()
}

// list returns the rules that are set, in the order of their declaration.
func (r fieldRules) list() []rule {
	message := r.ProtoReflect()
	family := message.WhichOneof(message.Descriptor().Oneofs().ByName("type"))
	if family == nil {
		return nil
	}
	var rules []rule
	message.Get(family).Message().Range(func(field protoreflect.FieldDescriptor, value protoreflect.Value) bool {
		// A flag that is false asks for nothing.
		if on, flag := value.Interface().(bool); on || !flag || field.Name() == "const" {
			rules = append(rules, rule{family.Name(), field, value})
		}
		return true
	})
	slices.SortFunc(rules, func(a, b rule) int { return cmp.Compare(a.field.Number(), b.field.Number()) })
	return rules
}

// constrain adds the rules to s: as keywords where the dialect has an exact one,
// and otherwise in words. It reports whether they refuse the zero value.
func (w *writer) constrain(s *jsonschema.Schema, m *shape.Message, rules fieldRules) (refusesZero bool) {
	if rules.FieldRules == nil {
		return false
	}
	list, outside := splitOutside(rules.list())
	notes := []string{outside}
	for _, r := range list {
		strict := r.refusesZero()
		refusesZero = refusesZero || strict && !rules.allowZero
		if strict && rules.allowZero || !w.keyword(s, r) {
			notes = append(notes, r.words())
		}
	}
	text := join(notes...)
	if text != "" && rules.allowZero {
		text = "Unless zero or empty:\n" + text
	}
	s.Description = join(s.Description, w.prose(join(text, celNotes(rules, m))))
	return refusesZero
}

// splitOutside takes out a pair of bounds whose lower is above the upper, which
// asks for a value outside the range, and returns it in words.
func splitOutside(rules []rule) (rest []rule, words string) {
	upper := slices.IndexFunc(rules, func(r rule) bool { return r.name() == "lt" || r.name() == "lte" })
	lower := slices.IndexFunc(rules, func(r rule) bool { return r.name() == "gt" || r.name() == "gte" })
	if upper < 0 || lower < 0 || compare(rules[lower].value, rules[upper].value) <= 0 {
		return rules, ""
	}
	words = "Must be " + rules[upper].bound() + " or " + rules[lower].bound() + "."
	return slices.Delete(slices.Delete(rules, lower, lower+1), upper, upper+1), words
}

// compare orders two numbers, durations or timestamps of one type.
func compare(a, b protoreflect.Value) int {
	switch a.Interface().(type) {
	case int32, int64:
		return cmp.Compare(a.Int(), b.Int())
	case uint32, uint64:
		return cmp.Compare(a.Uint(), b.Uint())
	case float32, float64:
		return cmp.Compare(a.Float(), b.Float())
	}
	x, y := a.Message(), b.Message()
	seconds, nanos := x.Descriptor().Fields().Get(0), x.Descriptor().Fields().Get(1)
	return cmp.Or(compare(x.Get(seconds), y.Get(seconds)), compare(x.Get(nanos), y.Get(nanos)))
}

// number returns a numeric value as a float, and NaN for any other.
func number(v protoreflect.Value) float64 {
	switch v.Interface().(type) {
	case int32, int64:
		return float64(v.Int())
	case uint32, uint64:
		return float64(v.Uint())
	case float32, float64:
		return v.Float()
	}
	return math.NaN()
}

// values returns the rule's value, or each of them.
func (r rule) values() []protoreflect.Value {
	if !r.field.IsList() {
		return []protoreflect.Value{r.value}
	}
	values := make([]protoreflect.Value, r.value.List().Len())
	for i := range values {
		values[i] = r.value.List().Get(i)
	}
	return values
}

func isZero(v protoreflect.Value) bool {
	switch x := v.Interface().(type) {
	case string:
		return x == ""
	case []byte:
		return len(x) == 0
	case bool:
		return !x
	}
	return number(v) == 0
}

// refusesZero reports whether the rule is known to refuse 0, "", false or no elements.
func (r rule) refusesZero() bool {
	switch r.name() {
	case "const", "in":
		return !slices.ContainsFunc(r.values(), isZero)
	case "not_in":
		return slices.ContainsFunc(r.values(), isZero)
	case "gt":
		return number(r.value) >= 0
	case "lt":
		return number(r.value) <= 0
	case "lte":
		return number(r.value) < 0
	case "gte", "len", "min_len", "len_bytes", "min_bytes", "min_items", "min_pairs":
		return number(r.value) > 0
	case "prefix", "suffix", "contains":
		return !isZero(r.value)
	case "pattern":
		matches, err := regexp.MatchString(r.value.String(), "")
		return err == nil && !matches
	}
	_, wellKnown := formats[r.name()]
	return wellKnown && r.name() != "uri_ref"
}
