package main

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"

	"github.com/spf13/cobra"

	"github.com/connect-agent/connect-agent/internal/drift"
	"github.com/connect-agent/connect-agent/internal/scaffold"
)

// collectRarely suits a command that reads all the protos once and ends: most of what it allocates stays live.
func collectRarely(*cobra.Command, []string) { debug.SetGCPercent(400) }

func newSnapshot() *cobra.Command {
	var (
		protos protoFlags
		output string
	)
	cmd := &cobra.Command{
		Use: "snapshot", Short: "Record what agents can reach, for agentctl check", Args: takes(0, 0), PreRun: collectRarely,
		RunE: func(cmd *cobra.Command, _ []string) error {
			api, err := protos.load(cmd)
			if err != nil {
				return err
			}
			if output != "-" {
				return drift.Take(api).Write(output)
			}
			text, err := drift.Take(api).Bytes()
			if err == nil {
				_, err = cmd.OutOrStdout().Write(text)
			}
			return err
		},
	}
	protos.register(cmd)
	cmd.Flags().StringVarP(&output, "output", "o", scaffold.SnapshotFile, "the `FILE` to write, or - for standard output")
	return cmd
}

const checkHelp = `Compare the protos with a snapshot, and label each change widening, narrowing or neutral.

Exit codes:
  0  no change that --fail-on names
  1  drift
  2  the check could not run`

type checkFlags struct {
	protoFlags
	snapshot, format string
	failing          drift.Effect
}

func newCheck() *cobra.Command {
	f := &checkFlags{format: "text", failing: drift.Neutral}
	cmd := &cobra.Command{
		Use: "check", Short: "Fail if what agents can reach differs from the snapshot", Long: checkHelp,
		Args: takes(0, 0), PreRun: collectRarely, RunE: f.run,
	}
	f.register(cmd)
	cmd.Flags().StringVar(&f.snapshot, "snapshot", scaffold.SnapshotFile, "the `FILE` that agentctl snapshot wrote")
	choiceFlag(cmd, &f.failing, "fail-on", "the changes that fail the check", map[string]drift.Effect{"any": drift.Neutral, "widening": drift.Widening})
	choiceFlag(cmd, &f.format, "format", "how to print changes", spelled("text", "markdown", "github"))
	return cmd
}

func (f *checkFlags) run(cmd *cobra.Command, _ []string) error {
	was, err := drift.Read(f.snapshot, drift.Protos)
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%w; write one with agentctl snapshot", err)
	} else if err != nil {
		return err
	}
	api, err := f.load(cmd)
	if err != nil {
		return err
	}
	changes := drift.Compare(was, drift.Take(api))
	if _, err := io.WriteString(cmd.OutOrStdout(), f.report(changes)); err != nil {
		return err
	}
	if !slices.ContainsFunc(changes, func(c drift.Change) bool { return c.Effect >= f.failing }) {
		return nil
	}
	fmt.Fprintf(cmd.ErrOrStderr(), "If this is meant, write %s again with agentctl snapshot, and commit it.\n", f.snapshot)
	return exitCode(exitRefused)
}

func (f *checkFlags) report(changes []drift.Change) string {
	onDisk := scaffold.Finder(".")
	for i, c := range changes {
		if c.File == "" {
			changes[i].File = f.snapshot
		} else {
			changes[i].File = onDisk(c.File)
		}
	}
	switch f.format {
	case "markdown":
		return drift.Markdown(changes)
	case "github":
		for i, c := range changes {
			changes[i].File = inWorkspace(c.File)
		}
		return drift.GitHub(changes, f.failing)
	}
	return drift.Text(changes)
}

// inWorkspace returns a path as GitHub wants it: from the root of the repository.
func inWorkspace(path string) string {
	absolute, _ := filepath.Abs(path) // Without a working directory Rel fails too.
	if relative, err := filepath.Rel(os.Getenv("GITHUB_WORKSPACE"), absolute); err == nil && filepath.IsLocal(relative) {
		path = relative
	}
	return filepath.ToSlash(path)
}
