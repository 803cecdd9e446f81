package schema

import (
	"github.com/invopop/jsonschema"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/connect-agent/connect-agent/internal/shape"
)

const (
	// maxInlineEnum is the most values that an enum has without being a part of its own.
	maxInlineEnum = 24

	signedPattern   = "^-?[0-9]+$"
	unsignedPattern = "^[0-9]+$"
)

// list, mapOf and value return a schema, and whether the rules refuse the zero value.
func (w *writer) list(f *shape.Field, rules fieldRules, level int) (*jsonschema.Schema, bool) {
	s := w.array(w.element(f.Desc, f.Message, rules.apply(rules.GetRepeated().GetItems()), level+1), level)
	return s, w.constrain(s, f.Message, rules)
}

func (w *writer) mapOf(f *shape.Field, rules fieldRules, level int) (*jsonschema.Schema, bool) {
	keyRules, valueRules := rules.apply(rules.GetMap().GetKeys()), rules.apply(rules.GetMap().GetValues())
	key := w.element(f.Desc.MapKey(), nil, keyRules, level)
	var s *jsonschema.Schema
	if w.closed() {
		entry := w.object(level + 1)
		w.property(entry, "key", key, true)
		w.property(entry, "value", w.element(f.Value(), f.Message, valueRules, level+2), true)
		s = w.array(entry, level)
	} else {
		s = &jsonschema.Schema{Type: "object", PropertyNames: w.keyText(f.Desc.MapKey(), key, keyRules)}
		s.AdditionalProperties = w.element(f.Value(), f.Message, valueRules, level+1)
	}
	return s, w.constrain(s, f.Message, rules)
}

// keyText returns the schema of a map's key as the name of a property, or nil for any name.
func (w *writer) keyText(field protoreflect.FieldDescriptor, key *jsonschema.Schema, rules fieldRules) *jsonschema.Schema {
	switch field.Kind() {
	case protoreflect.StringKind:
		if rules.FieldRules == nil {
			return nil
		}
		return key
	case protoreflect.BoolKind:
		key = &jsonschema.Schema{Type: "string", Enum: []any{"true", "false"}}
	default:
		key = &jsonschema.Schema{Type: "string", Pattern: signedPattern}
	}
	w.constrain(key, nil, rules)
	return key
}

func (w *writer) array(items *jsonschema.Schema, level int) *jsonschema.Schema {
	w.size.levels = max(w.size.levels, level)
	return &jsonschema.Schema{Type: "array", Items: items}
}

// element writes an item of a list, or a key or value of a map.
func (w *writer) element(field protoreflect.FieldDescriptor, m *shape.Message, rules fieldRules, level int) *jsonschema.Schema {
	// An empty message escapes its rules here, so they cannot be keywords.
	rules.unchecked = rules.unchecked || rules.allowZero && m != nil
	s, _ := w.value(field, m, rules, level)
	return s
}

func (w *writer) value(field protoreflect.FieldDescriptor, m *shape.Message, rules fieldRules, level int) (*jsonschema.Schema, bool) {
	var s *jsonschema.Schema
	switch {
	case field.Enum() != nil:
		return w.enumField(field, rules, level)
	case m == nil:
		s = w.scalar(field.Kind())
	case m.Form == shape.Object:
		s = w.slot(part{message: m, leeway: rules.leeway}, level)
	default:
		s = w.wellKnown(m)
	}
	return s, w.constrain(s, m, rules)
}

func (w *writer) scalar(kind protoreflect.Kind) *jsonschema.Schema {
	switch kind {
	case protoreflect.BoolKind:
		return &jsonschema.Schema{Type: "boolean"}
	case protoreflect.StringKind:
		return &jsonschema.Schema{Type: "string"}
	case protoreflect.BytesKind:
		if w.has(contentEncoding) {
			return &jsonschema.Schema{Type: "string", ContentEncoding: "base64"}
		}
		return &jsonschema.Schema{Type: "string", Description: "Base64."}
	case protoreflect.FloatKind, protoreflect.DoubleKind:
		if w.output {
			return types(&jsonschema.Schema{Pattern: "^(NaN|-?Infinity)$"}, "number", "string")
		}
		return &jsonschema.Schema{Type: "number"}
	case protoreflect.Int64Kind, protoreflect.Sint64Kind, protoreflect.Sfixed64Kind:
		return w.long(signedPattern)
	case protoreflect.Uint64Kind, protoreflect.Fixed64Kind:
		return w.unsigned(w.long(unsignedPattern))
	case protoreflect.Uint32Kind, protoreflect.Fixed32Kind:
		return w.unsigned(&jsonschema.Schema{Type: "integer"})
	}
	return &jsonschema.Schema{Type: "integer"}
}

