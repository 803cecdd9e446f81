package main

import (
	"bufio"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/connect-agent/connect-agent/internal/image"
	"github.com/connect-agent/connect-agent/internal/schema"
	"github.com/connect-agent/connect-agent/internal/shape"
	"github.com/connect-agent/connect-agent/runtime/agent"
)

func newTools() *cobra.Command {
	var (
		protos  protoFlags
		dialect = shape.MCP
		surface agent.Surface
		tags    []string
	)
	cmd := &cobra.Command{
		Use:   "tools",
		Short: "Print the exposed capabilities as a model provider's tool definitions",
		Args:  takes(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			api, err := protos.load(cmd)
			if err != nil {
				return err
			}
			var surfaces []agent.Surface
			if cmd.Flags().Changed("surface") {
				surfaces = append(surfaces, surface)
			}
			exposed, err := image.Exposed(api, surfaces, tags)
			if err != nil {
				return err
			}
			tools, err := image.Tools(exposed, dialect)
			if err != nil {
				return err
			}
			if len(tools) == 0 {
				fmt.Fprintln(cmd.ErrOrStderr(), "warning: no capability is exposed")
			} else if err := schema.Check(dialect, tools); err != nil {
				fmt.Fprintln(cmd.ErrOrStderr(), "warning:", err)
			}
			out := jsonArray{out: bufio.NewWriter(cmd.OutOrStdout())}
			for _, tool := range tools {
				out.add(schema.Definition(dialect, tool))
			}
			return out.close()
		},
	}
	protos.register(cmd)
	choiceFlag(cmd, &dialect, "dialect", "the provider's form", spelled(shape.Dialects()...))
	surfaceFlag(cmd, &surface, "only capabilities exposed on this surface")
	cmd.Flags().StringSliceVar(&tags, "tag", nil, "only capabilities with one of these `TAG`s")
	return cmd
}
