package overlay

import (
	"strings"

	"go.yaml.in/yaml/v4"
)

// text is a YAML file, indexed as the parser counts lines and columns.
type text struct {
	runes      []rune
	lineStarts []int
}

func newText(data []byte) text {
	t := text{runes: []rune(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(data))), lineStarts: []int{0}}
	for i, r := range t.runes {
		if strings.ContainsRune("\n\u0085\u2028\u2029", r) {
			t.lineStarts = append(t.lineStarts, i+1)
		}
	}
	return t
}

// at returns up to n characters from where a node starts. Writing to them changes t.
func (t text) at(node *yaml.Node, n int) []rune {
	if node.Line < 1 || node.Line > len(t.lineStarts) {
		return nil
	}
	start := min(t.lineStarts[node.Line-1]+node.Column-1, len(t.runes))
	return t.runes[start:min(start+n, len(t.runes))]
}

// blankBefore overwrites the lines before one with spaces, so that nothing moves.
func (t text) blankBefore(line int) {
	for i := 1; i < min(line, len(t.lineStarts)); i++ {
		for j := t.lineStarts[i-1]; j < t.lineStarts[i]-1; j++ {
			t.runes[j] = ' '
		}
	}
}

// bytes returns the text for protoyaml, which quotes the line of an error and
// panics unless there is a line feed for each line that YAML has counted.
func (t text) bytes() []byte {
	s := string(t.runes)
	return []byte(s + strings.Repeat("\n", len(t.lineStarts)-1-strings.Count(s, "\n")))
}
