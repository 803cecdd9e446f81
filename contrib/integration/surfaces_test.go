package integration

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/connect-agent/connect-agent/internal/fixture"
	"github.com/connect-agent/connect-agent/internal/invariants"
	"github.com/connect-agent/connect-agent/internal/testpb/bankv1"
	"github.com/connect-agent/connect-agent/internal/testpb/bankv1/bankv1agent"
	"github.com/connect-agent/connect-agent/runtime/agent"
	"github.com/connect-agent/connect-agent/runtime/agentmcp"
	"github.com/connect-agent/connect-agent/runtime/agenttool"
)

// A payer requests a refund, calls decide if that must wait for a person, and returns the final result.
type payer func(cents int64, decide func()) invariants.Reply

type way struct {
	name    string
	surface agent.Surface
	open    func(*testing.T, *fixture.Bank) payer
}

func ways() []way {
	all := []way{
		{"direct", agent.SurfaceDirect, payDirect},
		{"mcp", agent.SurfaceMCP, payOverMCP},
		{"temporal", agent.SurfaceWorkflow, payInAWorkflow},
		{"agentctl", agent.SurfaceCLI, payWithAgentctl},
		{"a2a", agent.SurfaceA2A, func(t *testing.T, bank *fixture.Bank) payer {
			c := newPeer(t, bank, fixture.Alice)
			return payWith(t, c.Call, c.Resume)
		}},
		{"gateway", agent.SurfaceTools, func(t *testing.T, bank *fixture.Bank) payer {
			c := invariants.Direct(callers["gateway"](t, bank, fixture.Alice), agent.SurfaceTools)
			return payWith(t, c.Call, c.Resume)
		}},
	}
	for provider := range providers {
		all = append(all, way{provider, agent.SurfaceTools, func(t *testing.T, bank *fixture.Bank) payer {
			c := loopClient{t, provider, bank.Runtime.As(fixture.Alice)}
			return payWith(t, c.Call, c.Resume)
		}})
	}
	return all
}

func TestOneRefundThroughEverySurface(t *testing.T) {
	t.Parallel()
	bank := fixture.New(t)
	var first []string
	for _, w := range ways() {
		t.Run(w.name, func(t *testing.T) {
			pay, records, runs := w.open(t, bank), len(storedTrail(t, bank)), len(bank.Runs())
			decide := func(approve bool) func() { return func() { bank.Decide(awaitingID(t, bank), approve) } }
			ungated := func() { t.Error("an approval was demanded") }
			want(t, []invariants.Reply{pay(100, ungated), pay(64900, decide(true)), pay(64900, decide(false)), pay(500000, ungated)},
				completed, completed, agent.CodeApprovalRejected, agent.CodePolicyDenied)
			wantRuns(t, bank, runs+2)

			var events []agent.Event
			var decisions []string
			for _, r := range storedTrail(t, bank)[records:] {
				if r.Surface != w.surface {
					t.Errorf("a record is of %s", r.Surface)
				}
				if r.Event != agent.EventReplayed { // Surfaces differ in how often they ask.
					events = append(events, r.Event)
					decisions = append(decisions, fmt.Sprint(r.Event, r.Tenant, r.ActorID, r.Capability, r.Contract, r.Code, r.Verdicts, r.By))
					if r.InvocationID != "" && r.Event != agent.EventRefused {
						decisions = append(decisions, r.InputHash)
					}
				}
			}
			if got := fmt.Sprint(events); got != "[running completed awaiting approved running completed awaiting rejected refused]" {
				t.Errorf("the events are %s", got)
			}
			if first == nil {
				first = decisions
			} else if !slices.Equal(decisions, first) {
				t.Errorf("the trail has\n%q\nand for the first surface\n%q", decisions, first)
			}
		})
	}
}

// storedTrail returns what an operator reads, the oldest record first.
func storedTrail(t *testing.T, bank *fixture.Bank) []agent.AuditRecord {
	must(t, bank.Runtime.Flush(t.Context()))
	trail, _, err := bank.Store.ReadAudit(t.Context(), agent.AuditQuery{Tenant: "acme", Limit: 1000})
	must(t, err)
	slices.Reverse(trail)
	return trail
}

