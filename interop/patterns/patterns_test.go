// Package patterns_test checks that JavaScript reads a schema's pattern as Go reads the rule.
package patterns_test

import (
	"encoding/json"
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"

	"buf.build/gen/go/bufbuild/protovalidate/protocolbuffers/go/buf/validate"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/types/descriptorpb"

	"github.com/connect-agent/connect-agent/internal/schema"
	"github.com/connect-agent/connect-agent/internal/shape"
	"github.com/connect-agent/connect-agent/interop/internal/node"
)

var (
	tokens = strings.Fields(`a b k s é 😀 - / . ^ $ | | ( ( ) ) ) [ [^ ] ] { } * + ? *? {2} {0,2} {1,} {,1}
		(?: (?i) (?s) (?m) (?U) (?i: (?P<n> \A \z \b \B \d \D \s \S \w \W \- \/ \. \\ \] \^ \_ \n \r \v \0 \x7f \xa0 \101
		\x{2028} \x{D7FF} \x{E000} \x{10FFFF} \Q \E \pN \p{Greek} \P{Ogham} [:alpha:] [[:^punct:]] [a-z] [^a] [\s\S] [^\s\S]`)
	letters = []rune("aabbkKKsſAéÉ😀α1٣-/.^]\\{}_ \n\r\v\x00\x7f\u00a0\u2028\ufeff\ud7ff\ue000\U0010ffff")
)

func TestJavaScriptMatchesWhatRE2Matches(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var texts, patterns []string
	for range 200 {
		text := make([]rune, random.IntN(4))
		for i := range text {
			text[i] = letters[random.IntN(len(letters))]
		}
		texts = append(texts, string(text))
	}
	var rules []*regexp.Regexp
	for range 20_000 {
		var source string
		for range 1 + random.IntN(7) {
			source += tokens[random.IntN(len(tokens))]
		}
		if rule, err := regexp.Compile(source); err == nil {
			if pattern := translate(t, source); pattern != "" {
				rules, patterns = append(rules, rule), append(patterns, pattern)
			}
		}
	}
	var matches [][]bool
	node.Run(t, "match.mjs", map[string]any{"patterns": patterns, "texts": texts}, &matches)
	for i, rule := range rules {
		for j, text := range texts {
			if matches[i][j] != rule.MatchString(text) {
				t.Fatalf("%q became %q, which differs on %q", rule, patterns[i], text)
			}
		}
	}
	if t.Logf("%d patterns", len(rules)); len(rules) < 2000 {
		t.Error("too few patterns were translated")
	}
}

// translate returns the pattern in the schema of a field that has this rule.
func translate(t *testing.T, re2 string) string {
	options := &descriptorpb.FieldOptions{}
	proto.SetExtension(options, validate.E_Field, validate.FieldRules_builder{
		String: validate.StringRules_builder{Pattern: &re2}.Build(),
	}.Build())
	file, err := protodesc.NewFile(&descriptorpb.FileDescriptorProto{
		Name: new("m.proto"),
		MessageType: []*descriptorpb.DescriptorProto{{Name: new("M"), Field: []*descriptorpb.FieldDescriptorProto{{
			Name: new("text"), Number: new(int32(1)), Type: descriptorpb.FieldDescriptorProto_TYPE_STRING.Enum(), Options: options,
		}}}},
	}, nil)
	if err != nil {
		t.Fatal(err)
	}
	s, err := schema.Input(new(shape.Set).Of(file.Messages().Get(0)), shape.MCP, 0)
	if err != nil {
		t.Fatal(err)
	}
	var root struct {
		Properties struct{ Text struct{ Pattern string } }
	}
	if err := json.Unmarshal(s.JSON, &root); err != nil {
		t.Fatal(err)
	}
	return root.Properties.Text.Pattern
}
