package loadtest

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http/httputil"
	"strings"
	"testing"
)

func TestSlowClientsAreCutOff(test *testing.T) {
	t := startNow(test)
	// stall sends a request but for its last bytes, as often as it is told, and reads nothing.
	stall := func(r Request, times, unsent int) {
		text, err := httputil.DumpRequestOut(r.HTTP(t.ctx, t.server), true)
		t.must(err)
		conn, err := net.Dial("tcp", t.server.Address)
		t.must(err)
		t.Cleanup(func() { conn.Close() })
		go conn.Write([]byte(strings.Repeat(string(text[:len(text)-unsent]), times))) //nolint:errcheck // The server may hang up first.
	}
	for _, r := range []Request{MCP("", "{}"), Gateway("", "{}"), Approvals("ListApprovals", "{}"), SignIn("")} {
		for range 20 {
			stall(r, 1, 1)
			stall(r.As("nobody"), 1, 1)
		}
	}
	stall(SignIn("nobody"), 20_000, 0)
	for _, surface := range Surfaces {
		large := surface.Read(strings.Repeat("a", 4e6))
		stall(surface.Read("large").As("agent-deaf"), 20, 0)
		stall(surface.Read("a1").As("nobody"), 60_000, 0) // Replies so small that only the last flush can block.
		for range 5 {
			stall(large.As("agent-slow"), 1, 1)
		}
		t.expect(large, "balance_cents") // One slow actor leaves room for the others.
	}
	t.await("the clients were held", func(s Stats) bool { return s.Goroutines > 160 })
	t.Parallel() // The other tests run while the surfaces' own deadlines pass.
	t.finish(300)
}

func TestAThousandCallers(test *testing.T) {
	t := start(test)
	wait := t.crowd(1000, func(i int) error {
		token := fmt.Sprint("agent", i)
		return errors.Join(
			t.server.Expect(t.ctx, either(i).Read("held").As(token), "balance_cents"),
			t.server.Expect(t.ctx, either(i).Transfer(100).As(token), "balance_cents"),
		)
	})
	t.await("all were in their handlers at once", func(s Stats) bool { return s.Holding == 1000 })
	t.must(t.server.Release(t.ctx))
	wait()
	t.finish(150)
}

func TestManyCallersWithLargeBodies(test *testing.T) {
	t := start(test)
	account := strings.Repeat("a", 2e6)
	requests := []Request{either(0).Read(account), either(1).Read(account)}
	t.crowd(200, func(i int) error {
		return t.server.Expect(t.ctx, requests[i%2].As(fmt.Sprint("agent", i)), "balance_cents", "Limits.InFlightBytes")
	})()
	t.finish(900) // All at once, they would take over 3,000.
}

func TestAbandonedCallsAndStuckHandlersAreBounded(test *testing.T) {
	t := start(test)
	abandon := func(account string, started func(Stats) bool) {
		ctx, cancel := context.WithCancel(t.ctx)
		defer cancel()
		wait := t.crowd(256, func(i int) error {
			if reply, err := t.server.Send(ctx, either(i).Read(account)); !errors.Is(err, context.Canceled) {
				return errors.Join(err, fmt.Errorf("a call that was to be abandoned ended with %q", reply))
			}
			return nil
		})
		t.await("the calls had started", started)
		cancel()
		wait()
	}
	abandon("slow", func(s Stats) bool { return s.Goroutines > 3*256 })
	t.finish(150)

	abandon("held", func(s Stats) bool { return s.Holding == 256 })
	t.await("only the handlers were left", func(s Stats) bool { return s.Goroutines <= t.before.Goroutines+256 })
	for _, surface := range Surfaces {
		t.expect(surface.Read("held"), "Limits.StuckCalls")
		t.expect(surface.Transfer(100), "balance_cents")
	}
	t.must(t.server.Release(t.ctx))
	t.finish(150)
}

func TestAFloodOfRefusalsFillsNothing(test *testing.T) {
	t := start(test)
	refusals := map[string][]Request{
		"401 ":                 {MCP("", "{}").As("nobody"), Gateway("", "{}").As("nobody"), Approvals("ListApprovals", "{}").As("agent"), SignIn("nobody")},
		"Unknown tool":         {MCP("nothing", "{}")},
		"CAPABILITY_NOT_FOUND": {Gateway("nothing", "{}")},
		"POLICY_DENIED":        {either(0).Transfer(900_000), either(1).Transfer(900_000)},
		"FORBIDDEN":            {MCP("bank_set_memo", "{}"), Gateway("bank_set_memo", "{}")}, // Its cause is logged.
	}
	t.crowd(16, func(int) (err error) {
		for range 75 {
			for text, requests := range refusals {
				for _, r := range requests {
					if err := t.server.Expect(t.ctx, r, text); err != nil {
						return err
					}
				}
			}
		}
		return nil
	})()
	// A record for each would take 4 MB, and a line for each cause 0.4 MB.
	if after := t.finish(100); after.Database > 1.5 || after.Log > 0.1 {
		t.Errorf("the database has %.2f MB and the log %.2f MB", after.Database, after.Log)
	}
}
