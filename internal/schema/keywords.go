package schema

import (
	"encoding/json"
	"math"
	"regexp"
	"slices"

	"github.com/invopop/jsonschema"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// keyword writes the rule as a keyword of s, if the dialect has one for it.
func (w *writer) keyword(s *jsonschema.Schema, r rule) bool {
	switch r.family {
	case "string":
		return w.stringKeyword(s, r)
	case "repeated", "map":
		return w.countKeyword(s, r)
	case "bytes", "any", "duration", "timestamp", "field_mask":
		return false
	}
	// An integer that is written as a string, or that a client would round, has no keyword.
	if s.Type == "string" || slices.ContainsFunc(r.values(), func(v protoreflect.Value) bool {
		return r.family != "bool" && !(math.Abs(number(v)) < 1<<53)
	}) {
		return false
	}
	var bound *json.Number
	var need feature
	switch r.name() {
	case "const", "in":
		// A 64-bit integer has two spellings, so a list of one would refuse the other.
		return s.Type != "" && w.has(literals) && w.enumKeyword(s, r)
	case "finite":
		return true
	case "gte":
		bound, need = &s.Minimum, bounds
	case "lte":
		bound, need = &s.Maximum, bounds
	case "gt":
		bound, need = &s.ExclusiveMinimum, exclusiveBounds
	case "lt":
		bound, need = &s.ExclusiveMaximum, exclusiveBounds
	default:
		return false
	}
	return put(w.has(need), bound, json.Number(literal(r.value)))
}

func (w *writer) stringKeyword(s *jsonschema.Schema, r rule) bool {
	switch r.name() {
	case "const", "in":
		// Gemini refuses an empty string in an enum.
		return (w.has(literals) || r.refusesZero()) && w.enumKeyword(s, r)
	case "len":
		return put(w.has(lengths), &s.MinLength, r.count()) && put(true, &s.MaxLength, r.count())
	case "min_len":
		return put(w.has(lengths), &s.MinLength, r.count())
	case "max_len":
		return put(w.has(lengths), &s.MaxLength, r.count())
	case "pattern":
		return w.patternKeyword(s, r.value.String())
	case "prefix":
		return w.patternKeyword(s, "^"+regexp.QuoteMeta(r.value.String()))
	case "suffix":
		return w.patternKeyword(s, regexp.QuoteMeta(r.value.String())+"$")
	case "contains":
		return w.patternKeyword(s, regexp.QuoteMeta(r.value.String()))
	}
	format := formats[r.name()]
	return put(format.keyword != "" && w.has(format.need), &s.Format, format.keyword)
}

func (w *writer) patternKeyword(s *jsonschema.Schema, re2 string) bool {
	if !w.has(patterns) || s.Pattern != "" {
		return false
	}
	pattern, ok := translatePattern(re2)
	return put(ok, &s.Pattern, pattern)
}

func (w *writer) enumKeyword(s *jsonschema.Schema, r rule) bool {
	if s.Enum != nil || w.detail != full && len(r.words()) > briefLength {
		return false
	}
	seen := map[any]bool{}
	for _, v := range r.values() {
		if value := v.Interface(); !seen[value] {
			seen[value] = true
			s.Enum = append(s.Enum, value)
		}
	}
	w.countEnum(s)
	return true
}

func (w *writer) countKeyword(s *jsonschema.Schema, r rule) bool {
	least, most, needLeast, needMost := &s.MinItems, &s.MaxItems, minItems, maxItems
	if s.Type == "object" {
		least, most, needLeast, needMost = &s.MinProperties, &s.MaxProperties, mapRules, mapRules
	}
	switch r.name() {
	case "min_items", "min_pairs":
		return put(w.has(needLeast) || w.has(nonEmpty) && r.value.Uint() <= 1, least, r.count())
	case "max_items", "max_pairs":
		return put(w.has(needMost), most, r.count())
	case "unique":
		return put(w.has(uniqueItems), &s.UniqueItems, true)
	}
	return false
}

func (r rule) count() *uint64 { return new(r.value.Uint()) }

// put sets a keyword if it is allowed, and reports whether it was.
func put[T any](allowed bool, keyword *T, value T) bool {
	if allowed {
		*keyword = value
	}
	return allowed
}
