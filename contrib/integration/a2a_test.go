package integration

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/a2aproject/a2a-go/v2/a2a"
	"github.com/a2aproject/a2a-go/v2/a2aclient"
	"github.com/a2aproject/a2a-go/v2/a2aclient/agentcard"
	"github.com/a2aproject/a2a-go/v2/a2asrv"

	"github.com/connect-agent/connect-agent/contrib/agenta2a"
	"github.com/connect-agent/connect-agent/internal/fixture"
	"github.com/connect-agent/connect-agent/internal/invariants"
	"github.com/connect-agent/connect-agent/internal/testpb/bankv1"
	"github.com/connect-agent/connect-agent/runtime/agent"
)

func serveA2A(t *testing.T, bank *fixture.Bank, tags ...string) (url string) {
	mux := http.NewServeMux()
	url = listen(t, mux)
	handler, err := agenta2a.NewHandler(bank.Runtime, agenta2a.Config{Authenticate: fixture.Authenticate, URL: url + "/a2a", Scope: agent.Scope{Tags: tags}})
	must(t, err)
	mux.Handle("/a2a", handler)
	mux.Handle(a2asrv.WellKnownAgentCardPath, handler)
	return url
}

// peer is the official client, found through the public card.
type peer struct {
	*a2aclient.Client
	t    *testing.T
	bank *fixture.Bank
}

func newPeer(t *testing.T, bank *fixture.Bank, actor agent.Actor, tags ...string) peer {
	card, err := agentcard.DefaultResolver.Resolve(t.Context(), serveA2A(t, bank, tags...))
	must(t, err)
	c, err := a2aclient.NewFromCard(t.Context(), card, a2aclient.WithJSONRPCTransport(fixture.Client(actor.Credentials)))
	must(t, err)
	return peer{c, t, bank}
}

func data(text string) *a2a.Part { return a2a.NewDataPart(json.RawMessage(text)) }

func skill(name, arguments string) *a2a.Message {
	return a2a.NewMessage(a2a.MessageRoleUser, data(`{"skill":"`+name+`","arguments":`+arguments+`}`))
}

func resumption(task a2a.TaskInfoProvider, approvalID string) *a2a.Message {
	return a2a.NewMessageForTask(a2a.MessageRoleUser, task, data(`{"approval_id":"`+approvalID+`"}`))
}

func (p peer) send(message *a2a.Message) (*a2a.Task, error) {
	result, err := p.SendMessage(p.t.Context(), &a2a.SendMessageRequest{Message: message})
	task, _ := result.(*a2a.Task)
	return task, err
}

func (p peer) get(id a2a.TaskID) (*a2a.Task, error) {
	return p.GetTask(p.t.Context(), &a2a.GetTaskRequest{ID: id})
}

func (p peer) cancel(id a2a.TaskID) (*a2a.Task, error) {
	return p.CancelTask(p.t.Context(), &a2a.CancelTaskRequest{ID: id})
}

func (p peer) Tools(ctx context.Context) (names []string, err error) {
	card, err := p.GetExtendedAgentCard(ctx, &a2a.GetExtendedAgentCardRequest{})
	if err != nil {
		return nil, err
	}
	for _, skill := range card.Skills {
		names = append(names, skill.ID)
	}
	return names, nil
}

func (p peer) Call(_ context.Context, tool, arguments string) invariants.Reply {
	return replyOf(p.send(skill(tool, arguments)))
}

// Resume finds the task in the audit trail, so that one peer can try another's.
func (p peer) Resume(_ context.Context, approvalID string) invariants.Reply {
	var task a2a.TaskInfo
	for _, record := range p.bank.Audit() {
		if record.ApprovalID == approvalID {
			task.TaskID = a2a.TaskID(record.InvocationID)
		}
	}
	return replyOf(p.send(resumption(task, approvalID)))
}

func replyOf(task *a2a.Task, err error) invariants.Reply {
	var shown any
	switch refusal, refused := errors.AsType[*a2a.Error](err); {
	case refused:
		shown = refusal.Details
	case err != nil:
		shown = err.Error()
	case task.Status.Message != nil:
		shown = task.Status.Message.Parts[0].Data()
	default:
		shown = map[string]any{"status": completed, "output": task.Artifacts[0].Parts[0].Data()}
	}
	text, _ := json.Marshal(shown)
	return invariants.Parse(text)
}

// in returns a check that a request gave a task in the state.
func in(t *testing.T, state a2a.TaskState) func(*a2a.Task, error) *a2a.Task {
	return func(task *a2a.Task, err error) *a2a.Task {
		t.Helper()
		if err != nil || task.Status.State != state {
			t.Fatalf("want %s, got %+v, %v: %s", state, task, err, replyOf(task, err).Text)
		}
		return task
	}
}

