package validate

import (
	"iter"
	"slices"
	"strings"

	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/connect-agent/connect-agent/internal/codec"
	"github.com/connect-agent/connect-agent/internal/shape"
)

// maskTree is what remains of an update mask at some message, by the next name
// in each path. A nil one covers every field, and an empty one none.
type maskTree map[string]maskTree

// with adds a path.
func (t maskTree) with(path []string) maskTree {
	if t == nil || len(path) == 0 || path[0] == "*" {
		return nil
	}
	below, ok := t[path[0]]
	if !ok {
		below = maskTree{}
	}
	t[path[0]] = below.with(path[1:])
	return t
}

func (t maskTree) covers(f *shape.Field) bool {
	_, named := t[f.Name]
	return t == nil || named
}

// below returns what applies to the messages in f.
func (t maskTree) below(f *shape.Field) maskTree {
	if rest := t[f.Name]; t.covers(f) && (rest == nil || f.Desc.Cardinality() != protoreflect.Repeated) {
		return rest
	}
	return maskTree{}
}

// forResource returns what applies to a resource. Paths start at the resource, or in some APIs at the request.
func (t maskTree) forResource(f *shape.Field) maskTree {
	if t.covers(f) && f.Message.Desc.Fields().ByName(f.Desc.Name()) == nil {
		return t.below(f)
	}
	return t
}

// maxSegments bounds the names in all the paths of one mask.
const maxSegments = 10_000

// update refuses a mask that would erase what a model cannot see, and returns
// the mask. An absent one covers nothing: the fields that are set get changed.
func (w *walk) update(msg protoreflect.Message, m *shape.Message) maskTree {
	mask := m.Update.Mask
	guarded := slices.ContainsFunc(m.Update.Guarded, func(f *shape.Field) bool { return !f.Displaced(msg) })
	tree, seen, segments := maskTree{}, map[string]bool{}, 0
	for text := range maskPaths(msg, mask) {
		if segments += strings.Count(text, ".") + 1; segments > maxSegments {
			w.Add(mask.Name, "has more than the limit of %d names", maxSegments)
			break
		}
		if seen[text] || w.Stopped() {
			continue
		}
		seen[text] = true
		path := slices.Collect(codec.MaskSegments(text))
		if mask.Message != nil && mask.Message.Desc.Name() == "DocumentMask" {
			path = slices.Insert(path, 0, "fields") // Firestore's paths start in this map.
		}
		tree = tree.with(path)
		if guarded {
			if problem := checkPath(msg, m, path); problem != "" {
				w.Add(mask.Name, "%s %s", codec.Quote(text), problem)
			}
		}
	}
	// The check of required fields reports a demanded mask that is absent.
	if guarded && segments == 0 && (!mask.Demanded() || msg.Has(mask.In(msg))) {
		w.Add(mask.Name, "value is required: list the fields to change")
	}
	return tree
}

// maskPaths yields the paths of a mask in any of its forms.
func maskPaths(msg protoreflect.Message, f *shape.Field) iter.Seq[string] {
	value := msg.Get(f.In(msg))
	switch {
	case f.Message != nil:
		return maskPaths(value.Message(), f.Message.Fields[0])
	case !f.Desc.IsList():
		return strings.FieldsFuncSeq(value.String(), func(r rune) bool { return r == ',' || r == ' ' })
	}
	return func(yield func(string) bool) {
		for _, path := range f.Items(value) {
			if !yield(path.String()) {
				return
			}
		}
	}
}

const erases = "would erase values that you cannot see; name only the fields to change, and send a value for each"

