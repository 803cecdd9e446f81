package drift

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"buf.build/gen/go/bufbuild/protovalidate/protocolbuffers/go/buf/validate"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/durationpb"

	agentv1 "github.com/connect-agent/connect-agent/gen/agent/v1"
	"github.com/connect-agent/connect-agent/internal/catalog"
	"github.com/connect-agent/connect-agent/internal/shape"
	"github.com/connect-agent/connect-agent/runtime/agent"
)

const anyType = "google.protobuf.Any"

// Take records the capabilities of an image, exposed or not, and every type that they reach.
func Take(image *catalog.Image) *Snapshot {
	s := &Snapshot{
		Format: format, Kind: Protos, source: locator{image.Files},
		Capabilities: map[string]facts{}, Messages: map[string]message{}, Enums: map[string]facts{},
	}
	var packer *shape.Set
	for _, c := range image.Capabilities {
		f := capabilityFacts(c)
		s.source.spellConstants(f, c.Input.Desc.ParentFile().Package())
		s.Capabilities[c.Options.GetId()] = f
		for _, m := range []*shape.Message{c.Input, c.Output} {
			s.addMessage(m)
			if m.Holds(shape.HoldsAny) {
				packer = m.Set
			}
		}
	}
	if packer != nil {
		for file := range image.Files.RangeFiles {
			if !slices.Contains(optionPackages, file.Package()) {
				s.addAll(packer, file.Messages())
			}
		}
	}
	return s
}

// optionPackages change with the tools, and hold none of an application's data.
var optionPackages = []protoreflect.FullName{"google.protobuf", "google.api", "buf.validate", "agent.v1"}

// addAll records what an Any could hold.
func (s *Snapshot) addAll(set *shape.Set, messages protoreflect.MessageDescriptors) {
	for i := range messages.Len() {
		if desc := messages.Get(i); !desc.IsMapEntry() {
			s.addMessage(set.Of(desc))
			s.addAll(set, desc.Messages())
		}
	}
}

func capabilityFacts(c *catalog.Capability) facts {
	f := facts{}
	f.set("method", string(c.Method.FullName()))
	f.set("input", string(c.Input.Desc.FullName()))
	f.set("output", string(c.Output.Desc.FullName()))
	f.flag("stream", c.Method.IsStreamingServer())
	f.flag("browser", c.Browser)

	options := proto.CloneOf(c.Options)
	options.Id, options.Timeout = nil, cmp.Or(options.Timeout, durationpb.New(agent.DefaultTimeout))
	if !c.Gated() {
		options.Approval = nil
	}
	if options.GetRevision() == 0 {
		options.Revision = nil
	}
	slices.SortStableFunc(options.Deny, func(x, y *agentv1.Deny) int { return cmp.Compare(x.GetWhen(), y.GetWhen()) })
	f.flatten("", options.ProtoReflect())
	return f
}

// typeName returns a message's full name. The resource of an update, whose identity
// a model may send though it is OUTPUT_ONLY, is a type of its own: "shop.Order+id".
func typeName(m *shape.Message) string {
	name := string(m.Desc.FullName())
	if plain := m.Set.Of(m.Desc); plain != m {
		for i, field := range m.Fields {
			if field.OutputOnly != plain.Fields[i].OutputOnly {
				name += "+" + field.Name
			}
		}
	}
	return name
}

func declaredName(typeName string) string {
	name, _, _ := strings.Cut(typeName, "+")
	return name
}

func (s *Snapshot) addMessage(m *shape.Message) {
	name, scope := typeName(m), m.Desc.ParentFile().Package()
	if _, done := s.Messages[name]; done || m.Form != shape.Object {
		return
	}
	recorded := message{Facts: facts{}, Fields: map[string]facts{}}
	s.Messages[name] = recorded
	recorded.Facts.set("description", m.Description)
	recorded.Facts.addRules("rules.", m.Desc, validate.E_Message, m.Set)
	recorded.Facts.addUpdate(m.Update)
	s.source.spellConstants(recorded.Facts, scope)
	for _, field := range m.Fields {
		recorded.Fields[field.Name] = fieldFacts(field, m.Set)
		s.source.spellConstants(recorded.Fields[field.Name], scope)
		if field.Message != nil {
			s.addMessage(field.Message)
		} else if enum := field.Value().Enum(); enum != nil {
			s.addEnum(enum)
		}
	}
}

func (f facts) addUpdate(update *shape.Update) {
	if update == nil {
		return
	}
	f.set("update_mask", update.Mask.Name)
	for _, resource := range update.Resources {
		f["update_resources"] = append(f["update_resources"], resource.Name)
	}
	slices.Sort(f["update_resources"])
	f.flag("update_guards_request", slices.ContainsFunc(update.Guarded, func(own *shape.Field) bool { return !update.IsResource(own) }))
}

func (s *Snapshot) addEnum(enum protoreflect.EnumDescriptor) {
	if s.Enums[string(enum.FullName())] != nil {
		return
	}
	f := facts{}
	for i := range enum.Values().Len() {
		value := enum.Values().Get(i)
		f.set(string(value.Name()), strconv.Itoa(int(value.Number())))
	}
	s.Enums[string(enum.FullName())] = f
}

func fieldFacts(field *shape.Field, set *shape.Set) facts {
	f, desc := facts{}, field.Desc
	f.set("number", strconv.Itoa(int(desc.Number())))
	switch value := field.Value(); {
	case field.Message != nil:
		f.set("type", typeName(field.Message))
	case value.Enum() != nil:
		f.set("type", string(value.Enum().FullName()))
		f.flag("closed_enum", value.Enum().IsClosed())
	default:
		f.set("type", value.Kind().String())
	}
	f.flag("repeated", desc.IsList())
	if desc.IsMap() {
		f.set("map_key", desc.MapKey().Kind().String())
	}
	f.flag("optional", desc.HasPresence() && field.Message == nil)
	// A closed enum defaults to its first value, whatever its number.
	if desc.HasDefault() || desc.Enum() != nil && !desc.IsList() && desc.Default().Enum() != 0 {
		f.set("default", fmt.Sprintf("%q", scalar(desc, desc.Default())))
	}
	if oneof := desc.ContainingOneof(); oneof != nil && !oneof.IsSynthetic() {
		f.set("oneof", string(oneof.Name()))
		f.addRules("rules.oneof.", oneof, validate.E_Oneof, set)
	}
	f.set("description", field.Description)
	f.flag("hidden", field.Hidden && field.From == "")
	f.set("from", field.From)
	f.flag("bound", field.Bound)
	f.flag("redact", field.Redact)
	f.flag("debug_redact", field.Secret)
	f.flag("output_only", field.OutputOnly)
	f.flag("required", field.Required)
	f.addRules("rules.", desc, validate.E_Field, set)
	return f
}