// refused returns a check that a request gave the error.
func refused(t *testing.T, kind error) func(*a2a.Task, error) {
	return func(task *a2a.Task, err error) {
		t.Helper()
		if !errors.Is(err, kind) {
			t.Errorf("want %v, got %+v, %v", kind, task, err)
		}
	}
}

func TestA2AInvariants(t *testing.T) {
	t.Parallel()
	invariants.Run(t, agent.SurfaceA2A, func(t *testing.T, bank *fixture.Bank, actor agent.Actor) invariants.Client {
		return newPeer(t, bank, actor)
	})
}

func TestA2ARefundAcrossReplicas(t *testing.T) {
	t.Parallel()
	bank := fixture.New(t)
	first, second := newPeer(t, bank, fixture.Alice), newPeer(t, bank.Replica(), fixture.Alice)
	message := skill("bank_transfer", refund(64900))
	message.ContextID = "case.17"
	task := in(t, a2a.TaskStateInputRequired)(first.send(message))
	if read := in(t, a2a.TaskStateInputRequired)(second.get(task.ID)); read.ContextID != "case.17" {
		t.Errorf("the context is %q", read.ContextID)
	}
	pending := replyOf(task, nil)
	if !strings.Contains(pending.Text, `"url":"http://127.0.0.1`) {
		t.Errorf("the approval has no absolute URL: %s", pending.Text)
	}
	in(t, a2a.TaskStateInputRequired)(second.send(resumption(task, pending.ApprovalID)))
	bank.Decide(pending.ApprovalID, true)

	in(t, a2a.TaskStateInputRequired)(second.get(task.ID))
	refused(t, a2a.ErrInvalidParams)(second.send(a2a.NewMessageForTask(a2a.MessageRoleUser, task, a2a.NewTextPart("Never mind."))))
	refused(t, a2a.ErrInvalidParams)(second.send(resumption(task, "apr_other")))
	changed := skill("bank_transfer", refund(1))
	changed.TaskID = task.ID
	refused(t, a2a.ErrUnsupportedOperation)(second.send(changed))
	changed.TaskID, changed.ID, changed.ContextID = "", message.ID, message.ContextID
	refused(t, a2a.ErrInvalidParams)(second.send(changed))
	wantRuns(t, bank, 0)

	in(t, a2a.TaskStateCompleted)(second.send(resumption(task, pending.ApprovalID)))
	in(t, a2a.TaskStateCompleted)(first.send(message))
	if done := replyOf(first.get(task.ID)); !strings.Contains(string(done.Output), `"64900"`) {
		t.Errorf("the task is %s", done.Text)
	}
	refused(t, a2a.ErrTaskNotCancelable)(first.cancel(task.ID))
	wantRuns(t, bank, 1)
}

func TestA2ATaskStates(t *testing.T) {
	t.Parallel()
	bank := fixture.New(t)
	alice, bob := newPeer(t, bank, fixture.Alice), newPeer(t, bank, fixture.Bob)
	gated := func() *a2a.Task {
		return in(t, a2a.TaskStateInputRequired)(alice.send(skill("bank.transfer", refund(64900))))
	}

	task := gated()
	refused(t, a2a.ErrTaskNotFound)(bob.get(task.ID))
	refused(t, a2a.ErrTaskNotFound)(bob.cancel(task.ID))
	in(t, a2a.TaskStateCanceled)(alice.cancel(task.ID))
	in(t, a2a.TaskStateCanceled)(alice.send(resumption(task, replyOf(task, nil).ApprovalID)))

	task = gated()
	bank.Decide(replyOf(task, nil).ApprovalID, false)
	in(t, a2a.TaskStateRejected)(alice.get(task.ID))

	task = gated()
	bank.Advance(time.Hour)
	in(t, a2a.TaskStateFailed)(alice.get(task.ID))

	in(t, a2a.TaskStateRejected)(alice.send(skill("bank_transfer", refund(500000))))
	in(t, a2a.TaskStateRejected)(alice.send(skill("bank_book", refund("9007199254740993"))))
	wantRuns(t, bank, 0)
	text := a2a.NewTextPart(`{"skill":"bank_book","arguments":` + refund("9007199254740993") + `}`)
	if reply := replyOf(alice.send(a2a.NewMessage(a2a.MessageRoleUser, text))); !strings.Contains(string(reply.Output), "9007199254740993") {
		t.Errorf("a text part gives %s", reply.Text)
	}

	bank.OnCall(func(context.Context, *bankv1.Account) error { return errors.New("the line dropped") })
	task = in(t, a2a.TaskStateWorking)(alice.send(skill("bank_transfer", refund(100))))
	refused(t, a2a.ErrTaskNotCancelable)(alice.cancel(task.ID))
	resolve(t, bank, true)
	in(t, a2a.TaskStateCompleted)(alice.get(task.ID))
}

