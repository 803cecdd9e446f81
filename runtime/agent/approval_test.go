package agent_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	agentv1 "github.com/connect-agent/connect-agent/gen/agent/v1"
	"github.com/connect-agent/connect-agent/internal/fixture"
	"github.com/connect-agent/connect-agent/internal/testpb/bankv1"
	"github.com/connect-agent/connect-agent/internal/testpb/bankv1/bankv1agent"
	"github.com/connect-agent/connect-agent/runtime/agent"
)

func requestApproval(t *testing.T, b *fixture.Bank, id string) agent.Result {
	t.Helper()
	return want(t, invoke(t.Context(), b, "bank.transfer", id, large), agent.StatusApprovalRequired, "")
}

func gate(capability string, demand agent.Demand) agent.Policy {
	return agent.Policy{
		Name: "gate-" + demand.Type, Scope: agent.Scope{IDs: []string{capability}},
		Gate: func(context.Context, agent.Request) (*agent.Demand, error) { return &demand, nil },
	}
}

func TestApprovalSurvivesARestartAndRunsOnce(t *testing.T) {
	t.Parallel()
	b := fixture.New(t)
	pending := requestApproval(t, b, "")
	if again := requestApproval(t, b, ""); again.Approval.ID != pending.Approval.ID {
		t.Error("an identical call asked for a second approval")
	}
	if input := string(b.Pending(pending).Input); !strings.Contains(input, `"tenant":"acme"`) {
		t.Errorf("the approver sees %s", input)
	}
	next := b.Replica()
	next.Decide(pending.Approval.ID, true)
	if got := want(t, lookup(t, next, pending.InvocationID, 0), agent.StatusApprovalRequired, ""); got.State != agent.StateApproved {
		t.Errorf("the look-up gives %s", got.State)
	}
	wantRuns(t, b, 0)
	want(t, invoke(t.Context(), next, "bank.transfer", "", large), agent.StatusCompleted, "")
	want(t, next.Resume(alice, tools, pending), agent.StatusCompleted, "")
	wantRuns(t, b, 1)
	if approval := b.Runs()[0].Execution.Approval; approval == nil || approval.DecidedBy != fixture.Manager.ID {
		t.Errorf("the handler sees the approval %+v", approval)
	}
	want(t, next.Resume(alice, agent.SurfaceMCP, pending), agent.StatusFailed, agent.CodeNotFound)
}

func TestApprovalEnds(t *testing.T) {
	t.Parallel()
	b := fixture.New(t)
	rejected, withdrawn := requestApproval(t, b, "c1"), requestApproval(t, b, "c2")
	undecided, unresumed, resumed := requestApproval(t, b, "c3"), requestApproval(t, b, "c4"), requestApproval(t, b, "c5")
	b.Reject(rejected)
	want(t, b.Resume(alice, tools, rejected), agent.StatusFailed, agent.CodeApprovalRejected)
	b.Approve(withdrawn)
	want(t, b.Runtime.As(alice).Withdraw(t.Context(), tools, withdrawn.Approval.ID), agent.StatusCancelled, agent.CodeCancelled)
	want(t, b.Resume(alice, tools, withdrawn), agent.StatusCancelled, agent.CodeCancelled)

	b.Advance(10 * time.Minute)
	b.Approve(unresumed)
	b.Approve(resumed)
	b.Advance(10 * time.Minute)
	_, err := b.Runtime.Review(fixture.Manager).Decide(t.Context(), undecided.Approval.ID, true, "")
	wantCode(t, err, agent.CodeApprovalExpired)
	want(t, b.Resume(alice, tools, undecided), agent.StatusFailed, agent.CodeApprovalExpired)
	want(t, b.Resume(alice, tools, resumed), agent.StatusCompleted, "") // Approval restarted its clock.
	b.Advance(10 * time.Minute)
	want(t, b.Resume(alice, tools, unresumed), agent.StatusFailed, agent.CodeApprovalExpired)
	wantRuns(t, b, 1)
}

func TestDemandsMerge(t *testing.T) {
	t.Parallel()
	b := fixture.New(t, policies(gate("bank.transfer", agent.Demand{Type: "risk", Reason: "New payee", ExpiresIn: time.Minute, AllowRequester: true})))
	a := requestApproval(t, b, "").Approval
	if !slices.Equal(a.Types, []string{"manager", "risk"}) || !slices.Equal(a.Reasons, []string{"Transfer above $500", "New payee"}) ||
		a.AllowRequester || time.Until(a.ExpiresAt) > time.Minute {
		t.Errorf("got %+v", a)
	}
	_, err := b.Runtime.Review(fixture.Manager).Decide(t.Context(), a.ID, true, "")
	wantCode(t, err, agent.CodeForbidden)
	if list, _, _ := b.Runtime.Review(agent.Approver{ID: "m", Tenant: "acme", Approves: []string{"manager"}}).List(t.Context(), agent.RecordQuery{}); len(list) > 0 {
		t.Errorf("an approver without every type sees %+v", list[0])
	}

	want(t, invoke(t.Context(), b, "bank.transfer", "", `{"to":"a2","amount_cents":500000}`), agent.StatusFailed, agent.CodePolicyDenied)
	trail := b.Audit()
	if got := fmt.Sprint(trail[len(trail)-1].Verdicts); got != "[{deny[0] invocation deny} {approval invocation approval} {gate-risk invocation approval}]" {
		t.Errorf("the verdicts are %s", got)
	}
}