// long writes a 64-bit integer. It can always be a string, since clients round
// numbers past 2^53 on the way.
func (w *writer) long(pattern string) *jsonschema.Schema {
	switch {
	case !w.has(patterns):
		return &jsonschema.Schema{Type: "string", Description: "An integer in decimal digits."}
	case w.output || !w.has(unions):
		return &jsonschema.Schema{Type: "string", Pattern: pattern}
	}
	return types(&jsonschema.Schema{Pattern: pattern}, "integer", "string")
}

func (w *writer) unsigned(s *jsonschema.Schema) *jsonschema.Schema {
	if s.Type != "string" && w.has(bounds) {
		s.Minimum = "0"
	}
	return s
}

func (w *writer) wellKnown(m *shape.Message) *jsonschema.Schema {
	switch m.Form {
	case shape.Wrapper:
		return w.scalar(m.Fields[0].Desc.Kind())
	case shape.Timestamp:
		return &jsonschema.Schema{Type: "string", Format: "date-time"}
	case shape.Duration:
		return &jsonschema.Schema{Type: "string", Description: `Seconds, such as "1.5s".`}
	case shape.FieldMask:
		return &jsonschema.Schema{Type: "string", Description: "Field paths, separated by commas."}
	case shape.Struct:
		return w.freeForm(&jsonschema.Schema{Type: "object"}, "any JSON object")
	case shape.ListValue:
		return w.freeForm(&jsonschema.Schema{Type: "array", Items: w.freeForm(&jsonschema.Schema{}, "any JSON value")}, "any JSON array")
	case shape.Any:
		// Not a property, because Anthropic refuses "@" in a key.
		return w.freeForm(&jsonschema.Schema{Type: "object"}, `a message with its type URL in "@type"`)
	}
	return w.freeForm(&jsonschema.Schema{}, "any JSON value")
}

func (w *writer) freeForm(s *jsonschema.Schema, what string) *jsonschema.Schema {
	if w.closed() {
		return &jsonschema.Schema{Type: "string", Description: "JSON text of " + what + "."}
	}
	s.Description = "Holds " + what + "."
	return s
}

// enumField lists the values that the rules allow.
func (w *writer) enumField(field protoreflect.FieldDescriptor, rules fieldRules, level int) (s *jsonschema.Schema, refusesZero bool) {
	enum, set := field.Enum(), w.node.message.Set
	if enum.FullName() == "google.protobuf.NullValue" && !w.closed() {
		return &jsonschema.Schema{Enum: []any{nil, "NULL_VALUE"}}, false
	}
	var allowed, refused []protoreflect.EnumValueDescriptor
	for _, value := range enumValues(enum) {
		if rules.allowsEnum(value.Number()) {
			allowed = append(allowed, value)
		} else {
			refused = append(refused, value)
		}
	}
	if len(allowed) > 0 && len(allowed) <= maxInlineEnum {
		s = w.enum(set, allowed)
	} else {
		s = w.slot(part{enum: enum, set: set}, level)
		s.Description = w.prose(enumNote(allowed, refused))
	}
	s.Description = join(s.Description, w.prose(celNotes(rules, nil)))
	return s, !rules.allowsEnum(0)
}

func (w *writer) enum(set *shape.Set, values []protoreflect.EnumValueDescriptor) *jsonschema.Schema {
	s := &jsonschema.Schema{Type: "string"}
	lines := []string{w.prose(set.Comment(values[0].Parent()))}
	for _, value := range values {
		name := string(value.Name())
		s.Enum = append(s.Enum, name)
		if comment := w.prose(set.Comment(value)); comment != "" {
			lines = append(lines, name+": "+comment)
		}
	}
	w.countEnum(s)
	if w.output {
		// A newer server may send a number that has no name here.
		s = &jsonschema.Schema{AnyOf: []*jsonschema.Schema{s, {Type: "integer"}}}
	}
	s.Description = join(lines...)
	return s
}

func (w *writer) countEnum(s *jsonschema.Schema) {
	added := enumSize(s.Enum)
	w.bytes += added.nameChars + added.enumValues
	w.size = w.size.plus(added)
}

func enumValues(enum protoreflect.EnumDescriptor) []protoreflect.EnumValueDescriptor {
	values := make([]protoreflect.EnumValueDescriptor, enum.Values().Len())
	for i := range values {
		values[i] = enum.Values().Get(i)
	}
	return values
}
