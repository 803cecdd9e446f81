package main

import (
	"context"
	"fmt"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"connectrpc.com/connect/v2"

	shopv1 "github.com/connect-agent/connect-agent/examples/support/gen/shop/v1"
	"github.com/connect-agent/connect-agent/examples/support/gen/shop/v1/shopv1agent"
	"github.com/connect-agent/connect-agent/examples/support/gen/shop/v1/shopv1connect"
	"github.com/connect-agent/connect-agent/internal/testenv"
	"github.com/connect-agent/connect-agent/runtime/agent"
	"github.com/connect-agent/connect-agent/runtime/agentconnect"
	"github.com/connect-agent/connect-agent/runtime/agenttest"
)

const (
	mcp = agent.SurfaceMCP

	machine, desk, lamp, chair = "01", "02", "04", "06"
)

var services = []agent.Service{shopv1agent.OrderService, shopv1agent.CustomerService}

func refund(order string, cents int) string {
	return fmt.Sprintf(`{"order_id": "9c7d2f60-31be-4e0a-8f13-6a5b4c3d2e%s", "amount_cents": %d}`, order, cents)
}

// The rules in the protos need neither the handlers nor their database.
func TestRefundRules(t *testing.T) {
	kit := agenttest.New(t, agent.Config{Services: services})
	agenttest.Handle(kit, shopv1agent.OrderServiceRefund, func(context.Context, *shopv1.RefundRequest) (*shopv1.RefundResponse, error) {
		return &shopv1.RefundResponse{}, nil
	})
	sam := agenttest.User("sam", "acme")
	for cents, want := range map[int]agent.Status{
		50_000:  agent.StatusCompleted,
		50_001:  agent.StatusApprovalRequired,
		500_000: agent.StatusFailed,
	} {
		if got := kit.Call(sam, agent.SurfaceMCP, "orders.refund", refund(desk, cents)); got.Status != want {
			t.Errorf("%d cents: %s", cents, got.JSON())
		}
	}

	pending := kit.Call(sam, agent.SurfaceMCP, "orders.refund", refund(desk, 64_900))
	kit.Approve(pending)
	kit.Advance(time.Hour)
	if got := kit.Resume(sam, agent.SurfaceMCP, pending); got.State != agent.StateExpired {
		t.Errorf("an hour after its approval: %s", got.JSON())
	}

	want := []string{"customers.email", "customers.get", "orders.get", "orders.refund", "orders.search"}
	if got := kit.Visible(sam, mcp); !slices.Equal(got, want) {
		t.Errorf("agents can reach %v", got)
	}
}

func TestShopOnSQLite(t *testing.T) { testShop(t, filepath.Join(t.TempDir(), "shop.db")) }

func TestShopOnPostgreSQL(t *testing.T) { testShop(t, testenv.Postgres(t).Database(t)) }

func testShop(t *testing.T, db string) {
	store, err := openShop(t.Context(), db)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = store.Close() })
	server := connect.NewServer(appAuth)
	shopv1connect.RegisterOrderServiceHandler(server, orders{store.DB()})
	shopv1connect.RegisterCustomerServiceHandler(server, customers{store.DB()})
	kit := agenttest.New(t, agent.Config{
		Services: services, Backend: agentconnect.Server(server), Store: store, Policies: []agent.Policy{notDisputed(store.DB())},
	})
	kit.CheckPolicies("agent.policies.json")
	sam := agenttest.User("sam", "acme")
	sam.Credentials = http.Header{"Authorization": {"Bearer demo-agent"}}
	expect := func(result agent.Result, has, lacks string) {
		t.Helper()
		if text := string(result.JSON()); !strings.Contains(text, has) || lacks != "" && strings.Contains(text, lacks) {
			t.Errorf("want %q and not %q in %s", has, lacks, text)
		}
	}

	const maya, priya = `"customer_id": "5b1f0c1e-8a44-4c1b-9a57-0d6f3e2a7c01"`, `"customer_id": "5b1f0c1e-8a44-4c1b-9a57-0d6f3e2a7c03"`
	expect(kit.Call(sam, mcp, "orders.search", `{}`), "espresso", "Office chair")
	expect(kit.Call(sam, mcp, "orders.search", `{"query": "DESK", "status": "paid"}`), "walnut", "espresso")
	expect(kit.Call(sam, mcp, "orders.search", `{"query": "jonas standing desk"}`), "walnut", "lamp")
	expect(kit.Call(sam, mcp, "orders.search", `{"query": "%"}`), `"orders":[]`, "")
	expect(kit.Call(sam, mcp, "customers.get", `{`+maya+`}`), `"card_last_four":"4242"`, "42424242")
	expect(kit.Call(sam, mcp, "customers.email", `{`+priya+`, "subject": "Hi", "body": "Hello"}`), "outcome-unknown", "hung up")
	expect(kit.Call(sam, mcp, "orders.refund", refund(chair, 100)), "no such order", "")
	expect(kit.Call(sam, mcp, "orders.refund", refund(lamp, 100)), "disputed", "")
	expect(kit.Call(sam, mcp, "orders.refund", refund(machine, 100)), `"refunded_cents":"100"`, "")

	pending := kit.Call(sam, mcp, "orders.refund", refund(desk, 64_900))
	kit.Approve(pending)
	for range 2 {
		expect(kit.Resume(sam, mcp, pending), "ORDER_STATUS_REFUNDED", "")
	}
	expect(kit.Call(sam, mcp, "orders.refund", refund(desk, 1)), "64900 of 64900 cents refunded", "")
	expect(kit.Call(sam, mcp, "orders.get", `{"order_id": "9c7d2f60-31be-4e0a-8f13-6a5b4c3d2e02"}`), `"approved_by":"agenttest"}]`, "},{")

	var events []agent.Event
	for _, record := range kit.Audit() {
		if record.ApprovalID == pending.Approval.ID {
			events = append(events, record.Event)
		}
	}
	if want := []agent.Event{"awaiting", "approved", "running", "completed", "replayed"}; !slices.Equal(events, want) {
		t.Errorf("the refund's audit trail is %v", events)
	}
}

func TestOnlyLoopback(t *testing.T) {
	for _, address := range []string{":0", "0.0.0.0:0"} {
		if _, err := listenOnLoopback(address); err == nil || !strings.Contains(err.Error(), "loopback only") {
			t.Errorf("%s: %v", address, err)
		}
	}
}
