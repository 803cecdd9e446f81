package overlay

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"strings"

	"buf.build/go/protoyaml"
	"go.yaml.in/yaml/v4"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	agentv1 "github.com/connect-agent/connect-agent/gen/agent/v1"
)

// File is an overlay with the positions of its entries. A nil File is empty.
type File struct {
	overlay *agentv1.Overlay
	path    string
	entries map[Entry]*yaml.Node
}

// Overlay returns the file's content.
func (f *File) Overlay() *agentv1.Overlay {
	if f == nil {
		return nil
	}
	return f.overlay
}

// Position returns where one of the overlay's entries starts.
func (f *File) Position(entry Entry) (path string, line, column int) {
	return f.path, f.entries[entry].Line, f.entries[entry].Column
}

// Read reads an overlay from a YAML file. The empty path gives nil.
func Read(path string) (*File, error) {
	if path == "" {
		return nil, nil
	}
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("read the overlay: %w", err)
	}
	return Parse(path, data)
}

// Parse reads an overlay from YAML. Its errors start with the path and position.
func Parse(path string, data []byte) (*File, error) {
	data, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	p := parser{File: &File{overlay: &agentv1.Overlay{}, path: path, entries: map[Entry]*yaml.Node{}}}
	p.text = newText(data)
	root := p.document(data)
	p.checkNode(root, p.overlay.ProtoReflect().Descriptor())
	if p.errs == nil {
		switch err := (protoyaml.UnmarshalOptions{Path: path}).Unmarshal(p.text.bytes(), p.overlay); {
		case err != nil && strings.HasPrefix(err.Error(), "yaml: "):
			// protoyaml parses with YAML v3, which refuses some text that v4 has accepted.
			return nil, p.notYAML(err)
		case err != nil:
			return nil, err
		}
		p.readEntries(root)
	}
	if p.errs != nil {
		return nil, errors.Join(p.errs...)
	}
	return p.File, nil
}

// parser refuses what protoyaml would drop or merge in silence, since a lost
// line of an overlay can be a lost approval or redaction.
type parser struct {
	*File
	text text
	errs []error
}

func (p *parser) refuse(node *yaml.Node, format string, args ...any) {
	p.errs = append(p.errs, fmt.Errorf("%s:%d:%d: %s", p.path, node.Line, node.Column, fmt.Sprintf(format, args...)))
}

var leadingTab = regexp.MustCompile(`(?m)^ *\t`)

// notYAML adds the path and the likely cause to a syntax error, which names neither.
func (p *parser) notYAML(err error) error {
	if leadingTab.Match(p.text.bytes()) {
		return fmt.Errorf("%s: %w; remove any tab that starts a line", p.path, err)
	}
	return fmt.Errorf("%s: %w; put text with punctuation in quotes, and check the indentation", p.path, err)
}

// document returns the root of the file's one document.
func (p *parser) document(data []byte) *yaml.Node {
	root := &yaml.Node{}
	for decoder := yaml.NewDecoder(bytes.NewReader(data)); ; {
		var document yaml.Node
		switch err := decoder.Decode(&document); {
		case errors.Is(err, io.EOF) && root.IsZero():
			p.errs = append(p.errs, fmt.Errorf("%s: the overlay is empty; add methods, fields or services, or do without it", p.path))
			return root
		case errors.Is(err, io.EOF):
			return root
		case err != nil:
			p.errs = append(p.errs, p.notYAML(err))
			return root
		case isNull(document.Content[0]):
		case !root.IsZero():
			p.refuse(document.Content[0], "a second YAML document starts here; merge the entries into the first")
		default:
			root = document.Content[0]
			// protoyaml reads only the first document, even if that one is empty.
			p.text.blankBefore(document.Line)
		}
	}
}

func isNull(node *yaml.Node) bool { return node.Kind == yaml.ScalarNode && node.Tag == "!!null" }

