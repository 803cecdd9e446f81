// Package image gets the descriptors of an API for which no code was generated:
// from a file, from buf, or from the server itself.
package image

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/json/jsontext"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"

	"github.com/klauspost/compress/zstd"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/types/descriptorpb"
	"google.golang.org/protobuf/types/dynamicpb"
)

// maxBytes bounds an image after decompression.
const maxBytes = 512 << 20

// Read reads a descriptor set or a buf image from a file: binary or JSON, plain
// or compressed with gzip or zstd.
func Read(path string) (*descriptorpb.FileDescriptorSet, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	set, err := Parse(data)
	if err != nil {
		return nil, fmt.Errorf("%s is not a descriptor set or a buf image (make one with buf build -o image.binpb): %w", path, err)
	}
	return set, nil
}

// Build runs buf build in a folder. The empty string is the current one.
func Build(ctx context.Context, dir string) (*descriptorpb.FileDescriptorSet, error) {
	var diagnostics bytes.Buffer
	buf := exec.CommandContext(ctx, "buf", "build", "--output", "-")
	buf.Dir, buf.Stderr = dir, &diagnostics
	data, err := buf.Output()
	if errors.Is(err, exec.ErrNotFound) {
		return nil, errors.New("buf is not on PATH: install it (https://buf.build/docs/installation), or give a descriptor set with --image")
	}
	if err != nil {
		return nil, fmt.Errorf("buf build: %w\n%s", err, bytes.TrimSpace(diagnostics.Bytes()))
	}
	return Parse(data)
}

// Parse is [Read] for the content of a file.
func Parse(data []byte) (*descriptorpb.FileDescriptorSet, error) {
	data, err := decompress(data)
	if err != nil {
		return nil, err
	}
	// The first bytes do not tell: a binary set can start with a line break and a brace.
	if text := bytes.TrimPrefix(data, []byte("\uFEFF")); jsontext.Value(text).IsValid() {
		if data, err = toWire(text); err != nil {
			return nil, err
		}
	}
	set := &descriptorpb.FileDescriptorSet{}
	if err := proto.Unmarshal(data, set); err != nil {
		return nil, err
	}
	if len(set.GetFile()) == 0 {
		return nil, errors.New("it holds no files")
	}
	return set, nil
}

func decompress(data []byte) ([]byte, error) {
	var plain io.Reader
	switch {
	case bytes.HasPrefix(data, []byte{0x1f, 0x8b}):
		reader, err := gzip.NewReader(bytes.NewReader(data))
		if err != nil {
			return nil, err
		}
		plain = reader
	case bytes.HasPrefix(data, []byte{0x28, 0xb5, 0x2f, 0xfd}):
		reader, err := zstd.NewReader(bytes.NewReader(data))
		if err != nil {
			return nil, err
		}
		defer reader.Close()
		plain = reader
	default:
		return data, nil
	}
	data, err := io.ReadAll(io.LimitReader(plain, maxBytes+1))
	if len(data) > maxBytes {
		return nil, fmt.Errorf("it unpacks to more than %d MiB", maxBytes>>20)
	}
	return data, err
}

// toWire reads JSON twice. Options are named there, not numbered, so only the
// image's own extensions can read all of them, predefined validation rules included.
func toWire(text []byte) ([]byte, error) {
	set := &descriptorpb.FileDescriptorSet{}
	options := protojson.UnmarshalOptions{DiscardUnknown: true}
	if err := options.Unmarshal(text, set); err != nil {
		return nil, err
	}
	files, err := protodesc.NewFiles(set)
	if err != nil {
		return nil, err
	}
	options.Resolver = dynamicpb.NewTypes(files)
	if err := options.Unmarshal(text, set); err != nil {
		return nil, err
	}
	return proto.Marshal(set)
}
