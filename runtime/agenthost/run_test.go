package agenthost_test

import (
	"context"
	"errors"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"connectrpc.com/connect/v2"

	agentv1 "github.com/connect-agent/connect-agent/gen/agent/v1"
	"github.com/connect-agent/connect-agent/gen/agent/v1/agentv1connect"
	"github.com/connect-agent/connect-agent/internal/fixture"
	"github.com/connect-agent/connect-agent/internal/hosttest"
	"github.com/connect-agent/connect-agent/internal/testpb/bankv1"
	"github.com/connect-agent/connect-agent/runtime/agent"
	"github.com/connect-agent/connect-agent/runtime/agenthost"
)

// tapped is a backend whose Invoke passes through a function.
type tapped struct {
	agent.Caller
	invoke func(call agent.Call, send func() agent.Result) agent.Result
}

func (t tapped) Invoke(ctx context.Context, surface agent.Surface, call agent.Call) agent.Result {
	return t.invoke(call, func() agent.Result { return t.Caller.Invoke(ctx, surface, call) })
}

func (w *world) tap(bank *fixture.Bank, invoke func(agent.Call, func() agent.Result) agent.Result) {
	w.use(func(actor agent.Actor) agent.Caller { return tapped{bank.Runtime.As(actor), invoke} })
}

// lost is what the gateway's client says when no answer comes.
var lost = agent.Result{Status: agent.StatusOutcomeUnknown}

func TestTheStepAndItsInvocationAreSavedBeforeAnythingIsSent(t *testing.T) {
	onBoth(t, func(w *world) {
		bank := w.bank()
		ids := map[string]bool{}
		w.tap(bank, func(call agent.Call, send func() agent.Result) agent.Result {
			var turn, step string
			err := w.store.DB().QueryRowContext(w.Context(), "SELECT turn, body FROM agent_host_threads, agent_host_messages WHERE position = 1").Scan(&turn, &step)
			if err != nil || !strings.Contains(turn, call.ID) || !strings.Contains(turn, call.CorrelationID) || !strings.Contains(step, "bank_transfer") {
				w.Errorf("before %s was sent, the database had %s and %s: %v", call.ID, turn, step, err)
			}
			ids[call.ID] = true
			return send()
		})
		// Some providers give every call the same id.
		same := hosttest.Step{{ID: "call_0", Name: small[0].Name, Arguments: small[0].Arguments}}
		w.host().Ask(w, "t", script(batch(same, same), same)).Want(w, "", "completed", "completed", "completed")
		if w.wantRuns(bank, 3); len(ids) != 3 {
			w.Errorf("the invocations were %v", ids)
		}
	})
}

func TestAToolCallRunsOnceAndOnlyAsItWasSaved(t *testing.T) {
	w := onSQLite(t)
	bank := w.bank()
	w.host(withLoop(func(ctx context.Context, run *agenthost.Run) error {
		_, listed := run.Tools(ctx)
		step, err := run.Step(ctx, agenthost.Message{ToolCalls: batch(small, small)})
		if err != nil || listed != nil {
			return errors.Join(err, listed)
		}
		call, changed := step.ToolCalls[0], step.ToolCalls[0]
		changed.Arguments = large[0].Arguments
		var answers []string
		for _, c := range []agenthost.ToolCall{changed, call, call, changed} {
			answer, _ := run.Call(ctx, c)
			answers = append(answers, answer)
		}
		if !strings.Contains(answers[0], "INVOCATION_CONFLICT") || answers[3] != answers[0] || answers[2] != answers[1] {
			t.Errorf("the answers are %q", answers)
		}
		if _, err := run.Call(ctx, agenthost.ToolCall{ID: "unsaved", Name: call.Name, Arguments: call.Arguments}); err == nil {
			t.Error("a call that no step has was answered")
		}
		return nil
	})).Ask(t, "t", hosttest.Turn("Go")).Want(t, "", "completed", "cancelled CANCELLED")
	w.wantRuns(bank, 1)
}

