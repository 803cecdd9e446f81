// Package overlay reads and applies options that are kept apart from the protos
// that they describe.
package overlay

import (
	"strings"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	agentv1 "github.com/connect-agent/connect-agent/gen/agent/v1"
)

// Entry is one item of an overlay's methods, fields or services.
type Entry interface {
	GetMatch() string
	GetClear() []string
}

// Match reports whether a full name matches a pattern, in which * stands for
// any run of characters.
func Match(pattern string, name protoreflect.FullName) bool {
	part, pattern, glob := strings.Cut(pattern, "*")
	rest, ok := strings.CutPrefix(string(name), part)
	if !glob {
		return ok && rest == ""
	}
	for ok {
		if part, pattern, glob = strings.Cut(pattern, "*"); !glob {
			return strings.HasSuffix(rest, part)
		}
		_, rest, ok = strings.Cut(rest, part)
	}
	return false
}

// PassesOver reports whether an entry leaves a matching RPC alone: a glob does
// not make a capability of an RPC that cannot be one.
func PassesOver(entry *agentv1.Overlay_MethodEntry, method protoreflect.MethodDescriptor) bool {
	return method.IsStreamingClient() && strings.Contains(entry.GetMatch(), "*")
}

// Method returns an RPC's options after the overlay, or nil if it has none.
// Like [Field] and [Service], it changes neither argument, and its result may
// share memory with both.
func Method(o *agentv1.Overlay, method protoreflect.MethodDescriptor, options *agentv1.Capability) *agentv1.Capability {
	for _, entry := range o.GetMethods() {
		if Match(entry.GetMatch(), method.FullName()) && !PassesOver(entry, method) {
			options = replace(options, entry.GetCapability(), entry.GetClear())
		}
	}
	return options
}

// Reaches reports whether an overlay can give a field options. Well-known types
// and map entries have fixed JSON forms, in which an option would do nothing.
func Reaches(field protoreflect.FieldDescriptor) bool {
	return field.ParentFile().Package() != "google.protobuf" && !field.ContainingMessage().IsMapEntry()
}

// Field returns a field's options after the overlay.
func Field(o *agentv1.Overlay, field protoreflect.FieldDescriptor, options *agentv1.Field) *agentv1.Field {
	for _, entry := range o.GetFields() {
		if Match(entry.GetMatch(), field.FullName()) && Reaches(field) {
			options = replace(options, entry.GetField(), entry.GetClear())
		}
	}
	return options
}

// Service returns a service's options after the overlay.
func Service(o *agentv1.Overlay, service protoreflect.ServiceDescriptor, options *agentv1.Service) *agentv1.Service {
	for _, entry := range o.GetServices() {
		if Match(entry.GetMatch(), service.FullName()) {
			options = replace(options, entry.GetService(), entry.GetClear())
		}
	}
	return options
}

// Setter returns the entry that has the last word on an option of an RPC or a
// field, or nil if no entry sets it.
func Setter(o *agentv1.Overlay, desc protoreflect.Descriptor, option string) Entry {
	var last Entry
	consider := func(entry Entry, options protoreflect.Message) {
		field := options.Descriptor().Fields().ByName(protoreflect.Name(option))
		if field != nil && options.Has(field) && Match(entry.GetMatch(), desc.FullName()) {
			last = entry
		}
	}
	switch desc.(type) {
	case protoreflect.MethodDescriptor:
		for _, entry := range o.GetMethods() {
			consider(entry, entry.GetCapability().ProtoReflect())
		}
	case protoreflect.FieldDescriptor:
		for _, entry := range o.GetFields() {
			consider(entry, entry.GetField().ProtoReflect())
		}
	}
	return last
}

// replace differs from proto.Merge in taking lists and messages whole.
func replace[M proto.Message](earlier, later M, cleared []string) M {
	merged := earlier.ProtoReflect().New()
	set := func(field protoreflect.FieldDescriptor, value protoreflect.Value) bool {
		merged.Set(field, value)
		return true
	}
	earlier.ProtoReflect().Range(set)
	merged.SetUnknown(earlier.ProtoReflect().GetUnknown())
	for _, name := range cleared {
		if field := merged.Descriptor().Fields().ByName(protoreflect.Name(name)); field != nil {
			merged.Clear(field)
		}
	}
	later.ProtoReflect().Range(set)
	return merged.Interface().(M)
}
