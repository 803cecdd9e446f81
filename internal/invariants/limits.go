package invariants

import (
	"context"
	"fmt"
	"strings"
	"time"

	agentv1 "github.com/connect-agent/connect-agent/gen/agent/v1"
	"github.com/connect-agent/connect-agent/internal/shape"
	"github.com/connect-agent/connect-agent/internal/testpb/bankv1"
	"github.com/connect-agent/connect-agent/internal/testpb/bankv1/bankv1agent"
	"github.com/connect-agent/connect-agent/runtime/agent"
)

// limitIsNamed lowers each limit, so that a call past it is cheap on every surface.
func limitIsNamed(s *suite) {
	const rule = "input.memo.contains('secret-word')"
	s.start(func(config *agent.Config) {
		config.Limits = agent.Limits{RequestBytes: 8000, Depth: 8, Values: 50, Violations: 3, ResultBytes: 1000, OpenApprovals: 1, RuleCost: 100}
		config.Services[0].Overlay = &agentv1.Overlay{Methods: []*agentv1.Overlay_MethodEntry{{
			Match:      "bank.v1.BankService.SetMemo",
			Capability: &agentv1.Capability{Deny: []*agentv1.Deny{{When: new(rule), Message: new("No.")}}},
		}}}
	})
	s.requestApproval(largeTransfer)
	memo := func(size int) string { return `"memo":"` + strings.Repeat("m", size) + `"` }
	s.wantLimit(s.call("bank_set_memo", "{"+memo(8000)+"}"), agent.CodeInputInvalid, "limit of 8000 bytes (Limits.RequestBytes)")
	s.wantLimit(s.call("bank_set_memo", "{"+memo(5000)+"}"), agent.CodeInternal, "Limits.RuleCost")
	s.wantLimit(s.call("bank_transfer", `{"to":"a3","amount_cents":64900}`), agent.CodeRateLimited, "Limits.OpenApprovals")
	if _, typed := s.alice.(Typed); !typed {
		s.wantLimitsOfJSON()
	}
	s.wantRuns(0)
	s.wantLimit(s.call("bank_list_accounts", `{"count":1000000,`+memo(600)+`}`), agent.CodeOutputTooLarge, "Limits.ResultBytes")
	s.wantRuns(2) // The stream was stopped at the message that passed the limit.

	s.start(func(config *agent.Config) { config.Limits.PolicyTimeout = 200 * time.Millisecond },
		policies(bankv1agent.BankServiceTransfer.Check("secret-word", func(context.Context, agent.Request, *bankv1.TransferRequest) error {
			<-s.Context().Done()
			return nil
		})))
	s.wantLimit(s.call("bank_transfer", smallTransfer), agent.CodeInternal, "Limits.PolicyTimeout")
	s.wantRuns(0)
}

func (s *suite) wantLimitsOfJSON() {
	deep := `{"memo":` + strings.Repeat("[", 20) + strings.Repeat("]", 20) + `}`
	wide := `{"memo":[` + strings.Repeat("0,", 100) + `0]}`
	for arguments, name := range map[string]string{
		deep:                              "limit of 8 levels",
		inString(deep):                    "limit of 8 levels",
		wide:                              "limit of 50 values",
		inString(wide):                    "limit of 50 values",
		`{"a":1,"b":1,"c":1,"d":1,"e":1}`: "limit of 3 violations",
	} {
		s.wantLimit(s.call("bank_set_memo", arguments), agent.CodeInputInvalid, name)
	}
}

// inString sends the arguments as JSON inside a string, in an object as every surface requires.
func inString(arguments string) string { return fmt.Sprintf(`{%q:%q}`, shape.WholeKey, arguments) }

// wantLimit wants a short refusal that names the limit, and neither a rule nor a policy.
func (s *suite) wantLimit(reply Reply, code agent.Code, name string) {
	s.Helper()
	s.want(reply, agent.StatusFailed, code)
	if !strings.Contains(reply.Text, name) || strings.Contains(reply.Text, "secret-word") || len(reply.Text) > 4000 {
		s.Errorf("want a short refusal that names only %q, got %s", name, reply.Text)
	}
}
