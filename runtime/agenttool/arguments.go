package agenttool

import (
	"bytes"
	"encoding/json"
	"encoding/json/jsontext"
	"errors"
	"io"
	"slices"
	"strconv"

	"github.com/connect-agent/connect-agent/internal/codec"
	"github.com/connect-agent/connect-agent/runtime/agent"
)

// maxTextBytes bounds a name, an id or a query.
const maxTextBytes = 1024

// arguments holds each argument that was given: a string's content, a count's
// digits, or an object's JSON exactly as the model wrote it.
type arguments map[string][]byte

func (a arguments) text(name string) string { return string(a[name]) }

func (a arguments) count(name string) int {
	n, _ := strconv.Atoi(a.text(name)) // Checked when parsed; an absent one is 0.
	return n
}

// parse reads arguments as the codec reads a capability's: null and "" leave a
// value out, a number or the whole object may come in a string, and anything
// unknown, repeated or of another type is refused.
func (t builtin) parse(data json.RawMessage) (arguments, *agent.Error) {
	data = bytes.TrimSpace(bytes.TrimPrefix(data, []byte("\ufeff")))
	if len(data) == 0 || string(data) == "null" {
		data = []byte("{}")
	} else if data[0] == '"' {
		if inner, err := jsontext.AppendUnquote(nil, data); err == nil {
			data = inner
		}
	}
	// Keys that repeat within a capability's arguments are for the codec to report.
	decoder := jsontext.NewDecoder(bytes.NewBuffer(data), jsontext.AllowDuplicateNames(true))
	if open, err := decoder.ReadToken(); err != nil || open.Kind() != '{' {
		return nil, invalid("", "expected a JSON object")
	}
	args := arguments{}
	for decoder.PeekKind() == '"' {
		key, err := decoder.ReadToken()
		if err != nil {
			return nil, invalid("", "invalid JSON")
		}
		name := key.String()
		value, err := decoder.ReadValue()
		if err != nil {
			return nil, invalid("", "invalid JSON")
		}
		if err := t.take(args, name, value); err != nil {
			return nil, err
		}
	}
	_, unclosed := decoder.ReadToken()
	if _, err := decoder.ReadToken(); unclosed != nil || !errors.Is(err, io.EOF) {
		return nil, invalid("", "invalid JSON")
	}
	for _, p := range t.parameters {
		if !p.optional && len(args[p.name]) == 0 {
			return nil, invalid(p.name, "value is required")
		}
	}
	return args, nil
}

func (t builtin) take(args arguments, name string, value jsontext.Value) *agent.Error {
	if name == "approvalId" { // A field's JSON name is as good as its own.
		name = "approval_id"
	}
	i := slices.IndexFunc(t.parameters, func(p parameter) bool { return p.name == name })
	if i < 0 {
		var names []string
		for _, p := range t.parameters {
			names = append(names, p.name)
		}
		return invalid("", "unknown field "+codec.Quote(name)+"; "+codec.Advice(name, names, ""))
	}
	if _, given := args[name]; given {
		return invalid(name, "given twice; send it once")
	}
	content := []byte(value)
	kind := t.parameters[i].kind
	switch {
	case value.Kind() == 'n' || string(value) == `""`:
		args[name] = nil
		return nil
	case kind == object:
		args[name] = bytes.Clone(value)
		return nil
	case len(value) > maxTextBytes:
		return invalid(name, "longer than the limit of "+strconv.Itoa(maxTextBytes)+" bytes")
	case value.Kind() == '"':
		content, _ = jsontext.AppendUnquote(nil, value) // ReadValue has checked it.
	case kind == text:
		return invalid(name, "expected a string")
	}
	if _, err := strconv.ParseUint(string(content), 10, 31); kind == count && err != nil {
		return invalid(name, "expected a whole number, 0 or more")
	}
	args[name] = bytes.Clone(content)
	return nil
}

func invalid(path, problem string) *agent.Error {
	text := (&codec.Error{Violations: []codec.Violation{{Path: path, Message: problem}}}).Error()
	return &agent.Error{
		Code: agent.CodeInputInvalid, Message: "The input is not valid: " + text,
		Violations: []agent.Violation{{Path: path, Message: problem}},
	}
}
