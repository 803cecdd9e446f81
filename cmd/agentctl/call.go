package main

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"syscall"
	"time"
	"uuid"

	"github.com/spf13/cobra"

	"github.com/connect-agent/connect-agent/internal/remote"
	"github.com/connect-agent/connect-agent/internal/visible"
	"github.com/connect-agent/connect-agent/runtime/agent"
	"github.com/connect-agent/connect-agent/runtime/agentgateway"
)

const callHelp = `Call a capability that is exposed on SURFACE_CLI, and print its result as JSON.

Without a capability, list them. With one and --help, show its arguments.
The arguments are a JSON object, or - to read one from standard input.

Exit codes:
  0  completed
  1  failed, with no effect
  2  the command could not run
  3  approval required
  4  outcome unknown: the effect may have happened
  5  cancelled, with no effect
  6  failed after the effect: only the output is missing`

var statusCodes = map[agent.Status]exitCode{
	agent.StatusFailed: exitRefused, agent.StatusApprovalRequired: 3, agent.StatusOutcomeUnknown: 4, agent.StatusCancelled: 5,
}

const exitExecuted exitCode = 6

type callFlags struct {
	serverFlags
	call    agent.Call
	resume  string
	wait    bool
	timeout time.Duration
}

func newCall() *cobra.Command {
	f := &callFlags{timeout: 10 * time.Minute}
	cmd := &cobra.Command{
		Use:   "call [CAPABILITY [JSON|-]]",
		Short: "List and call capabilities, as an agent",
		Long:  callHelp,
		// Cobra would answer --help itself, and a capability's help comes from the server.
		DisableFlagParsing: true,
		RunE:               f.run,
	}
	f.register(cmd)
	flags := cmd.Flags()
	flags.BoolVar(&f.wait, "wait", false, "if the call needs approval, wait for the decision and then run it")
	flags.StringVar(&f.call.ID, "id", "", "invocation `ID`; repeating a call with its id gives the stored result (default: a new one)")
	flags.StringVar(&f.call.CorrelationID, "correlation", "", "`ID` that groups calls in the audit trail")
	flags.StringVar(&f.resume, "resume", "", "run the call that the approval with this `ID` covers")
	flags.Var((*span)(&f.timeout), "timeout", "give up on a request to the server after this long")
	return cmd
}

func (f *callFlags) run(cmd *cobra.Command, args []string) error {
	if err := cmd.Flags().Parse(args); err != nil {
		return cmd.FlagErrorFunc()(cmd, err)
	}
	args = cmd.Flags().Args()
	help, _ := cmd.Flags().GetBool("help") // Cobra adds the flag to every command.
	if help && len(args) == 0 {
		return cmd.Help()
	}
	if err := f.check(cmd, args); err != nil {
		return err
	}
	caller, err := f.caller(cmd)
	switch {
	case err != nil:
		return err
	case help:
		return describeCapability(cmd, caller, args[0], f.json)
	case len(args) == 0 && f.resume == "":
		return listCapabilities(cmd, caller, f.json)
	case len(args) > 0:
		f.call.Capability, f.call.ID = args[0], cmp.Or(f.call.ID, uuid.New().String())
		if f.call.Arguments, err = readArguments(cmd, args[1:]); err != nil {
			return err
		}
	}
	// An interrupted call still has a result, which says whether it may have run.
	ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	return f.report(cmd, f.send(ctx, cmd, caller))
}

func (f *callFlags) check(cmd *cobra.Command, args []string) error {
	switch {
	case f.resume != "" && (len(args) > 0 || f.call.ID != ""):
		return errors.New("--resume runs the stored call, and takes no capability, arguments or --id")
	case f.resume == "" && len(args) == 0 && (f.wait || f.call.ID != ""):
		return errors.New("--wait and --id need a capability to call")
	}
	return cmp.Or(refuseEmpty(cmd, args), takes(0, 2)(cmd, args))
}

func (f *callFlags) caller(cmd *cobra.Command) (agent.Caller, error) {
	url, token, err := f.target()
	if err != nil {
		return nil, err
	}
	return agentgateway.NewClient(url, agentgateway.ClientConfig{
		Credentials: agentgateway.Bearer(token), Timeout: f.timeout, Logger: slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), nil)),
	})
}

// maxArguments is far above what a server takes by default. The server's own limit is the one that counts.
const maxArguments = 64 << 20

func readArguments(cmd *cobra.Command, args []string) ([]byte, error) {
	if len(args) == 0 {
		return []byte("{}"), nil
	}
	text := []byte(args[0])
	if args[0] == "-" {
		var err error
		if text, err = io.ReadAll(io.LimitReader(cmd.InOrStdin(), maxArguments+1)); err != nil {
			return nil, err
		}
	}
	if len(text) > maxArguments {
		return nil, fmt.Errorf("the arguments are larger than %d MiB", maxArguments>>20)
	}
	if text = bytes.TrimSpace(bytes.TrimPrefix(text, []byte("\uFEFF"))); len(text) == 0 {
		return nil, errors.New("the arguments are empty; give {} to call with none")
	}
	return text, nil
}

func (f *callFlags) send(ctx context.Context, cmd *cobra.Command, caller agent.Caller) agent.Result {
	var result agent.Result
	if f.resume != "" {
		result = caller.Resume(ctx, agent.SurfaceCLI, f.resume)
	} else {
		result = caller.Invoke(ctx, agent.SurfaceCLI, f.call)
	}
	if f.wait && result.Status == agent.StatusApprovalRequired {
		fmt.Fprintf(cmd.ErrOrStderr(), "Waiting for approval %s: %s\n", visible.Text(result.Approval.ID), visible.Text(result.Approval.URL))
		result = remote.Await(ctx, caller, agent.SurfaceCLI, result)
	}
	return result
}

func (f *callFlags) report(cmd *cobra.Command, result agent.Result) error {
	_, err := fmt.Fprintf(cmd.OutOrStdout(), "%s\n", indentJSON(result.JSON(), ""))
	switch hints := cmd.ErrOrStderr(); {
	case result.Status == agent.StatusApprovalRequired:
		fmt.Fprintf(hints, "Once it is approved, run it with: agentctl call --resume %s\n", visible.Text(shellWord(result.Approval.ID)))
	case result.Status == agent.StatusOutcomeUnknown && f.resume != "":
		fmt.Fprintln(hints, "The outcome is unknown. It is safe to repeat this command.")
	case result.Status == agent.StatusOutcomeUnknown:
		fmt.Fprintf(hints, "The outcome is unknown. Repeat the call only with: --id %s\n", visible.Text(shellWord(f.call.ID)))
	}
	switch {
	case result.Status != agent.StatusCompleted && result.Executed, result.Status == agent.StatusCompleted && err != nil:
		return exitExecuted
	case result.Status == agent.StatusCompleted:
		return nil
	}
	return statusCodes[result.Status]
}
