package shape

import (
	"strings"
	"unicode"

	"buf.build/gen/go/bufbuild/protovalidate/protocolbuffers/go/buf/validate"
)

// CELRules is what the protovalidate rules of a message and of a field have in common.
type CELRules interface {
	GetCel() []*validate.Rule
	GetCelExpression() []string
}

// Words returns all that could be a field's name in a rule's expression or message.
func Words(text string) []string {
	return strings.FieldsFunc(text, func(r rune) bool { return r != '_' && !unicode.IsLetter(r) && !unicode.IsDigit(r) })
}
