// Package mcpclients has real MCP clients refund an order in the support example.
package mcpclients

import (
	"encoding/json"
	"net/http"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/connect-agent/connect-agent/interop/internal/node"
	"github.com/connect-agent/connect-agent/interop/internal/support"
)

type call struct {
	Name      string    `json:"name"`
	Arguments arguments `json:"arguments"`
}

type arguments = map[string]any

// result is what the flow reads of any tool's result.
type result struct {
	Status, Code string
	ApprovalID   string `json:"approval_id"`
	Orders       []struct {
		ID         string
		CustomerID string `json:"customer_id"`
	}
	Customer map[string]string
	Refund   struct {
		ID         string
		ApprovedBy string `json:"approved_by"`
	}
	Refunds []struct {
		Cents string `json:"amount_cents"`
	}
}

// A client connects, lists the tools and makes the calls in order.
type client func(s *shop, calls ...call) []result

func officialGo(revision string) client {
	return func(s *shop, calls ...call) []result {
		t := s.t
		session, err := mcp.NewClient(&mcp.Implementation{Name: "interop", Version: "1"}, nil).Connect(t.Context(),
			&mcp.StreamableClientTransport{Endpoint: s.URL + "/mcp", HTTPClient: bearer(agentToken)},
			&mcp.ClientSessionOptions{ProtocolVersion: revision})
		check(t, err)
		defer session.Close()
		_, err = session.ListTools(t.Context(), nil)
		check(t, err)
		results := make([]result, len(calls))
		for i, c := range calls {
			got, err := session.CallTool(t.Context(), &mcp.CallToolParams{Name: c.Name, Arguments: c.Arguments})
			check(t, err)
			data, _ := json.Marshal(got.StructuredContent)
			check(t, json.Unmarshal(data, &results[i]))
		}
		return results
	}
}

// script returns a JavaScript client. With an approver's token, its user follows links to the console.
func script(file, revision, approver string) client {
	return func(s *shop, calls ...call) (results []result) {
		node.Run(s.t, file, arguments{"url": s.URL + "/mcp", "token": agentToken, "revision": revision, "approver": approver, "calls": calls}, &results)
		return results
	}
}

func TestClients(t *testing.T) {
	program := support.Build(t)
	for name, client := range map[string]client{
		"Go-2025-11-25":         officialGo("2025-11-25"),
		"Go-2026-07-28":         officialGo("2026-07-28"),
		"TypeScript-2025-11-25": script("official.mjs", "2025-11-25", ""),
		"TypeScript-2026-07-28": script("official.mjs", "2026-07-28", ""),
		"AI-SDK":                script("vercel.mjs", "", ""),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			refundAcrossARestart(t, startShop(t, program), client)
		})
	}
	t.Run("TypeScript-elicitation", func(t *testing.T) {
		t.Parallel()
		s, client := startShop(t, program), script("official.mjs", "2026-07-28", managerToken)
		order := client(s, search)[0].Orders[0].ID
		got := client(s, refund(order, 64900), get(order))
		if got[0].Refund.ApprovedBy == "" || len(got[1].Refunds) != 1 {
			t.Errorf("got %+v", got)
		}
	})
}

var search = call{"orders_search", arguments{"query": "standing desk"}}

func get(order string) call { return call{"orders_get", arguments{"order_id": order}} }

func refund(order string, cents int) call {
	return call{"orders_refund", arguments{"order_id": order, "amount_cents": cents}}
}

func refundAcrossARestart(t *testing.T, s *shop, client client) {
	found := client(s, search)[0].Orders
	if len(found) != 1 {
		t.Fatalf("the search found %+v", found)
	}
	order := found[0].ID
	got := client(s, call{"customers_get", arguments{"customer_id": found[0].CustomerID}}, refund(order, 500_000), refund(order, 64900), get(order))
	customer, denied, asked := got[0].Customer, got[1], got[2]
	if _, shown := customer["card_number"]; shown || !strings.HasPrefix(customer["name"], "Jonas") {
		t.Errorf("the customer is %v", customer)
	}
	if denied.Code != "POLICY_DENIED" || asked.Status != "approval-required" || len(got[3].Refunds) != 0 {
		t.Fatalf("want a denial, a wait and no refund, got %+v", got[1:])
	}

	s.Restart()
	if status := s.approve(agentToken, asked.ApprovalID); status != http.StatusUnauthorized {
		t.Errorf("the agent's approval got the status %d", status)
	}
	if status := s.approve(managerToken, asked.ApprovalID); status != http.StatusOK {
		t.Fatalf("the manager's approval got the status %d", status)
	}
	resume := call{"approvals_resume", arguments{"approval_id": asked.ApprovalID}}
	got = client(s, resume, resume, get(order))
	if refunds := got[2].Refunds; got[0].Refund.ApprovedBy == "" || got[0].Refund != got[1].Refund || len(refunds) != 1 || refunds[0].Cents != "64900" {
		t.Errorf("want one refund of $649, told twice, got %+v", got)
	}
}