func TestASuspendedRunResumesOnAnyHostWithFreshCredentials(t *testing.T) {
	onBoth(t, func(w *world) {
		bank := w.bank()
		first := w.host()
		waiting := first.Ask(w, "t", script(batch(large, read), read)).Want(w, "", "completed")
		interrupt := waiting.Suspended(w, "approval-required")
		if interrupt.Message != "Transfer above $500" || !strings.HasSuffix(interrupt.Metadata.URL, interrupt.Metadata.ApprovalID) {
			w.Errorf("the interrupt is %+v", interrupt)
		}
		// The client says "approved", and that decides nothing.
		if again := first.Ask(w, "t", hosttest.Resume(waiting.Interrupts, "resolved")).Suspended(w, "approval-required"); again != interrupt {
			w.Errorf("the interrupt became %+v", again)
		}
		if err := first.Close(w.Context()); err != nil {
			w.Fatal(err)
		}
		w.wantRuns(bank, 1)

		bank.Decide(interrupt.Metadata.ApprovalID, true)
		w.use(func(actor agent.Actor) agent.Caller {
			actor.Roles = []string{"fresh"}
			return bank.Runtime.As(actor)
		})
		w.host().Await(w, "t").Want(w, "", "completed", "completed", "completed")
		w.wantRuns(bank, 3)
		w.wantLoops(2)
		if roles := bank.Runs()[1].Execution.Actor.Roles; !slices.Contains(roles, "fresh") {
			w.Errorf("the approved call ran with the roles %v", roles)
		}
	})
}

func TestTheHostStoresNoCredentials(t *testing.T) {
	w := onSQLite(t)
	w.bank()
	h := w.host(func(c *agenthost.Config) {
		c.Authenticate = func(r *http.Request) (agent.Actor, error) {
			return agent.Actor{ID: "alice", Tenant: "acme", Credentials: r.Header, Attributes: map[string]string{"key": "top-secret"}}, nil
		}
	})
	h.as("top-secret").Ask(t, "t", script(large)).Suspended(t, "approval-required")
	var all string
	err := w.store.DB().QueryRowContext(t.Context(), "SELECT group_concat(turn || body) FROM agent_host_threads, agent_host_messages").Scan(&all)
	if err != nil || !strings.Contains(all, "alice") || strings.Contains(all, "top-secret") {
		t.Errorf("the database has %s: %v", all, err)
	}
}

// lateWaker lets a backend wake a host that starts after it.
type lateWaker struct {
	atomic.Pointer[agent.AuditSink]
}

func (l *lateWaker) WriteAudit(ctx context.Context, records []agent.AuditRecord) error {
	return (*l.Load()).WriteAudit(ctx, records)
}

func TestADecisionWakesTheRun(t *testing.T) {
	for result, approve := range map[string]bool{"completed": true, "failed APPROVAL_REJECTED": false} {
		t.Run(result, func(t *testing.T) {
			w := onSQLite(t)
			h, waker := w.host(unprompted), new(lateWaker)
			waker.Store(new(agenthost.Waker(agentv1connect.NewWakeServiceClient(h.as("").Connect()))))
			bank := w.bank(func(c *agent.Config) { c.Audit = append(c.Audit, waker) })
			approval := h.Ask(t, "t", script(large)).Suspended(t, "approval-required").Metadata.ApprovalID
			bank.Decide(approval, approve)
			h.Await(t, "t").Want(t, "", result)
		})
	}
}

func TestHostsThatAreWokenTogetherContinueARunOnce(t *testing.T) {
	onBoth(t, func(w *world) {
		bank := w.bank()
		hosts := []host{w.host(), w.host(), w.host()}
		const rounds = 5
		var results []string
		for range rounds {
			waiting := hosts[0].Ask(w, "t", script(large))
			approval := waiting.Suspended(w, "approval-required").Metadata.ApprovalID
			trail := bank.Audit()
			bank.Decide(approval, true)
			var all sync.WaitGroup
			for _, h := range hosts {
				all.Go(func() { _ = h.Wake(w.Context(), trail[len(trail)-1].CorrelationID) })
				all.Go(func() { _, _ = h.Chat(w.Context(), "t", hosttest.Resume(waiting.Interrupts, "resolved")) })
			}
			all.Wait()
			results = append(results, "completed")
			hosts[1].Await(w, "t").Want(w, "", results...)
		}
		w.wantRuns(bank, rounds)
		w.wantLoops(2 * rounds)
	})
}

