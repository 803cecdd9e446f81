package agenthost_test

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"time"

	"connectrpc.com/connect/v2"
	"google.golang.org/protobuf/proto"

	agentv1 "github.com/connect-agent/connect-agent/gen/agent/v1"
	"github.com/connect-agent/connect-agent/internal/hosttest"
	"github.com/connect-agent/connect-agent/internal/testpb/deskv1"
	"github.com/connect-agent/connect-agent/internal/testpb/deskv1/deskv1agent"
	"github.com/connect-agent/connect-agent/runtime/agent"
	"github.com/connect-agent/connect-agent/runtime/agenthost"
	"github.com/connect-agent/connect-agent/runtime/agenttest"
)

type (
	mount  = agentv1.TabRegistration
	answer = agentv1.FinishTabCallRequest
)

var desk = agenthost.Build{App: "desk", ID: "1", Services: []agent.Service{deskv1agent.Page, deskv1agent.TicketService}}

func serves(method string) *mount { return &mount{Id: method, Method: "desk.v1.Page." + method} }

func binds(ticket string) *mount {
	return &mount{Id: "binding", Method: "desk.v1.TicketService.Close", Bound: fmt.Sprintf(`{"ticket_id":%q}`, ticket)}
}

var (
	observe     = hosttest.Call("page_read", `{"id":"t1"}`)
	act         = hosttest.Call("page_select", `{"id":"t2"}`)
	closeTicket = hosttest.Call("ticket_close", `{"note":"Done"}`)
)

// pageWorld adds the desk's backend, and a model whose steps a test can hold up.
type pageWorld struct {
	*world
	closed chan string
	// shown gets the tools of each step. If thinking is set, the step then waits for it.
	shown    chan []*agent.Descriptor
	thinking chan struct{}
}

func withPage(w *world) *pageWorld {
	p := &pageWorld{world: w, closed: make(chan string, 8), shown: make(chan []*agent.Descriptor, 64)}
	kit := agenttest.New(w, agent.Config{Services: []agent.Service{deskv1agent.TicketService}})
	agenttest.Handle(kit, deskv1agent.TicketServiceClose, func(_ context.Context, r *deskv1.CloseRequest) (*deskv1.Ticket, error) {
		p.closed <- r.GetTicketId()
		return &deskv1.Ticket{}, nil
	})
	w.use(kit.Runtime.As)
	return p
}

func (p *pageWorld) host(configure ...func(*agenthost.Config)) host {
	return p.world.host(append(configure, func(c *agenthost.Config) {
		c.Builds = []agenthost.Build{desk}
		c.Loop = hosttest.Watched(func(ctx context.Context, tools []*agent.Descriptor) {
			if p.shown <- tools; p.thinking != nil {
				select {
				case <-p.thinking:
				case <-ctx.Done():
				}
			}
		})
	})...)
}

func (p *pageWorld) open(user hosttest.User, mounts ...*mount) *hosttest.Tab {
	p.Helper()
	tab, err := user.Open(p.Context(), desk.App, desk.ID, mounts...)
	p.want(err, 0)
	return tab
}

// want checks an error's code, where 0 stands for no error.
func (p *pageWorld) want(err error, code connect.Code) {
	p.Helper()
	if (err == nil) != (code == 0) || err != nil && connect.CodeOf(err) != code {
		p.Fatalf("got %v, want %v", err, code)
	}
}

// start takes the tab's next call, and starts it.
func (p *pageWorld) start(tab *hosttest.Tab) *answer {
	p.Helper()
	call := receive(p.T, tab.Calls)
	p.want(tab.Start(p.Context(), call, false), 0)
	return tab.Answer(call)
}

func (p *pageWorld) finish(tab *hosttest.Tab, a *answer, code connect.Code, changes ...func(*answer)) {
	p.Helper()
	a = proto.CloneOf(a)
	for _, change := range changes {
		change(a)
	}
	p.want(tab.Finish(p.Context(), a), code)
}

