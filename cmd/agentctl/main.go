// Command agentctl is the command line of Connect Agent. It reads annotated
// protos, serves them to agents as a sidecar, and talks to a running server.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime/debug"

	"github.com/spf13/cobra"

	"github.com/connect-agent/connect-agent/runtime/agent"
)

func main() {
	os.Exit(run(context.Background(), os.Args[1:], os.Stdin, os.Stdout, os.Stderr))
}

func newRoot() *cobra.Command {
	root := &cobra.Command{
		Use:               "agentctl",
		Short:             "Serve a Connect or gRPC API to AI agents, under one set of rules",
		SilenceUsage:      true,
		SilenceErrors:     true,
		PersistentPreRunE: refuseEmpty,
	}
	if info, ok := debug.ReadBuildInfo(); ok {
		root.Version = info.Main.Version
	}
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w; see %s --help", err, cmd.CommandPath())
	})
	// Commands that read protos.
	root.AddCommand(newInit(), newInspect(), newTools(), newSnapshot(), newCheck())
	// Commands that are a server, or talk to one.
	root.AddCommand(newServe(), newCall(), newApprovals(), newInvocations(), newAudit(), newMigrate())
	return root
}

const (
	// exitRefused ends a command to which the server said no.
	exitRefused = 1
	// exitTrouble ends a command that could not run.
	exitTrouble = 2
)

// exitCode, as the error of a command, ends the program with that code and no
// message: the command has already said what happened. Any other error is
// printed, and ends the program with exitTrouble, or exitRefused if it is the server's refusal.
type exitCode int

func (c exitCode) Error() string { return fmt.Sprintf("exit code %d", int(c)) }

func run(ctx context.Context, args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	root := newRoot()
	root.SetArgs(args)
	root.SetIn(stdin)
	root.SetOut(stdout)
	root.SetErr(stderr)
	err := root.ExecuteContext(ctx)
	if err == nil {
		return 0
	}
	if code, ok := errors.AsType[exitCode](err); ok {
		return int(code)
	}
	printLines(stderr, "agentctl: "+err.Error())
	refusal, ok := errors.AsType[*agent.Error](err)
	if !ok || refusal.Code == agent.CodeUnavailable {
		return exitTrouble
	}
	if refusal.Code == agent.CodeUnauthenticated {
		fmt.Fprintln(stderr, "AGENTCTL_TOKEN must be an agent's for call, and an approver's or operator's for the other commands.")
	}
	return exitRefused
}
