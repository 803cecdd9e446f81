package agentconsole_test

import (
	"context"
	"errors"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/connect-agent/connect-agent/internal/fixture"
	"github.com/connect-agent/connect-agent/internal/testpb/bankv1"
	"github.com/connect-agent/connect-agent/runtime/agent"
)

func TestAnApproverDecidesAndSeesWhatCameOfIt(t *testing.T) {
	bank := fixture.New(t)
	first, firstPath := askTransfer(t, bank, "first")
	second, secondPath := askTransfer(t, bank, "second")
	b := signedIn(t, bank.Runtime, managerToken)

	form := b.get("/approvals").is(200, "high risk", "Transfer above $500", "alice via MCP", "min left").follow(`class="row"`)
	form.is(200, "To The account that receives the money. first", "Amount cents 60000", "Memo empty text", "Tenant set by the server acme")
	form.submit(firstPath, "decision", "approve", "comment", "Checked.\r\n<b>Fine</b>").
		is(200, "It has not run yet", "Approved by mia", "Checked. ↵ <b>Fine</b>").lacks(`name="decision"`)
	b.get(secondPath).submit(secondPath, "decision", "reject").is(200, "Rejected by mia")
	bank.Resume(fixture.Alice, agent.SurfaceMCP, first)
	bank.Resume(fixture.Alice, agent.SurfaceMCP, second)

	if runs := bank.Runs(); len(runs) != 1 || runs[0].Request.(*bankv1.TransferRequest).GetTo() != "first" {
		t.Errorf("the runs are %v", runs)
	}
	b.get(firstPath).is(200, "Completed").lacks("Timeline", fixture.Card)
	b.get("/approvals").is(200, "Nothing is waiting")
	b.get("/approvals/history?state=rejected&actor=alice").is(200).lacks(firstPath).follow(`class="row"`).is(200, "second")
}

func TestWhoMayNotDecide(t *testing.T) {
	bank := fixture.New(t)
	_, path := askTransfer(t, bank, "payee")
	for token, want := range map[string][2]int{
		"alice-token": {200, 403}, "operator-token": {200, 403}, "legal-token": {404, 404}, "outsider-token": {404, 404},
	} {
		b := signedIn(t, bank.Runtime, token)
		b.get(path).is(want[0]).lacks(`name="decision"`).submit(path, "decision", "approve").is(want[1])
		if want[0] == 404 {
			b.get("/approvals").lacks(path)
			b.get("/approvals/history").lacks(path)
			b.get("/approvals/audit").lacks("alice")
		}
	}
	signedIn(t, bank.Runtime, managerToken).get(path).is(200, "Nothing has been done yet")
}

func TestARefusedDecisionSaysWhyAndKeepsTheComment(t *testing.T) {
	bank := fixture.New(t)
	_, path := askTransfer(t, bank, "payee")
	form := signedIn(t, bank.Runtime, managerToken).get(path)
	form.submit(path).is(400, "no single decision")
	form.submit(path, "decision", "approve", "comment", strings.Repeat("x", 5000)).is(400, "at most 4096 bytes", strings.Repeat("x", 5000))
	form.submit(path, "decision", "approve", "comment", strings.Repeat("x", 70000)).is(400, "64 KiB")
	bank.StoreDown.Store(true)
	form.submit(path, "decision", "approve", "comment", "my reasons").is(503, "did not confirm", "my reasons").lacks("disk")
	bank.StoreDown.Store(false)
	bank.Advance(time.Hour)
	form.submit(path, "decision", "approve", "comment", "my reasons").is(409, "The approval has expired", "my reasons")
}

