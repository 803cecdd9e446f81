package agentmcp

import (
	"context"
	"encoding/json"
	"net/http"
	"path"
	"strings"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/connect-agent/connect-agent/internal/fixture"
	"github.com/connect-agent/connect-agent/runtime/agent"
)

const console = "https://bank.example/approvals"

func withConsole(c *agent.Config) { c.ConsoleURL = console }

func eliciting(capabilities *mcp.ElicitationCapabilities, answer func(*mcp.ElicitParams) string) *mcp.ClientOptions {
	return &mcp.ClientOptions{
		Capabilities: &mcp.ClientCapabilities{Elicitation: capabilities},
		ElicitationHandler: func(_ context.Context, r *mcp.ElicitRequest) (*mcp.ElicitResult, error) {
			return &mcp.ElicitResult{Action: answer(r.Params)}, nil
		},
	}
}

var urlMode = &mcp.ElicitationCapabilities{URL: &mcp.URLElicitationCapabilities{}}

func TestOnlyThePersonDecides(t *testing.T) {
	t.Parallel()
	eachWay(t, func(t *testing.T, w way) {
		if !w.stdio && w.revision == legacyRevision {
			return // Without a session, a call does not say what its client can do.
		}
		for _, c := range []struct {
			action, person string
			wait           time.Duration
			status         agent.Status
			runs           int
		}{
			{"accept", "approves", time.Minute, agent.StatusCompleted, 1},
			{"accept", "rejects", time.Minute, agent.StatusFailed, 0},
			{"accept", "is away", time.Millisecond, agent.StatusApprovalRequired, 0},
			{"decline", "is away", time.Hour, agent.StatusApprovalRequired, 0},
			{"cancel", "is away", time.Hour, agent.StatusApprovalRequired, 0},
		} {
			bank, links := fixture.New(t, withConsole), make(chan string, 2)
			s := w.connect(t, bank, fixture.Alice, Config{ApprovalWait: c.wait}, eliciting(urlMode, func(p *mcp.ElicitParams) string {
				links <- p.URL
				if c.person != "is away" {
					// The person is usually slower than the client, and either order must work.
					time.AfterFunc(20*time.Millisecond, func() { bank.Decide(path.Base(p.URL), c.person == "approves") })
				}
				return c.action
			}))
			reply := s.Call(t.Context(), "bank_transfer", largeTransfer)
			if reply.Status != c.status || len(bank.Runs()) != c.runs || len(links) != 1 || !strings.HasPrefix(<-links, console+"/apr_") {
				t.Errorf("%+v: ran %d times, and answered %s", c, len(bank.Runs()), reply.Text)
			}
		}
	})
}

func TestNoElicitationThatCannotWork(t *testing.T) {
	t.Parallel()
	never := func(p *mcp.ElicitParams) string {
		t.Errorf("elicited with %+v", p)
		return "accept"
	}
	formMode := &mcp.ElicitationCapabilities{Form: &mcp.FormElicitationCapabilities{}}
	for name, s := range map[string]session{
		"forms only":      way{false, modernRevision}.connect(t, fixture.New(t), fixture.Alice, Config{}, eliciting(formMode, never)),
		"no session":      way{false, legacyRevision}.connect(t, fixture.New(t), fixture.Alice, Config{}, eliciting(urlMode, never)),
		"a relative link": way{true, modernRevision}.connect(t, fixture.New(t), fixture.Alice, Config{}, eliciting(urlMode, never)),
	} {
		if reply := s.Call(t.Context(), "bank_transfer", largeTransfer); reply.Status != agent.StatusApprovalRequired {
			t.Errorf("%s: %s", name, reply.Text)
		}
	}
}

func TestRequestStateIsUntrusted(t *testing.T) {
	t.Parallel()
	bank := fixture.New(t)
	first, second := listen(t, bank, Config{}), listen(t, bank.Replica(), Config{})
	const meta = `,"_meta":{` + modernMeta + `{"elicitation":{"url":{}}}}`
	call := func(url, token, arguments, more string) response {
		headers := append(modernHeaders("bank_transfer"), "Authorization", "Bearer "+token)
		return send(t, newRequest(t.Context(), url, callBody("bank_transfer", arguments, meta+more), headers...))
	}
	asked := call(first, "alice", largeTransfer, "")
	asked.want(t, http.StatusOK, `"url":"`+first+"/approvals/apr_")
	var reply struct{ Result struct{ RequestState string } }
	check(t, json.Unmarshal([]byte(asked.body), &reply))
	state := reply.Result.RequestState
	back := func(state string) string {
		return `,"requestState":"` + state + `","inputResponses":{"approval":{"action":"accept","content":{"approved":true}}}`
	}
	approvalID, _, _ := strings.Cut(state, ".")
	bank.Decide(approvalID, true)

	call(second, "bob", largeTransfer, back(state)).want(t, http.StatusOK, "CAPABILITY_NOT_FOUND")
	call(second, "alice", `{"to":"a3","amount_cents":64900}`, back(state)).want(t, http.StatusBadRequest, "-32602")
	call(second, "alice", largeTransfer, back(state+"0")).want(t, http.StatusBadRequest, "-32602")
	if len(bank.Runs()) != 0 {
		t.Fatal("a wrong state ran the call")
	}
	for _, url := range []string{second, first, second} {
		call(url, "alice", `{ "amount_cents": 64900, "to": "\u00612" }`, back(state)).want(t, http.StatusOK, `"balance_cents":"64900"`)
	}
	if runs := len(bank.Runs()); runs != 1 {
		t.Errorf("three retries ran the call %d times", runs)
	}
}
