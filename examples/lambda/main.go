// Command lambda is a backend as an AWS Lambda function behind a function URL,
// with its journal and its own table in PostgreSQL. It serves the gateway to an
// agent and the approvals API to a manager.
//
// It reads DATABASE_URL, AGENT_TOKEN and MANAGER_TOKEN.
package main

import (
	"context"
	"embed"
	"io/fs"
	"log"
	"net/http"
	"os"
	"time"

	"connectrpc.com/connect/v2"
	"github.com/aws/aws-lambda-go/lambdaurl"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/connect-agent/connect-agent/examples/lambda/gen/creditsv1/creditsv1agent"
	"github.com/connect-agent/connect-agent/examples/lambda/gen/creditsv1/creditsv1connect"
	"github.com/connect-agent/connect-agent/runtime/agent"
	"github.com/connect-agent/connect-agent/runtime/agentapprovals"
	"github.com/connect-agent/connect-agent/runtime/agentauth"
	"github.com/connect-agent/connect-agent/runtime/agentconnect"
	"github.com/connect-agent/connect-agent/runtime/agentgateway"
	"github.com/connect-agent/connect-agent/runtime/agentsql"
)

//go:embed migrations
var files embed.FS

func main() {
	handler, err := start(context.Background())
	if err != nil {
		log.Fatal(err)
	}
	lambdaurl.Start(handler)
}

// start runs once for each cold start. Nothing is ever closed: Lambda freezes the
// process after a reply, by when all that the request wrote is in the database.
func start(ctx context.Context) (http.Handler, error) {
	tokens, err := agentauth.NewTokens(
		agentauth.Token{Token: os.Getenv("AGENT_TOKEN"), ID: "assistant", Kind: agent.ActorService},
		agentauth.Token{Token: os.Getenv("MANAGER_TOKEN"), ID: "manager", Approves: []string{"manager"}, Operator: true},
	)
	if err != nil {
		return nil, err
	}
	pool, store, err := openDatabase(ctx, os.Getenv("DATABASE_URL"))
	if err != nil {
		return nil, err
	}
	server := connect.NewServer()
	creditsv1connect.RegisterCreditServiceHandler(server, credits{pool})
	rt, err := agent.New(agent.Config{
		Services: []agent.Service{creditsv1agent.CreditService},
		Backend:  agentconnect.Server(server),
		Store:    store,
	})
	if err != nil {
		return nil, err
	}
	return serve(rt, tokens)
}

func openDatabase(ctx context.Context, url string) (*pgxpool.Pool, *agentsql.Store, error) {
	pool, err := pgxpool.New(ctx, url)
	if err != nil {
		return nil, nil, err
	}
	store, err := agentsql.Postgres(ctx, pool)
	if err != nil {
		return nil, nil, err
	}
	migrations, err := fs.Sub(files, "migrations")
	if err != nil {
		return nil, nil, err
	}
	return pool, store, store.Migrate(ctx, "credits_version", migrations)
}

func serve(rt *agent.Runtime, tokens *agentauth.Tokens) (http.Handler, error) {
	// The budget must end before the function's own timeout.
	gateway, err := agentgateway.NewHandler(rt, agentgateway.Config{Authenticate: tokens.Actor, Budget: 25 * time.Second})
	if err != nil {
		return nil, err
	}
	approvals, err := agentapprovals.NewHandler(rt, tokens.Approver)
	if err != nil {
		return nil, err
	}
	mux := http.NewServeMux()
	mux.Handle(agentgateway.Path, gateway)
	mux.Handle(agentapprovals.Path, approvals)
	return mux, nil
}
