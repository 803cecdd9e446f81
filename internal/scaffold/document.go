package scaffold

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"
)

const bom = "\uFEFF"

// document is one of buf's YAML files, edited as a tree so that its comments stay.
type document struct {
	// name is the path from the project's folder, with slashes.
	name     string
	original string
	root     *yaml.Node
	tree     yaml.Node
	// unedited is the tree's text before any edit.
	unedited string
	// err is the first part that did not have the expected form.
	err error
}

// readDocument returns nil if there is no such file.
func readDocument(dir, name string) (*document, error) {
	text, err := os.ReadFile(filepath.Join(dir, name))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	d, err := parseDocument(name, string(text))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	d.original = string(text)
	d.unedited, err = d.encode()
	return d, err
}

func parseDocument(name, text string) (*document, error) {
	d := &document{name: name}
	decoder := yaml.NewDecoder(strings.NewReader(strings.ReplaceAll(text, "\r\n", "\n")))
	if err := decoder.Decode(&d.tree); err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	if len(d.tree.Content) == 0 || d.tree.Content[0].Kind != yaml.MappingNode {
		return nil, errors.New("it is not a buf configuration")
	}
	if !errors.Is(decoder.Decode(new(yaml.Node)), io.EOF) {
		return nil, errors.New("it holds more than one YAML document")
	}
	d.root = d.tree.Content[0]
	if version := d.version(); version != "v1" && version != "v2" {
		return nil, fmt.Errorf("its version is %q; init reads v1 and v2, to which buf config migrate converts", version)
	}
	return d, nil
}

// newDocument starts a file that does not exist yet, from text of our own.
func newDocument(name, text string) *document {
	d, err := parseDocument(name, text)
	if err != nil {
		panic(err)
	}
	return d
}

func (d *document) version() string { return text(d.root, "version") }

func (d *document) encode() (string, error) {
	var out bytes.Buffer
	dumper, err := yaml.NewDumper(&out, yaml.WithV3Defaults(), yaml.WithIndent(2), yaml.WithLineWidth(-1))
	if err != nil {
		return "", err
	}
	err = errors.Join(dumper.Dump(&d.tree), dumper.Close())
	return out.String(), err
}

// edited returns the new text, with the original's blank lines and line endings, or nil if nothing has changed.
func (d *document) edited() ([]byte, error) {
	encoded, err := d.encode()
	if err = errors.Join(d.err, err); err != nil || encoded == d.unedited {
		return nil, err
	}
	original := strings.TrimPrefix(d.original, bom)
	encoded = keepComments(original, keepBlankLines(original, encoded))
	if strings.Contains(d.original, "\r\n") {
		encoded = strings.ReplaceAll(encoded, "\n", "\r\n")
	}
	if strings.HasPrefix(d.original, bom) {
		encoded = bom + encoded
	}
	return []byte(encoded), nil
}

// keepComments appends the lines of comment that the library has dropped, as it does in and around brackets.
func keepComments(original, encoded string) string {
	var lost strings.Builder
	for line := range strings.Lines(original) {
		if comment := strings.TrimSpace(line); strings.HasPrefix(comment, "#") && !strings.Contains(encoded, comment) {
			lost.WriteString(comment + "\n")
		}
	}
	return encoded + lost.String()
}

// keepBlankLines puts back the blank lines that the encoder has dropped.
func keepBlankLines(original, encoded string) string {
	keyOf := func(line string) string {
		key, _, _ := strings.Cut(strings.TrimSpace(line), ":")
		return key
	}
	spaced, previous := map[string][]bool{}, "start"
	for line := range strings.Lines(original) {
		key := keyOf(line)
		spaced[key], previous = append(spaced[key], previous == ""), key
	}
	var out strings.Builder
	for line := range strings.Lines(encoded) {
		key := keyOf(line)
		if queue := spaced[key]; key != "" && len(queue) > 0 {
			if queue[0] && out.Len() > 0 && !strings.HasSuffix(out.String(), "\n\n") {
				out.WriteByte('\n')
			}
			spaced[key] = queue[1:]
		}
		out.WriteString(line)
	}
	return out.String()
}

