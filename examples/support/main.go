// Command support is a small shop whose Connect API is also served to agents.
package main

import (
	"context"
	"embed"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"log"
	"net"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"

	"connectrpc.com/connect/v2"
	"connectrpc.com/connect/v2/connecthttp"

	"github.com/connect-agent/connect-agent/examples/support/gen/shop/v1/shopv1agent"
	"github.com/connect-agent/connect-agent/examples/support/gen/shop/v1/shopv1connect"
	"github.com/connect-agent/connect-agent/runtime/agent"
	"github.com/connect-agent/connect-agent/runtime/agentconnect"
	"github.com/connect-agent/connect-agent/runtime/agenthttp"
	"github.com/connect-agent/connect-agent/runtime/agentsql"
)

func main() {
	listen := flag.String("listen", "127.0.0.1:8080", "the loopback `address` to serve on")
	db := flag.String("db", "support.db", "a SQLite `file` or a PostgreSQL URL")
	flag.Parse()
	if err := run(*listen, *db); err != nil {
		log.Fatal(err)
	}
}

func run(address, db string) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	listener, err := listenOnLoopback(address)
	if err != nil {
		return err
	}
	store, err := openShop(ctx, db)
	if err != nil {
		return err
	}
	defer store.Close()

	server := connect.NewServer(appAuth)
	shopv1connect.RegisterOrderServiceHandler(server, orders{store.DB()})
	shopv1connect.RegisterCustomerServiceHandler(server, customers{store.DB()})
	mux := http.NewServeMux()
	connecthttp.Mount(mux, server) // The ordinary API, unchanged.

	rt, err := agent.New(agent.Config{
		Services: []agent.Service{shopv1agent.OrderService, shopv1agent.CustomerService},
		Backend:  agentconnect.Server(server),
		Store:    store,
		Policies: []agent.Policy{notDisputed(store.DB())},
	})
	if err != nil {
		return err
	}
	err = agenthttp.Mount(mux, rt, agenthttp.Config{
		Authenticate: agents,
		Approvers:    approvers,
		Gateways:     []agent.Surface{agent.SurfaceTools, agent.SurfaceCLI},
	})
	if err != nil {
		return err
	}

	mux.Handle("GET /{$}", http.RedirectHandler("/approvals", http.StatusFound))

	fmt.Printf(welcome, "http://"+listener.Addr().String())
	return serve(ctx, listener, mux, rt)
}

// serve stops when ctx ends, once the calls under way are done and audited.
func serve(ctx context.Context, listener net.Listener, handler http.Handler, rt *agent.Runtime) error {
	server := &http.Server{Handler: handler, ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 2 * time.Minute, MaxHeaderBytes: 64 << 10}
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	return errors.Join(rt.Close(ctx), server.Shutdown(ctx))
}

func listenOnLoopback(address string) (net.Listener, error) {
	local, err := net.ResolveTCPAddr("tcp", address)
	if err != nil {
		return nil, err
	}
	if !local.IP.IsLoopback() {
		return nil, fmt.Errorf("-listen %s: the example's tokens are public, so it serves on loopback only, as in 127.0.0.1:8080", address)
	}
	return net.ListenTCP("tcp", local)
}

//go:embed migrations
var migrations embed.FS

// openShop keeps the shop's tables in the journal's database, which is what lets a refund be atomic.
func openShop(ctx context.Context, db string) (*agentsql.Store, error) {
	files, err := fs.Sub(migrations, "migrations")
	if err != nil {
		return nil, err
	}
	store, err := agentsql.Open(ctx, db)
	if err != nil {
		return nil, err
	}
	if err := store.Migrate(ctx, "shop_versions", files); err != nil {
		return nil, errors.Join(err, store.Close())
	}
	return store, nil
}

const welcome = `The shop is serving at %[1]s

1. Connect an MCP client to %[1]s/mcp with the bearer token demo-agent. For Claude Code:

     claude mcp add --transport http shop %[1]s/mcp --header "Authorization: Bearer demo-agent"

2. Ask it to "refund Jonas's standing desk". That is $649, so it needs a manager.
   With no model at hand:

     AGENTCTL_TOKEN=demo-agent go run ./cmd/agentctl call --url %[1]s --wait orders.refund \
       '{"order_id": "9c7d2f60-31be-4e0a-8f13-6a5b4c3d2e02", "amount_cents": 64900}'

3. Approve it at %[1]s/approvals with the token demo-manager.

Also try a refund of $5,000, which is denied, and an email to Priya, whose outcome is unknown.
The same RPCs still answer any Connect client:

     curl %[1]s/shop.v1.OrderService/Search -H "Authorization: Bearer demo-agent" \
       -H "Content-Type: application/json" -d '{"query": "desk"}'

`
