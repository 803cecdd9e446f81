package drift

import (
	"fmt"
	"regexp"
	"strings"

	"google.golang.org/protobuf/reflect/protoreflect"
)

var dottedName = regexp.MustCompile(`\w+(\s*\.\s*\w+)+`)

// spellConstants ends each CEL expression among the facts with the numbers of the
// enum values that it names. Their enum may be one that no message reaches.
func (l locator) spellConstants(f facts, scope protoreflect.FullName) {
	for key, expressions := range f {
		if !strings.HasSuffix(key, ".when") && !strings.HasSuffix(key, "expression") {
			continue
		}
		for i, expression := range expressions {
			for _, name := range dottedName.FindAllString(expression, -1) {
				name = strings.Join(strings.Fields(name), "")
				if value := l.constant(protoreflect.FullName(name), scope); value != nil {
					expressions[i] += fmt.Sprintf(" // %s = %d", name, value.Number())
				}
			}
		}
	}
}

// constant resolves a name as CEL does: in a package, and then in each one above it.
func (l locator) constant(name, scope protoreflect.FullName) protoreflect.EnumValueDescriptor {
	desc, _ := l.files.FindDescriptorByName(scope.Append(protoreflect.Name(name.Parent()))) // Most names are of fields.
	if enum, ok := desc.(protoreflect.EnumDescriptor); ok && enum.Values().ByName(name.Name()) != nil {
		return enum.Values().ByName(name.Name())
	} else if scope == "" {
		return nil
	}
	return l.constant(name, scope.Parent())
}
