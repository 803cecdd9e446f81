package schema

import (
	"slices"

	"buf.build/gen/go/bufbuild/protovalidate/protocolbuffers/go/buf/validate"
	"buf.build/go/protovalidate"
	"github.com/invopop/jsonschema"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/descriptorpb"

	"github.com/connect-agent/connect-agent/internal/shape"
)

// fieldRules returns the rules of a field as validation applies them.
func (w *writer) fieldRules(f *shape.Field, message *validate.MessageRules) fieldRules {
	if w.output {
		return fieldRules{}
	}
	l := w.node.leeway
	l.partial = l.partial || w.node.message.Update.IsResource(f)
	// Rules that do not parse are reported when the validator is built.
	declared, _ := protovalidate.ResolveFieldRules(f.Desc)
	rules := l.apply(declared)
	chosen := !declared.HasIgnore() && slices.ContainsFunc(message.GetOneof(), func(choice *validate.MessageOneofRule) bool {
		return slices.Contains(choice.GetFields(), f.Name)
	})
	implicit := !f.Desc.HasPresence()
	rules.allowZero = implicit && (rules.allowZero || chosen)
	demanded := w.demands(f)
	rules.required = demanded || rules.GetRequired()
	rules.needsValue = implicit && (rules.GetRequired() || demanded && !f.ZeroIsAnswer())
	// A type with nothing REQUIRED has one schema, in an update or not.
	rules.partial = rules.partial && f.Message != nil && f.Message.Holds(shape.HoldsRequired)
	return rules
}

// demands reports whether a field is required for a reason other than a protovalidate rule.
func (w *writer) demands(f *shape.Field) bool {
	if update := w.node.message.Update; update != nil && f == update.Mask {
		// Without its mask, an update would erase what the model cannot see.
		if slices.ContainsFunc(update.Guarded, func(r *shape.Field) bool { return r.Oneof() == nil }) {
			return true
		}
	}
	return f.Demanded() && (!w.node.partial || f.Desc.Cardinality() == protoreflect.Required)
}

// field returns the schema of a field, and whether its key must be there.
func (w *writer) field(f *shape.Field, rules fieldRules) (s *jsonschema.Schema, required bool) {
	level := w.node.level + 1
	var refusesZero bool
	switch {
	case f.Desc.IsMap():
		s, refusesZero = w.mapOf(f, rules, level)
	case f.Desc.IsList():
		s, refusesZero = w.list(f, rules, level)
	default:
		s, refusesZero = w.value(f.Desc, f.Message, rules, level)
	}
	s.Description = join(w.prose(f.Description), s.Description, w.prose(fieldNotes(f.Desc)))
	implicit := !f.Desc.HasPresence()
	if w.output {
		return s, implicit
	}
	return s, rules.required || implicit && (refusesZero || w.spellZeros)
}

func fieldNotes(field protoreflect.FieldDescriptor) string {
	var notes string
	if field.HasDefault() {
		value := literal(field.Default())
		if enum := field.DefaultEnumValue(); enum != nil {
			value = string(enum.Name())
		}
		notes = "Default: " + value + "."
	}
	if options, _ := field.Options().(*descriptorpb.FieldOptions); options.GetDeprecated() {
		notes = join(notes, "Deprecated.")
	}
	return notes
}
