package agentmcp

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/connect-agent/connect-agent/internal/fixture"
	"github.com/connect-agent/connect-agent/internal/invariants"
	"github.com/connect-agent/connect-agent/internal/schema/schematest"
	"github.com/connect-agent/connect-agent/internal/testpb/bankv1"
	"github.com/connect-agent/connect-agent/runtime/agent"
)

func TestInvariants(t *testing.T) {
	t.Parallel()
	eachWay(t, func(t *testing.T, w way) {
		invariants.Run(t, agent.SurfaceMCP, func(t *testing.T, bank *fixture.Bank, actor agent.Actor) invariants.Client {
			return w.connect(t, bank, actor, Config{}, nil)
		})
	})
}

func TestInvariantsInSearchMode(t *testing.T) {
	t.Parallel()
	invariants.Run(t, agent.SurfaceMCP, func(t *testing.T, bank *fixture.Bank, actor agent.Actor) invariants.Client {
		return searching{way{revision: modernRevision}.connect(t, bank, actor, Config{Search: true}, nil)}
	})
}

// searching reaches capabilities only through the tools of search mode.
type searching struct{ session }

func (s searching) Tools(ctx context.Context) (names []string, err error) {
	var page struct{ Capabilities []struct{ Name string } }
	err = json.Unmarshal(s.session.Call(ctx, "capabilities_search", `{"limit":50}`).Output, &page)
	for _, c := range page.Capabilities {
		names = append(names, c.Name)
	}
	return names, err
}

func (s searching) Call(ctx context.Context, tool, arguments string) invariants.Reply {
	return s.session.Call(ctx, "capabilities_call", `{"name":"`+tool+`","arguments":`+arguments+`}`)
}

func TestEveryRevisionCalls(t *testing.T) {
	t.Parallel()
	bank := fixture.New(t)
	for _, revision := range revisions {
		reply := way{revision: revision}.connect(t, bank, fixture.Alice, Config{}, nil).Call(t.Context(), "bank_get_account", account)
		if want := `{"account_id":"a1","balance_cents":"100","memo":""}`; string(reply.Output) != want {
			t.Errorf("%s: got %s, want %s", revision, reply.Text, want)
		}
	}
}

func TestListHasHintsAndIsPrivate(t *testing.T) {
	t.Parallel()
	eachWay(t, func(t *testing.T, w way) {
		list, err := w.connect(t, fixture.New(t), fixture.Alice, Config{}, nil).ListTools(t.Context(), nil)
		check(t, err)
		if list.CacheScope != "private" {
			t.Errorf("the cache scope is %q", list.CacheScope)
		}
		got := map[string][4]bool{}
		for _, tool := range list.Tools {
			a := tool.Annotations
			got[tool.Name] = [4]bool{a.ReadOnlyHint, *a.DestructiveHint, a.IdempotentHint, *a.OpenWorldHint}
			if tool.Title == "" || tool.Title != a.Title || tool.OutputSchema != nil {
				t.Errorf("%s has the titles %q and %q, and the output schema %v", tool.Name, tool.Title, a.Title, tool.OutputSchema)
			}
		}
		for name, want := range map[string][4]bool{
			"bank_get_account": {true, false, true, false}, "bank_transfer": {false, true, false, true},
			"bank_book": {}, "bank_set_memo": {false, false, true, false}, "approvals_resume": {false, true, true, true},
		} {
			if hints, listed := got[name]; !listed || hints != want {
				t.Errorf("%s: read-only, destructive, idempotent and open-world are %v, want %v", name, hints, want)
			}
		}
	})
}

func TestScopeConceals(t *testing.T) {
	t.Parallel()
	s := way{revision: legacyRevision}.connect(t, fixture.New(t), fixture.Alice, Config{Scope: agent.Scope{Tags: []string{"accounts"}}}, nil)
	tools, err := s.Tools(t.Context())
	check(t, err)
	if want := []string{"bank_get_account", "bank_list_accounts", "bank_set_memo"}; !slices.Equal(tools, want) {
		t.Errorf("got %v, want %v", tools, want)
	}
	if outside, unknown := s.Call(t.Context(), "bank_transfer", largeTransfer), s.Call(t.Context(), "nothing", "{}"); outside.Text != unknown.Text {
		t.Errorf("a tool outside the scope answers %s, and an unknown one %s", outside.Text, unknown.Text)
	}
}

