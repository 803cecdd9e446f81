package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	agentv1 "github.com/connect-agent/connect-agent/gen/agent/v1"
	"github.com/connect-agent/connect-agent/internal/remote"
	"github.com/connect-agent/connect-agent/runtime/agent"
)

func newInvocations() *cobra.Command {
	server := &serverFlags{}
	group := newGroup("invocations", "Read the journal, and settle unknown outcomes",
		newInvocationsList(server), newInvocationsShow(server), newInvocationsResolve(server))
	server.register(group)
	return group
}

var invocationListing = listing[*agentv1.Invocation]{
	columns: []string{"ID", "STATE", "CAPABILITY", "ACTOR", "SURFACE", "CREATED", "CODE"},
	row: func(m *agentv1.Invocation) []string {
		v := invocationView(m)
		return []string{v.ID, v.State, v.Capability, v.ActorID, v.Surface, v.CreatedAt, v.Code}
	},
	object: func(m *agentv1.Invocation) any { return invocationView(m) },
	empty:  "No invocations.",
}

func newInvocationsList(server *serverFlags) *cobra.Command {
	var (
		query agentv1.ListInvocationsRequest
		limit uint
	)
	cmd := &cobra.Command{
		Use: "list", Short: "List effectful and gated calls, the newest first", Args: takes(0, 0),
		RunE: server.reviewing(func(cmd *cobra.Command, reviewer *remote.Reviewer, _ []string) error {
			return invocationListing.print(cmd, server.json, reviewer.Invocations(cmd.Context(), &query, limit))
		}),
	}
	cmd.Flags().StringSliceVar(&query.States, "state", nil, "only calls in these `STATE`s, such as unknown")
	cmd.Flags().StringVar(&query.ActorId, "actor", "", "only calls of the actor with this `ID`")
	limitFlag(cmd, &limit)
	return cmd
}

func newInvocationsShow(server *serverFlags) *cobra.Command {
	return oneInvocation(server, &cobra.Command{Use: "show ID", Short: "Show a call with its input"}, (*remote.Reviewer).Invocation)
}

func newInvocationsResolve(server *serverFlags) *cobra.Command {
	var (
		outcome agent.State
		comment string
	)
	cmd := &cobra.Command{Use: "resolve ID --outcome completed|failed", Short: "Settle an unknown outcome with what you have found out"}
	choiceFlag(cmd, &outcome, "outcome", "whether the call had its effect", spelled(agent.StateCompleted, agent.StateFailed))
	cmd.Flags().StringVar(&comment, "comment", "", "`TEXT` to keep with the outcome, such as how you know")
	return oneInvocation(server, cmd, func(r *remote.Reviewer, ctx context.Context, key *agentv1.InvocationKey) (*agentv1.Invocation, error) {
		if outcome == "" {
			return nil, errors.New("give --outcome completed if the call had its effect, or --outcome failed if it had none")
		}
		return r.Resolve(ctx, key, outcome == agent.StateCompleted, comment)
	})
}

// oneInvocation completes a command that acts on the call with an invocation id, and prints that call.
func oneInvocation(server *serverFlags, cmd *cobra.Command,
	act func(*remote.Reviewer, context.Context, *agentv1.InvocationKey) (*agentv1.Invocation, error),
) *cobra.Command {
	var key agentv1.InvocationKey
	cmd.Flags().StringVar(&key.ActorId, "actor", "", "the actor's `ID`, if several calls have the invocation id")
	surfaceFlag(cmd, &key.Surface, "the surface, if several calls have the invocation id")
	cmd.Args = takes(1, 1)
	cmd.RunE = server.reviewing(func(cmd *cobra.Command, reviewer *remote.Reviewer, args []string) error {
		key.InvocationId = args[0]
		call, err := act(reviewer, cmd.Context(), &key)
		if refusal, ok := errors.AsType[*agent.Error](err); ok && refusal.Code == agent.CodeInputInvalid {
			printNamesakes(cmd, reviewer, &key)
		}
		if err != nil {
			return err
		}
		return invocationView(call).print(cmd.OutOrStdout(), server.json)
	})
	return cmd
}

// printNamesakes shows the flags that tell apart the calls with one id, if there are several.
func printNamesakes(cmd *cobra.Command, reviewer *remote.Reviewer, key *agentv1.InvocationKey) {
	query := &agentv1.ListInvocationsRequest{InvocationId: key.GetInvocationId(), ActorId: key.GetActorId()}
	for page, err := range reviewer.Invocations(cmd.Context(), query, 20) {
		if err != nil || len(page) < 2 {
			return
		}
		table := newColumns(cmd.ErrOrStderr())
		for _, call := range page {
			v := invocationView(call)
			table.row(fmt.Sprintf("--actor %s --surface %s", shellWord(v.ActorID), v.Surface), v.Capability, v.State, v.CreatedAt)
		}
		table.Flush()
	}
}
