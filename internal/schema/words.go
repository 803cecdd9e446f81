package schema

import (
	"encoding/base64"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/connect-agent/connect-agent/internal/shape"
)

// formats holds the well-known rules of strings and bytes.
var formats = map[protoreflect.Name]struct {
	words   string
	keyword string
	need    feature
}{
	"uuid":                {"a UUID", "uuid", exactFormats},
	"ipv4":                {"an IPv4 address", "ipv4", exactFormats},
	"ipv6":                {"an IPv6 address", "ipv6", advisoryFormats},
	"email":               {"an email address", "email", advisoryFormats},
	"hostname":            {"a host name", "hostname", advisoryFormats},
	"uri":                 {"an absolute URI", "uri", advisoryFormats},
	"uri_ref":             {"a URI reference", "uri-reference", advisoryFormats},
	"ip":                  {words: "an IP address"},
	"address":             {words: "a host name or an IP address"},
	"host_and_port":       {words: "host:port"},
	"tuuid":               {words: "a UUID without dashes"},
	"ulid":                {words: "a ULID"},
	"ip_with_prefixlen":   {words: "an IP address with a /prefix length"},
	"ipv4_with_prefixlen": {words: "an IPv4 address with a /prefix length"},
	"ipv6_with_prefixlen": {words: "an IPv6 address with a /prefix length"},
	"ip_prefix":           {words: "an IP network in CIDR form"},
	"ipv4_prefix":         {words: "an IPv4 network in CIDR form"},
	"ipv6_prefix":         {words: "an IPv6 network in CIDR form"},
	"protobuf_fqn":        {words: "a full protobuf name"},
	"protobuf_dot_fqn":    {words: "a full protobuf name with a leading dot"},
}

var comparisons = map[protoreflect.Name]string{"gt": "greater than", "gte": "at least", "lt": "less than", "lte": "at most"}

// sentences has a sentence for each rule, with # for its value, under the rule's
// full name or else its short one. The empty ones say nothing by themselves.
var sentences = map[string]string{
	"const":             "Must be #.",
	"in":                "Must be one of: #.",
	"not_in":            "Must not be one of: #.",
	"example":           "For example: #.",
	"len":               "Exactly # characters.",
	"min_len":           "At least # characters.",
	"max_len":           "At most # characters.",
	"len_bytes":         "Exactly # bytes.",
	"min_bytes":         "At least # bytes.",
	"max_bytes":         "At most # bytes.",
	"bytes.len":         "Exactly # bytes.",
	"bytes.min_len":     "At least # bytes.",
	"bytes.max_len":     "At most # bytes.",
	"bytes.prefix":      "The bytes must start with those of #.",
	"bytes.suffix":      "The bytes must end with those of #.",
	"bytes.contains":    "The bytes must contain those of #.",
	"bytes.pattern":     "The bytes must match the RE2 pattern #",
	"pattern":           "Must match the RE2 pattern #",
	"prefix":            "Must start with #.",
	"suffix":            "Must end with #.",
	"contains":          "Must contain #.",
	"not_contains":      "Must not contain #.",
	"well_known_regex":  "Must be valid in an HTTP header.",
	"min_items":         "At least # items.",
	"max_items":         "At most # items.",
	"unique":            "Items must be unique.",
	"min_pairs":         "At least # entries.",
	"max_pairs":         "At most # entries.",
	"any.in":            "The type must be one of: #.",
	"any.not_in":        "The type must not be one of: #.",
	"field_mask.in":     "Each path must be within one of: #.",
	"field_mask.not_in": "No path may be within one of: #.",
	"lt_now":            "Must be in the past.",
	"gt_now":            "Must be in the future.",
	"within":            "Must be within # of now.",
	"finite":            "",
	"strict":            "",
	"items":             "",
	"keys":              "",
	"values":            "",
}

// words returns the rule as a sentence.
func (r rule) words() string {
	if format, ok := formats[r.name()]; ok {
		if r.family == "bytes" {
			return "Must be the raw bytes of " + format.words + "."
		}
		return "Must be " + format.words + "."
	}
	if _, ok := comparisons[r.name()]; ok {
		return "Must be " + r.bound() + "."
	}
	sentence, ok := sentences[string(r.family+"."+r.name())]
	if !ok {
		sentence, ok = sentences[string(r.name())]
	}
	switch {
	case !ok:
		sentence = "Must satisfy the rule " + string(r.field.Name()) + ": #."
	case sentence == "":
		return ""
	case r.name() == "pattern":
		return strings.Replace(sentence, "#", r.value.String(), 1)
	}
	var values []string
	for _, v := range r.values() {
		values = append(values, literal(v))
	}
	return strings.Replace(sentence, "#", strings.Join(values, ", "), 1)
}

func (r rule) bound() string { return comparisons[r.name()] + " " + literal(r.value) }

// literal writes a value much as a model would send it.
func literal(v protoreflect.Value) string {
	switch x := v.Interface().(type) {
	case string:
		return strconv.Quote(x)
	case []byte:
		return strconv.Quote(base64.StdEncoding.EncodeToString(x))
	case protoreflect.Message:
		data, _ := protojson.Marshal(x.Interface())
		// protojson varies its spaces from build to build.
		return strings.ReplaceAll(string(data), ", ", ",")
	}
	return fmt.Sprint(v.Interface())
}

// enumNote gives the rules of an enum whose values are listed elsewhere.
func enumNote(allowed, refused []protoreflect.EnumValueDescriptor) string {
	if len(refused) == 0 {
		return ""
	}
	sentence, values := sentences["not_in"], refused
	if len(allowed) > 0 && len(allowed) < len(refused) {
		sentence, values = sentences["in"], allowed
	}
	names := make([]string, len(values))
	for i, value := range values {
		names[i] = string(value.Name())
	}
	return strings.Replace(sentence, "#", strings.Join(names, ", "), 1)
}

// celNotes gives each CEL rule by its message, or else by its expression. It
// leaves out a rule that names a field, in or below m, that a model cannot send.
func celNotes(rules shape.CELRules, m *shape.Message) string {
	var notes []string
	add := func(expression, message string) {
		names := shape.Words(expression + " " + message)
		switch {
		case namesUnseen(m, names, map[*shape.Message]bool{}):
		case message != "":
			notes = append(notes, "Rule: "+message)
		default:
			notes = append(notes, "Rule, in CEL: "+strings.Join(strings.Fields(expression), " "))
		}
	}
	for _, r := range rules.GetCel() {
		add(r.GetExpression(), r.GetMessage())
	}
	for _, expression := range rules.GetCelExpression() {
		add(expression, "")
	}
	return join(notes...)
}

func namesUnseen(m *shape.Message, names []string, seen map[*shape.Message]bool) bool {
	if m == nil || seen[m] {
		return false
	}
	seen[m] = true
	return slices.ContainsFunc(m.Fields, func(f *shape.Field) bool {
		return slices.Contains(names, f.Name) && (!f.InInput() || namesUnseen(f.Message, names, seen))
	})
}
