package main

import (
	"context"
	"fmt"
	"uuid"

	"connectrpc.com/connect/v2"

	"github.com/connect-agent/connect-agent/internal/testpb/ledgerv1"
	"github.com/connect-agent/connect-agent/internal/testpb/ledgerv1/ledgerv1agent"
	"github.com/connect-agent/connect-agent/internal/testpb/ledgerv1/ledgerv1connect"
	"github.com/connect-agent/connect-agent/runtime/agent"
	"github.com/connect-agent/connect-agent/runtime/agentconnect"
	"github.com/connect-agent/connect-agent/runtime/agentsql"
)

const tenant = "acme"

// governed is a runtime on its own database.
type governed struct {
	rt    *agent.Runtime
	store *agentsql.Store
}

type ledger struct {
	ledgerv1connect.UnimplementedLedgerServiceHandler
}

func (ledger) Plain(_ context.Context, request *ledgerv1.PostRequest) (*ledgerv1.PostResponse, error) {
	return &ledgerv1.PostResponse{Receipt: request.GetOperation()}, nil
}

func newGoverned(ctx context.Context, db database) (*governed, error) {
	store, err := db.open(ctx)
	if err != nil {
		return nil, err
	}
	server := connect.NewServer()
	ledgerv1connect.RegisterLedgerServiceHandler(server, ledger{})
	rt, err := agent.New(agent.Config{
		Services: []agent.Service{ledgerv1agent.LedgerService}, Backend: agentconnect.Server(server), Store: store,
	})
	return &governed{rt, store}, err
}

func (db database) open(ctx context.Context) (*agentsql.Store, error) {
	target, err := db.create()
	if err != nil {
		return nil, err
	}
	return agentsql.Open(ctx, target)
}

func actorOf(caller int) string { return fmt.Sprint("actor", caller) }

// bringsID says whether a caller has ids of its own, as a tool loop does. The
// others get theirs from the runtime and look for a call to join, as over MCP.
func bringsID(caller int) bool { return caller%2 == 1 }

func (g *governed) call(ctx context.Context, caller int) error {
	id := uuid.New().String()
	call := agent.Call{Capability: "ledger.plain", Arguments: []byte(`{"operation": "` + id + `", "amount": 50}`)}
	if bringsID(caller) {
		call.ID = id
	}
	result := g.rt.As(agent.Actor{ID: actorOf(caller), Tenant: tenant}).Invoke(ctx, agent.SurfaceTools, call)
	if result.Status != agent.StatusCompleted {
		return fmt.Errorf("a call ended as %s", result.JSON())
	}
	return nil
}

func (g *governed) close() {
	_ = g.rt.Close(context.Background()) // Without a deadline it cannot fail.
	g.store.Close()
}