func TestAReplacedOwnerCanDoNothingMore(t *testing.T) {
	onBoth(t, func(w *world) {
		bank := w.bank()
		stalled, goOn, late := make(chan struct{}), make(chan struct{}), make(chan error)
		slow := w.host(unprompted, withLoop(func(ctx context.Context, run *agenthost.Run) error {
			_, _ = run.Tools(ctx)
			step, _ := run.Step(ctx, agenthost.Message{ToolCalls: small})
			close(stalled)
			<-goOn
			_, err := run.Call(ctx, step.ToolCalls[0])
			late <- err
			return err
		}))
		w.begin(slow.User, "t", hosttest.Turn("Go"))
		receive(w.T, stalled)
		w.exec("UPDATE agent_host_threads SET due = 0")
		other := w.host()
		other.Await(w, "t").Want(w, "INTERRUPTED", "cancelled CANCELLED")
		close(goOn)
		if receive(w.T, late) == nil {
			w.Error("the old owner's call was taken")
		}
		w.wantRuns(bank, 0)
		other.Ask(w, "t", script(read)).Want(w, "", "cancelled CANCELLED", "completed")
	})
}

func TestALiveOwnerKeepsItsLease(t *testing.T) {
	t.Parallel()
	w := onSQLite(t)
	w.bank()
	dues := func() (due int64) {
		_ = w.store.DB().QueryRowContext(t.Context(), "SELECT due FROM agent_host_threads").Scan(&due)
		return due
	}
	h := w.host(unprompted, func(c *agenthost.Config) { c.Limits.Lease, c.Limits.Poll = 6*time.Second, time.Second },
		withLoop(func(ctx context.Context, _ *agenthost.Run) error {
			for first := dues(); dues() == first && ctx.Err() == nil; {
				time.Sleep(50 * time.Millisecond)
			}
			return nil
		}))
	h.Ask(t, "t", hosttest.Turn("Go")).Want(t, "")
}

func TestARunWhoseHostDiedEndsWithItsOutcomes(t *testing.T) {
	for name, test := range map[string]struct {
		step    hosttest.Step
		arrives bool
		result  string
		runs    int
	}{
		"a write that arrived":         {small, true, "completed", 1},
		"a write without a receipt":    {small, false, "outcome-unknown CAPABILITY_NOT_FOUND", 0},
		"a read":                       {read, false, "completed", 1},
		"a write that is safe to send": {hosttest.Call("bank_set_memo", `{}`), false, "completed", 1},
	} {
		t.Run(name, func(t *testing.T) {
			onBoth(t, func(w *world) {
				bank := w.bank()
				sent, dead := make(chan string), make(chan struct{})
				w.tap(bank, func(call agent.Call, send func() agent.Result) agent.Result {
					if test.arrives {
						send()
					}
					sent <- call.ID
					<-dead
					return lost
				})
				w.begin(w.host(unprompted).User, "t", script(batch(test.step, large)))
				id := receive(w.T, sent)
				defer close(dead)
				w.tap(bank, func(call agent.Call, send func() agent.Result) agent.Result {
					if call.ID != id {
						w.Errorf("%s was sent again as %s", id, call.ID)
					}
					return send()
				})
				w.exec("UPDATE agent_host_threads SET due = 0")
				other := w.host()
				other.Await(w, "t").Want(w, "INTERRUPTED", test.result, "cancelled CANCELLED")
				w.wantRuns(bank, test.runs)
				w.wantLoops(1)
				other.Ask(w, "t", hosttest.Turn("Go on")).Want(w, "", test.result, "cancelled CANCELLED")
			})
		})
	}
}

