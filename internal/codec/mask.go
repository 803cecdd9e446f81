package codec

import (
	"iter"
	"strings"
)

// fieldMask reads paths, in snake_case or camelCase, from a list or a comma-separated string.
func (d *decoder) fieldMask(t token) {
	switch {
	case t.kind == '[':
		d.items(d.maskPaths)
	case holdsJSON(t):
		d.embedded(t, d.fieldMask)
	case t.kind == '{':
		d.members([]string{"paths"}, func(_ string, t token) { d.fieldMask(t) })
	case t.kind != '"' || len(trimSpace(t.text)) > 0:
		d.maskPaths(t)
	}
}

func (d *decoder) maskPaths(t token) {
	const want = `field paths, like "title,owner.name"`
	if t.kind != '"' {
		d.refuse(t, want)
		return
	}
	for path := range splitOutsideBackticks(string(t.text), ',') {
		if d.values++; d.values > d.limits.Values {
			d.tooMany()
			return
		}
		start := d.begin(1)
		for segment := range MaskSegments(strings.TrimSpace(path)) {
			name, ok := maskSegment(segment)
			if !ok {
				d.refuse(t, want)
				return
			}
			d.out = append(append(d.out, name...), '.')
		}
		d.out = d.out[:len(d.out)-1]
		d.end(start)
	}
}

// maskSegment returns a name as the proto spells it. A map key that is not a name goes in backticks.
func maskSegment(segment string) (string, bool) {
	if segment == "*" || len(segment) > 2 && segment[0] == '`' && segment[len(segment)-1] == '`' {
		return segment, true
	}
	for i := range len(segment) {
		if !isWordByte(segment[i]) {
			return "", false
		}
	}
	if strings.ContainsAny(segment, "_-") {
		return segment, true
	}
	return snakeCase(segment), segment != "" && !isUpper(segment[0])
}

// MaskSegments yields the names and map keys in a path of a field mask.
func MaskSegments(path string) iter.Seq[string] { return splitOutsideBackticks(path, '.') }

func splitOutsideBackticks(text string, separator byte) iter.Seq[string] {
	return func(yield func(string) bool) {
		start, quoted := 0, false
		for i := range len(text) {
			quoted = quoted != (text[i] == '`')
			if text[i] == separator && !quoted {
				if !yield(text[start:i]) {
					return
				}
				start = i + 1
			}
		}
		yield(text[start:])
	}
}

func isUpper(c byte) bool { return c-'A' < 26 }

func snakeCase(name string) string {
	var out strings.Builder
	for _, c := range []byte(name) {
		if isUpper(c) {
			out.WriteByte('_')
			c |= 0x20
		}
		out.WriteByte(c)
	}
	return out.String()
}

// appendMaskPath writes a path in camelCase, except for the parts that would not read back the same.
func appendMaskPath(out []byte, path string) []byte {
	for segment := range MaskSegments(path) {
		start := len(out)
		for i := 0; i < len(segment); i++ {
			if segment[i] == '_' && i+1 < len(segment) && segment[i+1]-'a' < 26 {
				i++
				out = append(out, segment[i]&^0x20)
			} else {
				out = append(out, segment[i])
			}
		}
		if back, ok := maskSegment(string(out[start:])); !ok || back != segment {
			out = append(out[:start], segment...)
		}
		out = append(out, '.')
	}
	return out[:len(out)-1]
}
