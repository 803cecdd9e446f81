package shape

import (
	"regexp"
	"slices"
	"strings"

	"google.golang.org/protobuf/reflect/protoreflect"
)

// Update describes a request that changes the fields that a mask names.
type Update struct {
	// Mask holds the paths: in a message's one list, in a list, or in a string with commas between them.
	Mask *Field
	// Resources are the fields that the mask may describe: the one whose type
	// the request is named after, or else every singular message.
	Resources []*Field
	// Flat is set if no resource is named, so the mask may describe the request's own fields.
	Flat bool
	// Guarded are the fields in which the update could erase what a model cannot see.
	Guarded []*Field
}

// IsResource reports whether f is one of the Resources. A nil Update has none.
func (u *Update) IsResource(f *Field) bool { return u != nil && slices.Contains(u.Resources, f) }

var (
	changingVerb = regexp.MustCompile(`(^Set|^Put|^Change|Update|Patch|Edit|Modify|Replace|Save|Upsert)([A-Z]|$)`)
	readingVerb  = regexp.MustCompile(`^(Batch)?(Get|List|Find|Search|Query|Read|Watch)[A-Z]`)
	readingMask  = regexp.MustCompile(`(^|_)(read|return|response|result|output|view|select|include|projection)(_|$)`)
)

// changes reports whether a request's name says that it changes something that exists.
func changes(m *Message) bool {
	name := string(m.Desc.Name())
	return changingVerb.MatchString(name) && !readingVerb.MatchString(name)
}

func updateOf(m *Message) *Update {
	mask := maskOf(m)
	if mask == nil {
		return nil
	}
	resources, named := resourcesOf(m)
	return &Update{Mask: mask, Resources: resources, Flat: !named}
}

// maskOf tells a mask of what to change from one of what to return.
func maskOf(m *Message) (likely *Field) {
	for _, f := range m.Fields {
		switch {
		case !f.InInput():
		case f.Name == "update_mask" && f.Desc.Kind() == protoreflect.StringKind:
			return f
		case !isMask(f):
		case strings.Contains(f.Name, "update") || f.Name == "write_mask":
			return f
		case likely == nil && changes(m) && !readingMask.MatchString(f.Name):
			likely = f
		}
	}
	return likely
}

// isMask reports whether f is a FieldMask, or an API's own message of that make.
func isMask(f *Field) bool {
	m := f.Message
	return m != nil && f.Desc.Cardinality() != protoreflect.Repeated && strings.HasSuffix(string(m.Desc.Name()), "Mask") &&
		len(m.Fields) == 1 && m.Fields[0].Desc.IsList() && m.Fields[0].Desc.Kind() == protoreflect.StringKind
}

func resourcesOf(m *Message) (resources []*Field, named bool) {
	var others []*Field
	request := strings.TrimSuffix(string(m.Desc.Name()), "Request")
	for _, f := range m.Fields {
		switch {
		case f.Message == nil || f.Message.Form != Object || f.Desc.IsMap() || !f.InInput() || isMask(f):
		case f.Desc.IsList():
			if strings.HasSuffix(request, string(f.Message.Desc.Name())+"s") {
				resources = append(resources, f)
			}
		case strings.HasSuffix(request, string(f.Message.Desc.Name())):
			resources = append(resources, f)
		default:
			others = append(others, f)
		}
	}
	if resources == nil {
		return others, false
	}
	return resources, true
}

func guardedIn(m *Message) (guarded []*Field) {
	for _, f := range m.Fields {
		// A From field beside the mask says who asks, and a nested update has a mask of its own.
		own := m.Update.Flat && f.From == "" && (f.Message == nil || f.Message.Update == nil)
		if (own || m.Update.IsResource(f)) && f.Hides() {
			guarded = append(guarded, f)
		}
	}
	return guarded
}

// keepIdentity lets an update say which resource it changes, and from which
// version, though the server assigns both and marks them OUTPUT_ONLY. Such a
// resource gets a shape of its own, and those shapes are returned.
func keepIdentity(m *Message) (shapes []*Message) {
	resources, named := resourcesOf(m)
	if maskOf(m) == nil && (!named || !changes(m)) {
		return nil
	}
	for _, f := range resources {
		kept := []string{"etag"}
		// A second id beside the request's own could lead a rule and the handler to different resources.
		if !slices.ContainsFunc(m.Fields, func(own *Field) bool {
			return slices.Contains([]string{"id", "name", f.Name + "_id", f.Name + "_name"}, own.Name)
		}) {
			kept = append(kept, "id", "name")
		}
		if resource := withInput(f.Message, kept); resource != f.Message {
			f.Message, shapes = resource, append(shapes, resource)
		}
	}
	return shapes
}

// withInput returns m, or a copy of it in which the named fields are no longer OutputOnly.
func withInput(m *Message, names []string) *Message {
	fields := slices.Clone(m.Fields)
	for i, f := range fields {
		if f.OutputOnly && f.InOutput() && f.Message == nil && slices.Contains(names, f.Name) {
			fields[i] = new(*f)
			fields[i].OutputOnly = false
			fields[i].Description = strings.TrimSpace("In an update, send this as you read it. " + f.Description)
		}
	}
	if slices.Equal(fields, m.Fields) {
		return m
	}
	return &Message{Desc: m.Desc, Type: m.Type, Description: m.Description, Fields: fields, Set: m.Set}
}
