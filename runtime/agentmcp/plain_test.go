package agentmcp

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/connect-agent/connect-agent/internal/fixture"
	"github.com/connect-agent/connect-agent/internal/testpb/bankv1"
	"github.com/connect-agent/connect-agent/runtime/agent"
)

// routes has the Accept header that sends a request each way.
var routes = map[string]string{"plain": "application/json, text/event-stream", "SDK": "*/*"}

func record(h http.Handler, r *http.Request) response {
	w := httptest.NewRecorder()
	h.ServeHTTP(w, r)
	return response{w.Code, w.Header(), w.Body.String()}
}

var eventData = regexp.MustCompile(`(?m)^data: (.*)$`)

// messages decodes a response, whether it is JSON or a stream of events.
func (r response) messages(t *testing.T) (all []any) {
	t.Helper()
	texts := [][]string{{"", r.body}}
	if r.header.Get("Content-Type") == "text/event-stream" {
		texts = eventData.FindAllStringSubmatch(r.body, -1)
	}
	for _, text := range texts {
		var message any
		decoder := json.NewDecoder(strings.NewReader(text[1]))
		if decoder.UseNumber(); decoder.Decode(&message) != nil || decoder.More() {
			t.Fatalf("not one JSON value: %d %s", r.status, r.body)
		}
		all = append(all, message)
	}
	return all
}

type exchange struct {
	body   string
	modern bool
}

func (e exchange) request(t *testing.T, accept string) *http.Request {
	headers := []string{"Accept", accept}
	if e.modern {
		var named struct {
			Method string
			Params struct{ Name string }
		}
		_ = json.Unmarshal([]byte(e.body), &named) // A request that cannot be read gets no headers.
		headers = append(headers, "Mcp-Protocol-Version", modernRevision, "Mcp-Method", named.Method, "Mcp-Name", named.Params.Name)
	}
	return newRequest(t.Context(), "http://localhost", e.body, headers...)
}

// compare reports whether we frame the request, and then holds our answer to the SDK's.
func (e exchange) compare(t *testing.T, h http.Handler) bool {
	t.Helper()
	if _, plain := parsePlain(e.request(t, routes["plain"]), []byte(e.body)); !plain {
		return false
	}
	ours, sdk := record(h, e.request(t, routes["plain"])), record(h, e.request(t, routes["SDK"]))
	if diff := cmp.Diff(sdk.messages(t), ours.messages(t)); diff != "" || ours.status != sdk.status {
		t.Errorf("%s: status %d, and %d from the SDK (-SDK +ours):\n%s", e.body, ours.status, sdk.status, diff)
	}
	return true
}

func plainExchanges() (all []exchange) {
	for _, meta := range []string{
		"", `"progressToken":7`, `"progressToken":"a\"b","vendor/x":[1.5,null],"traceparent":"00"`,
		modernMeta + `{}`, modernMeta + `{"elicitation":{"url":{}},"roots":{}},"io.modelcontextprotocol/clientInfo":{"name":"c"},"progressToken":0`,
	} {
		modern := strings.HasPrefix(meta, modernMeta)
		for _, call := range [][2]string{
			{"bank_get_account", `{"account_id":"<é\u2028\"\\ \n😀"}`}, {"bank_get_account", `{"account_id":"a","account_id":"b"}`},
			{"bank_get_account", `null`}, {"bank_get_account", `[]`}, {"bank.get_account", `"{\"account_id\":\"a\"}"`},
			{"bank_transfer", largeTransfer}, {"bank_transfer", `{"to":"a","amount_cents":9007199254740993}`},
			{"bank_list_accounts", `{"count":2}`}, {"bank_inspect", account}, {"approvals_resume", `{"approval_id":"x"}`},
		} {
			all = append(all, exchange{callBody(call[0], call[1], `,"_meta":{`+meta+`}`), modern})
		}
		all = append(all, exchange{` { "params" : {"_meta":{` + meta + `}}, "method":"tools/list", "id":"\u0078", "jsonrpc":"2.0"}` + "\r\n", modern})
	}
	return append(all, exchange{body: listBody}, exchange{body: `{"jsonrpc":"2.0","id":0,"method":"tools/call","params":{"name":"bank_get_account"}}`})
}