func TestScopeConcealsAnApprovalOfAnotherEndpoint(t *testing.T) {
	t.Parallel()
	bank := fixture.New(t)
	scoped := func(tag string) session {
		return way{revision: modernRevision}.connect(t, bank, fixture.Alice, Config{Scope: agent.Scope{Tags: []string{tag}}}, nil)
	}
	money, accounts := scoped("money"), scoped("accounts")
	pending := bank.Call(fixture.Alice, agent.SurfaceMCP, "bank_transfer", largeTransfer)
	bank.Approve(pending)
	id := pending.Approval.ID

	if outside, unknown := accounts.Resume(t.Context(), id), accounts.Resume(t.Context(), "apr_none"); outside.Text != unknown.Text {
		t.Errorf("an approval outside the scope answers %s, and an unknown one %s", outside.Text, unknown.Text)
	}
	state := (&toolCall{name: "bank_get_account", arguments: []byte(account)}).stateFor(id, pending.InvocationID)
	_, err := accounts.CallTool(t.Context(), &mcp.CallToolParams{Name: "bank_get_account", Arguments: json.RawMessage(account), RequestState: state})
	check(t, err)
	if len(bank.Runs()) != 0 {
		t.Fatal("the transfer ran outside its scope")
	}
	if reply := money.Resume(t.Context(), id); reply.Status != agent.StatusCompleted {
		t.Errorf("within its scope: %s", reply.Text)
	}
}

func TestEveryResultMatchesTheOutputSchema(t *testing.T) {
	t.Parallel()
	bank := fixture.New(t)
	s := way{revision: legacyRevision}.connect(t, bank, fixture.Alice, Config{OutputSchemas: true}, nil)
	schemas := map[string]*schematest.Schema{}
	for tool, err := range s.ClientSession.Tools(t.Context(), nil) {
		check(t, err)
		if data, _ := json.Marshal(tool.OutputSchema); tool.OutputSchema != nil {
			schemas[tool.Name] = schematest.Compile(t, agent.DialectMCP, data)
		}
	}
	bank.OnCall(func(_ context.Context, response *bankv1.Account) error {
		if response.GetMemo() == "fail" {
			return errors.New("lost")
		}
		return nil
	})
	for _, c := range []struct {
		tool, arguments string
		isError         bool
	}{
		{"bank_list_accounts", `{"count":2}`, false},
		{"bank_transfer", `{"to":"a2","amount_cents":1}`, false},
		{"bank_transfer", largeTransfer, false},
		{"bank_transfer", `{}`, true},
		{"bank_transfer", `{"to":"a2","amount_cents":1,"memo":"fail"}`, true},
	} {
		result, err := s.CallTool(t.Context(), &mcp.CallToolParams{Name: c.tool, Arguments: json.RawMessage(c.arguments)})
		check(t, err)
		data, _ := json.Marshal(result.StructuredContent)
		if err := schemas[c.tool].Validate(data); err != nil || result.IsError != c.isError {
			t.Errorf("%s: isError is %v with %s: %v", c.arguments, result.IsError, data, err)
		}
	}
	if schemas["bank_transfer"].Validate([]byte(`{"account_id":7}`)) == nil {
		t.Error("the schema admits an output of the wrong type")
	}
}

func TestStreamsReportProgress(t *testing.T) {
	t.Parallel()
	eachWay(t, func(t *testing.T, w way) {
		bank, heard := fixture.New(t), make(chan float64, 3)
		s := w.connect(t, bank, fixture.Alice, Config{}, &mcp.ClientOptions{
			ProgressNotificationHandler: func(_ context.Context, r *mcp.ProgressNotificationClientRequest) { heard <- r.Params.Progress },
		})
		// The stream goes on only once the client has heard of the message before.
		var order []float64
		bank.OnCall(func(_ context.Context, response *bankv1.Account) error {
			if response.GetAccountId() != "0" {
				order = append(order, <-heard)
			}
			return nil
		})
		result, err := s.CallTool(t.Context(), &mcp.CallToolParams{
			Meta: mcp.Meta{"progressToken": "p"}, Name: "bank_list_accounts", Arguments: map[string]any{"count": 3},
		})
		check(t, err)
		if order = append(order, <-heard); result.IsError || !slices.Equal(order, []float64{1, 2, 3}) {
			t.Errorf("heard %v, with the result %v", order, result.StructuredContent)
		}
	})
}