func TestARunThatCloseCutsShortWaitsForACallThatIsStillRunning(t *testing.T) {
	onBoth(t, func(w *world) {
		bank := w.bank()
		started, finish := make(chan struct{}), make(chan struct{})
		bank.OnCall(func(context.Context, *bankv1.Account) error {
			close(started)
			<-finish
			return nil
		})
		first := w.host()
		response := w.begin(first.User, "t", script(small))
		receive(w.T, started)
		first.die()
		response().Want(w, "UNAVAILABLE")
		first.Ask(w, "other", script(read)).Want(w, "UNAVAILABLE")
		other := w.host()
		other.Ask(w, "t", nil).Suspended(w, "outcome-unknown")
		close(finish)
		other.Await(w, "t").Want(w, "INTERRUPTED", "completed")
		w.wantRuns(bank, 1)
	})
}

func TestCloseLetsARunFinish(t *testing.T) {
	w := onSQLite(t)
	bank := w.bank()
	started, finish, closed := make(chan struct{}), make(chan struct{}), make(chan error)
	bank.OnCall(func(context.Context, *bankv1.Account) error {
		close(started)
		<-finish
		return nil
	})
	h := w.host()
	response := w.begin(h.User, "t", script(small))
	receive(t, started)
	go func() { closed <- h.Close(t.Context()) }()
	response()
	close(finish)
	if err := receive(t, closed); err != nil {
		t.Fatal(err)
	}
	w.host().Ask(t, "t", nil).Want(t, "", "completed")
}

func TestOnlyWhatIsSafeIsSentAgain(t *testing.T) {
	t.Parallel()
	book := hosttest.Call("bank_book", small[0].Arguments)
	for name, test := range map[string]struct {
		step   hosttest.Step
		sends  int32
		result string
	}{
		"a read":       {read, 2, "failed UNAVAILABLE"},
		"idempotent":   {hosttest.Call("bank_set_memo", `{}`), 3, "outcome-unknown CAPABILITY_NOT_FOUND"},
		"atomic":       {book, 3, "outcome-unknown CAPABILITY_NOT_FOUND"},
		"other writes": {small, 1, "outcome-unknown CAPABILITY_NOT_FOUND"},
	} {
		t.Run(name, func(t *testing.T) {
			w := onSQLite(t)
			var sends atomic.Int32
			w.tap(w.bank(), func(agent.Call, func() agent.Result) agent.Result { sends.Add(1); return lost })
			h := w.host(unprompted)
			got := h.Ask(t, "t", script(test.step))
			for _, status := range []string{"resolved", "resolved", "resolved", "cancelled"} {
				got = h.Ask(t, "t", hosttest.Resume(got.Interrupts, status))
			}
			if got.Want(t, "", test.result); sends.Load() != test.sends {
				t.Errorf("it was sent %d times, want %d", sends.Load(), test.sends)
			}
		})
	}
}

func TestALostAnswerIsFoundInTheJournal(t *testing.T) {
	w := onSQLite(t)
	bank := w.bank()
	w.tap(bank, func(_ agent.Call, send func() agent.Result) agent.Result { send(); return lost })
	w.host().Ask(t, "t", script(small)).Want(t, "", "completed")
	w.wantRuns(bank, 1)
}

func TestAnUnknownOutcomeSuspendsUntilAPersonSettlesIt(t *testing.T) {
	w := onSQLite(t)
	bank := w.bank()
	bank.OnCall(func(context.Context, *bankv1.Account) error {
		return connect.NewError(connect.CodeUnavailable, "dropped")
	})
	h := w.host()
	id := h.Ask(t, "resolved", script(small)).Suspended(t, "outcome-unknown").ID
	key := agent.Key{Tenant: "acme", ActorID: "alice", Surface: agent.SurfaceTools, InvocationID: id}
	if _, err := bank.Runtime.Review(fixture.Manager).Resolve(t.Context(), key, false, "Checked."); err != nil {
		t.Fatal(err)
	}
	h.Await(t, "resolved").Want(t, "", "failed EXECUTION_FAILED")

	// If the user stops waiting, the model is told, and cannot simply try again.
	reordered := hosttest.Call("bank_transfer", `{ "amount_cents": 100, "to": "a2" }`)
	waiting := h.Ask(t, "abandoned", script(small, reordered))
	h.Ask(t, "abandoned", hosttest.Resume(waiting.Interrupts, "cancelled")).Want(t, "", "outcome-unknown", "failed INVOCATION_CONFLICT")
	w.wantRuns(bank, 2)
}

