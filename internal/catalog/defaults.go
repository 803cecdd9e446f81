package catalog

import (
	"cmp"
	"slices"
	"strings"
	"time"
	"unicode"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/durationpb"

	agentv1 "github.com/connect-agent/connect-agent/gen/agent/v1"
)

// withDefaults returns a copy of the options with their defaults filled in.
func withDefaults(declared *agentv1.Capability, service *agentv1.Service, method protoreflect.MethodDescriptor, comment string) *agentv1.Capability {
	o := proto.CloneOf(declared)
	name := words(string(method.Name()))
	if o.Id == nil {
		o.Id = new(cmp.Or(service.GetIdPrefix(), idPrefix(method.Parent().Name())) + "." + snakeCase(name))
	}
	if o.ToolName == nil {
		o.ToolName = new(strings.ReplaceAll(o.GetId(), ".", "_"))
	}
	o.Title = new(cmp.Or(o.GetTitle(), title(name)))
	o.Description = new(cmp.Or(strings.TrimSpace(o.GetDescription()), comment))
	o.Tags = unique(slices.Concat(service.GetTags(), o.GetTags()))
	o.Expose = unique(o.GetExpose())
	if a := o.GetApproval(); a != nil {
		a.Type = new(cmp.Or(a.GetType(), "default"))
		a.Reason = new(cmp.Or(a.GetReason(), o.GetTitle()+" needs approval."))
		a.ExpiresIn = cmp.Or(a.GetExpiresIn(), durationpb.New(15*time.Minute))
	}
	for _, deny := range o.GetDeny() {
		deny.Message = new(cmp.Or(deny.GetMessage(), "This call is not allowed."))
	}
	if retry := o.GetRetry(); retry != nil {
		retry.Backoff = cmp.Or(retry.GetBackoff(), durationpb.New(100*time.Millisecond))
	}
	if limit := o.GetRateLimit(); limit != nil {
		limit.Per = cmp.Or(limit.GetPer(), durationpb.New(time.Minute))
	}
	return o
}

func idPrefix(service protoreflect.Name) string {
	name := words(string(service))
	if last := len(name) - 1; last > 0 && name[last] == "Service" {
		name = name[:last]
	}
	return snakeCase(name)
}

func snakeCase(words []string) string { return strings.ToLower(strings.Join(words, "_")) }

// title writes words as a sentence does, and leaves acronyms as they are.
func title(words []string) string {
	var text []string
	for i, word := range words {
		if i == 0 {
			word = strings.ToUpper(word[:1]) + word[1:]
		} else if word[1:] == strings.ToLower(word[1:]) {
			word = strings.ToLower(word)
		}
		text = append(text, word)
	}
	return strings.Join(text, " ")
}

// words splits a protobuf identifier, which is ASCII: "GetIAMPolicy" gives Get,
// IAM and Policy, and "ListIDs" gives List and IDs.
func words(name string) []string {
	upper := func(i int) bool { return i < len(name) && unicode.IsUpper(rune(name[i])) }
	lower := func(i int) bool { return i < len(name) && unicode.IsLower(rune(name[i])) }
	var spaced strings.Builder
	for i := range len(name) {
		plural := lower(i+1) && name[i+1] == 's' && !lower(i+2)
		if i > 0 && upper(i) && (!upper(i-1) || lower(i+1) && !plural) {
			spaced.WriteByte('_')
		}
		spaced.WriteByte(name[i])
	}
	return strings.FieldsFunc(spaced.String(), func(r rune) bool { return r == '_' })
}

func unique[T comparable](items []T) []T {
	var kept []T
	for _, item := range items {
		if !slices.Contains(kept, item) {
			kept = append(kept, item)
		}
	}
	return kept
}
