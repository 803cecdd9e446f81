package image

import (
	"context"
	"fmt"
	"net/http"
	"strings"

	"connectrpc.com/connect/v2"
	"connectrpc.com/connect/v2/connecthttp"
	"connectrpc.com/grpcreflect/v2"
	"google.golang.org/protobuf/types/descriptorpb"
)

// Reflect asks a server for the descriptors of its services, by gRPC server
// reflection. The client must speak HTTP/2. The header goes with the request.
func Reflect(ctx context.Context, client *http.Client, baseURL string, header http.Header) (*descriptorpb.FileDescriptorSet, error) {
	ctx, info := connect.NewClientContext(ctx)
	for name := range header {
		info.RequestHeader().Set(name, header.Get(name))
	}
	transport := connecthttp.NewTransport(client, baseURL, connecthttp.WithGRPC(), connecthttp.WithReadMaxBytes(maxBytes))
	stream := grpcreflect.NewClient(connect.NewClient(transport)).NewStream(ctx)
	defer stream.Close()
	services, err := stream.ListServices()
	if err != nil {
		return nil, err
	}

	set, have := &descriptorpb.FileDescriptorSet{}, map[string]bool{}
	add := func(files []*descriptorpb.FileDescriptorProto, err error) error {
		for _, file := range files {
			if !have[file.GetName()] {
				have[file.GetName()] = true
				set.File = append(set.File, file)
			}
		}
		return err
	}
	for _, service := range services {
		if strings.HasPrefix(string(service), "grpc.reflection.") {
			continue
		}
		// Servers list services, such as health, whose descriptors they lack. An
		// overlay that needs one will say that it matches nothing.
		if err := add(stream.FileContainingSymbol(service)); err != nil && connect.CodeOf(err) != connect.CodeNotFound {
			return nil, fmt.Errorf("the service %q: %w", service, err)
		}
	}
	// A server may send a file without its imports, so the set grows as it is read.
	for i := 0; i < len(set.File); i++ {
		for _, path := range set.File[i].GetDependency() {
			if have[path] {
				continue
			}
			if err := add(stream.FileByFilename(path)); err != nil {
				return nil, fmt.Errorf("%q, which %q imports: %w", path, set.File[i].GetName(), err)
			}
		}
	}
	return set, nil
}
