package codegen

import (
	"fmt"
	"reflect"
	"strings"

	"google.golang.org/protobuf/compiler/protogen"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// literal returns the Go expression for one of our option messages, so that a
// reviewer of generated code can read what the overlay has put there.
func literal(g *protogen.GeneratedFile, value any) string {
	if enum, ok := value.(protoreflect.Enum); ok && reflect.TypeOf(value).Kind() != reflect.Pointer {
		if named := enum.Descriptor().Values().ByNumber(enum.Number()); named != nil {
			return typeName(g, reflect.TypeOf(value)) + "_" + string(named.Name())
		}
	}
	switch v := reflect.ValueOf(value); v.Kind() {
	case reflect.Pointer:
		if v.Elem().Kind() == reflect.Struct {
			return "&" + typeName(g, v.Elem().Type()) + structBody(g, v.Elem())
		}
		return "new(" + literal(g, v.Elem().Interface()) + ")"
	case reflect.Slice:
		var items strings.Builder
		for i := range v.Len() {
			if item := v.Index(i); item.Kind() == reflect.Pointer {
				items.WriteString(structBody(g, item.Elem()) + ",\n")
			} else {
				items.WriteString(literal(g, item.Interface()) + ",\n")
			}
		}
		return "[]" + typeName(g, v.Type().Elem()) + "{\n" + items.String() + "}"
	case reflect.String, reflect.Bool:
		return fmt.Sprintf("%#v", value)
	default:
		return fmt.Sprintf("%s(%d)", typeName(g, v.Type()), value)
	}
}

func structBody(g *protogen.GeneratedFile, v reflect.Value) string {
	var fields strings.Builder
	for field, value := range v.Fields() {
		if field.IsExported() && !value.IsZero() {
			fields.WriteString(field.Name + ": " + literal(g, value.Interface()) + ",\n")
		}
	}
	return "{\n" + fields.String() + "}"
}

func typeName(g *protogen.GeneratedFile, typ reflect.Type) string {
	switch {
	case typ.Kind() == reflect.Pointer:
		return "*" + typeName(g, typ.Elem())
	case typ.PkgPath() == "":
		return typ.Name()
	}
	return g.QualifiedGoIdent(protogen.GoImportPath(typ.PkgPath()).Ident(typ.Name()))
}