func TestApprovalIsSuperseded(t *testing.T) {
	t.Parallel()
	moved := alice
	moved.Attributes = map[string]string{"branch": "south"}
	manager := gate("bank.set_memo", agent.Demand{Type: "manager"})
	for name, test := range map[string]struct {
		actor  agent.Actor
		deploy func(*agent.Config)
		code   agent.Code
	}{
		"contract":   {alice, overlay("SetMemo", &agentv1.Capability{Revision: proto.Uint32(2)}), agent.CodeContractMismatch},
		"from value": {moved, policies(manager), agent.CodeApprovalExpired},
		"new type":   {alice, policies(manager, gate("bank.set_memo", agent.Demand{Type: "legal"})), agent.CodeApprovalExpired},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			b := fixture.New(t, policies(manager))
			pending := b.Call(alice, tools, "bank.set_memo", account)
			b.Approve(pending)
			if got := want(t, b.Replica(test.deploy).Resume(test.actor, tools, pending), agent.StatusFailed, test.code); got.State != agent.StateSuperseded {
				t.Errorf("the state is %s", got.State)
			}
			want(t, b.Resume(alice, tools, pending), agent.StatusFailed, test.code)
			wantRuns(t, b, 0)
		})
	}
}

func TestIdenticalCallAfterADeployAsksAfresh(t *testing.T) {
	t.Parallel()
	b := fixture.New(t)
	old := requestApproval(t, b, "")
	next := b.Replica(overlay("Transfer", &agentv1.Capability{Revision: proto.Uint32(2)}))
	_, err := next.Runtime.Review(fixture.Manager).Decide(t.Context(), old.Approval.ID, true, "")
	wantCode(t, err, agent.CodeContractMismatch)
	b.Approve(old)
	if requestApproval(t, next, "").Approval.ID == old.Approval.ID {
		t.Error("the old approval covers the new contract")
	}
	wantRuns(t, b, 0)
}

func TestRecheckDoesNotUseUpTheApproval(t *testing.T) {
	t.Parallel()
	var frozen atomic.Bool
	b := fixture.New(t, policies(bankv1agent.BankServiceTransfer.Recheck("frozen", func(_ context.Context, r agent.Request, _ *bankv1.TransferRequest) error {
		if frozen.Load() || r.Approval == nil {
			return agent.Deny("The account is frozen.")
		}
		return nil
	})))
	pending := requestApproval(t, b, "")
	b.Approve(pending)
	frozen.Store(true)
	want(t, b.Resume(alice, tools, pending), agent.StatusFailed, agent.CodePolicyDenied)
	frozen.Store(false)
	want(t, b.Resume(alice, tools, pending), agent.StatusCompleted, "")
}

func TestGatedRead(t *testing.T) {
	t.Parallel()
	b := fixture.New(t, policies(gate("bank.get_account", agent.Demand{AllowRequester: true})))
	pending := want(t, b.Call(alice, tools, "bank.get_account", account), agent.StatusApprovalRequired, "")
	self := agent.Approver{ID: alice.ID, Tenant: alice.Tenant, Approves: []string{"default"}}
	if _, err := b.Runtime.Review(self).Decide(t.Context(), pending.Approval.ID, true, ""); err != nil {
		t.Fatal(err)
	}
	b.OnCall(failWith(errDropped))
	want(t, b.Resume(alice, tools, pending), agent.StatusFailed, agent.CodeExecutionFailed)
	b.OnCall(nil)
	want(t, b.Call(alice, tools, "bank.get_account", account), agent.StatusCompleted, "")
	want(t, b.Call(alice, tools, "bank.get_account", account), agent.StatusApprovalRequired, "")
}

func TestInlineDecision(t *testing.T) {
	t.Parallel()
	var notified atomic.Int32
	b := fixture.New(t, func(c *agent.Config) {
		c.Notify = func(context.Context, *agent.Invocation) error { notified.Add(1); panic("no mail") }
		c.Decide = func(_ context.Context, call *agent.Invocation) (*agent.Decision, error) {
			return map[string]*agent.Decision{
				"yes":  {By: fixture.Manager, Approve: true},
				"no":   {By: fixture.Manager},
				"self": {By: agent.Approver{ID: alice.ID, Tenant: alice.Tenant, Approves: []string{"*"}}, Approve: true},
			}[call.InvocationID], nil
		}
	})
	want(t, invoke(t.Context(), b, "bank.transfer", "yes", large), agent.StatusCompleted, "")
	want(t, invoke(t.Context(), b, "bank.transfer", "no", large), agent.StatusFailed, agent.CodeApprovalRejected)
	requestApproval(t, b, "self")
	requestApproval(t, b, "later")
	requestApproval(t, b, "later")
	wantRuns(t, b, 1)
	if notified.Load() != 4 {
		t.Errorf("notified %d times of 4 approvals", notified.Load())
	}
}

func TestLookupWaitsForADecisionOnAnotherReplica(t *testing.T) {
	t.Parallel()
	b := fixture.New(t)
	pending, other := requestApproval(t, b, "c1"), b.Replica()
	waiting := async(func() agent.Result { return lookup(t, other, "c1", time.Minute) })
	b.Reject(pending)
	want(t, <-waiting, agent.StatusFailed, agent.CodeApprovalRejected)
}

func TestOpenApprovalsAreLimited(t *testing.T) {
	t.Parallel()
	b := fixture.New(t, func(c *agent.Config) { c.Limits.OpenApprovals = 3 })
	var open atomic.Int32
	var group sync.WaitGroup
	for i := range 12 {
		group.Go(func() {
			if result := invoke(t.Context(), b, "bank.transfer", fmt.Sprint(i), large); result.Approval != nil {
				open.Add(1)
			} else if !strings.Contains(result.Error.Message, "Limits.OpenApprovals") {
				t.Errorf("got %s", result.JSON())
			}
		})
	}
	group.Wait()
	if open.Load() != 3 {
		t.Errorf("%d approvals are open", open.Load())
	}
	b.Advance(time.Hour)
	requestApproval(t, b, "after they expired")
}