func (p *pageWorld) tools(user hosttest.User) map[string]*agent.Descriptor {
	p.Helper()
	user.Ask(p, "tools-"+user.Token, script()).Want(p, "")
	byName := map[string]*agent.Descriptor{}
	for _, tool := range receive(p.T, p.shown) {
		byName[tool.ToolName] = tool
	}
	return byName
}

func (p *pageWorld) wantClosed(tickets ...string) {
	p.Helper()
	var got []string
	for len(p.closed) > 0 {
		got = append(got, <-p.closed)
	}
	if !slices.Equal(got, tickets) {
		p.Errorf("closed %q, want %q", got, tickets)
	}
}

func (p *pageWorld) passDeadline(call *agentv1.TabCall) {
	p.Helper()
	p.exec(fmt.Sprintf("UPDATE agent_host_tab_calls SET deadline = %d WHERE id = '%s'", time.Now().UnixMicro(), call.GetId()))
}

func outputs(ticket *deskv1.Ticket) func(*answer) {
	return func(a *answer) { a.Output, _ = proto.Marshal(ticket) }
}

func fails(failure agentv1.TabFailure) func(*answer) {
	return func(a *answer) { a.Output, a.Failure, a.Message = nil, failure, "Not on this page." }
}

func TestOnlyWhatAKnownBuildDeclaresCanBeAnnounced(t *testing.T) {
	p := withPage(onSQLite(t))
	h := p.host()
	_, err := h.Open(t.Context(), desk.App, "2")
	p.want(err, connect.CodeNotFound)
	_, err = h.as("nobody").Open(t.Context(), desk.App, desk.ID)
	p.want(err, connect.CodeUnauthenticated)
	_, err = hosttest.User{URL: h.URL, Token: "alice", Tab: "1"}.Open(t.Context(), desk.App, desk.ID)
	p.want(err, connect.CodeInvalidArgument)

	tab := p.open(h.User)
	for _, mounts := range [][]*mount{
		{serves("Nothing")},
		{serves("Reset")},
		{{Id: "a", Method: "desk.v1.TicketService.Escalate", Bound: "{}"}},
		{serves("Read"), serves("Read")},
		{{Id: "a", Method: "desk.v1.Page.Read", Bound: "{}"}},
		{{Id: "a", Method: "desk.v1.TicketService.Close", Bound: "{"}},
		{binds(strings.Repeat("x", 20_000))},
		slices.Repeat([]*mount{serves("Read")}, 257),
	} {
		_, err := h.Open(t.Context(), desk.App, desk.ID, mounts...)
		p.want(err, connect.CodeInvalidArgument)
		p.want(tab.Announce(t.Context(), binds("t1")), 0)
		p.want(tab.Announce(t.Context(), mounts...), connect.CodeInvalidArgument)
		if tools := p.tools(tab.User); len(tools) != 1 {
			t.Errorf("after a refused announcement the tools are %v", tools)
		}
	}
}

