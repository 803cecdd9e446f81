package integration

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"connectrpc.com/connect/v2"

	"github.com/connect-agent/connect-agent/contrib/internal/scripted"
	"github.com/connect-agent/connect-agent/contrib/internal/toolloop"
	"github.com/connect-agent/connect-agent/internal/fixture"
	"github.com/connect-agent/connect-agent/internal/invariants"
	"github.com/connect-agent/connect-agent/internal/testpb/bankv1"
	"github.com/connect-agent/connect-agent/runtime/agent"
)

var callers = map[string]func(testing.TB, *fixture.Bank, agent.Actor) agent.Caller{
	"local": func(_ testing.TB, bank *fixture.Bank, actor agent.Actor) agent.Caller { return bank.Runtime.As(actor) },
	"gateway": func(tb testing.TB, bank *fixture.Bank, actor agent.Actor) agent.Caller {
		return dial(tb, serveGateway(tb, bank, agent.SurfaceTools), actor)
	},
}

func TestLoopInvariants(t *testing.T) {
	for provider := range providers {
		for place, caller := range callers {
			t.Run(provider+"/"+place, func(t *testing.T) {
				t.Parallel()
				invariants.Run(t, agent.SurfaceTools, func(t *testing.T, bank *fixture.Bank, actor agent.Actor) invariants.Client {
					return loopClient{t, provider, caller(t, bank, actor)}
				})
			})
		}
	}
}

// eachLoop runs a test on every API, on a local runtime and through a gateway.
func eachLoop(t *testing.T, test func(*testing.T, *fixture.Bank, *chat)) {
	t.Parallel()
	for provider := range providers {
		for place, caller := range callers {
			t.Run(provider+"/"+place, func(t *testing.T) {
				t.Parallel()
				bank := fixture.New(t)
				test(t, bank, newChat(t, provider, toolloop.Config{Caller: caller(t, bank, fixture.Alice)}))
			})
		}
	}
}

func refund(cents any) string {
	return fmt.Sprintf(`{"to":"a2","amount_cents":%v,"memo":"refund"}`, cents)
}

func refundCall(id string, cents any) scripted.Call {
	return scripted.Call{ID: id, Name: "bank_transfer", Arguments: refund(cents)}
}

var readCall = scripted.Call{ID: "read", Name: "bank_get_account", Arguments: `{"account_id":"a1"}`}

// want compares each reply's code, or its status if it has none.
func want(t *testing.T, replies []invariants.Reply, expected ...any) {
	t.Helper()
	var got []any
	for _, r := range replies {
		if got = append(got, r.Status); r.Code != "" {
			got[len(got)-1] = r.Code
		}
	}
	if !slices.Equal(got, expected) {
		t.Fatalf("got %v, want %v: %+v", got, expected, replies)
	}
}

func wantRuns(t *testing.T, bank *fixture.Bank, n int) {
	t.Helper()
	if runs := bank.Runs(); len(runs) != n {
		t.Fatalf("handlers ran %d times, want %d: %v", len(runs), n, runs)
	}
}

func wantPaused(t *testing.T, turn turn, paused bool) {
	t.Helper()
	if turn.Paused() != paused {
		t.Fatalf("Paused is %t: %+v", !paused, turn)
	}
}

// entered waits for a call to enter a state, and returns the first record of that.
func entered(t *testing.T, bank *fixture.Bank, state agent.State) (record agent.AuditRecord) {
	t.Helper()
	eventually(t, "a call that is "+string(state), func() bool {
		for _, record = range bank.Audit() {
			if record.Event == agent.Event(state) {
				return true
			}
		}
		return false
	})
	return record
}

