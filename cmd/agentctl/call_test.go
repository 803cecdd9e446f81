package main

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/connect-agent/connect-agent/internal/fixture"
	"github.com/connect-agent/connect-agent/internal/invariants"
	"github.com/connect-agent/connect-agent/internal/testpb/bankv1"
	"github.com/connect-agent/connect-agent/runtime/agent"
	"github.com/connect-agent/connect-agent/runtime/agenthttp"
)

const (
	smallTransfer = `{"to":"a2","amount_cents":100}`
	largeTransfer = `{"to":"a2","amount_cents":64900}`
)

// user is someone at a terminal, with a token for a server.
type user struct {
	t          *testing.T
	url, token string
}

func (u user) command(args ...string) *exec.Cmd {
	return program([]string{"AGENTCTL_TOKEN=" + u.token}, append(args, "--url", u.url)...)
}

func (u user) do(args ...string) ran { return launch(u.t, u.command(args...))() }

func (u user) Tools(context.Context) (names []string, err error) {
	for _, c := range decoded[[]capabilityView](u.t, u.do("call", "--json")) {
		names = append(names, c.ToolName)
	}
	return names, nil
}

func (u user) Call(_ context.Context, tool, arguments string) invariants.Reply {
	return invariants.Parse([]byte(u.do("call", tool, arguments).stdout))
}

func (u user) Resume(_ context.Context, approvalID string) invariants.Reply {
	return invariants.Parse([]byte(u.do("call", "--resume", approvalID).stdout))
}

// awaited returns the id of the one call that awaits approval, once there is one.
func (u user) awaited() (id string) {
	u.t.Helper()
	eventually(u.t, "a call awaits approval", func() bool {
		for _, call := range decoded[[]callView](u.t, u.do("approvals", "list", "--json")) {
			id = call.ID
		}
		return id != ""
	})
	return id
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for end := time.Now().Add(time.Minute); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(end) {
			t.Fatal("it never happened that " + what)
		}
	}
}

func serveBank(t *testing.T, bank *fixture.Bank) (alice, manager user) {
	t.Helper()
	mux := http.NewServeMux()
	noError(t, agenthttp.Mount(mux, bank.Runtime, agenthttp.Config{
		Authenticate: fixture.Authenticate, Approvers: fixture.Approvers, Gateways: []agent.Surface{agent.SurfaceCLI},
	}))
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	return user{t, server.URL, fixture.Alice.ID}, user{t, server.URL, fixture.Manager.ID}
}

func TestCallKeepsTheInvariants(t *testing.T) {
	invariants.Run(t, agent.SurfaceCLI, func(t *testing.T, bank *fixture.Bank, actor agent.Actor) invariants.Client {
		client, _ := serveBank(t, bank)
		client.token = actor.ID
		return client
	})
}

func TestCallListsAndExplains(t *testing.T) {
	alice, manager := serveBank(t, fixture.New(t))
	alice.do("call").expect(t, 0, "bank.transfer", "may be needed", "Send money to another account.")
	help := alice.do("call", "bank.transfer", "--help").expect(t, 0, "amount_cents", "The account that receives the money.", "minLength: 1")
	if strings.Contains(help.stdout, "tenant") {
		t.Errorf("the help has a field that the runtime fills:\n%s", help.stdout)
	}
	alice.do("call", "bank.inspect", "--help").expect(t, exitRefused, "CAPABILITY_NOT_FOUND")
	alice.do("call", "--help").expect(t, 0, "Exit codes")
	manager.do("call").expect(t, exitRefused, "UNAUTHENTICATED")
}

func TestEachStatusHasItsExitCode(t *testing.T) {
	bank := fixture.New(t)
	alice, manager := serveBank(t, bank)
	alice.do("call", "bank.transfer", `{"to":"a2","amount_cents":9007199254740993}`).expect(t, 1, "POLICY_DENIED")
	alice.do("call", "bank.transfer", largeTransfer).expect(t, 3, "--resume "+manager.awaited())

	piped := alice.command("call", "bank.transfer", "-", "--id", "once")
	piped.Stdin = strings.NewReader("\uFEFF" + smallTransfer + "\r\n")
	launch(t, piped)().expect(t, 0, `"balance_cents"`)
	alice.do("call", "bank.transfer", smallTransfer, "--id", "once").expect(t, 0)
	alice.do("call", "bank.transfer", "-").expect(t, exitTrouble, "empty")
	if runs := len(bank.Runs()); runs != 1 {
		t.Errorf("the handler ran %d times", runs)
	}

	bank.OnCall(func(_ context.Context, a *bankv1.Account) error { a.AccountId = strings.Repeat("x", 65); return nil })
	alice.do("call", "bank.transfer", smallTransfer).expect(t, 6, `"executed": true`)
	bank.OnCall(func(context.Context, *bankv1.Account) error { return errors.New("the line dropped") })
	unknown := alice.do("call", "bank.transfer", smallTransfer)
	id := bank.Runs()[2].Execution.InvocationID
	unknown.expect(t, 4, `"invocation_id": "`+id, "--id "+id)
}

func TestWaitRunsAnApprovedCallAndNoOther(t *testing.T) {
	bank := fixture.New(t)
	alice, manager := serveBank(t, bank)
	wait := launch(t, alice.command("call", "--wait", "bank.transfer", largeTransfer))
	manager.do("approvals", "reject", manager.awaited()).expect(t, 0, "rejected")
	wait().expect(t, 1, "APPROVAL_REJECTED")

	alice.do("call", "bank.transfer", largeTransfer).expect(t, 3)
	id := manager.awaited()
	wait = launch(t, alice.command("call", "--wait", "--resume", id))
	manager.do("approvals", "approve", id).expect(t, 0, "approved")
	wait().expect(t, 0, "64900")
	if runs := len(bank.Runs()); runs != 1 {
		t.Errorf("the handler ran %d times", runs)
	}
}

func TestAnInterruptedCallShowsItsID(t *testing.T) {
	bank := fixture.New(t)
	alice, _ := serveBank(t, bank)
	bank.OnCall(func(context.Context, *bankv1.Account) error { <-t.Context().Done(); return nil })
	cmd := alice.command("call", "bank.transfer", smallTransfer)
	wait := launch(t, cmd)
	eventually(t, "the handler starts", func() bool { return len(bank.Runs()) == 1 })
	noError(t, cmd.Process.Signal(os.Interrupt))
	wait().expect(t, 4, "--id "+bank.Runs()[0].Execution.InvocationID)
}
