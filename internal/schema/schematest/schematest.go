// Package schematest plays a model that follows a schema, for tests that hold
// the schema writer and the codec to each other.
package schematest

import (
	"bytes"
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/connect-agent/connect-agent/internal/shape"
)

type object = map[string]any

// Schema is a compiled JSON Schema.
type Schema struct {
	dialect  shape.Dialect
	root     object
	compiled *jsonschema.Schema
}

// Compile compiles a schema. Formats are enforced in the closed dialects, as
// their providers do.
func Compile(tb testing.TB, d shape.Dialect, data []byte) *Schema {
	tb.Helper()
	root := parse(data)
	compiler := jsonschema.NewCompiler()
	if d.Closed() {
		compiler.AssertFormat()
	}
	if err := compiler.AddResource("urn:schema", root); err != nil {
		tb.Fatal(err)
	}
	compiled, err := compiler.Compile("urn:schema")
	if err != nil {
		tb.Fatalf("%v\n%s", err, data)
	}
	return &Schema{d, root.(object), compiled}
}

// Validate returns the reason why the schema refuses a document, or nil.
func (s *Schema) Validate(data []byte) error { return s.compiled.Validate(parse(data)) }

// Arguments writes a message as the schema asks. With verbose, it takes the
// other choice where there is one: zero values are spelled out, and 64-bit
// integers are numbers.
func (s *Schema) Arguments(message proto.Message, m *shape.Message, verbose bool) ([]byte, error) {
	options := protojson.MarshalOptions{UseProtoNames: true, EmitDefaultValues: true, AllowPartial: true, Resolver: m.Set.Resolver()}
	data, err := options.Marshal(message)
	if err != nil {
		return nil, err
	}
	w := speaker{s, verbose}
	value := parse(data)
	switch properties, _ := s.root["properties"].(object); {
	case properties[shape.WholeKey] != nil:
		return json.Marshal(object{shape.WholeKey: w.text(value, m)})
	case m.Form != shape.Object:
		return json.Marshal(object{"value": w.value(value, &shape.Field{Message: m}, w.resolve(properties["value"]))})
	}
	return json.Marshal(w.message(value.(object), m, s.root))
}

// A speaker turns protojson into a dialect. Its schemas are nil inside a
// collapsed part, which is written in the MCP dialect.
type speaker struct {
	*Schema
	verbose bool
}

func (w speaker) message(in object, m *shape.Message, schema object) object {
	properties, _ := schema["properties"].(object)
	required, _ := schema["required"].([]any)
	out := object{}
	for _, f := range m.Fields {
		value, set := in[f.Desc.TextName()]
		needed := slices.Contains(required, any(f.Name))
		zero := !f.Desc.HasPresence() && slices.Contains([]string{`""`, `"0"`, "0", "false", "[]", "{}"}, zeroText(value, f))
		switch {
		case !f.InInput():
		case set && (!zero || w.verbose || needed && !nullable(properties[f.Name])):
			out[f.Name] = w.field(value, f, w.resolve(properties[f.Name]))
		case needed:
			out[f.Name] = nil
		}
	}
	return out
}

// zeroText returns the JSON of a value, except for the one string that looks like a zero.
func zeroText(value any, f *shape.Field) string {
	if value == "0" && f.Desc.Kind() == protoreflect.StringKind {
		return ""
	}
	return string(must(json.Marshal(value)))
}

func nullable(schema any) bool {
	s, _ := schema.(object)
	branches, _ := s["anyOf"].([]any)
	return allows(s, "null") || slices.ContainsFunc(branches, nullable)
}

func allows(schema object, name string) bool {
	names, _ := schema["type"].([]any)
	return schema["type"] == name || slices.Contains(names, any(name))
}

// resolve looks through references and nullable wrappers.
func (w speaker) resolve(schema any) object {
	s, _ := schema.(object)
	if branches, ok := s["anyOf"].([]any); ok {
		return w.resolve(branches[0])
	}
	if ref, ok := s["$ref"].(string); ok {
		return w.resolve(w.root["$defs"].(object)[strings.TrimPrefix(ref, "#/$defs/")])
	}
	return s
}

func (w speaker) field(value any, f *shape.Field, schema object) any {
	items, list := w.resolve(schema["items"]), []any{}
	switch {
	case f.Desc.IsList():
		for _, item := range value.([]any) {
			list = append(list, w.value(item, f, items))
		}
	case !f.Desc.IsMap():
		return w.value(value, f, schema)
	case schema == nil || !w.dialect.Closed():
		out := object{}
		for key, item := range value.(object) {
			out[key] = w.value(item, f, w.resolve(schema["additionalProperties"]))
		}
		return out
	default:
		entry := items["properties"].(object)
		for _, name := range slices.Sorted(maps.Keys(value.(object))) {
			key := any(name)
			if !allows(w.resolve(entry["key"]), "string") {
				key = parse([]byte(name))
			}
			list = append(list, object{"key": key, "value": w.value(value.(object)[name], f, w.resolve(entry["value"]))})
		}
	}
	return list
}

func (w speaker) value(value any, f *shape.Field, schema object) any {
	closed := schema != nil && w.dialect.Closed()
	text, isText := value.(string)
	switch m := f.Message; {
	case m == nil && value == nil && closed:
		return "NULL_VALUE"
	case isText && w.verbose && allows(schema, "integer"):
		return json.Number(text)
	case m == nil:
	case m.Form == shape.Object && !allows(schema, "string"):
		return w.message(value.(object), m, schema)
	case closed && slices.Contains([]shape.Form{shape.Object, shape.Any, shape.Struct, shape.Value, shape.ListValue}, m.Form):
		return w.text(value, m)
	}
	return value
}

func (w speaker) text(value any, m *shape.Message) string {
	if m.Form == shape.Object {
		value = w.message(value.(object), m, nil)
	}
	return string(must(json.Marshal(value)))
}

func parse(data []byte) any { return must(jsonschema.UnmarshalJSON(bytes.NewReader(data))) }