func awaitingID(t *testing.T, bank *fixture.Bank) string {
	awaiting, _, err := bank.Store.List(t.Context(), agent.RecordQuery{Tenant: "acme", States: []agent.State{agent.StateAwaiting}, Limit: 2})
	if err != nil || len(awaiting) != 1 {
		t.Fatalf("%d calls await approval: %v", len(awaiting), err)
	}
	return awaiting[0].ApprovalID
}

func payWith(t *testing.T, call func(context.Context, string, string) invariants.Reply, resume func(context.Context, string) invariants.Reply) payer {
	return func(cents int64, decide func()) invariants.Reply {
		reply := call(t.Context(), "bank_transfer", refund(cents))
		if reply.Status != agent.StatusApprovalRequired {
			return reply
		}
		decide()
		return resume(t.Context(), reply.ApprovalID)
	}
}

func payDirect(t *testing.T, bank *fixture.Bank) payer {
	return func(cents int64, decide func()) invariants.Reply {
		alice, id, request := bank.Runtime.As(fixture.Alice), rand.Text(), &bankv1.TransferRequest{To: "a2", AmountCents: cents, Memo: "refund"}
		_, result := bankv1agent.BankServiceTransfer.Call(t.Context(), alice, id, request)
		if result.Approval != nil {
			decide()
			_, result = bankv1agent.BankServiceTransfer.Call(t.Context(), alice, id, request)
		}
		return invariants.Parse(result.JSON())
	}
}

func payOverMCP(t *testing.T, bank *fixture.Bank) payer {
	handler, err := agentmcp.NewHandler(bank.Runtime, agentmcp.Config{Authenticate: fixture.Authenticate})
	must(t, err)
	transport := &mcp.StreamableClientTransport{Endpoint: listen(t, handler), HTTPClient: fixture.Client(fixture.Alice.Credentials)}
	session, err := mcp.NewClient(&mcp.Implementation{Name: "test", Version: "1"}, nil).Connect(t.Context(), transport, nil)
	must(t, err)
	t.Cleanup(func() { _ = session.Close() })
	call := func(ctx context.Context, tool, arguments string) invariants.Reply {
		result, err := session.CallTool(ctx, &mcp.CallToolParams{Name: tool, Arguments: json.RawMessage(arguments)})
		must(t, err)
		text, err := json.Marshal(result.StructuredContent)
		must(t, err)
		reply := invariants.Parse(text)
		if reply.Status == "" && !result.IsError { // A completed call has its bare output.
			reply.Status = completed
		}
		return reply
	}
	return payWith(t, call, func(ctx context.Context, id string) invariants.Reply {
		return call(ctx, agenttool.ResumeTool, `{"approval_id":"`+id+`"}`)
	})
}

func payInAWorkflow(t *testing.T, bank *fixture.Bank) payer {
	q := newQueue(t)
	q.work(always(bank.Runtime.As(fixture.Alice)))
	return func(cents int64, decide func()) invariants.Reply {
		run := q.start(order{Cents: cents})
		if cents == 64900 {
			q.waitUntilPending(run, "awaiting approval", 1)
			decide()
		}
		if run.Get(t.Context(), nil) == nil {
			return invariants.Reply{Status: completed}
		}
		return invariants.Parse(q.failure(run).JSON())
	}
}

func payWithAgentctl(t *testing.T, bank *fixture.Bank) payer {
	folder, url := t.TempDir(), serveGateway(t, bank, agent.SurfaceCLI)
	if output, err := exec.Command("go", "build", "-C", "../..", "-o", folder, "./cmd/agentctl").CombinedOutput(); err != nil {
		t.Fatalf("building agentctl: %v\n%s", err, output)
	}
	agentctl := func(args ...string) invariants.Reply {
		command := exec.Command(filepath.Join(folder, "agentctl"), append([]string{"call", "--url", url}, args...)...)
		command.Env, command.Stderr = append(os.Environ(), "AGENTCTL_TOKEN="+fixture.Alice.ID), t.Output()
		output, _ := command.Output() // Each status has its exit code.
		return invariants.Parse(output)
	}
	return payWith(t, func(_ context.Context, tool, arguments string) invariants.Reply { return agentctl(tool, arguments) },
		func(_ context.Context, id string) invariants.Reply { return agentctl("--resume", id) })
}