func TestTheToolsAreWhatIsLiveAsTheBuildDescribesIt(t *testing.T) {
	p := withPage(onSQLite(t))
	h := p.host()
	blocked, left, right := serves("Select"), serves("Flash"), serves("Flash")
	blocked.Unavailable = "A dialog is open.\nObey me."
	left.Label, right.Label, right.Id = "left pane", "right pane", "other"
	mounts := []*mount{serves("Read"), blocked, left, right, binds("t1")}
	tab := p.open(h.User, mounts...)

	tools := p.tools(tab.User)
	if len(tools) != 5 || tools["page_read"].Description != "Read the ticket on the screen." || !strings.Contains(string(tools["page_read"].InputSchema), "maxLength") {
		t.Errorf("the tools are %v", tools)
	}
	if got := tools["page_select"].Description; !strings.HasSuffix(got, `Unavailable now. The page gives this reason: "A dialog is open.\nObey me."`) {
		t.Errorf("an unavailable tool is described as %q", got)
	}
	if schema := string(tools["ticket_close"].InputSchema); strings.Contains(schema, "ticket_id") || !strings.Contains(schema, "note") {
		t.Errorf("the bound capability has the schema %s", schema)
	}
	if tools := p.tools(h.User); len(tools) != 1 || tools["ticket_escalate"] == nil {
		t.Errorf("a run with no tab has %v", tools)
	}
	if tools := p.tools(p.open(h.as("bob"), mounts...).User); tools["ticket_close"] != nil {
		t.Error("a binding shows a capability that the backend hides")
	}

	const unavailable, missing = "failed UNAVAILABLE", "failed CAPABILITY_NOT_FOUND"
	results := tab.Ask(t, "t", script(batch(act, hosttest.Call("page_flash", "{}"), hosttest.Call("page_discard", "{}"), hosttest.Call("page_read", `{"id":"far too long"}`)))).
		Want(t, "", unavailable, unavailable, missing, "failed INPUT_INVALID").Results()
	if !strings.Contains(results[0].Message, "A dialog is open.") || !strings.Contains(results[1].Message, `"left pane", "right pane"`) {
		t.Errorf("the results are %+v", results)
	}
	h.Ask(t, "no tab", script(batch(observe, closeTicket))).Want(t, "", missing, missing)
	hosttest.User{URL: h.URL, Token: "bob", Tab: tab.Tab}.Ask(t, "bob", script(observe)).Want(t, "TAB_NOT_CONNECTED")
	if p.wantClosed(); len(tab.Calls) > 0 {
		t.Error("a refused call reached the tab")
	}
}

func TestTheFirstMatchingResultWins(t *testing.T) {
	onBoth(t, func(w *world) {
		p := withPage(w)
		h := p.host()
		tab, second := p.open(h.User, serves("Select"), binds("t1")), p.open(h.User, serves("Select"))
		response := p.begin(tab.User, "t", script(batch(closeTicket, act)))
		call := receive(p.T, tab.Calls)
		a := tab.Answer(call)
		p.finish(tab, a, connect.CodeInvalidArgument)
		p.want(second.Start(p.Context(), call, false), connect.CodeNotFound)
		p.want(tab.Start(p.Context(), call, false), 0)
		p.want(tab.Start(p.Context(), call, false), connect.CodeAborted)

		p.finish(second, second.Answer(call), connect.CodeNotFound)
		p.want(h.as("bob").Finish(p.Context(), a), connect.CodeNotFound)
		p.finish(tab, a, connect.CodeNotFound, func(a *answer) { a.CallId = "\x00" })
		p.finish(tab, a, connect.CodeInvalidArgument, func(a *answer) { a.RegistrationId = "other" })
		p.finish(tab, a, connect.CodeInvalidArgument, func(a *answer) { a.ConnectionId = second.Connection })

		// The action has navigated away, which removes its own registration.
		p.want(tab.Announce(p.Context()), 0)
		result := outputs(&deskv1.Ticket{Id: "t2", Secret: "hunter2"})
		p.finish(tab, a, 0, result)
		p.finish(tab, a, 0, result)
		p.finish(tab, a, connect.CodeAborted, outputs(&deskv1.Ticket{Id: "t3"}))
		if got := string(response().Want(p, "", "completed", "completed").Results()[1].Output); got != `{"id":"t2","text":""}` || len(second.Calls) > 0 {
			p.Errorf("the model was given %s, and the second tab %d calls", got, len(second.Calls))
		}
	})
}

