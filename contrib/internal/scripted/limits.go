package scripted

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
)

// These checks share no code with the schema writer, so that they can catch it out.

var toolName = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_-]{0,63}$`)

// A visitor judges one schema within a tool's, at a depth that starts from 1.
type visitor func(t Tool, schema object, depth int) error

func checkTools(tools []Tool, most int, visit visitor) error {
	if len(tools) > most {
		return fmt.Errorf("%d tools are more than %d", len(tools), most)
	}
	seen := map[string]bool{}
	for _, t := range tools {
		if !toolName.MatchString(t.Name) || seen[t.Name] {
			return fmt.Errorf("the name %q is invalid or repeated", t.Name)
		}
		seen[t.Name] = true
		if err := checkTool(t, visit); err != nil {
			return fmt.Errorf("%s: %w", t.Name, err)
		}
	}
	return nil
}

func checkTool(t Tool, visit visitor) error {
	if t.Schema == nil {
		return nil
	}
	var root object
	if err := json.Unmarshal(t.Schema, &root); err != nil || !isObject(root) {
		return errors.New("the root must be an object")
	}
	var walk func(value any, depth int) error
	walk = func(value any, depth int) error {
		schema, ok := value.(object)
		if !ok {
			return nil
		}
		if ref, ok := schema["$ref"].(string); ok && ref != "#" && members(root, "$defs")[strings.TrimPrefix(ref, "#/$defs/")] == nil {
			return fmt.Errorf("%s leads nowhere", ref)
		}
		err := errors.Join(visit(t, schema, depth), walk(schema["items"], depth+1))
		for _, property := range members(schema, "properties") {
			err = errors.Join(err, walk(property, depth+1))
		}
		branches, _ := schema["anyOf"].([]any)
		for _, inner := range slices.AppendSeq(branches, maps.Values(members(schema, "$defs"))) {
			err = errors.Join(err, walk(inner, depth))
		}
		return err
	}
	return errors.Join(forbid(root, "$ref anyOf oneOf allOf not $schema"), walk(root, 1))
}

func checkOpenAI(tools []Tool) error {
	return checkTools(tools, 128, func(t Tool, schema object, depth int) error {
		switch {
		case t.Strict == nil:
			return errors.New("the strict flag is missing")
		case !*t.Strict:
			return nil
		case isObject(schema) && (schema["additionalProperties"] != false || optional(schema) > 0 || depth > 10):
			return errors.New("a strict object is closed, requires every property and is at most 10 levels deep")
		}
		return forbid(schema, "allOf not if propertyNames patternProperties uniqueItems contentEncoding")
	})
}

func checkAnthropic(tools []Tool) error {
	strict, optionals, unions := map[string]bool{}, 0, 0
	return checkTools(tools, 10_000, func(t Tool, schema object, _ int) error {
		if t.Strict == nil || !*t.Strict {
			return nil
		}
		strict[t.Name], optionals = true, optionals+optional(schema)
		if _, several := schema["type"].([]any); several || schema["anyOf"] != nil {
			unions++
		}
		switch minItems, _ := schema["minItems"].(float64); {
		case len(strict) > 20 || optionals > 24 || unions > 16:
			return errors.New("too many strict tools, optional parameters or unions")
		case minItems > 1 || isObject(schema) && schema["additionalProperties"] != false:
			return errors.New("a strict object is closed, and minItems is 0 or 1")
		}
		return forbid(schema, "oneOf not minimum maximum exclusiveMinimum exclusiveMaximum minLength maxLength maxItems")
	})
}

func checkGemini(tools []Tool) error {
	return checkTools(tools, 512, func(_ Tool, schema object, _ int) error {
		switch kind, _ := schema["type"].(string); {
		case !slices.Contains(strings.Fields("STRING NUMBER INTEGER BOOLEAN ARRAY OBJECT"), kind):
			return fmt.Errorf("%v is not a type", schema["type"])
		case kind == "OBJECT" && len(members(schema, "properties")) == 0, kind == "ARRAY" && schema["items"] == nil:
			return errors.New("an object needs properties, and an array items")
		}
		return forbid(schema, "$ref $defs additionalProperties oneOf allOf const exclusiveMinimum exclusiveMaximum")
	})
}

func forbid(schema object, keywords string) error {
	for keyword := range strings.FieldsSeq(keywords) {
		if schema[keyword] != nil {
			return fmt.Errorf("%s is not permitted", keyword)
		}
	}
	return nil
}

func isObject(schema object) bool { return schema["type"] == "object" || schema["type"] == "OBJECT" }

func members(schema object, keyword string) object {
	named, _ := schema[keyword].(object)
	return named
}

func optional(schema object) int {
	required, _ := schema["required"].([]any)
	return len(members(schema, "properties")) - len(required)
}