func eventually(t *testing.T, what string, happened func() bool) {
	t.Helper()
	for deadline := time.Now().Add(2 * time.Minute); !happened(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

const completed = agent.StatusCompleted

func TestRefundWithApproval(t *testing.T) {
	eachLoop(t, func(t *testing.T, bank *fixture.Bank, c *chat) {
		c.config.Strict = true
		c.tools()
		turn := c.call(readCall, refundCall("refund", 64900))
		wantPaused(t, turn, true)
		turn.Resume(t.Context(), 0)
		wantPaused(t, turn, true)

		id := entered(t, bank, agent.StateAwaiting).ApprovalID
		time.AfterFunc(50*time.Millisecond, func() { bank.Decide(id, true) })
		turn.Resume(t.Context(), time.Minute)
		wantPaused(t, turn, false)
		want(t, c.results(), completed, completed)
		wantRuns(t, bank, 2)
		if got := entered(t, bank, agent.StateCompleted).CorrelationID; got != c.config.RunID {
			t.Errorf("the correlation id is %q", got)
		}
	})
}

func TestRejectionEndsThePause(t *testing.T) {
	eachLoop(t, func(t *testing.T, bank *fixture.Bank, c *chat) {
		turn := c.call(refundCall("refund", 64900))
		bank.Decide(entered(t, bank, agent.StateAwaiting).ApprovalID, false)
		turn.Resume(t.Context(), time.Minute)
		want(t, c.results(), agent.CodeApprovalRejected)
		wantRuns(t, bank, 0)
	})
}

func TestReplayAfterARestart(t *testing.T) {
	eachLoop(t, func(t *testing.T, bank *fixture.Bank, c *chat) {
		c.call(refundCall("small", 100), refundCall("large", 64900))
		bank.Decide(entered(t, bank, agent.StateAwaiting).ApprovalID, true)
		c.config.Caller = bank.Replica().Runtime.As(fixture.Alice)
		for range 2 {
			wantPaused(t, c.run(t.Context()), false)
		}
		want(t, c.results(), completed, completed)
		wantRuns(t, bank, 2)
	})
}

func TestIDsThatAreMissingOrRepeat(t *testing.T) {
	eachLoop(t, func(t *testing.T, bank *fixture.Bank, c *chat) {
		for _, id := range []string{"", "", "call_0", "call_0"} {
			c.call(refundCall(id, 100), refundCall(id, 100))
			c.run(t.Context())
			want(t, c.results(), completed, completed)
		}
		wantRuns(t, bank, 8)
	})
}

func TestUnknownOutcomePausesUntilResolved(t *testing.T) {
	eachLoop(t, func(t *testing.T, bank *fixture.Bank, c *chat) {
		bank.OnCall(func(context.Context, *bankv1.Account) error {
			return connect.NewError(connect.CodeUnavailable, "the line dropped")
		})
		turn := c.call(refundCall("refund", 100))
		bank.OnCall(nil)
		gone, cancel := context.WithCancel(t.Context())
		cancel()
		for _, ctx := range []context.Context{t.Context(), gone} {
			turn.Resume(ctx, 0)
			wantPaused(t, turn, true)
		}
		resolve(t, bank, false)
		turn.Resume(t.Context(), time.Minute)
		wantPaused(t, turn, false)
		want(t, c.results(), agent.CodeExecutionFailed)
		wantRuns(t, bank, 1)
	})
}

// resolve has the operator settle the first unknown outcome.
func resolve(t *testing.T, bank *fixture.Bank, happened bool) {
	t.Helper()
	r := entered(t, bank, agent.StateUnknown)
	key := agent.Key{Tenant: r.Tenant, ActorID: r.ActorID, Surface: r.Surface, InvocationID: r.InvocationID}
	_, err := bank.Runtime.Review(fixture.Manager).Resolve(t.Context(), key, happened, "checked")
	must(t, err)
}

func TestCallsThatGotNoAnswerPause(t *testing.T) {
	eachLoop(t, func(t *testing.T, bank *fixture.Bank, c *chat) {
		c.exchange(scripted.Reply{Calls: []scripted.Call{refundCall("refund", 100)}})
		gone, cancel := context.WithCancel(t.Context())
		cancel()
		wantPaused(t, c.run(gone), true)
		bank.StoreDown.Store(true)
		turn := c.run(t.Context())
		wantPaused(t, turn, true)
		wantRuns(t, bank, 0)
		bank.StoreDown.Store(false)
		turn.Resume(t.Context(), time.Minute)
		want(t, c.results(), completed)
		wantRuns(t, bank, 1)
	})
}

func TestAReplyThatWasCutOffRunsNothing(t *testing.T) {
	eachLoop(t, func(t *testing.T, bank *fixture.Bank, c *chat) {
		c.exchange(scripted.Reply{CutOff: true, Calls: []scripted.Call{refundCall("whole", 100), refundCall("short", 64)}})
		wantPaused(t, c.run(t.Context()), false)
		want(t, c.results(), agent.CodeInputInvalid, agent.CodeInputInvalid)
		wantRuns(t, bank, 0)
	})
}

func TestParallelCallsAreBoundedAndKeepTheirOrder(t *testing.T) {
	eachLoop(t, func(t *testing.T, bank *fixture.Bank, c *chat) {
		c.config.Parallel = 3
		var running, started atomic.Int32
		full := make(chan struct{})
		bank.OnCall(func(ctx context.Context, _ *bankv1.Account) error {
			defer running.Add(-1)
			if running.Add(1) > 3 {
				t.Error("more than 3 calls run at once")
			}
			if started.Add(1) == 3 {
				close(full)
			}
			select {
			case <-full:
			case <-ctx.Done():
			}
			return ctx.Err()
		})
		var calls []scripted.Call
		for i := range 12 {
			calls = append(calls, refundCall(fmt.Sprint("call_", i), i+1))
		}
		c.call(calls...)
		for i, reply := range c.results() {
			if !strings.Contains(string(reply.Output), fmt.Sprintf(`"balance_cents":"%d"`, i+1)) {
				t.Errorf("result %d is %s", i, reply.Text)
			}
		}
		wantRuns(t, bank, 12)
	})
}

func TestLargeIntegersAreNeverRounded(t *testing.T) {
	eachLoop(t, func(t *testing.T, _ *fixture.Bank, c *chat) {
		const odd = "9007199254740993"
		c.config.Own = map[string]toolloop.OwnTool{"count": func(context.Context, toolloop.Call) (any, error) { return 1<<53 + 1, nil }}
		wire := func(cents string) scripted.Call {
			return scripted.Call{ID: "wire", Name: "bank_book", Arguments: refund(cents)}
		}
		c.call(wire(odd), wire(`"`+odd+`"`), scripted.Call{ID: "own", Name: "count", Arguments: "{}"})
		for i, reply := range c.results() {
			if i == 0 && strings.Contains(t.Name(), "gemini") {
				want(t, []invariants.Reply{reply}, agent.CodeInputInvalid)
			} else if !strings.Contains(string(reply.Output), odd) {
				t.Errorf("result %d is %s", i, reply.Text)
			}
		}
	})
}

func TestOwnTools(t *testing.T) {
	eachLoop(t, func(t *testing.T, bank *fixture.Bank, c *chat) {
		var echoes int
		echo := func(_ context.Context, call toolloop.Call) (any, error) { echoes++; return call.Arguments, nil }
		c.config.Own = map[string]toolloop.OwnTool{
			"echo":   echo,
			"broken": func(context.Context, toolloop.Call) (any, error) { return nil, errors.New("db-password") },
		}
		own := func(name string) scripted.Call { return scripted.Call{ID: name, Name: name, Arguments: `{"a":1}`} }
		turn := c.call(own("echo"), refundCall("refund", 64900), own("broken"), own("invented"))
		bank.Decide(entered(t, bank, agent.StateAwaiting).ApprovalID, true)
		turn.Resume(t.Context(), time.Minute)
		replies := c.results()
		want(t, replies, completed, completed, agent.CodeInternal, agent.CodeNotFound)
		if string(replies[0].Output) != `{"a":1}` || strings.Contains(replies[2].Text, "password") || echoes != 1 {
			t.Errorf("after %d echoes: %+v", echoes, replies)
		}
		c.config.Own["bank_transfer"] = echo
		if err := c.sdk.list(t.Context(), c.config); err == nil || !strings.Contains(err.Error(), "bank_transfer") {
			t.Errorf("a clash of names gives %v", err)
		}
	})
}

func TestSearchModeAndScope(t *testing.T) {
	eachLoop(t, func(t *testing.T, bank *fixture.Bank, c *chat) {
		c.config.Search, c.config.Strict, c.config.Scope = true, true, agent.Scope{Tags: []string{"money"}}
		if tools := c.tools(); len(tools) != 4 {
			t.Fatalf("the tools are %v", tools)
		}
		turn := c.call(readCall, scripted.Call{ID: "c", Name: "capabilities_call", Arguments: fmt.Sprintf(`{"name":"bank_transfer","arguments":%q}`, refund(64900))})
		bank.Decide(entered(t, bank, agent.StateAwaiting).ApprovalID, true)
		turn.Resume(t.Context(), time.Minute)
		want(t, c.results(), agent.CodeNotFound, completed)
		wantRuns(t, bank, 1)
	})
}

func TestARunNeedsItsID(t *testing.T) {
	eachLoop(t, func(t *testing.T, bank *fixture.Bank, c *chat) {
		c.exchange(scripted.Reply{Calls: []scripted.Call{refundCall("refund", 100)}})
		c.config.RunID = ""
		if _, err := c.sdk.run(t.Context(), c.config, 0); err == nil {
			t.Error("there is no error")
		}
		wantRuns(t, bank, 0)
	})
}

func TestAnIdempotentCallNeedsNoOperator(t *testing.T) {
	eachLoop(t, func(t *testing.T, bank *fixture.Bank, c *chat) {
		bank.OnCall(func(context.Context, *bankv1.Account) error { return errors.New("the line dropped") })
		turn := c.call(scripted.Call{ID: "memo", Name: "bank_set_memo", Arguments: `{"memo":"m"}`})
		wantPaused(t, turn, true)
		bank.OnCall(nil)
		turn.Resume(t.Context(), time.Hour)
		want(t, c.results(), completed)
	})
}