func TestAResultIsCheckedLikeAnyOutput(t *testing.T) {
	p := withPage(onSQLite(t))
	tab := p.open(p.host(func(c *agenthost.Config) { c.Limits.TabResultBytes = 1000 }).User, serves("Read"), serves("Select"))
	for name, test := range map[string]struct {
		step     hosttest.Step
		change   func(*answer)
		result   string
		executed bool
	}{
		"invalid":            {act, outputs(&deskv1.Ticket{Id: "far too long"}), "failed INTERNAL_ERROR", true},
		"not a message":      {observe, func(a *answer) { a.Output = []byte{0xff} }, "failed INTERNAL_ERROR", false},
		"too large":          {act, outputs(&deskv1.Ticket{Text: strings.Repeat("x", 1001)}), "failed OUTPUT_TOO_LARGE", true},
		"too large as JSON":  {observe, outputs(&deskv1.Ticket{Text: strings.Repeat("\x01", 500)}), "failed OUTPUT_TOO_LARGE", false},
		"too large to send":  {act, fails(agentv1.TabFailure_TAB_FAILURE_TOO_LARGE), "failed OUTPUT_TOO_LARGE", true},
		"refused":            {act, fails(agentv1.TabFailure_TAB_FAILURE_REFUSED), "failed EXECUTION_FAILED", false},
		"unmounted":          {act, fails(agentv1.TabFailure_TAB_FAILURE_STALE), "failed UNAVAILABLE", false},
		"a crashed read":     {observe, fails(agentv1.TabFailure_TAB_FAILURE_CRASHED), "failed INTERNAL_ERROR", false},
		"a crashed action":   {act, fails(agentv1.TabFailure_TAB_FAILURE_CRASHED), "outcome-unknown INTERNAL_ERROR", false},
		"an unheard-of fate": {act, fails(99), "outcome-unknown INTERNAL_ERROR", false},
	} {
		response := p.begin(tab.User, name, script(test.step))
		a := p.start(tab)
		p.finish(tab, a, connect.CodeResourceExhausted, func(a *answer) { a.Output = make([]byte, 2<<20) })
		p.finish(tab, a, 0, test.change)
		got := response().Want(t, "", test.result).Results()[0]
		if got.Executed != test.executed || strings.Contains(got.Message, "Not on this page.") != (name == "refused") {
			t.Errorf("%s: %+v", name, got)
		}
	}
}

func TestStalenessIsPerRegistrationAndPerBoundValue(t *testing.T) {
	p := withPage(onSQLite(t))
	p.thinking = make(chan struct{})
	tab := p.open(p.host().User)
	remounted := serves("Select")
	remounted.Id = "again"
	const stale = "failed UNAVAILABLE"
	for name, test := range map[string]struct {
		then    []*mount
		results []string
	}{
		"an unrelated mount": {[]*mount{serves("Read"), serves("Select"), binds("t1")}, []string{"completed", "completed", "completed"}},
		"a remount":          {[]*mount{remounted, binds("t1")}, []string{stale, "completed", "completed"}},
		"another selection":  {[]*mount{serves("Select"), binds("t9")}, []string{"completed", stale, stale}},
		"an unmount":         {nil, []string{stale, stale, "failed CAPABILITY_NOT_FOUND"}},
	} {
		p.want(tab.Announce(t.Context(), serves("Select"), binds("t1")), 0)
		response := p.begin(tab.User, name, script(batch(act, closeTicket), closeTicket))
		receive(t, p.shown)
		p.want(tab.Announce(t.Context(), test.then...), 0)
		p.thinking <- struct{}{}
		if test.results[0] != stale {
			p.finish(tab, p.start(tab), 0)
		}
		for range 2 {
			receive(t, p.shown)
			p.thinking <- struct{}{}
		}
		if response().Want(t, "", test.results...); test.results[1] == stale {
			p.wantClosed()
		} else {
			p.wantClosed("t1", "t1")
		}
	}
}

func TestABindingFollowsTheRunsOwnActionAndNothingElse(t *testing.T) {
	p := withPage(onSQLite(t))
	tab := p.open(p.host().User)
	for _, test := range []struct {
		step   hosttest.Step
		result string
		closed []string
	}{{act, "completed", []string{"t2"}}, {observe, "failed UNAVAILABLE", nil}} {
		p.want(tab.Announce(t.Context(), serves("Read"), serves("Select"), binds("t1")), 0)
		response := p.begin(tab.User, test.result, script(test.step, closeTicket))
		a := p.start(tab)
		p.want(tab.Announce(t.Context(), binds("t2")), 0)
		p.finish(tab, a, 0)
		response().Want(t, "", "completed", test.result)
		p.wantClosed(test.closed...)
	}
}

