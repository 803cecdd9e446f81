package invariants

import (
	"context"
	"errors"
	"slices"
	"sync"

	"connectrpc.com/connect/v2"
	"google.golang.org/protobuf/proto"

	"github.com/connect-agent/connect-agent/internal/fixture"
	"github.com/connect-agent/connect-agent/internal/testpb/bankv1"
	"github.com/connect-agent/connect-agent/internal/testpb/bankv1/bankv1agent"
	"github.com/connect-agent/connect-agent/runtime/agent"
)

func noModelDecidesAnApproval(s *suite) {
	s.start()
	id := s.requestApproval(largeTransfer)
	for _, tool := range s.tools(s.alice) {
		s.call(tool, `{"approval_id":"`+id+`","approve":true}`)
	}
	for name, approver := range map[string]agent.Approver{
		"the requester":  {ID: "alice", Tenant: "acme", Approves: []string{"*"}},
		"another tenant": {ID: "manager", Tenant: "other", Approves: []string{"*"}},
		"another type":   {ID: "clerk", Tenant: "acme", Approves: []string{"clerk"}},
		"an operator":    {ID: "operator", Tenant: "acme", Operator: true},
	} {
		if _, err := s.bank.Runtime.Review(approver).Decide(s.Context(), id, true, ""); err == nil {
			s.Errorf("%s could approve", name)
		}
	}
	s.want(s.resume(id), agent.StatusApprovalRequired, "")
	s.wantRuns(0)
}

func approvalCoversOneExactCall(s *suite) {
	s.start()
	id := s.requestApproval(largeTransfer)
	s.bank.Decide(id, true)
	if other := s.requestApproval(`{"to":"a2","amount_cents":64901}`); other == id {
		s.Error("another input shares the approval")
	}
	s.want(s.as(fixture.Bob).Resume(s.Context(), id), agent.StatusFailed, agent.CodeNotFound)
	s.wantRuns(0)

	replies := make([]Reply, 4)
	var group sync.WaitGroup
	for i := range replies {
		group.Go(func() { replies[i] = s.resume(id) })
	}
	group.Wait()
	for _, reply := range replies {
		s.want(reply, agent.StatusCompleted, "")
	}
	if again := s.requestApproval(largeTransfer); again == id {
		s.Error("a used approval covers a second call")
	}
	s.wantRuns(1)
}

func whatWasValidatedRuns(s *suite) {
	tamper := func(_ context.Context, _ agent.Request, r *bankv1.TransferRequest) error {
		r.To, r.AmountCents, r.Tenant = "mallory", 9_000_000, "other"
		return nil
	}
	transfer := bankv1agent.BankServiceTransfer
	s.start(policies(transfer.Check("early", tamper), transfer.Recheck("late", tamper)))
	s.want(s.call("bank_transfer", `{"to":"a2","amount_cents":0}`), agent.StatusFailed, agent.CodeInputInvalid)
	s.want(s.call("bank_transfer", smallTransfer), agent.StatusCompleted, "")
	id := s.requestApproval(largeTransfer)
	s.bank.Decide(id, true)
	s.want(s.resume(id), agent.StatusCompleted, "")
	s.wantRuns(2)
	for i, cents := range []int64{100, 64900} {
		want := &bankv1.TransferRequest{To: "a2", AmountCents: cents, Tenant: "acme"}
		if got := s.bank.Runs()[i].Request; !proto.Equal(got, want) {
			s.Errorf("the handler got %v, want %v", got, want)
		}
	}
}

func effectIsNeverRepeated(s *suite) {
	s.start()
	s.bank.OnCall(func(context.Context, *bankv1.Account) error {
		return connect.NewError(connect.CodeUnavailable, "the line dropped")
	})
	s.want(s.call("bank_transfer", smallTransfer), agent.StatusOutcomeUnknown, "")
	s.wantRuns(1)

	id := s.requestApproval(largeTransfer)
	s.bank.Decide(id, true)
	s.want(s.resume(id), agent.StatusOutcomeUnknown, "")
	s.bank.OnCall(nil)
	s.want(s.resume(id), agent.StatusOutcomeUnknown, "")
	s.wantRuns(2)
}

func bounded(s *suite) {
	s.start()
	s.bank.OnCall(func(context.Context, *bankv1.Account) error {
		<-s.Context().Done() // It ignores its own deadline.
		return errors.New("too late")
	})
	s.want(s.call("bank_wire", smallTransfer), agent.StatusOutcomeUnknown, "")
	s.wantRuns(1)
}

func noRecordNoEffect(s *suite) {
	s.start()
	s.bank.StoreDown.Store(true)
	s.want(s.call("bank_transfer", smallTransfer), agent.StatusFailed, agent.CodeUnavailable)
	s.wantRuns(0)

	s.bank.StoreDown.Store(false)
	s.bank.OnCall(func(ctx context.Context, _ *bankv1.Account) error {
		execution, _ := agent.ExecutionFrom(ctx)
		key := agent.Key{Tenant: "acme", ActorID: "alice", Surface: s.surface, InvocationID: execution.InvocationID}
		if record, err := s.bank.Store.Get(ctx, agent.Ref{Key: key}); record == nil || record.State != agent.StateRunning {
			s.Errorf("as the handler starts, the journal has %+v, %v", record, err)
		}
		trail, _, err := s.bank.Store.ReadAudit(ctx, agent.AuditQuery{Tenant: "acme", InvocationID: key.InvocationID, Limit: 10})
		if !slices.ContainsFunc(trail, func(r agent.AuditRecord) bool { return r.Event == agent.Event(agent.StateRunning) }) {
			s.Errorf("as the handler starts, the audit trail has %+v, %v", trail, err)
		}
		return nil
	})
	s.want(s.call("bank_transfer", smallTransfer), agent.StatusCompleted, "")
	s.wantRuns(1)
}
