package catalog

import (
	"cmp"
	"fmt"
	"slices"

	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/descriptorpb"

	agentv1 "github.com/connect-agent/connect-agent/gen/agent/v1"
	"github.com/connect-agent/connect-agent/internal/overlay"
)

// Image is a descriptor set that has passed every check.
type Image struct {
	// Files holds every file of the set, with the RPCs that are no capabilities.
	Files *protoregistry.Files
	// Overlay is nil if there is none.
	Overlay *overlay.File
	// Capabilities are sorted by id, and include those exposed nowhere.
	Capabilities []*Capability
	// Notices are those of [Survey].
	Notices []string
}

// Load checks a descriptor set with an overlay, which may be nil.
func Load(set *descriptorpb.FileDescriptorSet, o *overlay.File) (*Image, error) {
	files, err := protodesc.NewFiles(set)
	if err != nil {
		return nil, fmt.Errorf("the descriptor set is not whole (protoc needs --include_imports): %w", err)
	}
	roots := slices.SortedFunc(files.RangeFiles, func(x, y protoreflect.FileDescriptor) int { return cmp.Compare(x.Path(), y.Path()) })
	capabilities, notices, err := Survey(files, roots, o)
	if err != nil {
		return nil, err
	}
	return &Image{Files: files, Overlay: o, Capabilities: capabilities, Notices: notices}, nil
}

// Sources returns the services that have capabilities, but for those that run in
// a browser. [Build] takes their capabilities as they are, and compiles nothing again.
func (i *Image) Sources() []Source {
	var sources []Source
	services := map[protoreflect.ServiceDescriptor]*builtService{}
	for _, c := range i.Capabilities {
		if c.Browser {
			continue
		}
		desc := c.Method.Parent().(protoreflect.ServiceDescriptor)
		if services[desc] == nil {
			services[desc] = &builtService{ServiceDescriptor: desc}
			sources = append(sources, Source{Descriptor: services[desc]})
		}
		services[desc].capabilities = append(services[desc].capabilities, c)
	}
	return sources
}

// builtService carries checked capabilities through the runtime's configuration, which takes descriptors.
type builtService struct {
	protoreflect.ServiceDescriptor
	capabilities []*Capability
}

// Methods returns every RPC of the image, capability or not, sorted by full name.
func (i *Image) Methods() []protoreflect.MethodDescriptor {
	methods := methodsOf(sourcesOf(i.Files, slices.Collect(i.Files.RangeFiles), nil))
	slices.SortFunc(methods, func(x, y protoreflect.MethodDescriptor) int { return cmp.Compare(x.FullName(), y.FullName()) })
	return methods
}

func methodsOf(sources []Source) (methods []protoreflect.MethodDescriptor) {
	for _, source := range sources {
		for i := range source.Descriptor.Methods().Len() {
			methods = append(methods, source.Descriptor.Methods().Get(i))
		}
	}
	return methods
}

// Survey is [Build] for the services of roots, where files holds the roots and
// all that they import. Knowing the whole, it also refuses an overlay entry
// that matches nothing, and checks the messages that only an Any can reach. A
// notice names a stream that a glob has passed over.
func Survey(files *protoregistry.Files, roots []protoreflect.FileDescriptor, o *overlay.File) (capabilities []*Capability, notices []string, err error) {
	b := newBuilder()
	b.overlay = o
	sources := sourcesOf(files, roots, o)
	capabilities = b.build(sources)

	var (
		services []protoreflect.ServiceDescriptor
		methods  = methodsOf(sources)
		fields   []protoreflect.FieldDescriptor
	)
	for _, source := range sources {
		services = append(services, source.Descriptor)
	}
	for file := range files.RangeFiles {
		fields = appendFields(fields, file.Messages())
		b.checkExtensions(file)
	}
	family := b.familyOf(Source{Overlay: o.Overlay(), Files: files})
	for _, field := range fields {
		if family.shapes.Options(field) != nil {
			b.checkFields(family, family.shapes.Of(field.ContainingMessage()))
		}
	}
	checkMatches(b, o.Overlay().GetServices(), services, "service")
	checkMatches(b, o.Overlay().GetMethods(), methods, "RPC")
	checkMatches(b, o.Overlay().GetFields(), fields, "field")
	if err := b.err(); err != nil {
		return nil, nil, err
	}
	return capabilities, b.passedOver(methods), nil
}

func sourcesOf(files *protoregistry.Files, roots []protoreflect.FileDescriptor, o *overlay.File) []Source {
	var sources []Source
	for _, file := range roots {
		for i := range file.Services().Len() {
			sources = append(sources, Source{Descriptor: file.Services().Get(i), Overlay: o.Overlay(), Files: files})
		}
	}
	return sources
}

func appendFields(fields []protoreflect.FieldDescriptor, messages protoreflect.MessageDescriptors) []protoreflect.FieldDescriptor {
	for i := range messages.Len() {
		message := messages.Get(i)
		for j := range message.Fields().Len() {
			if field := message.Fields().Get(j); overlay.Reaches(field) {
				fields = append(fields, field)
			}
		}
		fields = appendFields(fields, message.Messages())
	}
	return fields
}

func checkMatches[E overlay.Entry, D protoreflect.Descriptor](b *builder, entries []E, candidates []D, kind string) {
	for _, e := range entries {
		if !slices.ContainsFunc(candidates, func(d D) bool { return overlay.Match(e.GetMatch(), d.FullName()) }) {
			b.add(b.entryPosition(e),
				"%q matches no %s; give the full name with its package, or remove the entry (under buf generate, the plugin needs strategy: all)",
				e.GetMatch(), kind)
		}
	}
}

func (b *builder) passedOver(methods []protoreflect.MethodDescriptor) []string {
	var notices []string
	entries := b.overlay.Overlay().GetMethods()
	for _, method := range methods {
		i := slices.IndexFunc(entries, func(e *agentv1.Overlay_MethodEntry) bool {
			return overlay.PassesOver(e, method) && overlay.Match(e.GetMatch(), method.FullName())
		})
		if i >= 0 {
			notices = append(notices, fmt.Sprintf("%v: %q passes over %s: a client or bidirectional stream cannot be a capability",
				b.entryPosition(entries[i]), entries[i].GetMatch(), method.FullName()))
		}
	}
	return notices
}