// ensure returns the list or mapping under a key, and adds an empty one if there is none.
func (d *document) ensure(parent *yaml.Node, key string, kind yaml.Kind) *yaml.Node {
	i := index(parent, key)
	if i < 0 {
		parent.Content = append(parent.Content, scalar(key), &yaml.Node{Kind: kind})
		return parent.Content[len(parent.Content)-1]
	}
	node := parent.Content[i+1]
	if node.Tag == "!!null" {
		node.Kind, node.Tag, node.Value = kind, "", ""
	}
	if node.Kind != kind {
		d.fail(node, "init cannot add to %s as it is written; make it a plain list or mapping", key)
		return &yaml.Node{Kind: kind}
	}
	return node
}

// addTo adds a string to the list under a key, unless it is there.
func (d *document) addTo(parent *yaml.Node, key, item string) {
	if !slices.Contains(texts(parent, key), item) {
		d.appendTo(parent, key, scalar(item))
	}
}

func (d *document) appendTo(parent *yaml.Node, key string, item *yaml.Node) {
	list := d.ensure(parent, key, yaml.SequenceNode)
	if len(list.Content) == 0 {
		list.Style = 0
	}
	list.Content = append(list.Content, item)
}

func (d *document) fail(at *yaml.Node, format string, args ...any) {
	if d.err == nil {
		d.err = fmt.Errorf("%s:%d: %s", d.name, at.Line, fmt.Sprintf(format, args...))
	}
}

func index(mapping *yaml.Node, key string) int {
	for i := 0; mapping != nil && mapping.Kind == yaml.MappingNode && i < len(mapping.Content); i += 2 {
		if mapping.Content[i].Value == key {
			return i
		}
	}
	return -1
}

func pairs(mapping *yaml.Node) iter.Seq2[*yaml.Node, *yaml.Node] {
	return func(yield func(key, value *yaml.Node) bool) {
		for i := 0; mapping != nil && mapping.Kind == yaml.MappingNode && i < len(mapping.Content); i += 2 {
			if !yield(mapping.Content[i], resolved(mapping.Content[i+1])) {
				return
			}
		}
	}
}

// child returns the value under a key, or nil.
func child(mapping *yaml.Node, key string) *yaml.Node {
	i := index(mapping, key)
	if i < 0 {
		return nil
	}
	return resolved(mapping.Content[i+1])
}

func resolved(node *yaml.Node) *yaml.Node {
	if node.Alias != nil {
		return node.Alias
	}
	return node
}

// items returns the list under a key. A single value counts as a list of one.
func items(mapping *yaml.Node, key string) (list []*yaml.Node) {
	node := child(mapping, key)
	if node == nil || node.Tag == "!!null" {
		return nil
	} else if node.Kind != yaml.SequenceNode {
		return []*yaml.Node{node}
	}
	for _, item := range node.Content {
		list = append(list, resolved(item))
	}
	return list
}

func texts(mapping *yaml.Node, key string) (list []string) {
	for _, item := range items(mapping, key) {
		list = append(list, item.Value)
	}
	return list
}

func text(mapping *yaml.Node, key string) string { return strings.Join(texts(mapping, key), " ") }

func isTrue(mapping *yaml.Node, key string) (on bool) {
	node := child(mapping, key)
	return node != nil && node.Decode(&on) == nil && on
}

func scalar(value string) *yaml.Node {
	return &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: value}
}

// mapping takes keys and values in turn.
func mapping(texts ...string) *yaml.Node {
	node := &yaml.Node{Kind: yaml.MappingNode}
	for _, value := range texts {
		node.Content = append(node.Content, scalar(value))
	}
	return node
}
