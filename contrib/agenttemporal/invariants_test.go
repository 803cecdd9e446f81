package agenttemporal

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"log/slog"
	"strings"
	"sync"
	"testing"

	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/log"
	"go.temporal.io/sdk/testsuite"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"github.com/connect-agent/connect-agent/internal/fixture"
	"github.com/connect-agent/connect-agent/internal/invariants"
	"github.com/connect-agent/connect-agent/internal/testpb/bankv1"
	"github.com/connect-agent/connect-agent/runtime/agent"
)

func TestInvariants(t *testing.T) {
	invariants.Run(t, surface, func(t *testing.T, bank *fixture.Bank, actor agent.Actor) invariants.Client {
		caller := bank.Runtime.As(actor)
		return &attempts{Client: invariants.Direct(caller, surface), t: t, caller: caller}
	})
}

// attempts makes one attempt at the activity for each call, and shows what a history would hold.
// A workflow can neither list capabilities nor name another's approval, so Client does those.
type attempts struct {
	invariants.Client
	t       *testing.T
	caller  agent.Caller
	waiting sync.Map
}

func (*attempts) Typed() {}

func (a *attempts) Call(_ context.Context, tool, arguments string) invariants.Reply {
	var request proto.Message = &bankv1.GetAccountRequest{}
	switch strings.TrimPrefix(tool, "bank_") {
	case "transfer", "wire", "book":
		request = &bankv1.TransferRequest{}
	case "set_memo":
		request = &bankv1.SetMemoRequest{}
	case "list_accounts":
		request = &bankv1.ListAccountsRequest{}
	}
	err := protojson.Unmarshal([]byte(arguments), request)
	input, _ := proto.Marshal(request)
	if err != nil { // What the message has no field for becomes an unknown field.
		input = protowire.AppendString(protowire.AppendTag(input, 99, protowire.BytesType), arguments)
	}
	return a.try(task{ID: rand.Text(), Capability: tool, InputType: string(proto.MessageName(request)), Input: input})
}

func (a *attempts) Resume(ctx context.Context, approvalID string) invariants.Reply {
	if t, ok := a.waiting.Load(approvalID); ok {
		return a.try(t.(task))
	}
	return a.Client.Resume(ctx, approvalID)
}

func (a *attempts) try(t task) invariants.Reply {
	var suite testsuite.WorkflowTestSuite
	suite.SetLogger(log.NewStructuredLogger(slog.New(slog.DiscardHandler)))
	env := suite.NewTestActivityEnvironment()
	Register(registry{env}, func(context.Context, Principal) (agent.Caller, error) { return a.caller, nil })
	value, err := env.ExecuteActivity(callActivity, t)
	if err == nil {
		var outputs [][]byte
		if err := value.Get(&outputs); err != nil {
			a.t.Error(err)
		}
		return invariants.Reply{Status: agent.StatusCompleted, Text: string(bytes.Join(outputs, nil))}
	}
	result, _ := ResultOf(err)
	reply := invariants.Parse(result.JSON())
	reply.Text += errors.Unwrap(err).Error()
	if reply.ApprovalID != "" {
		a.waiting.Store(reply.ApprovalID, t)
	}
	return reply
}

type registry struct {
	*testsuite.TestActivityEnvironment
}

func (registry) RegisterDynamicActivity(any, activity.DynamicRegisterOptions) {}