func TestADeniedOrUnreachableLookUpIsUnknownWithTheReason(t *testing.T) {
	w := onSQLite(t)
	var denied, unreachable atomic.Bool
	bank := w.bank(func(c *agent.Config) {
		c.Policies = []agent.Policy{{Name: "access", Check: func(context.Context, agent.Request) error {
			if denied.Load() {
				return agent.Deny("Access was revoked.")
			}
			return nil
		}}}
	})
	h := w.host(unprompted, func(c *agenthost.Config) {
		backend := c.Backend
		c.Backend = func(ctx context.Context, session agenthost.Session) (agent.Caller, error) {
			if unreachable.Load() {
				return nil, errors.New("the token service is down")
			}
			return backend(ctx, session)
		}
	})
	waiting := h.Ask(t, "t", script(large))
	bank.Decide(waiting.Suspended(t, "approval-required").Metadata.ApprovalID, true)
	resume := hosttest.Resume(waiting.Interrupts, "resolved")
	for reason, fault := range map[string]*atomic.Bool{"Access was revoked.": &denied, "no credentials": &unreachable} {
		fault.Store(true)
		if got := h.Ask(t, "t", resume).Want(t, "").Suspended(t, "outcome-unknown"); !strings.Contains(got.Message, reason) {
			t.Errorf("the reason is %q, want %q", got.Message, reason)
		}
		fault.Store(false)
	}
	w.wantRuns(bank, 0)
	h.Ask(t, "t", resume).Want(t, "", "completed")
}

func TestAnApprovedCallThatIsRefusedCanNeverRun(t *testing.T) {
	w := onSQLite(t)
	bank := w.bank(func(c *agent.Config) {
		c.Policies = []agent.Policy{{Name: "late", Recheck: func(context.Context, agent.Request) error { return agent.Deny("The account is frozen.") }}}
	})
	h := w.host()
	interrupt := h.Ask(t, "t", script(large)).Suspended(t, "approval-required")
	bank.Decide(interrupt.Metadata.ApprovalID, true)
	h.Await(t, "t").Want(t, "", "failed POLICY_DENIED")
	wantState(t, bank, interrupt, agent.StateWithdrawn)
}

func wantState(t *testing.T, bank *fixture.Bank, interrupt hosttest.Interrupt, want agent.State) {
	t.Helper()
	if got := bank.Runtime.As(fixture.Alice).Lookup(t.Context(), agent.SurfaceTools, interrupt.ID, 0).State; got != want {
		t.Errorf("the call is %s, want %s", got, want)
	}
}

func TestAChangedContractIsAnOutcomeAndAFinishedCallStaysFinished(t *testing.T) {
	w := onSQLite(t)
	bank := w.bank()
	h := w.host(unprompted)
	waiting := h.Ask(t, "t", script(batch(large, large)))
	for _, interrupt := range waiting.Interrupts {
		bank.Decide(interrupt.Metadata.ApprovalID, true)
	}
	bank.Runtime.As(fixture.Alice).Resume(t.Context(), agent.SurfaceTools, waiting.Interrupts[0].Metadata.ApprovalID)
	deployed := bank.Replica(func(c *agent.Config) {
		c.Services[0].Overlay = &agentv1.Overlay{Methods: []*agentv1.Overlay_MethodEntry{
			{Match: "bank.v1.BankService.Transfer", Capability: &agentv1.Capability{Revision: new(uint32(2))}},
		}}
	})
	w.use(deployed.Runtime.As)
	h.Ask(t, "t", hosttest.Resume(waiting.Interrupts, "resolved")).Want(t, "", "completed", "failed CONTRACT_MISMATCH")

	// The deploy comes between the list of tools and the call.
	w.tap(bank, func(call agent.Call, _ func() agent.Result) agent.Result {
		return deployed.Runtime.As(fixture.Alice).Invoke(t.Context(), agent.SurfaceTools, call)
	})
	h.Ask(t, "other", script(small)).Want(t, "", "failed CONTRACT_MISMATCH")
	w.wantRuns(bank, 1)
}

