package validate

import (
	"slices"
	"strings"

	validatepb "buf.build/gen/go/bufbuild/protovalidate/protocolbuffers/go/buf/validate"
	"buf.build/go/protovalidate"

	"github.com/connect-agent/connect-agent/internal/shape"
)

// explain returns a violation's message, or a plainer one if it could tell of a
// field that a model cannot see. A custom rule can compute its message, in any
// disguise, so it is judged by which fields its expression names.
func explain(v *validatepb.Violation, at site) string {
	if at.oneof != nil {
		return "set one of " + strings.Join(choices(at), ", ")
	}
	text, custom := v.GetMessage(), customRules(v, at)
	if isPredefined(v) && at.private {
		text = ""
	} else if len(custom) == 0 && v.GetRuleId() != "message.oneof" {
		return text // The standard messages quote the rule, never the value.
	}
	private, unnamed := secretsOf(at.message)
	opaque := at.private || at.message != nil && at.message.Form == shape.Any
	for _, rule := range custom {
		if rule.GetMessage() != text && (opaque || mentions(rule.GetExpression(), private)) {
			text = rule.GetMessage()
		}
	}
	switch id := v.GetRuleId(); {
	case text != "" && !mentions(text, unnamed):
		return text
	case id != "" && !strings.Contains(id, "this") && !mentions(id, unnamed):
		return "breaks the rule " + id
	}
	return "breaks a rule of this service"
}

// choices lists the members of a oneof, whose own name is in no schema.
func choices(at site) (names []string) {
	for _, f := range at.message.Fields {
		if f.Desc.ContainingOneof() == at.oneof && f.InInput() {
			names = append(names, f.Name)
		}
	}
	return names
}

// secretsOf lists the fields below m whose values are private, or could be
// since they are of type Any, and those of which a model does not even know.
func secretsOf(m *shape.Message) (private, unnamed []string) {
	for m := range reachable(m) {
		for _, f := range m.Fields {
			if f.Private() || f.Message != nil && f.Message.Form == shape.Any {
				private = append(private, f.Name)
			}
			if f.Hidden || f.Bound {
				unnamed = append(unnamed, f.Name)
			}
		}
	}
	return private, unnamed
}

func mentions(text string, names []string) bool {
	return slices.ContainsFunc(shape.Words(text), func(word string) bool { return slices.Contains(names, word) })
}

func isPredefined(v *validatepb.Violation) bool {
	return slices.ContainsFunc(v.GetRule().GetElements(), func(e *validatepb.FieldPathElement) bool {
		return strings.HasPrefix(e.GetFieldName(), "[")
	})
}

// customRules returns the CEL rules at a site that have the violation's id.
func customRules(v *validatepb.Violation, at site) (found []*validatepb.Rule) {
	var owners []shape.CELRules
	if at.message != nil {
		rules, _ := protovalidate.ResolveMessageRules(at.message.Desc) // They were compiled, so they resolve.
		owners = append(owners, rules)
	}
	if at.field != nil {
		rules, _ := protovalidate.ResolveFieldRules(at.field.Desc)
		owners = append(owners, rules, rules.GetRepeated().GetItems(), rules.GetMap().GetKeys(), rules.GetMap().GetValues())
	}
	for _, owner := range owners {
		for _, rule := range owner.GetCel() {
			if rule.GetId() == v.GetRuleId() {
				found = append(found, rule)
			}
		}
		if slices.Contains(owner.GetCelExpression(), v.GetRuleId()) {
			found = append(found, validatepb.Rule_builder{Expression: new(v.GetRuleId())}.Build())
		}
	}
	return found
}