func TestA2AResumesNothingOutsideItsScope(t *testing.T) {
	t.Parallel()
	bank := fixture.New(t)
	task := in(t, a2a.TaskStateInputRequired)(newPeer(t, bank, fixture.Alice).send(skill("bank_transfer", refund(64900))))
	approvalID := replyOf(task, nil).ApprovalID
	bank.Decide(approvalID, true)
	refused(t, a2a.ErrTaskNotFound)(newPeer(t, bank, fixture.Alice, "accounts").send(resumption(task, approvalID)))
	wantRuns(t, bank, 0)
}

func TestA2ABoundsValuesBeforeTheyAreDecoded(t *testing.T) {
	t.Parallel()
	message := skill("bank_transfer", refund(1))
	message.Metadata = map[string]any{"padding": make([]int, 1<<20)}
	bank := fixture.New(t)
	if _, err := newPeer(t, bank, fixture.Alice).send(message); err == nil || !strings.Contains(err.Error(), "413") {
		t.Errorf("got %v", err)
	}
	wantRuns(t, bank, 0)
}

func TestA2ACards(t *testing.T) {
	t.Parallel()
	bank := fixture.New(t)
	public, err := agentcard.DefaultResolver.Resolve(t.Context(), serveA2A(t, bank))
	must(t, err)
	if text, _ := json.Marshal(public); strings.Contains(string(text), "bank") || len(public.SecurityRequirements) != 1 {
		t.Errorf("the public card is %s", text)
	}
	own, err := newPeer(t, bank, fixture.Alice).GetExtendedAgentCard(t.Context(), &a2a.GetExtendedAgentCardRequest{})
	must(t, err)
	schemas := own.Capabilities.Extensions[0].Params
	if text, _ := json.Marshal(schemas["bank_transfer"]); !strings.Contains(string(text), "amount_cents") || len(schemas) != len(own.Skills) {
		t.Errorf("the schemas are %v", schemas)
	}
}

func TestA2ARefusesBadRequests(t *testing.T) {
	t.Parallel()
	bank := fixture.New(t, func(config *agent.Config) { config.Limits.RequestBytes = 1000 })
	url := serveA2A(t, bank) + "/a2a"
	send := func(parts string) string {
		return `{"jsonrpc":"2.0","id":1,"method":"SendMessage","params":{"message":{"messageId":"m","role":"ROLE_USER","parts":[` + parts + `]}}}`
	}
	transfer := func(arguments string) string {
		return `{"data":{"skill":"bank_transfer","arguments":` + arguments + `}}`
	}
	for name, test := range map[string]struct{ header, value, body, want string }{
		"no token":         {"Authorization", "", `{"jsonrpc":"2.0","id":1,"method":"GetExtendedAgentCard"}`, "not authenticated"},
		"another origin":   {"Origin", "https://other.example", send(transfer(refund(1))), "cross-origin"},
		"another version":  {"A2A-Version", "0.3", send(transfer(refund(1))), "-32009"},
		"too large":        {body: strings.Repeat(" ", 100_000), want: "Limits.RequestBytes"},
		"a repeated key":   {body: send(transfer(`{"to":"a2","amount_cents":1,"amount_cents":2}`)), want: "repeats a key"},
		"two parts":        {body: send(transfer(refund(1)) + `,{"text":"but only if"}`), want: "Send one part"},
		"a null part":      {body: send(`null`), want: "Send one part"},
		"a file":           {body: send(`{"raw":"AA=="}`), want: "Send one part"},
		"a misspelt field": {body: send(`{"data":{"skill":"bank_transfer","args":{}}}`), want: "Send one part"},
		"no message":       {body: `{"jsonrpc":"2.0","id":1,"method":"SendMessage","params":{}}`, want: "-32602"},
	} {
		request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, url, strings.NewReader(test.body))
		must(t, err)
		request.Header = http.Header{"Authorization": {"Bearer alice"}, "A2a-Version": {"1.0"}}
		request.Header.Set(cmp.Or(test.header, "Accept"), test.value)
		response, err := http.DefaultClient.Do(request)
		must(t, err)
		answer, err := io.ReadAll(response.Body)
		must(t, errors.Join(err, response.Body.Close()))
		if !strings.Contains(string(answer), test.want) {
			t.Errorf("%s: %s", name, answer)
		}
	}
	wantRuns(t, bank, 0)
}
