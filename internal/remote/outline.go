package remote

import (
	"encoding/json"
	"encoding/json/jsontext"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// Field is one line of the help for a capability's arguments.
type Field struct {
	// Path is such as "lines[].amount.units". In a map, * stands for any key.
	Path, Type, Description string
	// Required holds if the object around the field is given.
	Required bool
	// Rules are the other keywords of its schema, such as "minimum: 1".
	Rules []string
}

// node is a schema by keyword. Numbers stay text, so a large bound is exact.
type node map[string]json.RawMessage

// Outline lists the fields of an input schema in the MCP dialect, in their order.
// A message that several fields share is opened once, under the first of them.
func Outline(schema json.RawMessage) ([]Field, error) {
	var root node
	if err := json.Unmarshal(schema, &root); err != nil {
		return nil, fmt.Errorf("the input schema is not a JSON object: %w", err)
	}
	o := &outline{definitions: keyword[map[string]node](root, "$defs"), opened: map[string]string{}}
	o.addProperties("", root)
	return o.fields, nil
}

type outline struct {
	definitions map[string]node
	// opened has the path under which each definition's fields are listed.
	opened map[string]string
	fields []Field
}

func (o *outline) addProperties(prefix string, object node) {
	properties, required := keyword[map[string]node](object, "properties"), keyword[[]string](object, "required")
	for _, name := range names(object["properties"]) {
		o.add(prefix+name, properties[name], slices.Contains(required, name))
	}
}

func (o *outline) add(path string, schema node, required bool) {
	field, repeated := Field{Path: path, Required: required}, false
	if name, ok := strings.CutPrefix(keyword[string](schema, "$ref"), "#/$defs/"); ok {
		merged := node{}
		maps.Copy(merged, o.definitions[name])
		maps.Copy(merged, schema)
		schema = merged
		if first, ok := o.opened[name]; !ok {
			o.opened[name] = path
		} else if repeated = schema["properties"] != nil || schema["items"] != nil || schema["additionalProperties"] != nil; repeated {
			field.Rules = []string{"like " + first}
		}
	}
	field.Description = keyword[string](schema, "description")
	field.Type = strings.Join(append(keyword[[]string](schema, "type"), keyword[string](schema, "type")), " ")
	field.Type = strings.ReplaceAll(strings.TrimSpace(field.Type), " ", " or ")
	for _, name := range slices.Sorted(maps.Keys(schema)) {
		if !slices.Contains(structural, name) {
			field.Rules = append(field.Rules, name+": "+string(schema[name]))
		}
	}
	o.fields = append(o.fields, field)
	if repeated {
		return
	}
	o.addProperties(path+".", schema)
	if items := keyword[node](schema, "items"); items != nil {
		o.add(path+"[]", items, false)
	}
	if values := keyword[node](schema, "additionalProperties"); values != nil {
		o.add(path+".*", values, false)
	}
}

var structural = []string{"$ref", "type", "description", "properties", "required", "items", "additionalProperties"}

// keyword returns the zero value for a keyword that is missing or of another form.
func keyword[T any](schema node, name string) (value T) {
	_ = json.Unmarshal(schema[name], &value)
	return value
}

// names returns the keys of a JSON object in their order.
func names(object json.RawMessage) (keys []string) {
	decoder := jsontext.NewDecoder(strings.NewReader(string(object)))
	if open, err := decoder.ReadToken(); err != nil || open.Kind() != '{' {
		return nil
	}
	for {
		key, err := decoder.ReadToken()
		if err != nil || key.Kind() != '"' {
			return keys
		}
		keys = append(keys, key.String())
		if decoder.SkipValue() != nil {
			return keys
		}
	}
}
