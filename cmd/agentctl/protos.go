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

// load reads and checks the protos with their overlay.
func (f *protoFlags) load(cmd *cobra.Command) (*image.API, error) {
	set, err := f.descriptors(cmd.Context())
	if err != nil {
		return nil, err
	}
	return f.check(cmd, set)
}

// loadAsGenerated is load that, without flags, takes the overlay that buf generate
// gives the plugin. A gate that left it out would not see what it exposes.
func (f *protoFlags) loadAsGenerated(cmd *cobra.Command) (*image.API, error) {
	if f.image == "" && f.overlay == "" {
		var err error
		if f.overlay, err = scaffold.Overlay("."); err != nil {
			return nil, err
		}
	}
	return f.load(cmd)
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
