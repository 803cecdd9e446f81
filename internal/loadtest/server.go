// Package loadtest runs every HTTP surface in a process of its own, with the
// default limits, and reports what that process holds. Its tests put it under
// load, and so does the soak. Memory is read from /proc, so it needs Linux.
package loadtest

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"time"

	"connectrpc.com/connect/v2"

	"github.com/connect-agent/connect-agent/internal/testpb/bankv1"
	"github.com/connect-agent/connect-agent/internal/testpb/bankv1/bankv1agent"
	"github.com/connect-agent/connect-agent/internal/testpb/bankv1/bankv1connect"
	"github.com/connect-agent/connect-agent/runtime/agent"
	"github.com/connect-agent/connect-agent/runtime/agentconnect"
	"github.com/connect-agent/connect-agent/runtime/agenthttp"
	"github.com/connect-agent/connect-agent/runtime/agentsql"
)

// dirVariable makes a process the server, and names the folder for its database and log.
const dirVariable = "LOADTEST_SERVER_DIR"

// ServeIfAsked never returns in a process that [Start] has started. Call it first.
func ServeIfAsked() {
	dir := os.Getenv(dirVariable)
	if dir == "" {
		return
	}
	if err := serve(context.Background(), dir); err != nil {
		log.Fatal(err)
	}
	os.Exit(0)
}

// serve prints its address, and runs until its standard input ends.
func serve(ctx context.Context, dir string) error {
	go enforceMemoryCap()
	logFile, err := os.Create(filepath.Join(dir, "server.log"))
	if err != nil {
		return err
	}
	slog.SetDefault(slog.New(slog.NewTextHandler(logFile, nil)))
	store, err := agentsql.Open(ctx, filepath.Join(dir, "agent.db"))
	if err != nil {
		return err
	}
	db, err := sql.Open("sqlite", filepath.Join(dir, "agent.db"))
	if err != nil {
		return err
	}
	service, backend := &bank{release: make(chan struct{})}, connect.NewServer()
	bankv1connect.RegisterBankServiceHandler(backend, service)
	rt, err := agent.New(agent.Config{Services: []agent.Service{bankv1agent.BankService}, Backend: agentconnect.Server(backend), Store: store})
	if err != nil {
		return err
	}
	mux := http.NewServeMux()
	if err := agenthttp.Mount(mux, rt, agenthttp.Config{Authenticate: actor, Approvers: approver, Gateways: []agent.Surface{agent.SurfaceTools}}); err != nil {
		return err
	}
	mux.HandleFunc("/release", func(http.ResponseWriter, *http.Request) { close(service.release) })
	mux.HandleFunc("/stats", func(w http.ResponseWriter, r *http.Request) {
		flushErr := rt.Flush(r.Context())
		stats, err := measure(r.Context(), db, logFile)
		if err := errors.Join(flushErr, err, json.NewEncoder(w).Encode(stats)); err != nil {
			fmt.Fprintln(w, err)
		}
	})
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	// It has no timeout for a body or a reply, so those that apply are the surfaces' own.
	server := &http.Server{Handler: mux, ReadHeaderTimeout: time.Minute, MaxHeaderBytes: 64 << 10}
	go server.Serve(listener) //nolint:errcheck // The client reports a server that has stopped.
	fmt.Println(listener.Addr())
	_, err = io.Copy(io.Discard, os.Stdin)
	return err
}

// Manager is the approver's token. Each token that starts with "agent" is an actor of its own.
const Manager = "manager"

var errUnknownToken = errors.New("unknown token")

func token(r *http.Request) string {
	return strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")
}

func actor(r *http.Request) (agent.Actor, error) {
	if !strings.HasPrefix(token(r), "agent") {
		return agent.Actor{}, errUnknownToken
	}
	return agent.Actor{ID: token(r), Kind: agent.ActorUser, Tenant: "acme"}, nil
}

func approver(r *http.Request) (agent.Approver, error) {
	if token(r) != Manager {
		return agent.Approver{}, errUnknownToken
	}
	return agent.Approver{ID: Manager, Tenant: "acme", Approves: []string{"*"}, Operator: true}, nil
}

// bank keeps nothing. The id of an account says how reading it behaves.
type bank struct {
	bankv1connect.UnimplementedBankServiceHandler
	release chan struct{}
}

func (b *bank) GetAccount(ctx context.Context, r *bankv1.GetAccountRequest) (*bankv1.Account, error) {
	switch r.GetAccountId() {
	case "large":
		return &bankv1.Account{Memo: strings.Repeat("m", 1_000_000)}, nil
	case "failing":
		return nil, errors.New("the ledger is down")
	case "slow":
		<-ctx.Done()
		return nil, ctx.Err()
	case "held": // It ignores its deadline.
		holding.Add(1)
		defer holding.Add(-1)
		<-b.release
	}
	return &bankv1.Account{BalanceCents: 100}, nil
}

func (*bank) Transfer(_ context.Context, r *bankv1.TransferRequest) (*bankv1.Account, error) {
	return &bankv1.Account{BalanceCents: r.GetAmountCents()}, nil
}

func (*bank) ListAccounts(_ context.Context, r *bankv1.ListAccountsRequest, stream bankv1connect.BankServiceListAccountsServerStream) (err error) {
	for i := int32(0); i < r.GetCount() && err == nil; i++ {
		err = stream.Send(&bankv1.Account{Memo: r.GetMemo()})
	}
	return err
}
