package agenttest

import (
	"context"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/connect-agent/connect-agent/internal/testpb/bankv1/bankv1agent"
	"github.com/connect-agent/connect-agent/runtime/agent"
)

// complaints keeps what would fail a test.
type complaints struct {
	testing.TB
	text string
}

func (c *complaints) Errorf(format string, args ...any) { c.text += fmt.Sprintf(format, args...) }

func TestCheckPolicies(t *testing.T) {
	path := filepath.Join(t.TempDir(), "policies.json")
	check := func(policies ...agent.Policy) string {
		tb := &complaints{TB: t}
		New(tb, agent.Config{Services: []agent.Service{bankv1agent.BankService}, Policies: policies}).CheckPolicies(path)
		return tb.text
	}
	hours := agent.Policy{Name: "hours", Check: func(context.Context, agent.Request) error { return nil }}
	t.Setenv("AGENTTEST_UPDATE", "1")
	check(hours)
	t.Setenv("AGENTTEST_UPDATE", "")
	if got := check(hours); got != "" {
		t.Errorf("with no change: %s", got)
	}
	if got := check(); !strings.Contains(got, "widening   policy hours: removed") {
		t.Errorf("without the policy: %q", got)
	}
}
