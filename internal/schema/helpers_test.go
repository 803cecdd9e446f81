package schema_test

import (
	"encoding/json"
	"testing"

	"github.com/bufbuild/protocompile"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/descriptorpb"

	"github.com/connect-agent/connect-agent/internal/schema"
	"github.com/connect-agent/connect-agent/internal/shape"
)

const preamble = `syntax = "proto3";
package t;
import "agent/v1/agent.proto";
import "buf/validate/validate.proto";
import "google/api/field_behavior.proto";
import "google/protobuf/any.proto";
import "google/protobuf/duration.proto";
import "google/protobuf/field_mask.proto";
import "google/protobuf/struct.proto";
import "google/protobuf/timestamp.proto";
import "google/protobuf/wrappers.proto";
`

// compile returns the shape, with comments, of the message M in source.
func compile(tb testing.TB, source string) *shape.Message {
	tb.Helper()
	compiler := protocompile.Compiler{
		SourceInfoMode: protocompile.SourceInfoStandard,
		Resolver: protocompile.CompositeResolver{
			&protocompile.SourceResolver{Accessor: protocompile.SourceAccessorFromMap(map[string]string{"t.proto": preamble + source})},
			protocompile.ResolverFunc(func(path string) (protocompile.SearchResult, error) {
				file, err := protoregistry.GlobalFiles.FindFileByPath(path)
				return protocompile.SearchResult{Desc: file}, err
			}),
		},
	}
	files, err := compiler.Compile(tb.Context(), "t.proto")
	check(tb, err)
	// The wire turns the compiler's dynamic options into generated ones.
	data, err := proto.Marshal(protodesc.ToFileDescriptorProto(files[0]))
	check(tb, err)
	var raw descriptorpb.FileDescriptorProto
	check(tb, proto.Unmarshal(data, &raw))
	file, err := protodesc.NewFile(&raw, protoregistry.GlobalFiles)
	check(tb, err)
	set := &shape.Set{Comments: func(d protoreflect.Descriptor) string {
		return file.SourceLocations().ByDescriptor(d).LeadingComments
	}}
	return set.Of(file.Messages().ByName("M"))
}

func shapeOf(message proto.Message) *shape.Message {
	return new(shape.Set).Of(message.ProtoReflect().Descriptor())
}

func input(tb testing.TB, m *shape.Message, d shape.Dialect, budget int) schema.Schema {
	tb.Helper()
	s, err := schema.Input(m, d, budget)
	check(tb, err)
	return s
}

// outline is the top of an object's schema.
type outline struct {
	Properties  map[string]json.RawMessage
	Required    []string
	Description string
	Enum        []string
}

func outlineOf(tb testing.TB, data []byte) (o outline) {
	tb.Helper()
	check(tb, json.Unmarshal(data, &o))
	return o
}

func check(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}
