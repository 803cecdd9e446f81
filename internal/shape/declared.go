package shape

import (
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
)

// Declared returns a descriptor's options in a form that proto.GetExtension can
// read. A descriptor loaded at run time may hold its extensions as unknown
// fields, which would be missed, or as dynamic values, which would panic.
func Declared[O proto.Message](desc protoreflect.Descriptor) (O, error) {
	options := desc.Options()
	linked := len(options.ProtoReflect().GetUnknown()) == 0
	proto.RangeExtensions(options, func(held protoreflect.ExtensionType, _ any) bool {
		own, _ := protoregistry.GlobalTypes.FindExtensionByName(held.TypeDescriptor().FullName())
		linked = linked && own == held
		return linked
	})
	typed, ok := options.(O)
	if ok && linked {
		return typed, nil
	}
	typed = typed.ProtoReflect().New().Interface().(O)
	wire, err := proto.MarshalOptions{AllowPartial: true}.Marshal(options)
	if err != nil {
		return typed, err
	}
	return typed, proto.UnmarshalOptions{AllowPartial: true}.Unmarshal(wire, typed)
}
