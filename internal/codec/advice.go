package codec

import (
	"fmt"
	"strings"
)

// unknown refuses an object's key and skips its value.
func (d *decoder) unknown(key []byte, names []string) {
	d.Add(keyPath(key), "unknown field; %s", Advice(string(key), names, ""))
	d.skip(d.next())
}

func keyPath(key []byte) string {
	if isPlain(key) {
		return string(key)
	}
	return Quote(key)
}

// isPlain reports whether a key can stand in a path without quotes.
func isPlain(key []byte) bool {
	for _, c := range key {
		if !isWordByte(c) && c != '@' && c != '$' {
			return false
		}
	}
	return len(key) > 0 && len(key) <= maxQuoted
}

func isWordByte(c byte) bool { return c-'0' <= 9 || (c|0x20)-'a' < 26 || c == '_' || c == '-' }

func fieldNames(p *plan, allowed keys) []string {
	var names []string
	for _, f := range p.Fields {
		if allowed.accepts(f) && !f.OutputOnly {
			names = append(names, f.Name)
		}
	}
	return names
}

// Advice says what to send in place of a wrong name: the nearest of names if
// one is near, and otherwise the first few. A lower-case prefix that the names
// share does not count as a difference.
func Advice(wrong string, names []string, prefix string) string {
	if len(names) == 0 {
		return "none is expected here"
	}
	squash := func(name string) string {
		return strings.ReplaceAll(strings.TrimPrefix(looseName(name), prefix), "_", "")
	}
	wrong = squash(clip(wrong, maxQuoted))
	nearest, least := "", len(wrong)/3+2
	for _, name := range names {
		right := squash(name)
		cost := distance(wrong, right)
		if min(len(wrong), len(right)) >= 3 && (strings.Contains(right, wrong) || strings.Contains(wrong, right)) {
			cost = min(cost, 2)
		}
		if cost < least && cost < len(wrong) {
			nearest, least = name, cost
		}
	}
	if nearest != "" {
		return fmt.Sprintf("did you mean %q?", nearest)
	}
	size := 0
	for i, name := range names {
		if size += len(name) + 2; size > maxText*2/3 && i > 0 {
			return fmt.Sprintf("expected one of %s and %d more", strings.Join(names[:i], ", "), len(names)-i)
		}
	}
	return "expected one of " + strings.Join(names, ", ")
}

// distance is the number of single-byte edits that turn a into b.
func distance(a, b string) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0] = i + 1
		for j := range len(b) {
			if a[i] != b[j] {
				diagonal++
			}
			diagonal, row[j+1] = row[j+1], min(diagonal, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}
