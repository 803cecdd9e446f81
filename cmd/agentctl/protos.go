package main

import (
	"context"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/types/descriptorpb"

	"github.com/connect-agent/connect-agent/internal/image"
	"github.com/connect-agent/connect-agent/internal/scaffold"
)

// protoFlags are the flags of every command that reads protos.
type protoFlags struct {
	image, overlay string
}

func (f *protoFlags) register(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.image, "image", "", "descriptor set or buf image `FILE` (default: run buf build in this folder)")
	cmd.Flags().StringVar(&f.overlay, "overlay", "", "YAML `FILE` of options for protos that you do not own")
}

func (f *protoFlags) descriptors(ctx context.Context) (*descriptorpb.FileDescriptorSet, error) {
	if f.image == "" {
		return image.Build(ctx, "")
	}
	return image.Read(f.image)
}

// load reads and checks the protos. Without flags it takes the overlay that buf
// generate gives the plugin, which may be all that denies a call or redacts a field.
func (f *protoFlags) load(cmd *cobra.Command) (api *image.API, err error) {
	if f.image == "" && f.overlay == "" {
		if f.overlay, err = scaffold.Overlay("."); err != nil {
			return nil, err
		}
	}
	set, err := f.descriptors(cmd.Context())
	if err != nil {
		return nil, err
	}
	return f.check(cmd, set)
}

func (f *protoFlags) check(cmd *cobra.Command, set *descriptorpb.FileDescriptorSet) (*image.API, error) {
	api, err := image.Check(set, f.overlay)
	if err != nil {
		return nil, err
	}
	for _, notice := range api.Notices {
		printLines(cmd.ErrOrStderr(), notice)
	}
	return api, nil
}