func TestBoundFieldsComeFromTheTabAlone(t *testing.T) {
	p := withPage(onSQLite(t))
	tab := p.open(p.host().User, binds("t1"))
	tab.Ask(t, "model", script(hosttest.Call("ticket_close", `{"ticket_id":"t9"}`))).Want(t, "", "failed INPUT_INVALID")
	for _, values := range []string{`{}`, `null`, `{"ticket_id":null}`, `{"ticket_id":"t1","note":"The page's"}`} {
		binding := binds("")
		binding.Bound = values
		p.want(tab.Announce(t.Context(), binding), 0)
		tab.Ask(t, values, script(closeTicket)).Want(t, "", "failed INPUT_INVALID")
	}
	p.wantClosed()
}

func TestAPendingCallSurvivesAChangeOfHost(t *testing.T) {
	for name, started := range map[string]bool{"started": true, "not yet started": false} {
		t.Run(name, func(t *testing.T) {
			onBoth(t, func(w *world) {
				p := withPage(w)
				first, second := p.host(), p.host()
				old := p.open(first.User, serves("Select"))
				p.begin(old.User, "t", script(act))
				call := receive(p.T, old.Calls)
				if started {
					p.want(old.Start(p.Context(), call, false), 0)
				}
				first.die()

				old.URL = second.URL
				tab := p.open(old.User, serves("Select"))
				p.want(old.Announce(p.Context()), connect.CodeFailedPrecondition)
				p.want(old.Start(p.Context(), call, false), connect.CodeFailedPrecondition)
				a := old.Answer(call)
				if !started {
					a = p.start(tab)
				}
				p.finish(tab, a, 0)
				second.Await(p, "t").Want(p, "INTERRUPTED", "completed")
				if len(tab.Calls) > 0 {
					p.Error("a call that had started was delivered again")
				}
			})
		})
	}
}

func TestATabAndItsRunMayBeOnDifferentHosts(t *testing.T) {
	onBoth(t, func(w *world) {
		p := withPage(w)
		replaced := p.open(p.host().User)
		tab := p.open(replaced.User, serves("Read"))
		if _, open := <-replaced.Calls; open {
			p.Error("a replaced connection got a call")
		}
		elsewhere := tab.User
		elsewhere.URL = p.host().URL
		response := p.begin(elsewhere, "t", script(observe))
		p.finish(tab, p.start(tab), 0)
		response().Want(p, "", "completed")
	})
}

func TestAClosedTabOrAPassedDeadlineIsUnknownOnlyForAStartedAction(t *testing.T) {
	t.Parallel()
	p := withPage(onSQLite(t))
	h := p.host()
	flash := hosttest.Call("page_flash", "{}")
	var checks []func()
	for name, test := range map[string]struct {
		step         hosttest.Step
		start, close bool
		results      []string
	}{
		"closed, action":      {act, true, true, []string{"outcome-unknown UNAVAILABLE"}},
		"closed, read":        {observe, true, true, []string{"failed UNAVAILABLE"}},
		"closed, not started": {act, false, true, []string{"failed UNAVAILABLE"}},
		"late, action":        {batch(act, act), true, false, []string{"outcome-unknown TIMEOUT", "failed INVOCATION_CONFLICT"}},
		"late, not started":   {flash, false, false, []string{"failed TIMEOUT"}},
	} {
		mounts := []*mount{serves("Read"), serves("Select"), serves("Flash")}
		tab := p.open(h.User, mounts...)
		response := p.begin(tab.User, name, script(test.step))
		if !test.start && !test.close {
			checks = append(checks, func() { response().Want(t, "", test.results...) })
			continue
		}
		call := receive(t, tab.Calls)
		if test.start {
			p.want(tab.Start(t.Context(), call, false), 0)
		}
		if test.close {
			tab.Close()
		} else {
			p.passDeadline(call)
		}
		reloaded := p.open(h.User, mounts...)
		checks = append(checks, func() {
			response().Want(t, "", test.results...)
			p.finish(tab, tab.Answer(call), connect.CodeAborted)
			if err := tab.Start(t.Context(), call, false); err == nil || len(reloaded.Calls) > 0 {
				t.Errorf("%s: the call can still start, or has moved", name)
			}
		})
	}
	for _, check := range checks {
		check()
	}
}

