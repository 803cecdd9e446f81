package schema_test

import (
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"math/rand/v2"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"buf.build/go/protovalidate"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/descriptorpb"
	"google.golang.org/protobuf/types/dynamicpb"

	"github.com/connect-agent/connect-agent/internal/schema/schematest"
	"github.com/connect-agent/connect-agent/internal/shape"
)

// Protovalidate's Go module has the message types of its conformance suite, but
// not the suite's values. These are generated, and protovalidate judges them.
func TestNoSchemaRefusesAValidConformanceMessage(t *testing.T) {
	t.Parallel()
	files := conformanceFiles(t)
	types := dynamicpb.NewTypes(files)
	validator, err := protovalidate.New(protovalidate.WithExtensionTypeResolver(types))
	check(t, err)
	set := &shape.Set{Types: types}
	var messages, covered, valid, invalid, refused int
	files.RangeFiles(func(file protoreflect.FileDescriptor) bool {
		if !strings.Contains(file.Path(), "conformance") {
			return true
		}
		for i := range file.Messages().Len() {
			m := set.Of(file.Messages().Get(i))
			good, bad := judge(m, validator)
			messages, covered = messages+1, covered+min(len(good), 1)
			valid, invalid = valid+len(good), invalid+len(bad)
			for _, d := range []shape.Dialect{shape.MCP, shape.OpenAIStrict, shape.AnthropicStrict, shape.Gemini} {
				text := input(t, m, d, 0).JSON
				s := schematest.Compile(t, d, text)
				for _, message := range good {
					for _, verbose := range []bool{false, true} {
						if arguments, err := try(t, s, message, m, verbose); err != nil {
							t.Fatalf("%s in %s refuses %s\n%s\n%v", m.Desc.FullName(), d, arguments, text, err)
						}
					}
				}
				for _, message := range bad {
					if _, err := try(t, s, message, m, true); err != nil && d == shape.MCP {
						refused++
					}
				}
			}
		}
		return true
	})
	t.Logf("%d types, %d with valid values; %d valid values; MCP schemas refuse %d of %d invalid ones",
		messages, covered, valid, refused, invalid)
	if messages < 500 || covered < messages*9/10 || refused < invalid/3 {
		t.Error("the values or the schemas are too weak for this test to mean much")
	}
}

// judge returns a few distinct valid messages, and a few invalid ones.
func judge(m *shape.Message, validator protovalidate.Validator) (valid, invalid []proto.Message) {
	g := schematest.Generator{Rand: rand.New(rand.NewPCG(1, 2))}
	seen := map[string]bool{}
	for range 100 {
		message := g.Message(m)
		key, _ := proto.MarshalOptions{Deterministic: true}.Marshal(message)
		if seen[string(key)] || proto.CheckInitialized(message) != nil {
			continue
		}
		seen[string(key)] = true
		if validator.Validate(message) == nil {
			valid = append(valid, message)
		} else {
			invalid = append(invalid, message)
		}
	}
	return valid[:min(len(valid), 16)], invalid[:min(len(invalid), 2)]
}

func try(t *testing.T, s *schematest.Schema, message proto.Message, m *shape.Message, verbose bool) ([]byte, error) {
	arguments, err := s.Arguments(message, m, verbose)
	check(t, err)
	return arguments, s.Validate(arguments)
}

// conformanceFiles reads the descriptors out of generated code that is internal to its module.
func conformanceFiles(t *testing.T) *protoregistry.Files {
	module, err := exec.Command("go", "list", "-m", "-f", "{{.Dir}}", "buf.build/go/protovalidate").Output()
	check(t, err)
	var set descriptorpb.FileDescriptorSet
	root := filepath.Join(strings.TrimSpace(string(module)), "internal/gen/buf/validate/conformance/cases")
	check(t, filepath.WalkDir(root, func(path string, _ fs.DirEntry, err error) error {
		if strings.HasSuffix(path, ".pb.go") && !strings.Contains(path, "_protoopaque") {
			set.File = append(set.File, embeddedDescriptor(t, path))
		}
		return err
	}))
	protoregistry.GlobalFiles.RangeFiles(func(file protoreflect.FileDescriptor) bool {
		set.File = append(set.File, protodesc.ToFileDescriptorProto(file))
		return true
	})
	files, err := protodesc.NewFiles(&set)
	check(t, err)
	return files
}

func embeddedDescriptor(t *testing.T, path string) *descriptorpb.FileDescriptorProto {
	source, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.SkipObjectResolution)
	check(t, err)
	var data []byte
	for node := range ast.Preorder(source) {
		if spec, ok := node.(*ast.ValueSpec); ok && strings.HasSuffix(spec.Names[0].Name, "_rawDesc") {
			for piece := range ast.Preorder(spec) {
				if literal, ok := piece.(*ast.BasicLit); ok {
					text, err := strconv.Unquote(literal.Value)
					check(t, err)
					data = append(data, text...)
				}
			}
		}
	}
	var file descriptorpb.FileDescriptorProto
	check(t, proto.Unmarshal(data, &file))
	return &file
}
