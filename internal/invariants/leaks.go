package invariants

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"connectrpc.com/connect/v2"

	"github.com/connect-agent/connect-agent/internal/fixture"
	"github.com/connect-agent/connect-agent/internal/testpb/bankv1"
	"github.com/connect-agent/connect-agent/runtime/agent"
)

func noInternalsReachAModel(s *suite) {
	const secret = "db-password"
	s.start()
	for name, hook := range map[string]fixture.Hook{
		"success":     nil,
		"plain error": func(context.Context, *bankv1.Account) error { return errors.New(secret) },
		"panic":       func(context.Context, *bankv1.Account) error { panic(secret) },
		"internal":    func(context.Context, *bankv1.Account) error { return connect.NewError(connect.CodeInternal, secret) },
		"passed on": func(context.Context, *bankv1.Account) error {
			return connect.NewError(connect.CodeNotFound, secret).WithRemote()
		},
		"cause": func(context.Context, *bankv1.Account) error {
			return connect.NewError(connect.CodeNotFound, "no such account in acme").WithCause(errors.New(secret))
		},
		"invalid output": func(_ context.Context, response *bankv1.Account) error {
			response.AccountId = strings.Repeat(secret, 10)
			return nil
		},
	} {
		s.bank.OnCall(hook)
		for tool, arguments := range map[string]string{
			"bank_get_account": account,
			"bank_transfer":    fmt.Sprintf(`{"to":"a2","amount_cents":1,"memo":%q}`, name),
		} {
			reply := s.call(tool, arguments)
			if reply.Status == "" || (reply.Status == agent.StatusCompleted) != (hook == nil) {
				s.Errorf("%s, %s: %s", name, tool, reply.Text)
			}
			for _, internal := range []string{secret, fixture.Card, "acme", "goroutine"} {
				if strings.Contains(reply.Text, internal) {
					s.Errorf("%s, %s shows %q: %s", name, tool, internal, reply.Text)
				}
			}
		}
	}
	s.wantRuns(14)
	if !strings.Contains(s.bank.Logs(), secret) {
		s.Error("the cause is not in the log")
	}
}

func noPayloadsObserved(s *suite) {
	const marker = "marker-7f3a"
	transfer := func(cents int) string {
		return fmt.Sprintf(`{"to":%q,"amount_cents":%d,"memo":%q}`, marker, cents, marker)
	}
	s.start()
	s.want(s.call("bank_get_account", `{"account_id":"`+marker+`"}`), agent.StatusCompleted, "")
	s.want(s.call("bank_list_accounts", `{"count":2,"memo":"`+marker+`"}`), agent.StatusCompleted, "")
	s.want(s.call("bank_get_account", `{"`+marker+`":"`+marker+`"}`), agent.StatusFailed, agent.CodeInputInvalid)
	s.want(s.call(marker, account), agent.StatusFailed, agent.CodeNotFound)
	s.want(s.call("bank_transfer", transfer(500_000)), agent.StatusFailed, agent.CodePolicyDenied)
	id := s.requestApproval(transfer(64_900))
	s.bank.Decide(id, true)
	for range 2 {
		s.want(s.resume(id), agent.StatusCompleted, "")
	}
	for i, hook := range []fixture.Hook{
		func(_ context.Context, r *bankv1.Account) error { return errors.New("cannot pay " + r.GetMemo()) },
		func(_ context.Context, r *bankv1.Account) error { panic(r.GetMemo()) },
		func(_ context.Context, r *bankv1.Account) error {
			return connect.NewError(connect.CodeNotFound, r.GetMemo())
		},
		func(_ context.Context, r *bankv1.Account) error { r.AccountId = strings.Repeat(marker, 10); return nil },
	} {
		s.bank.OnCall(hook)
		s.call("bank_transfer", transfer(i+1))
	}
	for name, text := range s.bank.Observed() {
		if !strings.Contains(text, "bank.transfer") {
			s.Errorf("the %s did not observe the calls: %s", name, text)
		}
		if strings.Contains(text, marker) || strings.Contains(text, fixture.Card) {
			s.Errorf("a payload is in the %s: %s", name, text)
		}
	}
}
