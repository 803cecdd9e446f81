package agenttool_test

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	agentv1 "github.com/connect-agent/connect-agent/gen/agent/v1"
	"github.com/connect-agent/connect-agent/internal/fixture"
	"github.com/connect-agent/connect-agent/internal/schema/schematest"
	"github.com/connect-agent/connect-agent/internal/shape"
	"github.com/connect-agent/connect-agent/internal/testpb/bankv1"
	"github.com/connect-agent/connect-agent/runtime/agent"
	"github.com/connect-agent/connect-agent/runtime/agenttool"
)

func boxOf(bank *fixture.Bank, search bool) agenttool.Box {
	return agenttool.Box{Caller: bank.Runtime.As(fixture.Alice), Surface: agent.SurfaceTools, Search: search}
}

func call(t *testing.T, box agenttool.Box, tool, arguments string) agent.Result {
	return box.Call(t.Context(), agent.Call{Capability: tool, Arguments: []byte(arguments)})
}

func list(t *testing.T, box agenttool.Box) (names []string, byName map[string]*agent.Descriptor) {
	t.Helper()
	tools, err := box.List(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	byName = map[string]*agent.Descriptor{}
	for _, d := range tools {
		names, byName[d.ToolName] = append(names, d.ToolName), d
	}
	return names, byName
}

func TestBuiltinsAreListedWhereNeeded(t *testing.T) {
	t.Parallel()
	bank := fixture.New(t, func(c *agent.Config) {
		c.Services[0].Overlay = &agentv1.Overlay{Methods: []*agentv1.Overlay_MethodEntry{
			{Match: "bank.v1.BankService.Wire", Capability: &agentv1.Capability{Contextual: new(true)}},
		}}
	})
	for _, c := range []struct {
		search    bool
		tag, want string
	}{
		{false, "accounts", "bank_get_account bank_list_accounts bank_set_memo"},
		{false, "money", "bank_book bank_transfer approvals_resume"},
		{true, "accounts", "capabilities_search capabilities_describe capabilities_call"},
		{true, "money", "capabilities_search capabilities_describe capabilities_call approvals_resume"},
	} {
		box := boxOf(bank, c.search)
		box.Scope.Tags = []string{c.tag}
		if names, _ := list(t, box); strings.Join(names, " ") != c.want {
			t.Errorf("%+v: got %v", c, names)
		}
	}
}

func TestSearchModeWorksInEveryDialect(t *testing.T) {
	t.Parallel()
	for _, dialect := range shape.Dialects() {
		bank := fixture.New(t)
		box := boxOf(bank, true)
		box.Dialect = dialect
		_, tools := list(t, box)
		step := func(tool, arguments, want string) agent.Result {
			t.Helper()
			if err := schematest.Compile(t, dialect, tools[tool].InputSchema).Validate([]byte(arguments)); err != nil {
				t.Errorf("%s: %s does not fit %s: %v", dialect, arguments, tools[tool].InputSchema, err)
			}
			result := call(t, box, tool, arguments)
			if !strings.Contains(string(result.JSON()), want) {
				t.Fatalf("%s: %s gave %s, want %s", dialect, tool, result.JSON(), want)
			}
			return result
		}
		paging, part, arguments := "", "", `{"to":"a2","amount_cents":64900}`
		if dialect == agent.DialectOpenAIStrict {
			paging, part = `,"limit":null,"offset":null`, `,"part":null`
		}
		if dialect.Closed() {
			arguments = fmt.Sprintf("%q", arguments)
		}
		step("capabilities_search", `{"query":"transfer money"`+paging+`}`, `"capabilities":[{"name":"bank_transfer"`)
		step("capabilities_describe", `{"name":"bank_transfer"`+part+`}`, `"amount_cents"`)
		id := step("capabilities_call", `{"name":"bank_transfer","arguments":`+arguments+`}`, "approval-required").Approval.ID
		bank.Decide(id, true)
		step("approvals_resume", `{"approval_id":"`+id+`"}`, `"balance_cents":"64900"`)
	}
}

func TestCallPassesOnTheExactTextAndTheID(t *testing.T) {
	t.Parallel()
	bank := fixture.New(t)
	request := agent.Call{
		Capability: "capabilities_call", ID: "call-1",
		Arguments: []byte(`{"arguments":{"to":"a2","amount_cents":9007199254740993},"name":"bank_book"}`),
	}
	for range 2 {
		if result := boxOf(bank, true).Call(t.Context(), request); result.Status != agent.StatusCompleted {
			t.Fatalf("got %s", result.JSON())
		}
	}
	if runs := bank.Runs(); len(runs) != 1 || runs[0].Request.(*bankv1.TransferRequest).GetAmountCents() != 9007199254740993 {
		t.Errorf("the handler got %v", runs)
	}
}

var badArguments = []struct{ tool, arguments, want string }{
	{"approvals_resume", ``, "approval_id: value is required"},
	{"approvals_resume", `{"approval_id":7}`, "approval_id: expected a string"},
	{"approvals_resume", `{"approval_id":"a","approval_id":"b"}`, "given twice"},
	{"approvals_resume", `{"approval_id":"a","approvalId":"b"}`, "given twice"},
	{"approvals_resume", `{"approval_id":"a","approved":true}`, "unknown field"},
	{"approvals_resume", `{"approval_id":"a"} {}`, "invalid JSON"},
	{"approvals_resume", `{"approval_id":"a",}`, "invalid JSON"},
	{"approvals_resume", `["a"]`, "expected a JSON object"},
	{"capabilities_search", `{"qeury":"a"}`, "query"},
	{"capabilities_search", `{"limit":-1}`, "limit: expected a whole number"},
	{"capabilities_search", `{"offset":1.5}`, "offset: expected a whole number"},
	{"capabilities_search", `{"query":"` + strings.Repeat("a", 2000) + `"}`, "limit of 1024 bytes"},
	{"capabilities_call", `{"name":"bank_book","to":"a2"}`, "unknown field"},
	{"capabilities_call", `{"name":"bank_book","arguments":{"to":"a","to":"b","amount_cents":1}}`, "to: given twice"},
	{"capabilities_call", `{"name":"bank_book","arguments":7}`, "expected an object"},
}

func TestBuiltinsRefuseBadArguments(t *testing.T) {
	t.Parallel()
	box := boxOf(fixture.New(t), true)
	for _, c := range badArguments {
		result := call(t, box, c.tool, c.arguments)
		if result.Error == nil || result.Error.Code != agent.CodeInputInvalid || !strings.Contains(result.Error.Message, c.want) {
			t.Errorf("%.80s: got %s, want %s", c.arguments, result.JSON(), c.want)
		}
	}
	for _, slip := range []string{`"{\"limit\":1}"`, `{"limit":"1","query":null}`, "\ufeff {\"limit\":1}\r\n"} {
		if result := call(t, box, "capabilities_search", slip); !strings.Contains(string(result.Output), `"next_offset":1`) {
			t.Errorf("%s: got %s", slip, result.JSON())
		}
	}
}

// spy notes the call that reaches it.
type spy struct {
	agent.Caller
	got *agent.Call
}

func (s *spy) Invoke(_ context.Context, _ agent.Surface, call agent.Call) agent.Result {
	s.got = &call
	return agent.Result{}
}

func FuzzArguments(f *testing.F) {
	for _, c := range badArguments {
		f.Add(c.arguments)
	}
	f.Add(`{"name":"\u0061","arguments": {"n":1e400} }`)
	f.Fuzz(func(t *testing.T, arguments string) {
		caller := &spy{}
		call(t, agenttool.Box{Caller: caller, Search: true}, "capabilities_call", arguments)
		var want struct {
			Name      string
			Arguments json.RawMessage
		}
		if caller.got == nil || !strings.HasPrefix(arguments, "{") {
			return
		}
		err := json.Unmarshal([]byte(arguments), &want)
		if got := caller.got; err != nil || got.Capability != want.Name || got.Arguments != nil && !slices.Equal(got.Arguments, want.Arguments) {
			t.Errorf("passed on %s %s, want %s %s (%v)", got.Capability, got.Arguments, want.Name, want.Arguments, err)
		}
	})
}

func TestBuiltinsConcealAlike(t *testing.T) {
	t.Parallel()
	box := boxOf(fixture.New(t), true)
	box.Scope.IDs = []string{"bank.get_account", "bank_inspect", "bank_close"}
	for _, form := range []string{
		`capabilities_describe {"name":%q}`, `capabilities_call {"name":%q}`, `capabilities_schema {"name":%q,"part":"bank.v1.GetAccountRequest"}`,
	} {
		answer := func(name string) string {
			tool, arguments, _ := strings.Cut(fmt.Sprintf(form, name), " ")
			return string(call(t, box, tool, arguments).JSON())
		}
		for _, name := range []string{"bank_inspect", "bank_close", "bank_transfer", "approvals_resume", "bank_get_account"} {
			if concealed := answer(name) == answer("nothing"); concealed == (name == "bank_get_account") {
				t.Errorf("%s of %s answers %s", form, name, answer(name))
			}
		}
	}
	if found := call(t, box, "capabilities_search", `{"query":"account"}`).Output; !strings.Contains(string(found), `"total":1`) {
		t.Errorf("the search found %s", found)
	}
}

func TestCollapsedPartsCanBeAskedFor(t *testing.T) {
	t.Parallel()
	bank := fixture.New(t, func(c *agent.Config) { c.Limits.SchemaBytes = 200 })
	box := boxOf(bank, false)
	_, tools := list(t, box)
	parts := tools["bank_transfer"].Collapsed
	if tools["capabilities_schema"] == nil || len(parts) == 0 {
		t.Fatalf("the parts are %v, and the tools %v", parts, tools)
	}
	if result := call(t, box, "capabilities_schema", `{"part":"`+parts[0]+`"}`); !strings.Contains(string(result.Output), `"schema":{`) {
		t.Errorf("got %s", result.JSON())
	}
	described := string(call(t, boxOf(bank, true), "capabilities_describe", `{"name":"bank_transfer"}`).JSON())
	if strings.Contains(described, "capabilities_schema") || !strings.Contains(described, "capabilities_describe") {
		t.Errorf("search mode points to a tool that it does not list: %s", described)
	}
}

// catalog is a caller with only descriptions.
type catalog struct {
	agent.Caller
	list []*agent.Descriptor
}

func (c catalog) Describe(context.Context, agent.Surface, agent.Query) ([]*agent.Descriptor, error) {
	return c.list, nil
}

func catalogOf(lines ...string) (c catalog) {
	for _, line := range lines {
		id, description, _ := strings.Cut(line, " ")
		c.list = append(c.list, &agent.Descriptor{
			ID: id, ToolName: strings.ReplaceAll(id, ".", "_"), Description: description, InputSchema: []byte(`{"type":"object"}`),
		})
	}
	return c
}

func numbered(n int) (lines []string) {
	for i := range n {
		lines = append(lines, fmt.Sprintf("area%d.job%d Does job %d on the items that match a filter, and returns them in pages.", i/20, i, i))
	}
	return lines
}

func TestProviderLimitsCountTheBuiltins(t *testing.T) {
	t.Parallel()
	full := catalogOf(numbered(128)...)
	box := agenttool.Box{Caller: full, Dialect: agent.DialectOpenAI}
	list(t, box)
	full.list[0].MayNeedApproval = true
	if _, err := box.List(t.Context()); err == nil || !strings.Contains(err.Error(), "128 tools") {
		t.Errorf("got %v", err)
	}
	box.Search = true
	list(t, box)
}

func TestRanking(t *testing.T) {
	t.Parallel()
	box := agenttool.Box{Search: true, Caller: catalogOf(
		"categories.list List the categories of products.",
		"customers.get Get a customer, with their orders and address.",
		"orders.cancel Cancel an order that has not shipped. It is not refunded.",
		"orders.get_shipping_label Get the label of an order.",
		"orders.get Get one order.",
		"orders.refund Give the money for a paid order back.",
		"orders.search Find orders by customer or date.",
		"stock.count 在庫を数える",
		"topics.setIamPolicy Replace who may use a topic.",
	)}
	for query, want := range map[string]string{
		"refund an order": "orders_refund", "refunds": "orders_refund", "money back": "orders_refund", "cancelled orders": "orders_cancel",
		"get order": "orders_get", "ORDERS_GET": "orders_get", "find a customer's orders": "orders_search", "category": "categories_list",
		"ship label": "orders_get_shipping_label", "iam policies": "topics_setIamPolicy", "cust": "customers_get", "在庫": "stock_count",
	} {
		found := call(t, box, "capabilities_search", fmt.Sprintf(`{"query":%q}`, query)).Output
		if !strings.HasPrefix(string(found), `{"capabilities":[{"name":"`+want+`"`) {
			t.Errorf("%s: want %s first in %.200s", query, want, found)
		}
	}
	for arguments, want := range map[string]string{
		`{"query":"zebra"}`: "Nothing matches", `{"limit":4,"offset":4}`: `"total":9,"next_offset":8}`, `{"offset":99}`: `[],"total":9}`,
	} {
		if found := call(t, box, "capabilities_search", arguments).Output; !strings.Contains(string(found), want) {
			t.Errorf("%s: want %s in %s", arguments, want, found)
		}
	}
}

func BenchmarkSearch(b *testing.B) {
	for _, n := range []int{300, 3000} {
		box := agenttool.Box{Caller: catalogOf(numbered(n)...), Search: true}
		b.Run(fmt.Sprint(n), func(b *testing.B) {
			for b.Loop() {
				box.Call(b.Context(), agent.Call{Capability: "capabilities_search", Arguments: []byte(`{"query":"filter the items of job 7"}`)})
			}
		})
	}
}