// unlimited lets one bank answer the same request again and again.
func unlimited(c *agent.Config) {
	c.Only = agent.Scope{IDs: []string{"bank_get_account", "bank_transfer", "bank_inspect"}}
	c.Limits.OpenApprovals = 1 << 20
}

func TestBothRoutesAnswerAlike(t *testing.T) {
	t.Parallel()
	for _, config := range []Config{{}, {OutputSchemas: true, Name: `"<bank>"`}, {Search: true}} {
		h := newTestHandler(t, fixture.New(t), config)
		for _, e := range plainExchanges() {
			if !e.compare(t, h) {
				t.Errorf("not framed by us: %s", e.body)
			}
		}
	}
}

func TestBothRoutesMarkAnEarlierCall(t *testing.T) {
	t.Parallel()
	bank := fixture.New(t)
	bank.OnCall(func(context.Context, *bankv1.Account) error { return errors.New("lost") })
	h := newTestHandler(t, bank, Config{})
	const transfer = `{"to":"a2","amount_cents":1}`
	bank.Call(fixture.Alice, agent.SurfaceMCP, "bank_transfer", transfer)
	for _, e := range []exchange{
		{callBody("bank_transfer", transfer, ""), false}, {callBody("bank_transfer", transfer, `,"_meta":{`+modernMeta+`{}}`), true},
	} {
		e.compare(t, h)
		record(h, e.request(t, routes["plain"])).want(t, http.StatusOK, `"connect-agent/earlier":true`)
	}
}

func TestWhatIsInDoubtIsTheSDKs(t *testing.T) {
	t.Parallel()
	call, modernCall := callBody("a", "{}", ""), callBody("a", "{}", `,"_meta":{`+modernMeta+`{}}`)
	for _, c := range []struct {
		body    string
		headers []string
	}{
		{body: call + "x"}, {body: "[" + call + "]"}, {body: call[:len(call)-1]}, {body: ""},
		{body: callBody("a", "{}", `,"name":"b"`)}, {body: callBody("a", "{}", `,"Name":"b"`)}, {body: callBody("a", "{}", `,"n\u0061me":"b"`)},
		{body: callBody("a", "{}", `,"requestState":"s"`)}, {body: callBody("a", "\"\xff\"", "")}, {body: callBody("", "{}", "")},
		{body: strings.Replace(call, `"id":1`, `"id":1.5`, 1)}, {body: strings.Replace(call, `"id":1`, `"id":null`, 1)},
		{body: strings.Replace(call, `"id":1,`, "", 1)}, {body: strings.Replace(call, "2.0", "1.0", 1)},
		{body: `{"jsonrpc":"2.0","id":1,"method":"tools/list","params":{"cursor":"x"}}`},
		{call, []string{"Mcp-Protocol-Version", "2030-01-01"}}, {call, []string{"Content-Type", "text/plain"}},
		{call, []string{"Accept", "application/json"}}, {call, []string{"Last-Event-ID", "1"}},
		{call, modernHeaders("a")}, {modernCall, nil}, {modernCall, modernHeaders("b")},
		{modernCall, append(modernHeaders("a"), "Mcp-Method", methodList)},
	} {
		if _, plain := parsePlain(newRequest(t.Context(), "http://localhost", c.body, c.headers...), []byte(c.body)); plain {
			t.Errorf("framed by us: %s %v", c.body, c.headers)
		}
	}
}

func FuzzPlain(f *testing.F) {
	for _, e := range plainExchanges() {
		f.Add([]byte(e.body), e.modern)
	}
	h := newTestHandler(f, fixture.New(f, unlimited), Config{})
	f.Fuzz(func(t *testing.T, body []byte, modern bool) {
		// Past 1,000 levels the SDK refuses the request, and we name the limit of the arguments.
		if bytes.Count(body, []byte("["))+bytes.Count(body, []byte("{")) < 1000 {
			exchange{string(body), modern}.compare(t, h)
		}
	})
}
