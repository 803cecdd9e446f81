package main

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/connect-agent/connect-agent/internal/loadtest"
)

// step does the nth thing of the mix. Each has a new actor, so that whatever is kept for an actor shows.
func step(ctx context.Context, server *loadtest.Server, n int) error {
	surface := []loadtest.Surface{loadtest.MCP, loadtest.Gateway}[n%2]
	token := fmt.Sprint("agent", n)
	expect := func(r loadtest.Request, text string) error { return server.Expect(ctx, r.As(token), text) }
	switch n / 2 % 25 {
	case 0, 1, 2:
		return expect(surface.Transfer(100), "balance_cents")
	case 3:
		return approve(ctx, server, surface.Transfer(60_000).As(token))
	case 4:
		return expect(surface.Transfer(900_000), "POLICY_DENIED")
	case 5:
		return expect(surface.Transfer(0), "INPUT_INVALID")
	case 6:
		return server.Expect(ctx, surface(fmt.Sprint("unknown", n), "{}").As(token), "CAPABILITY_NOT_FOUND", "Unknown tool")
	case 7:
		return server.Expect(ctx, surface.Read("a1").As("nobody"), "401 ")
	case 8:
		return server.Expect(ctx, loadtest.SignIn("nobody"), "401 ")
	case 9:
		return expect(surface.Read("failing"), "EXECUTION_FAILED")
	case 10:
		return expect(surface.Read(strings.Repeat("a", 100_000)), "balance_cents")
	case 11:
		return expect(surface("bank_list_accounts", `{"count":50}`), "messages")
	case 12:
		return expect(loadtest.Request{Path: "/mcp", Body: []byte(`{"jsonrpc":"2.0","id":1,"method":"tools/list"}`)}, "bank_transfer")
	case 13: // The SDK answers this one.
		return expect(loadtest.Request{Path: "/mcp", Body: []byte(`{"jsonrpc":"2.0","id":1,"method":"ping"}`)}, `"result"`)
	case 14:
		return abandon(ctx, server, surface.Read("slow").As(token))
	}
	return expect(surface.Read("a1"), "balance_cents")
}

var approvalID = regexp.MustCompile(`/approvals/([\w-]+)`)

// approve makes a call that needs approval, has it approved, and makes it again.
func approve(ctx context.Context, server *loadtest.Server, call loadtest.Request) error {
	reply, err := server.Send(ctx, call)
	id := approvalID.FindStringSubmatch(reply)
	if err != nil || id == nil {
		return errors.Join(err, fmt.Errorf("no approval in %q", reply))
	}
	if err := server.Expect(ctx, loadtest.Approvals("DecideApproval", `{"approval_id":"`+id[1]+`","approve":true}`), "200 "); err != nil {
		return err
	}
	return server.Expect(ctx, call, "balance_cents")
}

func abandon(ctx context.Context, server *loadtest.Server, call loadtest.Request) error {
	ctx, cancel := context.WithTimeout(ctx, 50*time.Millisecond)
	defer cancel()
	if reply, err := server.Send(ctx, call); !errors.Is(err, context.DeadlineExceeded) {
		return errors.Join(err, fmt.Errorf("a call that was to be abandoned ended with %q", reply))
	}
	return nil
}