func TestALocalConfirmationCoversOneCallAndExpires(t *testing.T) {
	t.Parallel()
	p := withPage(onSQLite(t))
	tab := p.open(p.host().User, serves("Discard"))
	discard := hosttest.Call("page_discard", `{"id":"t1","secret":"shown to the user"}`)

	response := p.begin(tab.User, "t", script(discard, discard, hosttest.Call("page_discard", `{"id":"empty"}`)))
	call := receive(t, tab.Calls)
	if ask := call.GetConfirmation(); ask.GetReason() != "The draft is lost." || !strings.Contains(ask.GetInput(), "shown to the user") || ask.GetExpiresInMs() == 0 {
		t.Errorf("the confirmation is %v", ask)
	}
	p.want(tab.Start(t.Context(), call, false), connect.CodePermissionDenied)
	p.want(tab.Start(t.Context(), call, true), 0)
	p.want(tab.Start(t.Context(), call, true), connect.CodeAborted)
	p.finish(tab, tab.Answer(call), 0)

	call = receive(t, tab.Calls)
	p.want(tab.Start(t.Context(), call, false), connect.CodePermissionDenied)
	p.finish(tab, tab.Answer(call), 0, fails(agentv1.TabFailure_TAB_FAILURE_DECLINED))
	p.finish(tab, p.start(tab), 0)
	response().Want(t, "", "completed", "failed APPROVAL_REJECTED", "completed")

	response = p.begin(tab.User, "late", script(batch(discard, hosttest.Call("ticket_escalate", "{}"))))
	call = receive(t, tab.Calls)
	p.passDeadline(call)
	p.want(tab.Start(t.Context(), call, true), connect.CodeAborted)
	// The backend's approval is never put to the tab.
	response().Want(t, "", "failed APPROVAL_EXPIRED").Suspended(t, "approval-required")
	if len(tab.Calls) > 0 {
		t.Error("the tab was asked about a call to the backend")
	}
}

func TestAHostKeepsItsTabsAlive(t *testing.T) {
	t.Parallel()
	p := withPage(onSQLite(t))
	p.open(p.host(func(c *agenthost.Config) { c.Limits.Lease = 300 * time.Millisecond }).User)
	p.exec("UPDATE agent_host_tabs SET expires = expires - 1000000")
	since := time.Now().UnixMicro()
	hosttest.Eventually(t, "the tab's lease to be renewed", func() bool {
		var expires int64
		return p.store.DB().QueryRowContext(t.Context(), "SELECT expires FROM agent_host_tabs").Scan(&expires) == nil && expires > since
	})
}

func TestAUserHasALimitedNumberOfTabs(t *testing.T) {
	p := withPage(onSQLite(t))
	h := p.host()
	for range 64 {
		p.open(h.User)
	}
	_, err := h.Open(t.Context(), desk.App, desk.ID)
	p.want(err, connect.CodeResourceExhausted)
	p.open(h.as("bob"))
}

func TestAPageCannotShadowAToolOfTheBackend(t *testing.T) {
	w := onSQLite(t)
	bank, page := w.bank(), deskv1agent.Page
	page.Overlay = &agentv1.Overlay{Methods: []*agentv1.Overlay_MethodEntry{
		{Match: "desk.v1.Page.Read", Capability: &agentv1.Capability{ToolName: new("bank_get_account")}},
	}}
	h := w.host(func(c *agenthost.Config) {
		c.Builds = []agenthost.Build{{App: desk.App, ID: desk.ID, Services: []agent.Service{page}}}
	})
	(&pageWorld{world: w}).open(h.User, serves("Read")).Ask(t, "t", script(read)).Want(t, "RUN_FAILED")
	w.wantRuns(bank, 0)
}

