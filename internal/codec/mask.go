package codec

import (
	"iter"
	"slices"
	"strings"

	"github.com/connect-agent/connect-agent/internal/shape"
)

// fieldMask reads paths, in snake_case or camelCase, from a list or a comma-separated string.
func (d *decoder) fieldMask(t token) {
	switch {
	case t.kind == '[':
		d.items(func(item token) { d.maskPaths(item, true) })
	case holdsJSON(t):
		d.embedded(t, d.fieldMask)
	case t.kind == '{':
		d.members([]string{"paths"}, func(_ string, t token) { d.fieldMask(t) })
	case t.kind != '"' || len(trimSpace(t.text)) > 0:
		d.maskPaths(t, false)
	}
}

const wantPaths = `field paths, like "title,owner.name"`

func (d *decoder) maskPaths(t token, listed bool) {
	if t.kind != '"' {
		d.refuse(t, wantPaths)
		return
	}
	for path := range splitOutsideBackticks(string(t.text), ',') {
		if d.values++; d.values > d.limits.Values {
			d.tooMany()
			return
		}
		if !d.maskPath(t, strings.TrimSpace(path), listed) {
			return
		}
	}
}

// maskPath writes one path. In a string, protojson reads the map key myKey as
// my_key, which is another entry. So such a key stands only in a list, as it is.
func (d *decoder) maskPath(t token, path string, listed bool) bool {
	start, places := d.begin(1), startsOf(d.update)
	for segment := range MaskSegments(path) {
		name, ok := maskSegment(segment)
		if name != "" && name != segment && slices.ContainsFunc(places, func(p place) bool { return p.has(segment) }) {
			if !listed {
				d.Add("", "%s could also mean %s; send the paths as a JSON list, like [%s], where it stays as it is", Quote(segment), Quote(name), Quote(path))
				return false
			}
			name, ok = segment, true
		}
		if !ok {
			d.refuse(t, wantPaths)
			return false
		}
		d.out = append(append(d.out, name...), '.')
		for i := range places {
			places[i] = places[i].after(name)
		}
	}
	d.out = d.out[:len(d.out)-1]
	d.end(start)
	return true
}

// place is where a path has got to: in a message, or before a key of a map of them.
type place struct {
	message *shape.Message
	key     bool
}

// startsOf returns where the paths of a request's update mask may start.
func startsOf(request *shape.Message) (starts []place) {
	if request == nil {
		return nil
	}
	for _, f := range request.Update.Resources {
		starts = append(starts, place{message: f.Message})
	}
	return append(starts, place{message: request})
}

func (p place) freeForm() bool {
	return p.message != nil && (p.message.Form == shape.Struct || p.message.Form == shape.Value)
}

// has reports whether name means something here as it is written.
func (p place) has(name string) bool {
	return p.key || p.freeForm() || p.message != nil && p.message.Named(name) != nil
}

func (p place) after(name string) place {
	if p.key || p.freeForm() || p.message == nil {
		return place{message: p.message}
	}
	if f := p.message.Named(name); f != nil {
		return place{f.Message, f.Desc.IsMap()}
	}
	return place{}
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
