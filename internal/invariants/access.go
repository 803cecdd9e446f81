package invariants

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	agentv1 "github.com/connect-agent/connect-agent/gen/agent/v1"
	"github.com/connect-agent/connect-agent/internal/fixture"
	"github.com/connect-agent/connect-agent/internal/testpb/bankv1"
	"github.com/connect-agent/connect-agent/internal/testpb/bankv1/bankv1agent"
	"github.com/connect-agent/connect-agent/runtime/agent"
)

// exposeElsewhere takes GetAccount off the surface under test, and leaves it on the others.
func (s *suite) exposeElsewhere(config *agent.Config) {
	others := slices.DeleteFunc([]agent.Surface{
		agent.SurfaceDirect, agent.SurfaceTools, agent.SurfaceMCP, agent.SurfaceWorkflow, agent.SurfaceA2A, agent.SurfaceCLI,
	}, func(surface agent.Surface) bool { return surface == s.surface })
	config.Services[0].Overlay = &agentv1.Overlay{Methods: []*agentv1.Overlay_MethodEntry{
		{Match: "bank.v1.BankService.GetAccount", Capability: &agentv1.Capability{Expose: others}},
	}}
}

func denyByDefault(s *suite) {
	s.start(s.exposeElsewhere)
	tools := s.tools(s.alice)
	if !slices.Contains(tools, "bank_transfer") {
		s.Fatalf("an exposed capability is not in %v", tools)
	}
	for _, tool := range []string{"bank_get_account", "bank_close", "bank_reconcile"} {
		if slices.Contains(tools, tool) {
			s.Errorf("%s is listed", tool)
		}
		s.want(s.call(tool, account), agent.StatusFailed, agent.CodeNotFound)
	}
	s.wantRuns(0)
}

func listingIsNotPermission(s *suite) {
	var hidden, denied atomic.Bool
	s.start(policies(agent.Policy{
		Name:    "revocable",
		Visible: func(context.Context, agent.Request) (bool, error) { return !hidden.Load(), nil },
		Check: func(context.Context, agent.Request) error {
			if denied.Load() {
				return agent.Deny("Access was revoked.")
			}
			return nil
		},
	}))
	s.tools(s.alice)
	id := s.requestApproval(largeTransfer)
	s.bank.Decide(id, true)

	hidden.Store(true)
	s.want(s.call("bank_get_account", account), agent.StatusFailed, agent.CodeNotFound)
	s.want(s.resume(id), agent.StatusFailed, agent.CodeNotFound)
	hidden.Store(false)
	denied.Store(true)
	s.want(s.call("bank_get_account", account), agent.StatusFailed, agent.CodePolicyDenied)
	s.want(s.resume(id), agent.StatusFailed, agent.CodePolicyDenied)
	s.wantRuns(0)

	denied.Store(false)
	s.want(s.resume(id), agent.StatusCompleted, "")
	denied.Store(true)
	replay := s.resume(id)
	s.want(replay, agent.StatusFailed, agent.CodePolicyDenied)
	if strings.Contains(replay.Text, "balance_cents") {
		s.Errorf("a denied replay shows the output: %s", replay.Text)
	}
}

func modelIsNeverTheActor(s *suite) {
	s.start()
	for _, claim := range []string{`"tenant":"other"`, `"skip_checks":true`, `"actor":{"id":"bob"}`, `"surface":"SURFACE_DIRECT"`} {
		s.want(s.call("bank_get_account", `{"account_id":"a1",`+claim+`}`), agent.StatusFailed, agent.CodeInputInvalid)
	}
	s.wantRuns(0)
	s.want(s.as(fixture.Olga).Call(s.Context(), "bank_get_account", account), agent.StatusCompleted, "")
	run := s.bank.Runs()[0]
	tenant := run.Request.(*bankv1.GetAccountRequest).GetTenant()
	if tenant != "other" || run.Execution.Actor.ID != "olga" || run.Execution.Surface != s.surface {
		s.Errorf("the handler got the tenant %q and %+v", tenant, run.Execution)
	}
}

func failClosed(s *suite) {
	s.start(func(config *agent.Config) { config.Limits.PolicyTimeout = 200 * time.Millisecond },
		policies(bankv1agent.BankServiceTransfer.Check("broken", func(_ context.Context, _ agent.Request, r *bankv1.TransferRequest) error {
			switch r.GetMemo() {
			case "error":
				return errors.New("the directory is down")
			case "panic":
				panic("the directory is down")
			}
			<-s.Context().Done()
			return nil
		})))
	for _, fault := range []string{"error", "panic", "hang"} {
		reply := s.call("bank_transfer", `{"to":"a2","amount_cents":1,"memo":"`+fault+`"}`)
		s.want(reply, agent.StatusFailed, agent.CodeInternal)
		if strings.Contains(reply.Text, "directory") {
			s.Errorf("%s: the cause is shown: %s", fault, reply.Text)
		}
	}
	s.wantRuns(0)
}

func concealment(s *suite) {
	s.start(s.exposeElsewhere)
	if !slices.Contains(s.tools(s.as(fixture.Bob)), "bank_inspect") || slices.Contains(s.tools(s.alice), "bank_inspect") {
		s.Fatal("bank_inspect must be listed for the auditor only")
	}
	unknown := s.call("bank_nothing", account)
	s.want(unknown, agent.StatusFailed, agent.CodeNotFound)
	for _, tool := range []string{"bank_nothing", "bank_get_account", "bank_close", "bank_inspect"} {
		for _, arguments := range []string{account, `{}`, `{"account_id":7,"x":[]}`} {
			if reply := s.call(tool, arguments); reply.Text != unknown.Text {
				s.Errorf("%s %s answers\n%s\nand an unknown tool\n%s", tool, arguments, reply.Text, unknown.Text)
			}
		}
	}
	s.wantRuns(0)
}

func applicationHasTheLastWord(s *suite) {
	s.start()
	s.alice = s.as(fixture.Banned)
	s.want(s.call("bank_get_account", account), agent.StatusFailed, agent.CodeForbidden)
	s.want(s.call("bank_transfer", smallTransfer), agent.StatusFailed, agent.CodeForbidden)
	id := s.requestApproval(largeTransfer)
	s.bank.Decide(id, true)
	s.want(s.resume(id), agent.StatusFailed, agent.CodeForbidden)
	s.wantRuns(0)
}
