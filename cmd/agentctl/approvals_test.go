package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/connect-agent/connect-agent/internal/fixture"
	"github.com/connect-agent/connect-agent/internal/testpb/bankv1"
	"github.com/connect-agent/connect-agent/runtime/agent"
)

func TestAnApproverSeesTheExactInputAsText(t *testing.T) {
	const memo = "\x1b[2J\u009b\u202egnp\r\nState: approved"
	bank := fixture.New(t)
	alice, manager := serveBank(t, bank)
	arguments, _ := json.Marshal(map[string]any{"to": "a2", "amount_cents": 64900, "memo": memo})
	alice.do("call", "bank.transfer", string(arguments)).expect(t, 3)
	id := manager.awaited()

	alice.do("approvals", "approve", id).expect(t, exitRefused, "UNAUTHENTICATED", "AGENTCTL_TOKEN")
	for _, args := range [][]string{
		{"approvals", "list"}, {"approvals", "list", "--json"}, {"approvals", "show", id},
		{"approvals", "approve", id, "--comment", "fine \u202e"}, {"approvals", "show", id, "--json"},
	} {
		out := manager.do(args...).expect(t, 0, id, "64900", "acme", "Transfer above $500").stdout
		if strings.ContainsAny(out, "\x1b\u009b\u202e\r") || strings.Contains(out, "\nState: approved") {
			t.Errorf("%v printed %+q", args, out)
		}
	}
	type shown struct{ Input struct{ Memo string } }
	if got := decoded[shown](t, manager.do("approvals", "show", id, "--json")); got.Input.Memo != memo {
		t.Errorf("the memo is %+q", got.Input.Memo)
	}
	if out := alice.do("call", "--resume", id).expect(t, 0).stdout; strings.ContainsAny(out, "\x1b\u009b\u202e\r") {
		t.Errorf("the result is %+q", out)
	}
	manager.do("approvals", "reject", id).expect(t, exitRefused, "no longer awaits")
	manager.do("approvals", "list", "--json").expect(t, 0, "[]")
	manager.do("approvals", "list", "--state", "aproved").expect(t, exitRefused, "not a state")
	manager.url += "/mcp"
	manager.do("approvals", "list").expect(t, exitTrouble, "base URL")
}

func TestListsHaveEveryPage(t *testing.T) {
	const calls = 520
	bank := fixture.New(t)
	_, manager := serveBank(t, bank)
	var group errgroup.Group
	group.SetLimit(32)
	for i := range calls {
		group.Go(func() error {
			call := agent.Call{ID: strconv.Itoa(i), Capability: "bank.transfer", Arguments: []byte(largeTransfer)}
			if result := bank.Runtime.As(agent.Actor{ID: call.ID, Tenant: "acme"}).Invoke(t.Context(), agent.SurfaceCLI, call); result.Approval == nil {
				return fmt.Errorf("%s", result.JSON())
			}
			return nil
		})
	}
	noError(t, group.Wait())
	for line, want := range map[string]int{
		"approvals list": calls, "invocations list": calls, "audit": calls, "audit --since 1h --capability bank.transfer": calls,
		"audit --limit 510": 510, "audit --invocation 7": 1, "audit --until 1h": 0, "invocations list --actor 7": 1,
	} {
		ids := map[string]bool{}
		list := decoded[[]struct{ ID string }](t, manager.do(strings.Fields(line+" --json")...))
		for _, item := range list {
			ids[item.ID] = true
		}
		if len(list) != want || len(ids) != want {
			t.Errorf("%s has %d items with %d ids, want %d", line, len(list), len(ids), want)
		}
	}
	if lines := strings.Count(manager.do("audit").stdout, "\n"); lines != calls+1 {
		t.Errorf("the table has %d lines", lines)
	}
}

func TestAnOperatorResolvesByTheIDThatTheModelGot(t *testing.T) {
	bank := fixture.New(t)
	alice, manager := serveBank(t, bank)
	bob := user{t, alice.url, fixture.Bob.ID}
	bank.OnCall(func(context.Context, *bankv1.Account) error { return errors.New("the line dropped") })
	transfer := []string{"call", "bank.transfer", smallTransfer, "--id", "run-1"}
	alice.do(transfer...).expect(t, 4)
	manager.do("invocations", "list", "--state", "unknown").expect(t, 0, "run-1", "alice")
	manager.do("invocations", "show", "run-1").expect(t, 0, "unknown", `"to": "a2"`)
	manager.do("invocations", "resolve", "run-1").expect(t, exitTrouble, "--outcome")

	bob.do(transfer...).expect(t, 4)
	resolve := []string{"invocations", "resolve", "run-1", "--comment", "asked the partner", "--outcome"}
	manager.do(append(resolve, "failed")...).expect(t, exitRefused, "--actor alice --surface cli", "--actor bob --surface cli")
	manager.do(append(resolve, "failed", "--actor", "bob")...).expect(t, 0, "asked the partner")
	manager.do(append(resolve, "completed", "--actor", "alice", "--surface", "cli")...).expect(t, 0)
	bob.do(transfer...).expect(t, 1, "had no effect")
	alice.do(transfer...).expect(t, 6, "had its effect")
	manager.do("audit", "--invocation", "run-1", "--actor", "alice").expect(t, 0, "running", "unknown", "completed", "manager")
}

func TestSuggestedFlagsCanBePasted(t *testing.T) {
	bank := fixture.New(t)
	alice, manager := serveBank(t, bank)
	bank.OnCall(func(context.Context, *bankv1.Account) error { return errors.New("the line dropped") })
	alice.do("call", "bank.transfer", smallTransfer, "--id", "run 1").expect(t, 4, "--id 'run 1'")
	actor := agent.Actor{ID: "auth0|o'neil", Tenant: "acme"}
	bank.Runtime.As(actor).Invoke(t.Context(), agent.SurfaceCLI, agent.Call{ID: "run 1", Capability: "bank.transfer", Arguments: []byte(largeTransfer)})
	manager.do("invocations", "show", "run 1").expect(t, exitRefused, `--actor 'auth0|o'\''neil' --surface cli`)
}

func TestADecisionInDoubtIsNoRefusal(t *testing.T) {
	bank := fixture.New(t)
	_, manager := serveBank(t, bank)
	pending := bank.Call(fixture.Alice, agent.SurfaceCLI, "bank.transfer", largeTransfer)
	bank.StoreDown.Store(true)
	manager.do("approvals", "approve", pending.Approval.ID).expect(t, exitTrouble, "UNAVAILABLE")
}
