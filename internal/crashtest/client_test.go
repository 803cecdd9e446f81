//go:build unix

package crashtest

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"connectrpc.com/connect/v2"
	"connectrpc.com/connect/v2/connecthttp"

	agentv1 "github.com/connect-agent/connect-agent/gen/agent/v1"
	"github.com/connect-agent/connect-agent/gen/agent/v1/agentv1connect"
	"github.com/connect-agent/connect-agent/runtime/agent"
	"github.com/connect-agent/connect-agent/runtime/agentgateway"
)

// The capabilities.
const (
	plain      = "ledger.plain"
	idempotent = "ledger.idempotent"
	exactly    = "ledger.atomic"
)

// The quirks of a handler, which end an operation's name.
const (
	refuses      = "refuses"
	failsBefore  = "fails before"
	stallsBefore = "stalls before"
	stallsAfter  = "stalls after"
	panicsAfter  = "panics after"
)

// operation is something that a user wants done once.
type operation struct {
	name, quirk, actor, capability string
	amount                         int32
	// id is empty for a caller that relies on joining.
	id string
	// callers ask for it at the same time, on any replica.
	callers  int
	rejected bool
	seed     uint64

	mu sync.Mutex
	// approved is when the first approval was sent.
	approved     time.Time
	invocationID string
	answers      []agent.Result
	stuck        bool
}

func (tr trial) newOperation(n int, random *rand.Rand) *operation {
	op := &operation{
		actor: fmt.Sprint("actor", random.IntN(20)), capability: []string{plain, idempotent, exactly}[n%3],
		amount: 1 + random.Int32N(140), callers: 1, rejected: random.IntN(8) == 0, seed: random.Uint64(),
	}
	quirks := []string{refuses, failsBefore, stallsBefore, stallsAfter, panicsAfter}
	if i := random.IntN(6 * len(quirks)); i < len(quirks) {
		op.quirk = quirks[i]
	}
	if op.capability == exactly {
		op.quirk = cmp.Or(tr.quirk, op.quirk)
	}
	op.name = fmt.Sprint(n, " ", op.quirk)
	if op.capability == exactly || random.IntN(4) > 0 {
		op.id, op.callers = fmt.Sprint("call", n), 1+random.IntN(3)
	}
	return op
}

func (op *operation) gated() bool { return op.amount > 100 }

// clients reach a replica through its gateway and its approvals API.
type clients struct {
	gateways  []agent.Caller
	approvals []agentv1connect.ApprovalServiceClient
	requests  atomic.Int64
}

type actorKey struct{}

func newClients(c *cluster) *clients {
	transport := &http.Transport{MaxIdleConnsPerHost: 256}
	c.t.Cleanup(transport.CloseIdleConnections)
	httpClient, all := &http.Client{Transport: transport}, &clients{}
	for _, r := range c.replicas {
		gateway, err := agentgateway.NewClient("http://"+r.addr(), agentgateway.ClientConfig{
			HTTPClient: httpClient, Logger: slog.New(slog.DiscardHandler),
			Credentials: func(ctx context.Context) (http.Header, error) {
				return agentgateway.Bearer(ctx.Value(actorKey{}).(string))(ctx)
			},
		})
		must(c.t, err)
		all.gateways = append(all.gateways, gateway)
		all.approvals = append(all.approvals, agentv1connect.NewApprovalServiceClient(connect.NewClient(connecthttp.NewTransport(httpClient, "http://"+r.addr()))))
	}
	return all
}

func (c *clients) perform(ctx context.Context, op *operation) {
	ctx, cancel := context.WithTimeout(context.WithValue(ctx, actorKey{}, op.actor), 2*time.Minute)
	defer cancel()
	var callers sync.WaitGroup
	for i := range op.callers {
		callers.Go(func() { c.insist(ctx, op, rand.New(rand.NewPCG(op.seed, uint64(i)))) })
	}
	callers.Wait()
}

// insist asks until it has a final answer, or until asking again would be a new call.
func (c *clients) insist(ctx context.Context, op *operation, random *rand.Rand) {
	call := agent.Call{Capability: op.capability, ID: op.id, Arguments: fmt.Appendf(nil, `{"operation": %q, "amount": %d}`, op.name, op.amount)}
	var approvalID string
	for pause := time.Millisecond; ctx.Err() == nil; pause = min(2*pause, 250*time.Millisecond) {
		replica := random.IntN(len(c.gateways))
		var result agent.Result
		resumes := approvalID != "" && (op.id == "" || random.IntN(2) == 0)
		if c.requests.Add(1); resumes {
			result = c.gateways[replica].Resume(ctx, agent.SurfaceTools, approvalID)
		} else {
			result = c.gateways[replica].Invoke(ctx, agent.SurfaceTools, call)
		}
		op.heard(result)
		switch {
		case result.Approval != nil:
			if approvalID = result.Approval.ID; result.State == agent.StateAwaiting {
				c.decide(ctx, op, random.IntN(len(c.approvals)), approvalID)
			}
		case result.Status != agent.StatusOutcomeUnknown:
			if result.Error == nil || !result.Error.Retryable {
				return
			}
		case result.State == agent.StateUnknown:
			// Only a success clears it: a plain call is not run again, and a refusal
			// says nothing of the attempt before it.
			if (op.capability == plain || op.quirk == refuses) && random.IntN(3) == 0 {
				return
			}
		case op.id == "" && !resumes:
			return // The result may count as delivered, and be lost.
		}
		time.Sleep(pause)
	}
	op.mu.Lock()
	defer op.mu.Unlock()
	op.stuck = true
}

func (c *clients) decide(ctx context.Context, op *operation, replica int, approvalID string) {
	op.mu.Lock()
	if !op.rejected && op.approved.IsZero() {
		op.approved = time.Now()
	}
	op.mu.Unlock()
	// If this is lost, the call is found to be awaiting still.
	_, _ = c.approvals[replica].DecideApproval(ctx, &agentv1.DecideApprovalRequest{ApprovalId: approvalID, Approve: new(!op.rejected)})
}

func (op *operation) heard(result agent.Result) {
	op.mu.Lock()
	defer op.mu.Unlock()
	op.answers = append(op.answers, result)
	if result.InvocationID != "" {
		op.invocationID = result.InvocationID
	}
}

func receiptOf(result agent.Result) string {
	var output struct{ Receipt string }
	_ = json.Unmarshal(result.Output, &output) // Without one, the receipt matches none.
	return output.Receipt
}