func TestAnOperatorResolvesAnUnknownOutcome(t *testing.T) {
	bank := fixture.New(t)
	bank.OnCall(func(context.Context, *bankv1.Account) error { return errors.New("the line went dead") })
	operator, manager := signedIn(t, bank.Runtime, "operator-token"), signedIn(t, bank.Runtime, managerToken)
	manager.get("/approvals/unknown").is(403)
	for decision, want := range map[string]string{"happened": "Completed The call ran", "did-not-happen": "Failed The call had no effect"} {
		call := agent.Call{Capability: "bank.transfer", Arguments: []byte(`{"to":"x","amount_cents":1}`), ID: "../a b&?#<i>/" + decision}
		bank.Runtime.As(fixture.Alice).Invoke(t.Context(), agent.SurfaceA2A, call)
		form := operator.get("/approvals/unknown").follow(`class="row"`).is(200, "Outcome unknown", call.ID)
		path := form.address.RequestURI()
		manager.get("/approvals").submit(path, "decision", decision).is(404)
		form.submit(path, "decision", decision, "comment", "I rang the bank").is(200, want, "Resolved by otto I rang the bank")
		form.submit(path, "decision", decision).is(409)
	}
	operator.get("/approvals/unknown").is(200, "Every outcome is known")
}

func TestTheAuditTrailIsSearchedByOperators(t *testing.T) {
	bank := fixture.New(t)
	pending, path := askTransfer(t, bank, "private-payee")
	bank.Decide(pending.Approval.ID, true)
	bank.Resume(fixture.Alice, agent.SurfaceMCP, pending)
	bank.Runtime.As(fixture.Bob).Invoke(t.Context(), agent.SurfaceCLI, agent.Call{Capability: "bank.close", CorrelationID: "run-7"})

	signedIn(t, bank.Runtime, managerToken).get("/approvals/audit").is(403).lacks("bob")
	b := signedIn(t, bank.Runtime, "operator-token")
	b.get("/approvals/audit").is(200, "Completed bank.transfer alice via MCP", "Refused bank.close bob via CLI NOT_EXPOSED").lacks("private-payee")
	for _, filter := range []string{"actor=+bob+", "capability=bank.close", "correlation=run-7"} {
		b.get("/approvals/audit?"+filter).is(200, "bob via CLI").lacks("alice")
	}
	b.get("/approvals/audit?invocation="+pending.InvocationID).is(200, "alice").lacks("bob").follow(`id="r[^"]*"`).is(200, "private-payee")
	b.get("/approvals/audit?until=2020-01-01T00:00").is(200, "No event matches")
	b.get("/approvals/audit?since=2020-01-01T00:00").is(200, "bob")
	for _, bad := range []string{"audit?since=yesterday", "audit?cursor=x", "audit?actor=%00", "history?state=x"} {
		b.get("/approvals/" + bad).is(400)
	}
	_, timeline, _ := strings.Cut(b.get(path).text(), "Timeline")
	for _, event := range []string{"Waiting", "held by policy approval", "Approved", "by manager", "Running", "Completed"} {
		var found bool
		if _, timeline, found = strings.Cut(timeline, event); !found {
			t.Fatalf("the timeline lacks %q in its place", event)
		}
	}
}

func TestALongListIsPaged(t *testing.T) {
	bank := fixture.New(t)
	var last string
	for i := range 51 {
		_, last = askTransfer(t, bank, "payee-"+strconv.Itoa(i))
	}
	first := signedIn(t, bank.Runtime, managerToken).get("/approvals").lacks(last)
	first.follow(`rel="next"`).is(200, "First page").lacks("Next page").follow(`class="row"`).is(200, "payee-50")
}

func TestTheCatalogShowsExposureAndRules(t *testing.T) {
	b := signedIn(t, fixture.New(t).Runtime, managerToken)
	b.get("/approvals/catalog").is(200, "Exposed on nothing", "Visible when 'auditor' in actor.roles", "5 per minute").lacks("Reconcile")
	b.get("/approvals/catalog?q=MONEY").lacks("bank.close").is(200,
		"Exposed on Direct Tools MCP", "Approval manager, when input.amount_cents > 50000", "Denied when input.amount_cents >= 500000")
}
