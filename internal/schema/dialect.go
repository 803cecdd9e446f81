package schema

import (
	"cmp"
	"fmt"

	"github.com/connect-agent/connect-agent/internal/shape"
)

// A feature is something that a provider may accept in a schema.
type feature uint32

const (
	refs            feature = 1 << iota // $defs, and recursion through them
	refSiblings                         // other keywords beside a $ref
	unions                              // several types for one value
	extraKeys                           // additionalProperties
	emptyObjects                        // an object with no properties
	literals                            // enum with values that are not strings
	bounds                              // minimum, maximum
	exclusiveBounds                     // exclusiveMinimum, exclusiveMaximum
	lengths                             // minLength, maxLength
	patterns                            // pattern
	exactFormats                        // formats that accept all that protovalidate does
	advisoryFormats                     // narrower formats, safe only where nothing enforces them
	nonEmpty                            // minItems of 1
	minItems                            // minItems of any size
	maxItems                            // maxItems
	uniqueItems                         // uniqueItems
	mapRules                            // minProperties, maxProperties, propertyNames
	contentEncoding                     // contentEncoding

	everything = contentEncoding<<1 - 1
)

// A dialect is what one provider accepts.
type dialect struct {
	name     shape.Dialect
	features feature
	// nullable makes every property required, with null for an absent one.
	nullable bool
	// loose is the same provider's dialect without strict mode.
	loose shape.Dialect
	// tools limits the tools in a request. Here and below, 0 is no limit.
	tools               int
	perTool, perRequest size
}

var dialects = map[shape.Dialect]*dialect{
	shape.MCP:       {name: shape.MCP, features: everything},
	shape.OpenAI:    {name: shape.OpenAI, features: everything, tools: 128},
	shape.Anthropic: {name: shape.Anthropic, features: everything},
	shape.OpenAIStrict: {
		name: shape.OpenAIStrict, loose: shape.OpenAI, nullable: true, tools: 128,
		features: everything &^ (refSiblings | advisoryFormats | uniqueItems | mapRules | contentEncoding),
		perTool:  size{levels: 10, properties: 5000, enumValues: 1000, nameChars: 120_000, longEnum: 15_000},
	},
	shape.AnthropicStrict: {
		name: shape.AnthropicStrict, loose: shape.Anthropic, tools: 20,
		features:   extraKeys | emptyObjects | literals | exactFormats | nonEmpty,
		perRequest: size{optional: 24, unions: 16},
	},
	shape.Gemini: {
		name: shape.Gemini, tools: 512,
		features: bounds | lengths | patterns | nonEmpty | minItems,
	},
}

func dialectOf(name shape.Dialect) (*dialect, error) {
	d, ok := dialects[cmp.Or(name, shape.MCP)]
	if !ok {
		return nil, fmt.Errorf("unknown dialect %q: use one of %v", name, shape.Dialects())
	}
	return d, nil
}

func (d *dialect) has(f feature) bool { return d.features&f == f }

func (d *dialect) closed() bool { return d.name.Closed() }

// A size counts what providers limit.
type size struct {
	levels     int // of objects and arrays
	properties int
	optional   int
	unions     int
	enumValues int
	nameChars  int // in the names of properties and definitions, and in enum values
	longEnum   int // the most characters in one enum of over 250 values
}

// enumSize returns the size of an enum keyword.
func enumSize(values []any) size {
	s := size{enumValues: len(values)}
	for _, value := range values {
		text, _ := value.(string)
		s.nameChars += len(text)
	}
	if len(values) > 250 {
		s.longEnum = s.nameChars
	}
	return s
}

func (s size) plus(t size) size {
	return size{
		max(s.levels, t.levels), s.properties + t.properties, s.optional + t.optional,
		s.unions + t.unions, s.enumValues + t.enumValues, s.nameChars + t.nameChars, max(s.longEnum, t.longEnum),
	}
}

// An excess is a count that is over its limit.
type excess struct {
	what         string
	count, limit int
}

// over returns the first count of s that is over its limit, or nil.
func (s size) over(limit size) *excess {
	for _, e := range [...]excess{
		{"levels of nesting", s.levels, limit.levels},
		{"properties", s.properties, limit.properties},
		{"optional parameters", s.optional, limit.optional},
		{"parameters with union types", s.unions, limit.unions},
		{"enum values", s.enumValues, limit.enumValues},
		{"characters of names", s.nameChars, limit.nameChars},
		{"characters in an enum of over 250 values", s.longEnum, limit.longEnum},
	} {
		if e.limit > 0 && e.count > e.limit {
			return new(e)
		}
	}
	return nil
}

// admits reports whether a tool of this size could be sent, if only by itself.
func (d *dialect) admits(s size) bool {
	return s.over(d.perTool) == nil && s.over(d.perRequest) == nil
}