// checkNode checks a node that holds a message or a list of them, or a scalar
// if message is nil.
func (p *parser) checkNode(node *yaml.Node, message protoreflect.MessageDescriptor) {
	switch {
	case string(p.text.at(node, 1)) == "!":
		// The node for "! (a || b)" keeps no trace of its tag, and so holds the
		// opposite of the rule that was meant.
		p.refuse(node, "YAML reads a leading ! as a tag and drops it; put the whole value in quotes")
	case isNull(node):
		p.refuse(node, "the value is missing; give one, or remove the line")
	case node.Kind == yaml.AliasNode, node.Anchor != "":
		// An anchor would also hide a ! that follows it from the first case.
		p.refuse(node, "YAML anchors and aliases are not supported; repeat the options, or match several names with *")
	case node.Kind == yaml.SequenceNode:
		for _, item := range node.Content {
			p.checkNode(item, message)
		}
	case node.Kind == yaml.MappingNode && message != nil:
		p.checkKeys(node, message)
	}
}

func (p *parser) checkKeys(node *yaml.Node, message protoreflect.MessageDescriptor) {
	seen := map[protoreflect.FieldDescriptor]bool{}
	for i := 0; i < len(node.Content); i += 2 {
		key, value := node.Content[i], node.Content[i+1]
		switch field := fieldNamed(message, key.Value); {
		case field == nil:
			p.refuse(key, "%s has no option %q; use one of %s", message.Name(), key.Value, strings.Join(fieldNames(message), ", "))
		case seen[field]:
			p.refuse(key, "%s is given twice; keep one", key.Value)
		default:
			seen[field] = true
			p.checkNode(value, field.Message())
			if field.Kind() == protoreflect.BoolKind && value.Tag == "!!bool" {
				// YAML allows True and TRUE, and protoyaml does not.
				copy(p.text.at(value, len(value.Value)), []rune(strings.ToLower(value.Value)))
			}
		}
	}
}

func fieldNamed(message protoreflect.MessageDescriptor, key string) protoreflect.FieldDescriptor {
	if field := message.Fields().ByJSONName(key); field != nil {
		return field
	}
	return message.Fields().ByName(protoreflect.Name(key))
}

func fieldNames(message protoreflect.MessageDescriptor) []string {
	names := make([]string, message.Fields().Len())
	for i := range names {
		names[i] = string(message.Fields().Get(i).Name())
	}
	return names
}

func (p *parser) readEntries(root *yaml.Node) {
	for i, e := range p.overlay.GetMethods() {
		e.Clear = p.readEntry(child(root, "methods").Content[i], e, "capability", e.GetCapability())
	}
	for i, e := range p.overlay.GetFields() {
		e.Clear = p.readEntry(child(root, "fields").Content[i], e, "field", e.GetField())
	}
	for i, e := range p.overlay.GetServices() {
		e.Clear = p.readEntry(child(root, "services").Content[i], e, "service", e.GetService())
	}
}

var validMatch = regexp.MustCompile(`^[\w*][\w.*]*$`)

// readEntry checks an entry, and returns the options that it clears: those that
// it names, and those given as an empty list, which protobuf takes for absent.
func (p *parser) readEntry(node *yaml.Node, e Entry, key string, options proto.Message) []string {
	p.entries[e] = node
	if !validMatch.MatchString(e.GetMatch()) {
		p.refuse(node, `match %q is not a full name; write it as in "shop.v1.OrderService.Get*"`, e.GetMatch())
	}
	message, cleared := options.ProtoReflect().Descriptor(), e.GetClear()
	for _, name := range cleared {
		if message.Fields().ByName(protoreflect.Name(name)) == nil {
			p.refuse(child(node, "clear"), "%s has no option %q to clear; use one of %s", message.Name(), name, strings.Join(fieldNames(message), ", "))
		}
	}
	body := child(node, key).Content
	if len(body) == 0 && len(cleared) == 0 {
		p.refuse(node, "the entry sets nothing; add options under %s, or remove it", key)
	}
	for i := 0; i < len(body); i += 2 {
		if value := body[i+1]; value.Kind == yaml.SequenceNode && len(value.Content) == 0 {
			cleared = append(cleared, string(fieldNamed(message, body[i].Value).Name()))
		}
	}
	return cleared
}

// child returns the value under a key, or an empty node.
func child(mapping *yaml.Node, key string) *yaml.Node {
	for i := 0; i < len(mapping.Content); i += 2 {
		if mapping.Content[i].Value == key {
			return mapping.Content[i+1]
		}
	}
	return &yaml.Node{}
}