// checkPath returns what is wrong with a path. The server could read it from
// any resource or from the request, so it must be safe from each where it starts.
func checkPath(msg protoreflect.Message, m *shape.Message, path []string) string {
	starts := func(m *shape.Message) bool { return path[0] == "*" || m.Named(path[0]) != nil }
	known := false
	for _, f := range m.Update.Resources {
		if starts(f.Message) {
			known = true
			if problem := followEach(msg, f, path); problem != "" {
				return problem
			}
		}
	}
	switch {
	case starts(m) && (m.Update.Flat || !known):
		return follow(msg, m, path, false)
	case known:
		return ""
	}
	var names []string
	for _, f := range m.Update.Resources {
		names = append(names, inputNames(f.Message)...)
	}
	if m.Update.Flat {
		names = append(names, inputNames(m)...)
	}
	return unknownPath(path[0], names)
}

// followEach follows a path from a resource, or from each in a list. A path
// that is safe on an empty one touches nothing unseen, so it is safe on all.
func followEach(msg protoreflect.Message, f *shape.Field, path []string) string {
	problem := follow(f.Message.Type.Zero(), f.Message, path, f.Unseen())
	if problem == "" {
		return ""
	}
	for _, item := range f.Items(msg.Get(f.In(msg))) {
		if problem = follow(item.Message(), f.Message, path, f.Unseen()); problem != "" {
			break
		}
	}
	return problem
}

// follow goes down a path. A hidden field answers as an unknown one does.
func follow(msg protoreflect.Message, m *shape.Message, path []string, unseen bool) string {
	if path[0] == "*" {
		return erases
	}
	f := m.Named(path[0])
	if f == nil {
		return unknownPath(path[0], inputNames(m))
	}
	desc, rest := f.In(msg), path[1:]
	switch unseen = unseen || f.Unseen(); {
	case !unseen && !f.Hides():
		if len(rest) == 0 || desc.Cardinality() == protoreflect.Repeated || f.Message == nil || f.Message.Form != shape.Object {
			return ""
		}
	case len(rest) == 0:
		return unless(supplies(msg, f) && msg.Has(desc))
	case desc.IsMap():
		return followKey(msg.Get(desc), f, rest, unseen)
	case desc.IsList() || f.Message == nil || f.Message.Form != shape.Object:
		return erases
	}
	return follow(msg.Get(desc).Message(), f.Message, rest, unseen)
}

func followKey(entries protoreflect.Value, f *shape.Field, path []string, unseen bool) string {
	// Only a string key can be named in a mask.
	if f.Desc.MapKey().Kind() != protoreflect.StringKind || path[0] == "*" {
		return erases
	}
	item := entries.Map().Get(protoreflect.ValueOfString(strings.TrimSuffix(strings.TrimPrefix(path[0], "`"), "`")).MapKey())
	switch {
	case !item.IsValid():
		return erases
	case f.Message == nil || f.Message.Form != shape.Object:
		return unless(len(path) == 1)
	case len(path) == 1:
		return unless(suppliesAll(item.Message(), f.Message))
	}
	return follow(item.Message(), f.Message, path[1:], unseen)
}

func unless(safe bool) string {
	if safe {
		return ""
	}
	return erases
}

// supplies reports whether msg has a value for everything unseen in or below f.
// Another choice of its oneof counts, since no message could have both.
func supplies(msg protoreflect.Message, f *shape.Field) bool {
	if !f.Hides() || f.Displaced(msg) {
		return true
	}
	desc := f.In(msg)
	if !msg.Has(desc) {
		return false
	}
	if f.Message != nil {
		for _, item := range f.Items(msg.Get(desc)) {
			if !suppliesAll(item.Message(), f.Message) {
				return false
			}
		}
	}
	return true
}

func suppliesAll(msg protoreflect.Message, m *shape.Message) bool {
	return !slices.ContainsFunc(m.Fields, func(f *shape.Field) bool { return !supplies(msg, f) })
}

func inputNames(m *shape.Message) (names []string) {
	for _, f := range m.Fields {
		if f.InInput() {
			names = append(names, f.Name)
		}
	}
	return names
}

func unknownPath(name string, names []string) string {
	return "names an unknown field; " + codec.Advice(name, names, "")
}