func TestARunThatWaitsTooLongEndsAndWithdrawsItsCall(t *testing.T) {
	onBoth(t, func(w *world) {
		bank := w.bank()
		first := w.host(unprompted)
		interrupt := first.Ask(w, "t", script(large)).Suspended(w, "approval-required")
		h := w.host(func(c *agenthost.Config) { c.Limits.Suspension = time.Millisecond })
		h.Await(w, "t").Want(w, "RUN_EXPIRED", "cancelled CANCELLED")
		wantState(w.T, bank, interrupt, agent.StateWithdrawn)
		// A stock client must still answer the interrupt with its next message.
		next := script(read)
		maps.Copy(next, hosttest.Resume([]hosttest.Interrupt{interrupt}, "cancelled"))
		h.Ask(w, "t", next).Want(w, "", "cancelled CANCELLED", "completed")
	})
}

func TestTheObserverHearsEachOutcomeAndItsFailureChangesNothing(t *testing.T) {
	w := onSQLite(t)
	bank := w.bank()
	heard := make(chan agenthost.Outcome, 8)
	h := w.host(func(c *agenthost.Config) {
		c.Observe = func(ctx context.Context, o agenthost.Outcome) error {
			switch heard <- o; {
			case o.Call.Name == "bank_get_account":
				panic("broken")
			case o.Result.Approval != nil:
				<-ctx.Done()
			}
			return errors.New("broken")
		}
	})
	interrupt := h.Ask(t, "t", script(read, large)).Suspended(t, "approval-required")
	bank.Decide(interrupt.Metadata.ApprovalID, true)
	h.Await(t, "t").Want(t, "", "completed", "completed")
	var got []string
	for range 3 {
		o := receive(t, heard)
		got = append(got, strings.Join([]string{o.Session.User, o.ThreadID, o.Call.Name, string(o.Result.Status)}, " "))
	}
	slices.Sort(got)
	if want := []string{"alice t bank_get_account completed", "alice t bank_transfer approval-required", "alice t bank_transfer completed"}; !slices.Equal(got, want) {
		t.Errorf("the observer heard %q", got)
	}
}

func TestGuardsEndATurnAndTheThreadGoesOn(t *testing.T) {
	w := onSQLite(t)
	w.bank()
	h := w.host(func(c *agenthost.Config) { c.Limits.Steps = 5 })
	bad := hosttest.Call("bank_get_account", `{"account_id":""}`)
	const invalid = "failed INPUT_INVALID"
	h.Ask(t, "repeats", script(bad, bad, batch(bad, small), read)).Want(t, "LOOP_GUARD", invalid, invalid, invalid, "cancelled CANCELLED")
	h.Ask(t, "repeats", script(bad)).Want(t, "", invalid, invalid, invalid, "cancelled CANCELLED", invalid)
	h.Ask(t, "long", script(slices.Repeat([]hosttest.Step{read}, 6)...)).Want(t, "STEP_LIMIT", slices.Repeat([]string{"completed"}, 5)...)
	h.Ask(t, "wide", script(slices.Repeat(read, 129))).Want(t, "RUN_FAILED")

	w.host(withLoop(func(context.Context, *agenthost.Run) error { panic("broken") })).Ask(t, "panics", script()).Want(t, "RUN_FAILED")
	hangs := withLoop(func(ctx context.Context, _ *agenthost.Run) error { <-ctx.Done(); return ctx.Err() })
	hung := w.begin(w.host(hangs, unprompted, func(c *agenthost.Config) { c.Limits.Work, c.Limits.Poll = time.Second, time.Second }).User, "hangs", script())
	hung().Want(t, "INTERRUPTED")
}

func TestTheScopeConcealsCapabilities(t *testing.T) {
	w := onSQLite(t)
	bank := w.bank()
	h := w.host(func(c *agenthost.Config) { c.Scope.Tags = []string{"accounts"} })
	h.Ask(t, "t", script(batch(read, small))).Want(t, "", "completed", "failed CAPABILITY_NOT_FOUND")
	w.wantRuns(bank, 1)
}

