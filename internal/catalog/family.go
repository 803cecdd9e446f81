package catalog

import (
	"errors"
	"reflect"
	"regexp"
	"strings"
	"sync"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/descriptorpb"
	"google.golang.org/protobuf/types/dynamicpb"

	agentv1 "github.com/connect-agent/connect-agent/gen/agent/v1"
	"github.com/connect-agent/connect-agent/internal/overlay"
	"github.com/connect-agent/connect-agent/internal/rule"
	"github.com/connect-agent/connect-agent/internal/shape"
)

// family holds what is compiled once for all the sources that have the same
// files, comments and overlay.
type family struct {
	shapes  shape.Set
	fills   sync.Map // *shape.Field to *rule.Fill
	digests sync.Map // *shape.Message to string
}

type familyKey struct {
	files    *protoregistry.Files
	overlay  *agentv1.Overlay
	comments uintptr
}

func (b *builder) familyOf(source Source) *family {
	key := familyKey{source.Files, source.Overlay, reflect.ValueOf(source.Comments).Pointer()}
	if f, ok := b.families[key]; ok {
		return f
	}
	f := &family{}
	if source.Files != nil {
		f.shapes.Types = dynamicpb.NewTypes(source.Files)
	}
	f.shapes.Options = func(field protoreflect.FieldDescriptor) *agentv1.Field {
		// checkField reports the error.
		options, _ := fieldOption(field)
		return overlay.Field(source.Overlay, field, options)
	}
	f.shapes.Comments = func(desc protoreflect.Descriptor) string {
		if text, ok := source.Comments[desc.FullName()]; ok {
			return text
		}
		return comment(desc)
	}
	b.families[key] = f
	return f
}

// fill compiles on demand, because a field may first be met inside an Any.
func (f *family) fill(field *shape.Field) (*rule.Fill, error) {
	if fill, ok := f.fills.Load(field); ok {
		return fill.(*rule.Fill), nil
	}
	fill, err := rule.CompileFill(field.From, f.shapes.Of(field.Desc.ContainingMessage()).Type, field.Desc)
	if err != nil {
		return nil, err
	}
	f.fills.Store(field, fill)
	return fill, nil
}

// option returns one of our options, or nil if the descriptor lacks it.
func option[O, M proto.Message](desc protoreflect.Descriptor, extension protoreflect.ExtensionType) (M, error) {
	declared, err := shape.Declared[O](desc)
	value := proto.GetExtension(declared, extension).(M)
	if err == nil && hasUnknown(value.ProtoReflect()) {
		// Ignoring a restriction that this version does not know would fail open.
		err = errors.New("it has a field that this version does not know")
	}
	return value, err
}

func fieldOption(field protoreflect.FieldDescriptor) (*agentv1.Field, error) {
	return option[*descriptorpb.FieldOptions, *agentv1.Field](field, agentv1.E_Field)
}

func hasUnknown(m protoreflect.Message) bool {
	found := len(m.GetUnknown()) > 0
	m.Range(func(field protoreflect.FieldDescriptor, value protoreflect.Value) bool {
		switch {
		case field.Message() == nil:
		case field.IsList():
			for i := range value.List().Len() {
				found = found || hasUnknown(value.List().Get(i).Message())
			}
		default:
			found = found || hasUnknown(value.Message())
		}
		return !found
	})
	return found
}

// internalNote matches what Google's style marks as not for an API's readers.
var internalNote = regexp.MustCompile(`(?s)\(--.*?--\)`)

// comment returns the comment above a declaration, or else the one beside it,
// without the lines that address linters. Those of the well-known types are
// written for authors of APIs, and tell a model nothing.
func comment(desc protoreflect.Descriptor) string {
	if desc.ParentFile() == nil || desc.ParentFile().Package() == "google.protobuf" {
		return ""
	}
	location := desc.ParentFile().SourceLocations().ByDescriptor(desc)
	if text := cleanComment(location.LeadingComments); text != "" {
		return text
	}
	return cleanComment(location.TrailingComments)
}

func cleanComment(text string) string {
	if strings.Contains(text, "(--") {
		text = internalNote.ReplaceAllString(text, "")
	}
	var kept strings.Builder
	// A comment that opens with /** or /// keeps the last of those characters.
	for line := range strings.Lines(strings.TrimPrefix(text, "*")) {
		line = strings.TrimPrefix(strings.TrimPrefix(strings.TrimRight(line, " \t\r\n"), "/"), " ")
		if !strings.HasPrefix(line, "buf:lint:") && !strings.HasPrefix(line, "protolint:") {
			kept.WriteString(line + "\n")
		}
	}
	return strings.TrimSpace(strings.ToValidUTF8(kept.String(), "\uFFFD"))
}
