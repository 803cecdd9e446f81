package agenttemporal_test

import (
	"context"
	"fmt"
	"log/slog"

	"go.temporal.io/sdk/log"
	"go.temporal.io/sdk/testsuite"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"

	"github.com/connect-agent/connect-agent/contrib/agenttemporal"
	"github.com/connect-agent/connect-agent/contrib/examples/gen/refundsv1"
	"github.com/connect-agent/connect-agent/contrib/examples/gen/refundsv1/refundsv1agent"
	"github.com/connect-agent/connect-agent/runtime/agent"
)

func Refund(ctx workflow.Context, user agenttemporal.Principal, order string, cents int64) (int64, error) {
	step := agenttemporal.Step{Key: "refund", Actor: user}
	request := &refundsv1.RefundRequest{OrderId: order, AmountCents: cents}
	refund, err := agenttemporal.Call(ctx, refundsv1agent.RefundServiceRefund, step, request)
	if result, ok := agenttemporal.ResultOf(err); ok && result.State == agent.StateRejected {
		return 0, nil // The manager said no, and nothing was done.
	}
	return refund.GetRefundedCents(), err
}

func ExampleRegister() {
	var w worker.Worker   // From worker.New.
	var rt *agent.Runtime // From agent.New.

	w.RegisterWorkflow(Refund)
	agenttemporal.Register(w, func(_ context.Context, p agenttemporal.Principal) (agent.Caller, error) {
		// Look up the principal's current roles and credentials here.
		return rt.As(agent.Actor{ID: p.ID, Tenant: p.Tenant}), nil
	})
}

func ExampleResultOf() {
	var suite testsuite.WorkflowTestSuite
	suite.SetLogger(log.NewStructuredLogger(slog.New(slog.DiscardHandler)))
	env := suite.NewTestWorkflowEnvironment()
	env.ExecuteWorkflow(func(ctx workflow.Context) error {
		_, err := agenttemporal.Call(ctx, refundsv1agent.RefundServiceRefund, agenttemporal.Step{}, &refundsv1.RefundRequest{})
		result, _ := agenttemporal.ResultOf(err)
		fmt.Println(result.Error)
		return nil
	})
	// Output: INPUT_INVALID: A step needs a Key, and a request whose text is UTF-8.
}