func TestTheModelCanAskForAPartOfASchemaAndCannotResume(t *testing.T) {
	w := onSQLite(t)
	bank := w.bank(func(c *agent.Config) { c.Limits.SchemaBytes = 230 })
	described, err := bank.Runtime.As(fixture.Alice).Describe(t.Context(), agent.SurfaceTools, agent.Query{Dialect: agent.DialectOpenAI})
	i := slices.IndexFunc(described, func(d *agent.Descriptor) bool { return len(d.Collapsed) > 0 })
	if i < 0 {
		t.Fatalf("no schema is collapsed: %v", err)
	}
	approved := bank.Call(fixture.Alice, agent.SurfaceTools, large[0].Name, large[0].Arguments)
	bank.Approve(approved)
	w.host().Ask(t, "t", script(
		hosttest.Call("capabilities_schema", `{"part":"`+described[i].Collapsed[0]+`"}`),
		hosttest.Call("approvals_resume", `{"approval_id":"`+approved.Approval.ID+`"}`),
	)).Want(t, "", "completed", "failed CAPABILITY_NOT_FOUND")
	w.wantRuns(bank, 0)
}

func TestACancellationOutlivesItsHost(t *testing.T) {
	w := onSQLite(t)
	bank := w.bank()
	first := w.host()
	waiting := first.Ask(t, "t", script(large))
	interrupt := waiting.Suspended(t, "approval-required")
	first.die()

	taken, dead := make(chan struct{}), make(chan struct{})
	defer close(dead)
	w.exec("UPDATE agent_host_threads SET due = due * 2")
	w.begin(w.host(unprompted, beforeBackend(func() { close(taken); <-dead })).User, "t", hosttest.Resume(waiting.Interrupts, "cancelled"))
	receive(t, taken)
	bank.Decide(interrupt.Metadata.ApprovalID, true)
	w.exec("UPDATE agent_host_threads SET due = 0")
	w.host().Await(t, "t").Want(t, "INTERRUPTED", "cancelled CANCELLED")
	w.wantRuns(bank, 0)
}

func TestAnInterruptedRunFreesItsThreadOnceARunningCallIsUnknown(t *testing.T) {
	w := onSQLite(t)
	started, finish := make(chan struct{}), make(chan struct{})
	w.bank().OnCall(func(context.Context, *bankv1.Account) error {
		close(started)
		<-finish
		return connect.NewError(connect.CodeUnavailable, "dropped")
	})
	first := w.host()
	w.begin(first.User, "t", script(small))
	receive(t, started)
	first.die()
	other := w.host()
	other.Ask(t, "t", nil).Suspended(t, "outcome-unknown")
	close(finish)
	other.Await(t, "t").Want(t, "INTERRUPTED", "outcome-unknown")
}

func TestAReplacedOwnerCannotWriteToALaterThreadOfTheSameID(t *testing.T) {
	w := onSQLite(t)
	bank := w.bank()
	stalled, late := make(chan chan struct{}), make(chan error, 2)
	h := w.host(unprompted, withLoop(func(ctx context.Context, run *agenthost.Run) error {
		_, _ = run.Tools(ctx)
		step, _ := run.Step(ctx, agenthost.Message{ToolCalls: small})
		goOn := make(chan struct{})
		stalled <- goOn
		select {
		case <-goOn:
		case <-ctx.Done():
		}
		_, err := run.Call(ctx, step.ToolCalls[0])
		late <- err
		return err
	}))
	w.begin(h.User, "t", hosttest.Turn("Go"))
	alices := receive(t, stalled)
	w.exec("UPDATE agent_host_threads SET due = 0")
	w.host().Await(t, "t").Want(t, "INTERRUPTED", "cancelled CANCELLED")
	if deleted, err := h.DeleteThread(t.Context(), agenthost.Session{Tenant: "acme", User: "alice"}, "t"); !deleted {
		t.Fatal(err)
	}
	w.begin(h.as("bob"), "t", hosttest.Turn("Go"))
	receive(t, stalled)
	close(alices)
	if receive(t, late) == nil {
		t.Error("Alice's run took Bob's thread")
	}
	w.wantRuns(bank, 0)
}
