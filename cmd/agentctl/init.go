package main

import (
	"io"

	"github.com/spf13/cobra"

	"github.com/connect-agent/connect-agent/internal/scaffold"
)

const initHelp = `Prepare a Connect project for its first capability, with no schema registry.

It copies agent.proto and the protos that go with it, adds the plugin to the buf
configuration, writes a first snapshot, and says what to do next. A second run
changes nothing, and neither does one that fails.`

func newInit() *cobra.Command {
	return &cobra.Command{
		Use: "init [FOLDER]", Short: "Prepare a Connect project for its first capability", Long: initHelp, Args: takes(0, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			report, err := scaffold.Init(cmd.Context(), append(args, ".")[0])
			if err == nil {
				_, err = io.WriteString(cmd.OutOrStdout(), report)
			}
			return err
		},
	}
}
