package image

import (
	"fmt"
	"slices"

	"google.golang.org/protobuf/types/descriptorpb"

	agentv1 "github.com/connect-agent/connect-agent/gen/agent/v1"
	"github.com/connect-agent/connect-agent/internal/catalog"
	"github.com/connect-agent/connect-agent/internal/overlay"
)

// API is an image that has passed the catalog's checks.
type API = catalog.Image

// Check checks a descriptor set with the overlay in a file. The empty path means none.
func Check(set *descriptorpb.FileDescriptorSet, overlayPath string) (*API, error) {
	o, err := overlay.Read(overlayPath)
	if err != nil {
		return nil, err
	}
	return catalog.Load(set, o)
}

// Exposed returns the capabilities that are on one of the surfaces and have one of
// the tags. An empty list sets no condition. A tag that selects nothing is an error.
func Exposed(api *API, surfaces []agentv1.Surface, tags []string) ([]*catalog.Capability, error) {
	var selected []*catalog.Capability
	for _, c := range api.Capabilities {
		if expose := c.Options.GetExpose(); len(expose) > 0 && meets(expose, surfaces) && meets(c.Options.GetTags(), tags) {
			selected = append(selected, c)
		}
	}
	for _, tag := range tags {
		if !slices.ContainsFunc(selected, func(c *catalog.Capability) bool { return slices.Contains(c.Options.GetTags(), tag) }) {
			return nil, fmt.Errorf("the tag %q selects no exposed capability", tag)
		}
	}
	return selected, nil
}

func meets[T comparable](has, wanted []T) bool {
	return len(wanted) == 0 || slices.ContainsFunc(wanted, func(w T) bool { return slices.Contains(has, w) })
}
