package drift

import (
	"encoding/hex"
	"fmt"
	"slices"
	"strconv"

	"buf.build/gen/go/bufbuild/protovalidate/protocolbuffers/go/buf/validate"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/descriptorpb"

	"github.com/connect-agent/connect-agent/internal/shape"
)

// addRules records the protovalidate rules that an extension holds on a declaration.
func (f facts) addRules(prefix string, desc protoreflect.Descriptor, extension protoreflect.ExtensionType, set *shape.Set) {
	options, err := declared(desc)
	if err != nil {
		wire, _ := proto.MarshalOptions{AllowPartial: true}.Marshal(desc.Options()) // They were parsed once.
		f.set(prefix+"unreadable", hex.EncodeToString(wire))
		return
	}
	if !proto.HasExtension(options, extension) {
		return
	}
	// Only the image's own types can name its predefined rules.
	rules := proto.GetExtension(options, extension).(proto.Message)
	named := rules.ProtoReflect().New().Interface()
	wire, err := proto.Marshal(rules)
	if err == nil && (proto.UnmarshalOptions{Resolver: set.Resolver()}).Unmarshal(wire, named) == nil {
		rules = named
	}
	f.flatten(prefix, rules.ProtoReflect())
}

func declared(desc protoreflect.Descriptor) (proto.Message, error) {
	switch desc.(type) {
	case protoreflect.MessageDescriptor:
		return shape.Declared[*descriptorpb.MessageOptions](desc)
	case protoreflect.OneofDescriptor:
		return shape.Declared[*descriptorpb.OneofOptions](desc)
	}
	return shape.Declared[*descriptorpb.FieldOptions](desc)
}

// flatten records each set field of a message under its path. It names no
// option, so one that the comparison does not know is recorded all the same.
func (f facts) flatten(prefix string, m protoreflect.Message) {
	f.set(prefix+"unknown", hex.EncodeToString(m.GetUnknown()))
	m.Range(func(field protoreflect.FieldDescriptor, value protoreflect.Value) bool {
		key := prefix + field.TextName()
		if field.IsExtension() {
			// What a predefined rule means is written where it is declared.
			f.addDefinition(key+".", field)
		}
		if !field.IsList() {
			f.add(key, field, value)
			return true
		}
		for i := range value.List().Len() {
			f.add(key, field, value.List().Get(i))
		}
		if !field.IsExtension() && f.has(key) {
			slices.Sort(f[key])
		}
		return true
	})
}

func (f facts) addDefinition(prefix string, rule protoreflect.FieldDescriptor) {
	options, _ := declared(rule) // The validator refuses a rule that it cannot read.
	f.flatten(prefix, proto.GetExtension(options, validate.E_Predefined).(proto.Message).ProtoReflect())
}

func (f facts) add(key string, field protoreflect.FieldDescriptor, value protoreflect.Value) {
	switch {
	case field.Message() != nil && field.Message().FullName().Parent() != "google.protobuf":
		if oneof, ok := value.Message().Interface().(*validate.MessageOneofRule); ok {
			// Kept whole, or a field could move from one such rule to another unseen.
			f[key] = append(f[key], fmt.Sprintf("%s required=%t", slices.Sorted(slices.Values(oneof.GetFields())), oneof.GetRequired()))
			return
		}
		f.flatten(key+".", value.Message())
	case field.Kind() == protoreflect.BoolKind && !value.Bool() && falseIsUnset(field):
	default:
		f[key] = append(f[key], scalar(field, value))
	}
}

func falseIsUnset(field protoreflect.FieldDescriptor) bool {
	return !field.IsExtension() && !field.IsList() && field.Name() != "const" && field.Name() != "strict"
}

func scalar(field protoreflect.FieldDescriptor, value protoreflect.Value) string {
	switch field.Kind() {
	case protoreflect.EnumKind:
		if named := field.Enum().Values().ByNumber(value.Enum()); named != nil {
			return string(named.Name())
		}
	case protoreflect.BytesKind:
		return hex.EncodeToString(value.Bytes())
	case protoreflect.MessageKind:
		// A duration, a timestamp or a field mask is one JSON string, whose text does not vary.
		text, _ := protojson.Marshal(value.Message().Interface())
		if plain, err := strconv.Unquote(string(text)); err == nil {
			return plain
		}
		wire, _ := proto.MarshalOptions{Deterministic: true}.Marshal(value.Message().Interface())
		return hex.EncodeToString(wire)
	}
	return value.String()
}
