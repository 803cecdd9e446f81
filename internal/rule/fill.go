package rule

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"

	"cel.dev/cel-go/cel"
	"cel.dev/cel-go/common/overloads"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/common/types/traits"
	"cel.dev/cel-go/interpreter"
	"google.golang.org/protobuf/reflect/protoreflect"

	agentv1 "github.com/connect-agent/connect-agent/gen/agent/v1"
)

// Fill is a compiled expression over `actor` that gives a field its value. It
// is safe for concurrent use.
type Fill struct {
	expression
	parent protoreflect.MessageType
	field  protoreflect.FieldDescriptor
}

// CompileFill type-checks an expression against a field of parent. The field
// is a scalar, a wrapper, or a list or map of scalars.
func CompileFill(expr string, parent protoreflect.MessageType, field protoreflect.FieldDescriptor) (*Fill, error) {
	want := typeOf(field)
	if want == nil {
		return nil, errors.New("only a scalar, a wrapper, or a list or map of scalars can be filled")
	}
	env, err := actorEnv()
	if err != nil {
		return nil, err
	}
	checked, err := check(env, expr, want)
	if err != nil {
		return nil, err
	}
	f := &Fill{parent: parent, field: field}
	f.options = []cel.ProgramOption{cel.CustomDecoratorV2(refuseEmptyParts)}
	if err := f.compile(env, checked); err != nil {
		return nil, err
	}
	return f, nil
}

// Eval returns a value that can be set on a message of the parent type. An
// empty or zero value is an error, since a handler would take it for "any".
func (f *Fill) Eval(actor *agentv1.Actor) (protoreflect.Value, error) {
	out, err := f.eval(context.Background(), &Vars{Actor: actor}, DefaultCostLimit)
	if err != nil {
		return protoreflect.Value{}, err
	}
	if isEmpty(out) {
		return protoreflect.Value{}, fmt.Errorf("%q is empty for this actor", f)
	}
	value, ok := f.convert(out)
	if !ok {
		return protoreflect.Value{}, fmt.Errorf("%q does not fit %s", f, f.field.FullName())
	}
	return value, nil
}

const emptyPart = "a part of the text is empty"

// refuseEmptyParts keeps "tenants/" + actor.tenant from giving, to an actor
// without a tenant, the prefix of every tenant's names.
func refuseEmptyParts(step interpreter.InterpretableV2) (interpreter.InterpretableV2, error) {
	call, ok := step.(interpreter.InterpretableCall)
	if !ok || call.OverloadID() != overloads.AddString {
		return step, nil
	}
	return interpreter.NewCall(call.ID(), call.Function(), call.OverloadID(), call.Args(), func(args ...ref.Val) ref.Val {
		left, ok := args[0].(types.String)
		if !ok {
			return types.NoSuchOverloadErr()
		}
		if slices.ContainsFunc(args, isBlank) {
			return types.NewErr(emptyPart)
		}
		return left.Add(args[1])
	}), nil
}

func isBlank(value ref.Val) bool {
	text, ok := value.(types.String)
	return ok && text == ""
}

// isEmpty counts a list or map that holds an empty string, such as [actor.tenant] without a tenant.
func isEmpty(value ref.Val) bool {
	if items, ok := value.(traits.Iterable); ok {
		entries, isMap := value.(traits.Mapper)
		for each := items.Iterator(); each.HasNext() == types.True; {
			if item := each.Next(); isBlank(item) || isMap && isBlank(entries.Get(item)) {
				return true
			}
		}
	}
	zeroer, ok := value.(traits.Zeroer)
	return !ok || zeroer.IsZeroValue()
}

func (f *Fill) convert(out ref.Val) (protoreflect.Value, bool) {
	if f.field.Message() == nil && !f.field.IsList() {
		return scalar(f.field, out)
	}
	value := f.parent.New().NewField(f.field)
	if inner := wrapped(f.field); inner != nil {
		content, ok := scalar(inner, out)
		if ok {
			value.Message().Set(inner, content)
		}
		return value, ok
	}
	switch out := out.(type) {
	case traits.Lister:
		return value, f.field.IsList() && fillList(value.List(), f.field, out)
	case traits.Mapper:
		return value, f.field.IsMap() && fillMap(value.Map(), f.field, out)
	}
	return value, false
}

func fillList(list protoreflect.List, field protoreflect.FieldDescriptor, from traits.Lister) bool {
	for items := from.Iterator(); items.HasNext() == types.True; {
		item, ok := scalar(field, items.Next())
		if !ok {
			return false
		}
		list.Append(item)
	}
	return true
}

func fillMap(entries protoreflect.Map, field protoreflect.FieldDescriptor, from traits.Mapper) bool {
	for keys := from.Iterator(); keys.HasNext() == types.True; {
		next := keys.Next()
		key, keyFits := scalar(field.MapKey(), next)
		value, valueFits := scalar(field.MapValue(), from.Get(next))
		if !keyFits || !valueFits {
			return false
		}
		entries.Set(key.MapKey(), value)
	}
	return true
}

// scalar converts one value. It fails on overflow and on an undeclared enum number.
func scalar(field protoreflect.FieldDescriptor, value ref.Val) (protoreflect.Value, bool) {
	native, err := value.ConvertToNative(reflect.TypeOf(zeroOf(field.Kind())))
	if err != nil {
		return protoreflect.Value{}, false
	}
	if enum := field.Enum(); enum != nil {
		number := protoreflect.EnumNumber(native.(int32))
		return protoreflect.ValueOfEnum(number), enum.Values().ByNumber(number) != nil
	}
	return protoreflect.ValueOf(native), true
}

// typeOf returns the CEL type that fills a field, or nil if none does.
func typeOf(field protoreflect.FieldDescriptor) *cel.Type {
	if inner := wrapped(field); inner != nil {
		return scalarType(inner)
	}
	switch {
	case field.IsMap() && field.MapValue().Message() == nil:
		return cel.MapType(scalarType(field.MapKey()), scalarType(field.MapValue()))
	case field.Message() != nil:
		return nil
	case field.IsList():
		return cel.ListType(scalarType(field))
	}
	return scalarType(field)
}

func scalarType(field protoreflect.FieldDescriptor) *cel.Type {
	return types.DefaultTypeAdapter.NativeToValue(zeroOf(field.Kind())).Type().(*cel.Type)
}

// wrapped returns the one field of a singular StringValue or its like, or nil.
func wrapped(field protoreflect.FieldDescriptor) protoreflect.FieldDescriptor {
	message := field.Message()
	if message == nil || field.IsList() || message.ParentFile().Path() != "google/protobuf/wrappers.proto" {
		return nil
	}
	return message.Fields().Get(0)
}

func zeroOf(kind protoreflect.Kind) any {
	switch kind {
	case protoreflect.BoolKind:
		return false
	case protoreflect.StringKind:
		return ""
	case protoreflect.BytesKind:
		return []byte{}
	case protoreflect.FloatKind:
		return float32(0)
	case protoreflect.DoubleKind:
		return float64(0)
	case protoreflect.Uint32Kind, protoreflect.Fixed32Kind:
		return uint32(0)
	case protoreflect.Uint64Kind, protoreflect.Fixed64Kind:
		return uint64(0)
	case protoreflect.Int64Kind, protoreflect.Sint64Kind, protoreflect.Sfixed64Kind:
		return int64(0)
	}
	return int32(0)
}
