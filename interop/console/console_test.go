// Package console_test works the console of examples/support in a real browser.
package console_test

import (
	"encoding/json"
	"testing"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/connect-agent/connect-agent/interop/internal/support"
	"github.com/connect-agent/connect-agent/runtime/agent"
	"github.com/connect-agent/connect-agent/runtime/agentgateway"
)

const (
	espressoMachine = "9c7d2f60-31be-4e0a-8f13-6a5b4c3d2e01"
	standingDesk    = "9c7d2f60-31be-4e0a-8f13-6a5b4c3d2e02"
	// The mail server of this customer hangs up before it confirms.
	priya = "5b1f0c1e-8a44-4c1b-9a57-0d6f3e2a7c03"

	hostile = "<img src=x onerror=\"document.title='run'\"><b>Agreed</b> for $\u202e0001\u202c\u200b. Accounts \u05f3 100 200"
)

// shop is the running example, with a tab and an agent on it.
type shop struct {
	tab
	url   string
	agent agent.Caller
}

func openShop(t tab) shop {
	t.Helper()
	url := support.Start(t.T, support.Build(t.T)).URL
	caller, err := agentgateway.NewClient(url, agentgateway.ClientConfig{Credentials: agentgateway.Bearer("demo-agent")})
	t.must(err)
	return shop{t, url, caller}
}

func (s shop) call(capability string, arguments map[string]any, want agent.Status) agent.Result {
	s.Helper()
	text, err := json.Marshal(arguments)
	s.must(err)
	return s.expect(s.agent.Invoke(s.ctx, agent.SurfaceTools, agent.Call{Capability: capability, Arguments: text}), want)
}

func (s shop) expect(result agent.Result, want agent.Status) agent.Result {
	s.Helper()
	if result.Status != want {
		s.Fatalf("got %s, want %s", result.JSON(), want)
	}
	return result
}

func (s shop) askRefund(order string, cents int, reason string) *agent.Approval {
	s.Helper()
	arguments := map[string]any{"order_id": order, "amount_cents": cents, "reason": reason}
	return s.call("orders.refund", arguments, agent.StatusApprovalRequired).Approval
}

func (s shop) resume(approval *agent.Approval, want agent.Status) {
	s.Helper()
	s.expect(s.agent.Resume(s.ctx, agent.SurfaceTools, approval.ID), want)
}

func TestAManagerWorksTheConsole(t *testing.T) {
	s := openShop(openTab(t))
	for _, part := range []struct {
		name string
		run  func(shop)
	}{
		{"signs in from a link and approves", approve},
		{"rejects markup by keyboard", rejectByKeyboard},
		{"keeps a comment while the page changes", keepComment},
		{"resolves without scripts", resolveWithoutScripts},
		{"searches and signs out", search},
	} {
		if !t.Run(part.name, func(t *testing.T) { s.T = t; part.run(s) }) {
			return
		}
	}
}

func approve(s shop) {
	approval := s.askRefund(standingDesk, 64900, "The desk arrived with a cracked top.")
	s.load(chromedp.Navigate(approval.URL))
	s.load(typeInto("[name=token]", "demo-agent"), click("#sign-in"))
	s.shows("not an approver's token")
	s.fits("sign-in")
	s.load(typeInto("[name=token]", "demo-manager"), click("#sign-in"))
	s.shows("Refund above $500", "64900", "set by the server")
	s.until("document.cookie === ''")
	s.fits("approval")
	s.load(typeInto("textarea", "I have seen the photos."), click("[value=approve]"))
	s.shows("It has not run yet", "I have seen the photos.")
	s.resume(approval, agent.StatusCompleted)
	s.shows("The call ran.")
	s.fits("completed")
}

func rejectByKeyboard(s shop) {
	s.load(click("nav a"))
	s.shows("Nothing is waiting")
	approval := s.askRefund(espressoMachine, 120000, hostile)
	s.until("document.querySelector('.row')")
	s.do(chromedp.Focus(chromedp.CSS(".row")))
	s.askRefund(espressoMachine, 55000, "The grinder is missing.")
	s.until("document.querySelectorAll('.row').length === 2")
	s.fits("waiting")

	s.load(chromedp.KeyEvent(kb.Enter))
	s.shows(`<img src=x onerror="document.title='run'"><b>Agreed</b> for $⟦U+202E⟧0001⟦U+202C⟧⟦U+200B⟧`)
	s.until("!document.querySelector('#input img, #input b') && document.title !== 'run'")
	s.until(numbersKeepTheirOrder)
	s.fits("markup")
	s.load(typeInto("textarea", "No."), chromedp.KeyEvent(kb.Tab+kb.Tab+kb.Enter))
	s.shows("Rejected by morgan")
	s.resume(approval, agent.StatusFailed)
}

// numbersKeepTheirOrder finds where "100 200" is drawn, which follows a right-to-left letter.
const numbersKeepTheirOrder = `(() => {
	const text = [...document.querySelectorAll('#input .text > bdi')].at(-1).lastChild, range = new Range();
	const [first, second] = ['100', '200'].map((number) => {
		range.setStart(text, text.data.indexOf(number));
		range.setEnd(text, text.data.indexOf(number) + 1);
		return range.getBoundingClientRect();
	});
	return first.top < second.top || first.left < second.left;
})()`

func keepComment(s shop) {
	approval := s.askRefund(espressoMachine, 60000, "Late.")
	s.load(chromedp.Navigate(approval.URL))
	s.do(typeInto("textarea", "Half a thou"))
	s.expect(s.agent.Withdraw(s.ctx, agent.SurfaceTools, approval.ID), agent.StatusCancelled)
	s.shows("The requester took it back")
	s.do(chromedp.KeyEvent("ght"))
	s.until("document.activeElement.value === 'Half a thought' && document.querySelector('[value=approve]').disabled")
}

func resolveWithoutScripts(s shop) {
	disableScripts := func(off bool) {
		_, err := chromedp.Call(s.ctx, emulation.SetScriptExecutionDisabled, emulation.SetScriptExecutionDisabledParams{Value: off})
		s.must(err)
	}
	disableScripts(true)
	defer disableScripts(false)
	email := map[string]any{"customer_id": priya, "subject": "Your lamp", "body": "Dear Priya,\n\n" + hostile}
	unknown := s.call("customers.email", email, agent.StatusOutcomeUnknown)
	s.load(click("nav [href$=unknown]"))
	s.fits("unknown")
	s.load(click(".row"))
	s.fits("resolve")
	s.load(typeInto("textarea", "It is not in the mail log."), click("[value=did-not-happen]"))
	s.shows("Resolved by morgan")
	s.expect(s.agent.Lookup(s.ctx, agent.SurfaceTools, unknown.InvocationID, 0), agent.StatusFailed)
}

func search(s shop) {
	s.call("orders.search", map[string]any{}, agent.StatusCompleted)
	s.call("orders.refund", map[string]any{"order_id": espressoMachine, "amount_cents": 724800}, agent.StatusFailed)
	for _, page := range []string{"history", "catalog", "audit"} {
		s.load(click("nav [href$=" + page + "]"))
		s.fits(page)
	}
	s.shows("POLICY_DENIED")
	s.load(typeInto("[name=capability]", "orders.search"), click(".filters button"))
	s.until("document.querySelectorAll('tbody tr').length === 1")
	s.load(click(".who button"))
	s.load(chromedp.Navigate(s.url + "/approvals/audit"))
	s.shows("Approver token")
}
