package agentconsole

import (
	"bytes"
	"encoding/json/jsontext"
	"strconv"

	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/connect-agent/connect-agent/internal/shape"
	"github.com/connect-agent/connect-agent/runtime/agent"
)

// node is one value of an input, as a page shows it.
type node struct {
	// Label names a field or numbers an item. A key of a map, which a model wrote, is in Key.
	Label       string
	Key         *string
	Description string
	// Source says who set the field, if not the agent.
	Source string

	// A node has Text, a Literal (a number, true, an enum's name), a Remark in our
	// words, or Children.
	Text     string
	Literal  string
	Remark   string
	Children []*node
	// Unset has the labels of a message's fields that are absent.
	Unset []string
}

// inputReader follows the JSON and takes only labels from the shape, so a value
// that the shape does not foresee is shown all the same.
type inputReader struct {
	input  []byte
	json   *jsontext.Decoder
	shapes *shape.Set
	labels int
}

// maxLabels keeps a page in proportion to its input, in which two bytes can stand
// for a message of many fields. Past it, what remains of each field is shown as JSON.
const maxLabels = 10_000

func readInput(input []byte, capability *agent.Capability) (*node, error) {
	r := &inputReader{input: input, json: jsontext.NewDecoder(bytes.NewReader(input)), shapes: &shape.Set{Options: capability.FieldOptions}}
	root := new(node)
	return root, r.object(root, r.shapes.Of(capability.Method.Input()), nil)
}

// value reads a whole field, or one item of it. The field is nil inside free-form JSON.
func (r *inputReader) value(n *node, field *shape.Field, item bool) error {
	switch kind := r.json.PeekKind(); {
	case kind == '[':
		return r.list(n, field)
	case kind == '{' && field == nil:
		return r.object(n, nil, nil)
	case kind == '{' && field.Desc.IsMap() && !item:
		return r.object(n, nil, field)
	case kind == '{':
		return r.object(n, field.Message, nil)
	}
	token, err := r.json.ReadToken()
	switch {
	case err != nil:
		return err
	case token.Kind() != '"':
		n.Literal = token.String()
	case field != nil && field.Secret && token.String() == "[redacted]": // A zero value is not masked.
		n.Remark = "a secret, not shown"
	case token.String() == "":
		n.Remark = "empty text"
	case field != nil && !holdsText(field):
		n.Literal = token.String()
	default:
		n.Text = token.String()
	}
	return nil
}

// holdsText tells text from the numbers, enums and times that JSON also writes as strings.
func holdsText(field *shape.Field) bool {
	switch m := field.Message; {
	case m == nil:
		kind := field.Value().Kind()
		return kind == protoreflect.StringKind || kind == protoreflect.BytesKind
	case m.Form == shape.Wrapper:
		return holdsText(m.Fields[0])
	default:
		return m.Form != shape.Timestamp && m.Form != shape.Duration
	}
}

func (r *inputReader) list(n *node, field *shape.Field) error {
	return r.parts(n, ']', "empty list", func(child *node) error {
		child.Label = strconv.Itoa(len(n.Children))
		return r.value(child, field, true)
	})
}

// object reads a message of shape m, or a map with values of the given field, or free-form JSON.
func (r *inputReader) object(n *node, m *shape.Message, values *shape.Field) error {
	present := map[*shape.Field]bool{}
	err := r.parts(n, '}', "empty", func(child *node) error {
		token, err := r.json.ReadToken()
		if err != nil {
			return err
		}
		name := token.String()
		if field := fieldOf(m, name); field != nil {
			present[field] = true
			child.Label, child.Description, child.Source = label(name), field.Description, sourceOf(field)
			return r.value(child, field, false)
		}
		child.Key = &name
		err = r.value(child, values, true)
		if m != nil && m.Form == shape.Any && name == "@type" {
			m = r.shapes.ByURL(child.Text)
		}
		return err
	})
	if m != nil && m.Form == shape.Object && (r.labels <= maxLabels || r.json.StackDepth() == 0) {
		for _, field := range m.Fields {
			if !present[field] && !field.OutputOnly {
				n.Unset = append(n.Unset, label(field.Name))
			}
		}
	}
	return err
}

func (r *inputReader) parts(n *node, end jsontext.Kind, ifEmpty string, read func(*node) error) error {
	if _, err := r.json.ReadToken(); err != nil {
		return err
	}
	for r.json.PeekKind() != end {
		child := new(node)
		n.Children = append(n.Children, child)
		if r.labels++; r.labels > maxLabels && r.json.StackDepth() > 1 {
			read = func(rest *node) error { return r.rest(rest, end) }
		}
		if err := read(child); err != nil {
			return err
		}
	}
	if len(n.Children) == 0 {
		n.Remark = ifEmpty
	}
	_, err := r.json.ReadToken()
	return err
}

// rest takes all that remains of a list or an object as text.
func (r *inputReader) rest(n *node, end jsontext.Kind) error {
	start := r.json.InputOffset()
	for r.json.PeekKind() != end {
		if err := r.json.SkipValue(); err != nil {
			return err
		}
	}
	n.Label, n.Text = "The rest, as JSON", string(bytes.TrimPrefix(r.input[start:r.json.InputOffset()], []byte(",")))
	return nil
}

func fieldOf(m *shape.Message, name string) *shape.Field {
	if m == nil || m.Form != shape.Object {
		return nil
	}
	if desc := m.Desc.Fields().ByName(protoreflect.Name(name)); desc != nil {
		return m.Fields[desc.Index()]
	}
	return nil
}

func sourceOf(field *shape.Field) string {
	switch {
	case field.From != "":
		return "set by the server"
	case field.Bound:
		return "set by the page"
	case field.Hidden:
		return "hidden from agents"
	}
	return ""
}