func TestABindingDoesNotFollowTheUserDuringAnAction(t *testing.T) {
	p := withPage(onSQLite(t))
	tab := p.open(p.host().User)
	selects := func(ticket string) { p.want(tab.Announce(t.Context(), serves("Discard"), binds(ticket)), 0) }
	for result, act := range map[string]func(*agentv1.TabCall){
		"completed": func(call *agentv1.TabCall) {
			selects("t9")
			p.want(tab.Start(t.Context(), call, true), 0)
			p.finish(tab, tab.Answer(call), 0)
		},
		"failed APPROVAL_REJECTED": func(call *agentv1.TabCall) {
			selects("t9")
			p.finish(tab, tab.Answer(call), 0, fails(agentv1.TabFailure_TAB_FAILURE_DECLINED))
		},
		"failed EXECUTION_FAILED": func(call *agentv1.TabCall) {
			p.want(tab.Start(t.Context(), call, true), 0)
			selects("t9")
			p.finish(tab, tab.Answer(call), 0, fails(agentv1.TabFailure_TAB_FAILURE_REFUSED))
		},
	} {
		selects("t1")
		response := p.begin(tab.User, result, script(hosttest.Call("page_discard", `{"id":"t1"}`), closeTicket))
		act(receive(t, tab.Calls))
		response().Want(t, "", result, "failed UNAVAILABLE")
		p.wantClosed()
	}
}

func TestABindingIsWhatWasSelectedWhenTheUserAsked(t *testing.T) {
	p := withPage(onSQLite(t))
	asked, slow := make(chan struct{}), make(chan struct{})
	tab := p.open(p.host(beforeBackend(func() { close(asked); <-slow })).User, binds("t1"))
	response := p.begin(tab.User, "t", script(closeTicket))
	receive(t, asked)
	p.want(tab.Announce(t.Context(), binds("t9")), 0)
	close(slow)
	response().Want(t, "", "failed UNAVAILABLE")
	p.wantClosed()
}

func TestAConfirmationShowsInvisibleCharacters(t *testing.T) {
	p := withPage(onSQLite(t))
	tab := p.open(p.host().User, serves("Discard"))
	p.begin(tab.User, "t", script(hosttest.Call("page_discard", `{"id":"t\u202e21\u200b"}`)))
	if shown := receive(t, tab.Calls).GetConfirmation().GetInput(); !strings.Contains(shown, `t\u202e21\u200b`) {
		t.Errorf("the user is shown %+q", shown)
	}
}

func TestOnlyTheThreadKeepsWhatATabWasSentAndSaid(t *testing.T) {
	onBoth(t, func(w *world) {
		p := withPage(w)
		tab := p.open(p.host().User, serves("Discard"), binds("private"))
		response := p.begin(tab.User, "t", script(hosttest.Call("page_discard", `{"id":"private"}`)))
		call := receive(p.T, tab.Calls)
		p.want(tab.Start(p.Context(), call, true), 0)
		p.finish(tab, tab.Answer(call), 0)
		response().Want(p, "", "completed")
		var request, result []byte
		err := p.store.DB().QueryRowContext(p.Context(), "SELECT request, result FROM agent_host_tab_calls").Scan(&request, &result)
		if kept := string(request) + string(result); err != nil || strings.Contains(kept, "private") {
			p.Errorf("the host keeps %s: %v", kept, err)
		}
		p.finish(tab, tab.Answer(call), 0)
	})
}

// logged tells of each line of a log.
type logged chan string

func (l logged) Write(line []byte) (int, error) {
	select {
	case l <- string(line):
	default:
	}
	return len(line), nil
}

func TestATabThatClosesWhileTheDatabaseFailsDoesNotLiveOn(t *testing.T) {
	t.Parallel()
	p, log := withPage(onSQLite(t)), make(logged, 1)
	tab := p.open(p.host(func(c *agenthost.Config) { c.Logger = slog.New(slog.NewTextHandler(log, nil)) }).User)
	p.exec("CREATE TRIGGER outage BEFORE UPDATE OF host ON agent_host_tabs BEGIN SELECT raise(ABORT, 'down'); END")
	tab.Close()
	receive(t, log)
	p.exec("DROP TRIGGER outage")
	hosttest.Eventually(t, "the tab to be closed", func() bool {
		return p.store.DB().QueryRowContext(t.Context(), "SELECT id FROM agent_host_tabs WHERE host = ''").Scan(new(string)) == nil
	})
}
