// Package demo is what the tool-loop examples share: a small governed bank, a
// manager, and a scripted model for when there is no API key.
package demo

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"connectrpc.com/connect/v2"

	"github.com/connect-agent/connect-agent/contrib/internal/scripted"
	"github.com/connect-agent/connect-agent/contrib/internal/toolloop"
	"github.com/connect-agent/connect-agent/internal/testpb/bankv1"
	"github.com/connect-agent/connect-agent/internal/testpb/bankv1/bankv1agent"
	"github.com/connect-agent/connect-agent/internal/testpb/bankv1/bankv1connect"
	"github.com/connect-agent/connect-agent/runtime/agent"
	"github.com/connect-agent/connect-agent/runtime/agentconnect"
	"github.com/connect-agent/connect-agent/runtime/agentsql"
)

// Prompt asks for a transfer that needs a manager's approval.
const Prompt = "Refund $649 to account a2 for its broken laptop."

// MaxTurns ends a model that never stops calling tools.
const MaxTurns = 10

// The ways in which a loop gives up.
var (
	ErrPaused  = errors.New("a call is still pending")
	ErrTooLong = errors.New("the model took too many turns")
)

// Demo is one conversation with the bank.
type Demo struct {
	// Caller is the user's access to the bank.
	Caller agent.Caller
	RunID  string
	// Key is the provider's API key. BaseURL is empty, unless the model is scripted.
	Key, BaseURL string

	rt *agent.Runtime
}

// Main runs a loop, with the provider's key from the environment variable.
func Main(variable string, loop func(context.Context, *Demo) (string, error)) {
	if err := run(context.Background(), variable, loop); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, variable string, loop func(context.Context, *Demo) (string, error)) error {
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
	bankv1connect.RegisterBankServiceHandler(server, bank{})
	rt, err := agent.New(agent.Config{Services: []agent.Service{bankv1agent.BankService}, Backend: agentconnect.Server(server), Store: store})
	if err != nil {
		return err
	}
	d := &Demo{Caller: rt.As(agent.Actor{ID: "alice", Tenant: "acme"}), RunID: rand.Text(), Key: os.Getenv(variable), rt: rt}
	if d.Key == "" {
		fmt.Printf("The model is scripted. Set %s to use a real one.\n", variable)
		provider := scripted.Serve(script)
		defer provider.Close()
		d.Key, d.BaseURL = "scripted", provider.URL
	}
	fmt.Println("user:", Prompt)
	answer, err := loop(ctx, d)
	if err == nil {
		fmt.Println("model:", answer)
	}
	return errors.Join(err, rt.Close(ctx))
}

// Approve plays the manager, who in an application would decide in the console.
func (d *Demo) Approve(ctx context.Context, calls []toolloop.Call) {
	manager := d.rt.Review(agent.Approver{ID: "manager", Tenant: "acme", Approves: []string{"manager"}})
	for _, call := range calls {
		if approval := call.Result.Approval; approval != nil {
			fmt.Printf("manager: approves %q\n", approval.Reasons)
			if _, err := manager.Decide(ctx, approval.ID, true, ""); err != nil {
				fmt.Println("manager:", err)
			}
		}
	}
}

func script(r scripted.Request) scripted.Reply {
	if len(r.Results) > 0 {
		return scripted.Reply{Text: "The bank answered " + r.Results[0].Text}
	}
	return scripted.Reply{Calls: []scripted.Call{{ID: "call_1", Name: "bank_transfer", Arguments: `{"to":"a2","amount_cents":64900}`}}}
}

type bank struct {
	bankv1connect.UnimplementedBankServiceHandler
}

func (bank) Transfer(_ context.Context, r *bankv1.TransferRequest) (*bankv1.Account, error) {
	fmt.Printf("bank: sends %d cents to %q\n", r.GetAmountCents(), r.GetTo())
	return &bankv1.Account{AccountId: r.GetTo(), BalanceCents: r.GetAmountCents()}, nil
}
