package codec

import (
	"bytes"
	"slices"
	"strconv"

	"google.golang.org/protobuf/reflect/protoreflect"
)

// collection writes a list or a map. Neither has a place for an absent item, so null is refused there.
func (d *decoder) collection(t token, f *field) {
	switch {
	case t.kind == '[' && f.list:
		d.items(func(item token) { d.value(item, &f.value) })
	case t.kind == '[':
		var seen keySet
		d.items(func(item token) { d.entry(item, f, &seen) })
	case t.kind == '{' && !f.list:
		d.mapObject(f)
	case holdsJSON(t):
		d.embedded(t, func(t token) { d.collection(t, f) })
	case f.list:
		d.refuse(t, "a list")
	case d.closed:
		d.refuse(t, `a list of {"key", "value"} entries`)
	default:
		d.refuse(t, "an object")
	}
}

// items reads each item of a list that has been opened.
func (d *decoder) items(read func(token)) {
	for i := 0; ; i++ {
		mark := d.Len()
		item := d.next()
		if item.kind != 0 {
			read(item)
		}
		if d.Len() > mark {
			d.Under(mark, "["+strconv.Itoa(i)+"]")
		}
		if item.kind == 0 {
			return
		}
	}
}

func (d *decoder) mapObject(f *field) {
	var seen keySet
	for key := d.read(); key.kind != 0; key = d.read() {
		start := d.begin(f.number)
		d.mapKey(key, f.key, &seen)
		mark := d.Len()
		d.value(d.next(), f.item)
		d.end(start)
		if d.Len() > mark {
			d.Under(mark, keyStep(key.text, f.key.kind))
		}
	}
}

func keyStep(key []byte, kind protoreflect.Kind) string {
	if kind == protoreflect.StringKind || !isPlain(key) {
		return "[" + Quote(key) + "]"
	}
	return "[" + string(key) + "]"
}

func (d *decoder) mapKey(t token, key *value, seen *keySet) {
	mark, start := d.Len(), len(d.out)
	d.scalar(t, key)
	if d.Len() > mark {
		d.found[mark].Message = "bad key: " + d.found[mark].Message
		return
	}
	identity := t.text
	if key.kind != protoreflect.StringKind {
		identity = bytes.Clone(d.out[start:]) // "1" and "1.0" are one key.
	}
	if !seen.add(identity) {
		d.Add("", "the key %s is given twice", d.show(t))
	}
}

// entry reads one {"key", "value"} object.
func (d *decoder) entry(t token, f *field, seen *keySet) {
	if t.kind != '{' {
		d.refuse(t, `an object with "key" and "value"`)
		return
	}
	start, mark := d.begin(f.number), d.Len()
	given := d.members([]string{"key", "value"}, func(name string, t token) {
		if name == "key" {
			d.mapKey(t, f.key, seen)
		} else {
			d.value(t, f.item)
		}
	})
	d.end(start)
	if given < 2 && d.Len() == mark {
		d.Add("", `an entry needs both "key" and "value"`)
	}
}

// members reads an opened object whose keys are among a few names, and returns how many it had.
func (d *decoder) members(names []string, read func(name string, t token)) int {
	var seen keySet
	for key := d.read(); key.kind != 0; key = d.read() {
		i := slices.Index(names, string(key.text))
		if i < 0 {
			d.unknown(key.text, names)
			continue
		}
		mark := d.Len()
		if !seen.add(key.text) {
			d.Add("", givenTwice)
		}
		read(names[i], d.next())
		d.Under(mark, names[i])
	}
	return seen.size
}
