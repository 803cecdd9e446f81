package agent_test

import (
	"context"
	"fmt"
	"log"
	"log/slog"
	"slices"
	"strings"

	"github.com/connect-agent/connect-agent/internal/fixture"
	"github.com/connect-agent/connect-agent/internal/testpb/bankv1"
	"github.com/connect-agent/connect-agent/internal/testpb/bankv1/bankv1agent"
	"github.com/connect-agent/connect-agent/runtime/agent"
	"github.com/connect-agent/connect-agent/runtime/agentconnect"
)

// readOnlyBank needs no store.
func readOnlyBank(policies ...agent.Policy) *agent.Runtime {
	rt, err := agent.New(agent.Config{
		Services: []agent.Service{bankv1agent.BankService},
		Only:     agent.Scope{IDs: []string{"bank.get_account"}},
		Backend:  agentconnect.Server(new(fixture.Service).Server()),
		Policies: policies,
		Logger:   slog.New(slog.DiscardHandler),
	})
	if err != nil {
		log.Fatal(err)
	}
	return rt
}

func ExamplePolicy() {
	auditorsOnly := agent.Policy{
		Name:  "auditors-only",
		Scope: agent.Scope{Tags: []string{"accounts"}},
		Check: func(_ context.Context, r agent.Request) error {
			if !slices.Contains(r.Actor.Roles, "auditor") {
				return agent.Deny("Only auditors may use account tools.")
			}
			return nil
		},
	}
	ctx, rt := context.Background(), readOnlyBank(auditorsOnly)
	defer rt.Close(ctx)

	call := agent.Call{Capability: "bank.get_account", Arguments: []byte(`{"account_id": "a1"}`)}
	fmt.Printf("%s\n", rt.As(fixture.Alice).Invoke(ctx, agent.SurfaceTools, call).JSON())
	// Output: {"status":"failed","code":"POLICY_DENIED","message":"Only auditors may use account tools.","retryable":false}
}

func ExampleMethod_Gate() {
	abroad := bankv1agent.BankServiceTransfer.Gate("abroad",
		func(_ context.Context, _ agent.Request, transfer *bankv1.TransferRequest) (*agent.Demand, error) {
			if strings.HasPrefix(transfer.GetTo(), "US") {
				return nil, nil
			}
			return &agent.Demand{Type: "compliance", Reason: "Transfer abroad"}, nil
		})
	fmt.Println(abroad.Scope.IDs)
	// Output: [bank.transfer]
}

func ExampleMethod_Call() {
	ctx, rt, actor := context.Background(), readOnlyBank(), fixture.Alice
	defer rt.Close(ctx)

	request := &bankv1.GetAccountRequest{AccountId: "a1"}
	account, result := bankv1agent.BankServiceGetAccount.Call(ctx, rt.As(actor), "", request)
	fmt.Printf("%s %d %q\n", result.Status, account.GetBalanceCents(), account.GetCardNumber())
	// Output: completed 100 ""
}
