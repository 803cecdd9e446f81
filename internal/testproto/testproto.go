// Package testproto compiles proto source for tests and benchmarks.
package testproto

import (
	"context"
	"maps"
	"slices"
	"testing"

	"github.com/bufbuild/protocompile"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/descriptorpb"
	"google.golang.org/protobuf/types/pluginpb"

	// These link the protos that Header imports.
	_ "buf.build/gen/go/bufbuild/protovalidate/protocolbuffers/go/buf/validate"
	_ "google.golang.org/genproto/googleapis/api/annotations"

	_ "github.com/connect-agent/connect-agent/gen/agent/v1" // Likewise.
)

// Header starts a file in package t that may use our options, validation rules
// and the well-known types. It is one line long, so positions are easy to count.
const Header = `syntax = "proto3"; package t; option go_package = "example.com/t";` +
	`import "agent/v1/agent.proto"; import "buf/validate/validate.proto"; import "google/api/field_behavior.proto";` +
	`import "google/protobuf/any.proto"; import "google/protobuf/duration.proto"; import "google/protobuf/empty.proto";` +
	`import "google/protobuf/field_mask.proto"; import "google/protobuf/struct.proto";` +
	`import "google/protobuf/timestamp.proto"; import "google/protobuf/wrappers.proto";` + "\n"

// Request returns what a compiler sends a plugin for the sources, which are
// keyed by path. Any other import is taken from the files linked into the program.
func Request(ctx context.Context, sources map[string]string) (*pluginpb.CodeGeneratorRequest, error) {
	compiler := protocompile.Compiler{
		SourceInfoMode: protocompile.SourceInfoStandard | protocompile.SourceInfoExtraOptionLocations,
		Resolver: protocompile.WithStandardImports(protocompile.CompositeResolver{
			&protocompile.SourceResolver{Accessor: protocompile.SourceAccessorFromMap(sources)},
			protocompile.ResolverFunc(func(path string) (protocompile.SearchResult, error) {
				file, err := protoregistry.GlobalFiles.FindFileByPath(path)
				if err != nil {
					return protocompile.SearchResult{}, err
				}
				return protocompile.SearchResult{Proto: protodesc.ToFileDescriptorProto(file)}, nil
			}),
		}),
	}
	request := &pluginpb.CodeGeneratorRequest{FileToGenerate: slices.Sorted(maps.Keys(sources))}
	files, err := compiler.Compile(ctx, request.GetFileToGenerate()...)
	if err != nil {
		return nil, err
	}
	added := map[string]bool{}
	var add func(protoreflect.FileDescriptor)
	add = func(file protoreflect.FileDescriptor) {
		if added[file.Path()] {
			return
		}
		added[file.Path()] = true
		for i := range file.Imports().Len() {
			add(file.Imports().Get(i).FileDescriptor)
		}
		request.ProtoFile = append(request.ProtoFile, protodesc.ToFileDescriptorProto(file))
	}
	for _, file := range files {
		add(file)
	}
	return request, nil
}

// Set compiles the sources into a descriptor set with its imports and comments,
// as if it had been read from a file.
func Set(tb testing.TB, sources map[string]string) *descriptorpb.FileDescriptorSet {
	tb.Helper()
	request, err := Request(tb.Context(), sources)
	if err != nil {
		tb.Fatal(err)
	}
	set := &descriptorpb.FileDescriptorSet{File: request.GetProtoFile()}
	wire, err := proto.Marshal(set)
	if err == nil {
		err = proto.Unmarshal(wire, set)
	}
	if err != nil {
		tb.Fatal(err)
	}
	return set
}

// File compiles [Header] followed by body, as t.proto.
func File(tb testing.TB, body string) protoreflect.FileDescriptor {
	tb.Helper()
	files, err := protodesc.NewFiles(Set(tb, map[string]string{"t.proto": Header + body}))
	if err != nil {
		tb.Fatal(err)
	}
	file, _ := files.FindFileByPath("t.proto")
	return file
}
