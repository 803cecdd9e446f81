//go:build unix

package crashtest

import (
	"context"
	"crypto/rand"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"os"
	"strings"
	"sync"
	"time"

	"connectrpc.com/connect/v2"
	"google.golang.org/protobuf/proto"

	"github.com/connect-agent/connect-agent/internal/testpb/ledgerv1"
	"github.com/connect-agent/connect-agent/internal/testpb/ledgerv1/ledgerv1agent"
	"github.com/connect-agent/connect-agent/internal/testpb/ledgerv1/ledgerv1connect"
	"github.com/connect-agent/connect-agent/runtime/agent"
	"github.com/connect-agent/connect-agent/runtime/agentapprovals"
	"github.com/connect-agent/connect-agent/runtime/agentconnect"
	"github.com/connect-agent/connect-agent/runtime/agentgateway"
	"github.com/connect-agent/connect-agent/runtime/agentsql"
)

// replicaVariable holds a replicaConfig, and makes the test binary a replica.
const replicaVariable = "CRASHTEST_REPLICA"

type replicaConfig struct {
	Database, Ledger string
	Mutation         mutation
}

// A mutation takes one safeguard out of a replica, to show that the test would notice.
type mutation string

const (
	noClaim mutation = "claim"
	noFence mutation = "fence"
)

// stall outlasts the timeout of the ledger's capabilities.
const stall = 1500 * time.Millisecond

// runReplica prints its address, and serves until it is killed or its input is closed.
func runReplica(settings string) error {
	var config replicaConfig
	if err := json.Unmarshal([]byte(settings), &config); err != nil {
		return err
	}
	store, err := agentsql.Open(context.Background(), config.Database)
	if err != nil {
		return err
	}
	handlers := &handlers{db: store.DB(), ledger: config.Ledger, settle: agentsql.Settle}
	server := connect.NewServer()
	ledgerv1connect.RegisterLedgerServiceHandler(server, handlers)
	wiring := agent.Config{
		Services: []agent.Service{ledgerv1agent.LedgerService}, Backend: agentconnect.Server(server),
		Store: store, Logger: slog.New(slog.DiscardHandler),
	}
	switch config.Mutation {
	case noClaim:
		wiring.Store = everyClaimWins{store}
	case noFence:
		handlers.settle = settleUnfenced
	}
	mux, err := mount(wiring)
	if err != nil {
		return err
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	fmt.Println(listener.Addr())
	go http.Serve(listener, mux) //nolint:errcheck // It serves until the process ends.
	_, err = io.Copy(io.Discard, os.Stdin)
	return err
}

func mount(config agent.Config) (http.Handler, error) {
	rt, err := agent.New(config)
	if err != nil {
		return nil, err
	}
	gateway, gatewayErr := agentgateway.NewHandler(rt, agentgateway.Config{Authenticate: func(r *http.Request) (agent.Actor, error) {
		return agent.Actor{ID: strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")}, nil
	}})
	approvals, approvalsErr := agentapprovals.NewHandler(rt, func(*http.Request) (agent.Approver, error) {
		return agent.Approver{ID: "manager", Approves: []string{"*"}}, nil
	})
	mux := http.NewServeMux()
	if err := errors.Join(gatewayErr, approvalsErr); err != nil {
		return nil, err
	}
	mux.Handle(agentgateway.Path, gateway)
	mux.Handle(agentapprovals.Path, approvals)
	return mux, nil
}

type everyClaimWins struct{ agent.Store }

func (s everyClaimWins) Put(ctx context.Context, record *agent.Record, audit ...agent.AuditRecord) error {
	err := s.Store.Put(ctx, record, audit...)
	if record.State == agent.StateRunning && errors.Is(err, agent.ErrRaced) {
		return nil
	}
	return err
}

// settleUnfenced lets a handler commit although the record has moved on from its claim.
func settleUnfenced(ctx context.Context, tx *sql.Tx, response proto.Message) error {
	claim, _, err := agent.Receipt(ctx, response)
	if err != nil {
		return err
	}
	_, err = tx.ExecContext(ctx, "UPDATE agent_journal SET version = $1 WHERE tenant = $2 AND invocation_id = $3",
		claim.Version-1, claim.Tenant, claim.InvocationID)
	if err != nil {
		return err
	}
	return agentsql.Settle(ctx, tx, response)
}

// handlers ignore their deadlines, and misbehave as the operation's quirk says,
// once for each operation in each process.
type handlers struct {
	db      *sql.DB
	ledger  string
	settle  func(context.Context, *sql.Tx, proto.Message) error
	started sync.Map
}

func (h *handlers) Plain(ctx context.Context, request *ledgerv1.PostRequest) (*ledgerv1.PostResponse, error) {
	return h.serve(ctx, request, h.postOutside)
}

func (h *handlers) Idempotent(ctx context.Context, request *ledgerv1.PostRequest) (*ledgerv1.PostResponse, error) {
	return h.serve(ctx, request, h.postOutside)
}

func (h *handlers) Atomic(ctx context.Context, request *ledgerv1.PostRequest) (*ledgerv1.PostResponse, error) {
	return h.serve(ctx, request, h.postInside)
}

func (h *handlers) serve(ctx context.Context, request *ledgerv1.PostRequest,
	post func(context.Context, effect) (receipt string, err error),
) (*ledgerv1.PostResponse, error) {
	_, quirk, _ := strings.Cut(request.GetOperation(), " ")
	if _, again := h.started.LoadOrStore(request.GetOperation(), true); again && quirk != refuses {
		quirk = ""
	}
	switch quirk {
	case refuses:
		return nil, connect.NewError(connect.CodeFailedPrecondition, "The account is closed.")
	case failsBefore:
		return nil, errors.New("broken")
	case stallsBefore:
		time.Sleep(stall)
	}
	execution, _ := agent.ExecutionFrom(ctx)
	receipt, err := post(context.WithoutCancel(ctx), effect{
		Operation: request.GetOperation(), Amount: request.GetAmount(), Capability: execution.Capability,
		InvocationID: execution.InvocationID, Key: execution.EffectKey, Receipt: rand.Text(), Time: time.Now(),
	})
	switch {
	case err != nil:
		return nil, err
	case quirk == panicsAfter:
		panic("broken")
	case quirk == stallsAfter:
		time.Sleep(stall)
	}
	return &ledgerv1.PostResponse{Receipt: receipt}, nil
}

func (h *handlers) postOutside(_ context.Context, e effect) (string, error) {
	response, err := http.Post(h.ledger, "application/json", strings.NewReader(e.json()))
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	receipt, err := io.ReadAll(response.Body)
	return string(receipt), err
}

// postInside writes to a table that has no constraint to stop a repeat.
func (h *handlers) postInside(ctx context.Context, e effect) (string, error) {
	tx, err := h.db.BeginTx(ctx, nil)
	if err != nil {
		return "", err
	}
	defer tx.Rollback() //nolint:errcheck // It does nothing after a commit.
	if _, err := tx.ExecContext(ctx, "INSERT INTO effects (effect) VALUES ($1)", e.json()); err != nil {
		return "", err
	}
	if err := h.settle(ctx, tx, &ledgerv1.PostResponse{Receipt: e.Receipt}); err != nil {
		return "", err
	}
	return e.Receipt, tx.Commit()
}