func TestLongStreamsReportLess(t *testing.T) {
	t.Parallel()
	body := callBody("bank_list_accounts", `{"count":2000}`, `,"_meta":{"progressToken":1}`)
	got := send(t, newRequest(t.Context(), listen(t, fixture.New(t), Config{}), body))
	got.want(t, http.StatusOK, `"account_id":"1999"`)
	if n := strings.Count(got.body, "notifications/progress"); n < 10 || n > 400 {
		t.Errorf("%d notifications", n)
	}
}

func TestCancellationReachesARead(t *testing.T) {
	t.Parallel()
	eachWay(t, func(t *testing.T, w way) {
		bank, ended := fixture.New(t), make(chan error, 1)
		ctx, cancel := context.WithCancel(t.Context())
		bank.OnCall(func(ctx context.Context, _ *bankv1.Account) error {
			cancel()
			<-ctx.Done()
			ended <- ctx.Err()
			return ctx.Err()
		})
		w.connect(t, bank, fixture.Alice, Config{}, nil).Call(ctx, "bank_get_account", account)
		if err := <-ended; !errors.Is(err, context.Canceled) {
			t.Errorf("the handler ended with %v", err)
		}
	})
}

func TestResentWriteSaysThatItIsTheEarlierOne(t *testing.T) {
	t.Parallel()
	for name, accept := range routes {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			bank, left, release := fixture.New(t), make(chan struct{}, 2), make(chan struct{})
			ctx, cancel := context.WithCancel(t.Context())
			bank.OnCall(func(context.Context, *bankv1.Account) error {
				cancel()
				<-release
				return nil
			})
			h, body := newTestHandler(t, bank, Config{}), callBody("bank_transfer", `{"to":"a2","amount_cents":1}`, "")
			go func() {
				record(h, newRequest(ctx, "http://localhost", body, "Accept", accept))
				left <- struct{}{}
			}()
			<-left
			close(release)
			again := record(h, newRequest(t.Context(), "http://localhost", body, "Accept", accept))
			again.want(t, http.StatusOK, "an earlier, identical call")
			again.want(t, http.StatusOK, `"_meta":{"connect-agent/earlier":true}`)
			again.want(t, http.StatusOK, `"structuredContent":{"account_id":"a2"`)
			if runs := len(bank.Runs()); runs != 1 {
				t.Errorf("ran %d times", runs)
			}
		})
	}
}

func TestListErrorsAreNotInternal(t *testing.T) {
	t.Parallel()
	bank := fixture.New(t, func(c *agent.Config) {
		c.Limits.PolicyTimeout = 50 * time.Millisecond
		c.Policies = []agent.Policy{{Name: "secret-directory", Visible: func(ctx context.Context, _ agent.Request) (bool, error) {
			<-ctx.Done()
			return false, errors.New("secret-directory is down")
		}}}
	})
	url := listen(t, bank, Config{})
	for _, accept := range routes {
		got := send(t, newRequest(t.Context(), url, listBody, "Accept", accept))
		got.want(t, http.StatusOK, `"error":{"code":-32603,"message":"The list of capabilities was not ready`)
	}
}

func TestSpanJoinsTheCallersTrace(t *testing.T) {
	t.Parallel()
	const inMeta, inHeader = "11111111111111111111111111111111", "22222222222222222222222222222222"
	parent := func(trace string) string { return "00-" + trace + "-00f067aa0ba902b7-01" }
	bank := fixture.New(t)
	url := listen(t, bank, Config{})
	for route, accept := range routes {
		for more, want := range map[string]string{
			"": inHeader, `,"_meta":{"traceparent":"` + parent(inMeta) + `"}`: inMeta, `,"_meta":{"traceparent":"junk"}`: inHeader,
		} {
			bank.Spans.Reset()
			send(t, newRequest(t.Context(), url, callBody("bank_get_account", account, more), "Accept", accept, "Traceparent", parent(inHeader)))
			spans := bank.Spans.GetSpans()
			if len(spans) != 1 || spans[0].Name != "tools/call bank_get_account" || spans[0].Parent.TraceID().String() != want {
				t.Errorf("%s %s: want one span in the trace %s, got %v", route, more, want, spans)
			}
		}
	}
}
