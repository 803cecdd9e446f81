// Package shop stands for your application in the examples: a Connect service
// behind a runtime, and a manager who approves its refunds.
package shop

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"connectrpc.com/connect/v2"

	"github.com/connect-agent/connect-agent/contrib/examples/gen/refundsv1"
	"github.com/connect-agent/connect-agent/contrib/examples/gen/refundsv1/refundsv1agent"
	"github.com/connect-agent/connect-agent/contrib/examples/gen/refundsv1/refundsv1connect"
	"github.com/connect-agent/connect-agent/runtime/agent"
	"github.com/connect-agent/connect-agent/runtime/agentconnect"
	"github.com/connect-agent/connect-agent/runtime/agentsql"
)

// Alice is the user for whom the model acts.
var Alice = agent.Actor{ID: "alice", Tenant: "acme"}

// Run calls use with the shop's runtime, whose journal is thrown away afterwards.
func Run(ctx context.Context, use func(context.Context, *agent.Runtime) error) error {
	folder, err := os.MkdirTemp("", "connect-agent-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(folder)
	store, err := agentsql.Open(ctx, filepath.Join(folder, "journal.db"))
	if err != nil {
		return err
	}
	defer store.Close()
	server := connect.NewServer()
	refundsv1connect.RegisterRefundServiceHandler(server, refunds{})
	rt, err := agent.New(agent.Config{
		Services: []agent.Service{refundsv1agent.RefundService},
		Backend:  agentconnect.Server(server),
		Store:    store,
	})
	if err != nil {
		return err
	}
	return errors.Join(use(ctx, rt), rt.Close(ctx))
}

// Approve plays the manager, who in an application would follow the approval's URL
// to the console. It passes over a result that awaits no approval.
func Approve(ctx context.Context, rt *agent.Runtime, result agent.Result) {
	if result.Approval == nil {
		return
	}
	fmt.Printf("manager: approves %q\n", result.Approval.Reasons)
	manager := rt.Review(agent.Approver{ID: "manager", Tenant: Alice.Tenant, Approves: []string{"manager"}})
	if _, err := manager.Decide(ctx, result.Approval.ID, true, ""); err != nil {
		fmt.Println("manager:", err)
	}
}

type refunds struct{}

func (refunds) Refund(_ context.Context, r *refundsv1.RefundRequest) (*refundsv1.RefundResponse, error) {
	fmt.Printf("shop: refunds %d cents of order %q\n", r.GetAmountCents(), r.GetOrderId())
	return &refundsv1.RefundResponse{RefundedCents: r.GetAmountCents()}, nil
}
