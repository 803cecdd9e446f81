package main

import (
	"context"
	"database/sql"
	"embed"
	"io/fs"
	"net/http"

	"connectrpc.com/connect/v2"
	"connectrpc.com/connect/v2/connecthttp"

	"github.com/connect-agent/connect-agent/examples/distributed/gen/billingv1/billingv1agent"
	"github.com/connect-agent/connect-agent/examples/distributed/gen/billingv1/billingv1connect"
	"github.com/connect-agent/connect-agent/gen/agent/v1/agentv1connect"
	"github.com/connect-agent/connect-agent/runtime/agent"
	"github.com/connect-agent/connect-agent/runtime/agentconnect"
	"github.com/connect-agent/connect-agent/runtime/agenthost"
	"github.com/connect-agent/connect-agent/runtime/agenthttp"
	"github.com/connect-agent/connect-agent/runtime/agentsql"
)

//go:embed migrations
var migrations embed.FS

// serveBackend owns the invoices, the approvals and the audit trail.
func serveBackend(ctx context.Context) error {
	store, err := agentsql.Open(ctx, *database)
	if err != nil {
		return err
	}
	defer store.Close()
	files, _ := fs.Sub(migrations, "migrations") // The path is valid.
	if err := store.Migrate(ctx, "invoice_migrations", files); err != nil {
		return err
	}
	server := connect.NewServer()
	billingv1connect.RegisterInvoiceServiceHandler(server, invoices{store.DB()})

	host := agentv1connect.NewWakeServiceClient(connect.NewClient(connecthttp.NewTransport(http.DefaultClient, url(*hostAddr))))
	rt, err := agent.New(agent.Config{
		Services: []agent.Service{billingv1agent.InvoiceService},
		Backend:  agentconnect.Server(server),
		Store:    store,
		Audit:    []agent.AuditSink{agenthost.Waker(host)},
	})
	if err != nil {
		return err
	}
	handler, err := backendRoutes(rt, server, store.DB())
	if err != nil {
		return err
	}
	return serve(ctx, *backendAddr, handler, rt.Close)
}

func backendRoutes(rt *agent.Runtime, server *connect.Server, db *sql.DB) (http.Handler, error) {
	tokens, err := demoTokens()
	if err != nil {
		return nil, err
	}
	// The page may list invoices. Paying is not open to it, since that would pass by the approval.
	api, signedIn := http.NewServeMux(), current(db, tokens.Actor)
	connecthttp.Mount(api, server)
	list, err := agenthost.AllowOrigins([]string{url(*pageAddr)}, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, err := signedIn(r); err != nil {
			http.Error(w, "Sign in first.", http.StatusUnauthorized)
			return
		}
		api.ServeHTTP(w, r)
	}))
	if err != nil {
		return nil, err
	}
	mux := http.NewServeMux()
	mux.Handle(billingv1connect.InvoiceServiceListProcedure, list)
	return mux, agenthttp.Mount(mux, rt, agenthttp.Config{
		Authenticate: current(db, delegated),
		Approvers:    tokens.Approver,
		Gateways:     []agent.Surface{agent.SurfaceTools},
	})
}

// current refuses a user whose access has been revoked, whatever their token says.
func current(db *sql.DB, authenticate agent.Authenticator) agent.Authenticator {
	return func(r *http.Request) (agent.Actor, error) {
		actor, err := authenticate(r)
		if err == nil {
			err = db.QueryRowContext(r.Context(), "SELECT id FROM users WHERE id = $1", actor.ID).Scan(&actor.ID)
		}
		return actor, err
	}
}
