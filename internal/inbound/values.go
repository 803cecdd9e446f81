package inbound

import (
	"bytes"
	"encoding/json/jsontext"
	"fmt"

	"github.com/connect-agent/connect-agent/runtime/agent"
)

const (
	// spareValues is the room that a message has beside its arguments.
	spareValues = 32 << 10
	// spareDepth is far more than any envelope needs, and less than JSON libraries give up at.
	spareDepth = 500
)

// CheckValues refuses a message with so many values that decoding it would take
// many times its size. The runtime holds the arguments within it to the exact limit.
func CheckValues(values int, limits agent.Limits) *agent.Error {
	if values > limits.Values+spareValues {
		return invalid("The request has more than the limit of %d values (Limits.Values).", limits.Values)
	}
	return nil
}

// CheckJSON is [CheckValues] for a JSON text, and also bounds its nesting. It
// leaves a text that is not JSON to the library that will decode it.
func CheckJSON(text []byte, limits agent.Limits) *agent.Error {
	if len(text) <= smallBytes {
		return nil
	}
	// It must read past whatever that library does.
	decoder := jsontext.NewDecoder(bytes.NewBuffer(text), jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	for values := 0; ; {
		within, read := decoder.StackIndex(decoder.StackDepth())
		token, err := decoder.ReadToken()
		switch {
		case err != nil:
			return nil
		case decoder.StackDepth() > limits.Depth+spareDepth:
			return invalid("The request is nested deeper than the limit of %d levels (Limits.Depth).", limits.Depth)
		case token.Kind() == ']' || within == '{' && read%2 == 0: // An end, or a name.
			continue
		}
		values++
		if refusal := CheckValues(values, limits); refusal != nil {
			return refusal
		}
	}
}

func invalid(format string, limit int) *agent.Error {
	return &agent.Error{Code: agent.CodeInputInvalid, Message: fmt.Sprintf(format, limit)}
}
