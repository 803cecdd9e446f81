package image

import (
	"cmp"
	"fmt"
	"slices"

	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/descriptorpb"

	"github.com/connect-agent/connect-agent/internal/catalog"
	"github.com/connect-agent/connect-agent/internal/overlay"
)

// API is an image that has passed the catalog's checks.
type API struct {
	// Files holds every file of the image, with the RPCs that are no capabilities.
	Files *protoregistry.Files
	// Overlay is nil if there is none.
	Overlay *overlay.File
	// Capabilities are sorted by id, and include those exposed nowhere.
	Capabilities []*catalog.Capability
	// Notices name the streams that a glob of the overlay has passed over.
	Notices []string
}

// Check checks a descriptor set with the overlay in a file. The empty path means none.
func Check(set *descriptorpb.FileDescriptorSet, overlayPath string) (*API, error) {
	o, err := overlay.Read(overlayPath)
	if err != nil {
		return nil, err
	}
	files, err := protodesc.NewFiles(set)
	if err != nil {
		return nil, fmt.Errorf("the descriptor set is not whole (protoc needs --include_imports): %w", err)
	}
	roots := slices.SortedFunc(files.RangeFiles, func(x, y protoreflect.FileDescriptor) int { return cmp.Compare(x.Path(), y.Path()) })
	capabilities, notices, err := catalog.Survey(files, roots, o)
	if err != nil {
		return nil, err
	}
	return &API{Files: files, Overlay: o, Capabilities: capabilities, Notices: notices}, nil
}
