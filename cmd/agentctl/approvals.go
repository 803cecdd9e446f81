package main

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	agentv1 "github.com/connect-agent/connect-agent/gen/agent/v1"
	"github.com/connect-agent/connect-agent/internal/remote"
)

func newApprovals() *cobra.Command {
	server := &serverFlags{}
	group := newGroup("approvals", "Read and decide the calls that wait for a person",
		newApprovalsList(server), newApprovalsShow(server),
		newDecision(server, "approve ID", "Approve a call, which its agent then resumes", true),
		newDecision(server, "reject ID", "Reject a call", false))
	server.register(group)
	return group
}

// inlineInput is the size of the largest input that fits in a table. None is ever shown in part.
const inlineInput = 400

var approvalListing = listing[*agentv1.Invocation]{
	columns: []string{"ID", "STATE", "CAPABILITY", "RISK", "ACTOR", "EXPIRES", "REASON", "INPUT"},
	row: func(m *agentv1.Invocation) []string {
		v, input := approvalView(m), m.GetInput()
		if len(input) > inlineInput || v.Changed {
			input = fmt.Sprintf("(%d bytes: see agentctl approvals show)", len(input))
		}
		return []string{v.ID, v.State, v.Capability, v.Risk, v.ActorID, v.ExpiresAt, strings.Join(v.Reasons, "; "), input}
	},
	object: func(m *agentv1.Invocation) any { return approvalView(m) },
	empty:  "No approvals.",
}

func newApprovalsList(server *serverFlags) *cobra.Command {
	var (
		query agentv1.ListApprovalsRequest
		limit uint
	)
	cmd := &cobra.Command{
		Use: "list", Short: "List the calls that await approval, the newest first", Args: takes(0, 0),
		RunE: server.reviewing(func(cmd *cobra.Command, reviewer *remote.Reviewer, _ []string) error {
			return approvalListing.print(cmd, server.json, reviewer.Approvals(cmd.Context(), &query, limit))
		}),
	}
	cmd.Flags().StringSliceVar(&query.States, "state", nil, "list calls in these `STATE`s, such as approved,rejected (default: awaiting)")
	cmd.Flags().StringVar(&query.ActorId, "actor", "", "only calls of the actor with this `ID`")
	limitFlag(cmd, &limit)
	return cmd
}

func newApprovalsShow(server *serverFlags) *cobra.Command {
	return &cobra.Command{
		Use: "show ID", Short: "Show a call with the exact input that would run", Args: takes(1, 1),
		RunE: server.reviewing(func(cmd *cobra.Command, reviewer *remote.Reviewer, args []string) error {
			call, err := reviewer.Approval(cmd.Context(), args[0])
			if err != nil {
				return err
			}
			return approvalView(call).print(cmd.OutOrStdout(), server.json)
		}),
	}
}

func newDecision(server *serverFlags, use, short string, approve bool) *cobra.Command {
	var comment string
	cmd := &cobra.Command{
		Use: use, Short: short, Args: takes(1, 1),
		RunE: server.reviewing(func(cmd *cobra.Command, reviewer *remote.Reviewer, args []string) error {
			call, err := reviewer.Decide(cmd.Context(), args[0], approve, comment)
			if err != nil {
				return err
			}
			return approvalView(call).print(cmd.OutOrStdout(), server.json)
		}),
	}
	cmd.Flags().StringVar(&comment, "comment", "", "`TEXT` to keep with the decision")
	return cmd
}
