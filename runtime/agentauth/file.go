package agentauth

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/connect-agent/connect-agent/runtime/agent"
)

// LoadTokens reads a tokens file: a YAML list whose entries have the fields of
// [Token], in lower case. Errors name the line, and never contain a token.
func LoadTokens(path string) (*Tokens, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	entries, err := readList(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	list := make([]Token, len(entries))
	var problems []error
	for i, entry := range entries {
		if line, err := list[i].read(entry); err != nil {
			problems = append(problems, fmt.Errorf("%s:%d: %w", path, line, err))
		}
	}
	if err := errors.Join(problems...); err != nil {
		return nil, err
	}
	return newTokens(list, func(i int) string { return fmt.Sprintf("%s:%d", path, entries[i].Line) })
}

// onlyWords matches a message of the YAML parser that quotes nothing. Others
// hold a name, a character or a byte's value from the file, perhaps from a token.
var onlyWords = regexp.MustCompile(`^[A-Za-z ]+$`)

// notYAML says where and why the parser stopped, with no text from the file.
func notYAML(err error) error {
	at, ok := errors.AsType[*yaml.LoadError](err)
	if !ok {
		return errors.New("the file is not YAML")
	}
	cause := "check the indentation and the brackets, and put a value with punctuation in quotes"
	switch {
	case at.Stage == yaml.ReaderStage:
		return errors.New("the file is not YAML: save it as UTF-8, without control characters")
	case strings.HasPrefix(at.Message, "unknown anchor"):
		cause = "put a value that starts with * in quotes"
	case onlyWords.MatchString(at.Message):
		cause = at.Message
	}
	if start := at.ContextMark.Line; start > 0 && start < at.Mark.Line {
		return fmt.Errorf("lines %d to %d: the file is not YAML: %s", start, at.Mark.Line, cause)
	}
	return fmt.Errorf("line %d: the file is not YAML: %s", at.Mark.Line, cause)
}

// bareStar finds a * without quotes, of which the YAML parser says neither what nor where.
var bareStar = regexp.MustCompile(`(?m)^[^#\n]*[\[,:-] *\* *([\],}]|\r?$)`)

func readList(data []byte) ([]*yaml.Node, error) {
	var entries []*yaml.Node
	for decoder := yaml.NewDecoder(bytes.NewReader(data)); ; {
		var document yaml.Node
		switch err := decoder.Decode(&document); {
		case errors.Is(err, io.EOF) && len(entries) == 0:
			return nil, errors.New("the file has no tokens")
		case errors.Is(err, io.EOF):
			return entries, nil
		case err != nil && bareStar.Match(data):
			return nil, errors.New(`the file is not YAML: write * as "*", as in approves: ["*"]`)
		case err != nil:
			return nil, notYAML(err)
		}
		switch root := document.Content[0]; {
		case root.Kind == yaml.SequenceNode:
			entries = append(entries, root.Content...)
		case root.Tag != "!!null":
			return nil, fmt.Errorf(`line %d: the file must be a list, whose entries start like "- token: ..."`, root.Line)
		}
	}
}

// read decodes field by field, because the YAML library's own errors quote values.
func (t *Token) read(entry *yaml.Node) (line int, err error) {
	if entry.Kind != yaml.MappingNode {
		return entry.Line, errors.New("an entry must have keys, such as token and id")
	}
	const text, list = "text", "a list, such as [a, b]"
	fields := map[string]struct {
		into any
		form string
	}{
		"token": {&t.Token, text}, "id": {&t.ID, text}, "kind": {&t.Kind, text}, "tenant": {&t.Tenant, text},
		"roles": {&t.Roles, list}, "attributes": {&t.Attributes, "a map of texts, each name once"},
		"approves": {&t.Approves, list}, "operator": {&t.Operator, "true or false"},
	}
	seen := map[string]bool{}
	for i := 0; i < len(entry.Content); i += 2 {
		key, value := entry.Content[i], entry.Content[i+1]
		name := strings.ToLower(key.Value)
		field, known := fields[name]
		switch {
		case !known:
			// The key is not quoted: "token:secret" without a space is a key.
			return key.Line, fmt.Errorf("the key at column %d is not token, id, kind, tenant, roles, attributes, approves or operator", key.Column)
		case seen[name]:
			return key.Line, fmt.Errorf(`%s is set twice in one entry; each entry starts with "- "`, name)
		case value.ShortTag() == "!!null":
			return key.Line, fmt.Errorf("%s is empty", name)
		case value.ShortTag() == "!!merge", value.Decode(field.into) != nil: // The library decodes << as nothing.
			return value.Line, fmt.Errorf("%s must be %s", name, field.form)
		}
		seen[name] = true
	}
	t.Kind = agent.ActorKind(strings.ToLower(string(t.Kind)))
	return 0, nil
}
