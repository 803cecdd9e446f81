package overlay_test

import (
	"fmt"
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	agentv1 "github.com/connect-agent/connect-agent/gen/agent/v1"
	"github.com/connect-agent/connect-agent/internal/overlay"
)

const sample = `# Options for the bus.
methods:
  - match: "bus.Topics.Get*"
    capability:
      sideEffect: SIDE_EFFECT_READ
      description: |
        Lists
        the café's topics.
      tags: []
fields:
  - match: bus.Topic.key
    field: {redact: true}
`

func TestFilesAsPeopleSaveThem(t *testing.T) {
	want := &agentv1.Overlay{}
	err := prototext.Unmarshal([]byte(`
		methods: {match: "bus.Topics.Get*" clear: "tags" capability: {side_effect: SIDE_EFFECT_READ description: "Lists\nthe café's topics.\n"}}
		fields: {match: "bus.Topic.key" field: {redact: true}}`), want)
	if err != nil {
		t.Fatal(err)
	}
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(sample)
	for name, text := range map[string]string{
		"clean":             sample,
		"BOM":               "\uFEFF" + sample,
		"CRLF":              strings.ReplaceAll(sample, "\n", "\r\n"),
		"CR":                strings.ReplaceAll(sample, "\n", "\r"),
		"UTF-16":            utf16,
		"capitals":          strings.Replace(sample, "true", "True", 1),
		"no last newline":   strings.TrimSpace(sample),
		"document marks":    "---\n" + sample + "---\n",
		"after a header":    "---\n# Copyright Acme.\n---\n" + sample,
		"after an end mark": "---\n...\n" + sample,
	} {
		if file, err := overlay.Parse("o.yaml", []byte(text)); err != nil || !proto.Equal(file.Overlay(), want) {
			t.Errorf("%s: got %v, %v", name, file.Overlay(), err)
		}
	}
}

var mistakes = map[string]string{
	sample + "---\nfields: []": "o.yaml:14:1: a second YAML document",
	sample + "methods: []":     "o.yaml:13:1: methods is given twice",
	"method: []":               `o.yaml:1:1: Overlay has no option "method"; use one of methods, fields, services`,
	"methods:\n- match: a\n  capability:\n    approval:":               "o.yaml:4:14: the value is missing",
	"methods: [{match: a, capability: {risk: low}}]":                   `o.yaml:1:41 unknown enum value "low"`,
	"methods: [{match: a, capability: {timeout: 30}}]":                 "o.yaml:1:44",
	"methods:\r- match: a\r  capability:\r    risk: low":               "o.yaml:4:11",
	"methods: [{match: a, capability: {tool_name: a, toolName: b}}]":   "toolName is given twice",
	"methods:\n- match: a\n  capability:\n    visible_when: !input.ok": "o.yaml:4:19: YAML reads a leading !",
	"methods:\n- match: a\n  capability:\n    visible_when: ! (x)":     "o.yaml:4:19: YAML reads a leading !",
	"methods: [{match: a}]":                                            "o.yaml:1:11: the entry sets nothing",
	"methods: [{match: a, clear: [exposed]}]":                          `no option "exposed" to clear`,
	"fields: [{field: {redact: true}}]":                                `match "" is not a full name`,
	"fields: [{match: /bus.Topics/Get, field: {redact: true}}]":        "is not a full name",
	"fields: [{match: a, field: {redact: yes}}]":                       "expected bool",
	"fields: [{match: a, field: &x {redact: true}}, {field: *x}]":      "aliases are not supported",
	"fields:\n\t- match: a":                                            "o.yaml: yaml: line 2: found character that cannot start any token; remove any tab",
	"# Nothing yet.\n":                                                 "o.yaml: the overlay is empty",
	"methods:\n- match: a\n  capability:\n    visible_when: &x ! (x)":  "o.yaml:4:19: YAML anchors and aliases are not supported",
	"methods: [{match: a, capability: {title: Paid?}}]":                "o.yaml: yaml: did not find expected ',' or '}'; put text with punctuation in quotes",
	"methods:\n- match: a\n\t\n  clear: [tags]":                        "; remove any tab that starts a line",
	"- match: a": "o.yaml:1:3",
}

func TestMistakesAreNamed(t *testing.T) {
	for text, want := range mistakes {
		if _, err := overlay.Parse("o.yaml", []byte(text)); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}

func TestMatchAgreesWithRegexp(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	text := func(alphabet string) string {
		out := make([]byte, random.IntN(7))
		for i := range out {
			out[i] = alphabet[random.IntN(len(alphabet))]
		}
		return string(out)
	}
	for range 5000 {
		pattern, name := text("ab.**"), text("ab.")
		want := regexp.MustCompile("^" + strings.ReplaceAll(regexp.QuoteMeta(pattern), `\*`, ".*") + "$").MatchString(name)
		if overlay.Match(pattern, protoreflect.FullName(name)) != want {
			t.Fatalf("Match(%q, %q) = %t", pattern, name, !want)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add([]byte(sample))
	for text := range mistakes {
		f.Add([]byte(text))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		file, err := overlay.Parse("o.yaml", data)
		if err != nil && !strings.HasPrefix(err.Error(), "o.yaml:") {
			t.Errorf("the error does not name the file: %v", err)
		}
		for _, entry := range file.Overlay().GetMethods() {
			if _, line, _ := file.Position(entry); line < 1 {
				t.Errorf("%v has no position", entry)
			}
		}
	})
}
