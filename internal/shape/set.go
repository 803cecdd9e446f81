package shape

import (
	"slices"
	"sync"

	"google.golang.org/genproto/googleapis/api/annotations"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/descriptorpb"
	"google.golang.org/protobuf/types/dynamicpb"

	agentv1 "github.com/connect-agent/connect-agent/gen/agent/v1"
)

// Resolver finds message and extension types by name.
type Resolver interface {
	protoregistry.MessageTypeResolver
	protoregistry.ExtensionTypeResolver
}

// Set compiles and keeps the shapes of one family of descriptors. Fill in its
// fields before the first call; it is then safe for concurrent use.
type Set struct {
	// Types finds message types. Nil means those linked into the program.
	Types Resolver
	// Options returns a field's options after any overlay. Nil reads them from the descriptor.
	Options func(protoreflect.FieldDescriptor) *agentv1.Field
	// Comments returns the comment on a message, field, enum or enum value. Nil means none.
	Comments func(protoreflect.Descriptor) string

	mu       sync.Mutex
	messages map[protoreflect.MessageDescriptor]*Message
	fresh    []*Message // compiled by the call of Of in progress
}

// Of returns the shape of a message type.
func (s *Set) Of(desc protoreflect.MessageDescriptor) *Message {
	s.mu.Lock()
	defer s.mu.Unlock()
	m := s.compile(desc)
	settle(s.fresh)
	s.fresh = nil
	return m
}

// ByURL returns the shape that an Any's type URL names, or nil if the type is unknown.
func (s *Set) ByURL(url string) *Message {
	typ, err := s.Resolver().FindMessageByURL(url)
	if err != nil {
		return nil
	}
	return s.Of(typ.Descriptor())
}

// Resolver returns Types, or its default.
func (s *Set) Resolver() Resolver {
	if s.Types == nil {
		return protoregistry.GlobalTypes
	}
	return s.Types
}

// Comment returns the comment on a descriptor, or "".
func (s *Set) Comment(desc protoreflect.Descriptor) string {
	if s.Comments == nil {
		return ""
	}
	return s.Comments(desc)
}

func (s *Set) compile(desc protoreflect.MessageDescriptor) *Message {
	if m, ok := s.messages[desc]; ok {
		return m
	}
	typ, err := s.Resolver().FindMessageByName(desc.FullName())
	if err != nil || typ.Descriptor() != desc {
		typ = dynamicpb.NewMessageType(desc)
	}
	m := &Message{Desc: desc, Type: typ, Form: formOf(desc.FullName()), Set: s}
	if m.Form == Object {
		m.Description = s.Comment(desc)
	}
	if s.messages == nil {
		s.messages = map[protoreflect.MessageDescriptor]*Message{}
	}
	s.messages[desc] = m
	s.fresh = append(s.fresh, m)
	m.Fields = make([]*Field, desc.Fields().Len())
	for i := range m.Fields {
		m.Fields[i] = s.field(desc.Fields().Get(i))
	}
	return m
}

func (s *Set) field(desc protoreflect.FieldDescriptor) *Field {
	declared, unreadable := Declared[*descriptorpb.FieldOptions](desc)
	options, _ := proto.GetExtension(declared, agentv1.E_Field).(*agentv1.Field)
	if s.Options != nil {
		options = s.Options(desc)
	}
	behaviors, _ := proto.GetExtension(declared, annotations.E_FieldBehavior).([]annotations.FieldBehavior)
	f := &Field{
		Desc:        desc,
		Name:        string(desc.Name()),
		Description: options.GetDescription(),
		Hidden:      options.GetHidden() || options.GetFrom() != "" || unreadable != nil,
		From:        options.GetFrom(),
		Bound:       options.GetBound(),
		Secret:      declared.GetDebugRedact(),
		OutputOnly:  slices.Contains(behaviors, annotations.FieldBehavior_OUTPUT_ONLY),
		Required: desc.Cardinality() == protoreflect.Required ||
			slices.Contains(behaviors, annotations.FieldBehavior_REQUIRED),
	}
	f.Redact = options.GetRedact() || f.Secret || slices.Contains(behaviors, annotations.FieldBehavior_INPUT_ONLY)
	if f.Description == "" {
		f.Description = s.Comment(desc)
	}
	if value := f.Value().Message(); value != nil {
		f.Message = s.compile(value)
	}
	return f
}
