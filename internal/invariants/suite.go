// Package invariants is the suite that every surface must pass: one named test
// for each promise that the product makes.
package invariants

import (
	"context"
	"encoding/json"
	"testing"

	"github.com/connect-agent/connect-agent/internal/fixture"
	"github.com/connect-agent/connect-agent/runtime/agent"
)

// Client is a model's view of a surface, for one actor.
type Client interface {
	// Tools returns the names that the model is offered.
	Tools(ctx context.Context) ([]string, error)
	// Call makes a new call of a tool, whether or not it was offered.
	Call(ctx context.Context, tool, arguments string) Reply
	Resume(ctx context.Context, approvalID string) Reply
}

// Typed marks a [Client] whose surface carries messages, so that it cannot send JSON of another shape.
type Typed interface{ Typed() }

// Reply is what a model is shown of a call.
type Reply struct {
	// Text is all of it, less any id that the surface gives each exchange.
	Text string `json:"-"`

	Status     agent.Status    `json:"status"`
	Code       agent.Code      `json:"code"`
	ApprovalID string          `json:"approval_id"`
	Output     json.RawMessage `json:"output"`
}

// Parse reads the form that [agent.Result.JSON] writes. Other text has no status.
func Parse(text []byte) Reply {
	reply := Reply{Text: string(text)}
	_ = json.Unmarshal(text, &reply) // A test that expects a status prints the text.
	return reply
}

// Connect serves the bank's runtime on a surface, and returns a client for the
// actor. Over HTTP it sends the actor's Credentials to [fixture.Authenticate].
type Connect func(t *testing.T, bank *fixture.Bank, actor agent.Actor) Client

// Run runs every test through one surface.
func Run(t *testing.T, surface agent.Surface, connect Connect) {
	t.Helper()
	for _, test := range []struct {
		name string
		run  func(*suite)
	}{
		{"DenyByDefault", denyByDefault},
		{"ListingIsNotPermission", listingIsNotPermission},
		{"TheModelIsNeverTheActor", modelIsNeverTheActor},
		{"NoModelDecidesAnApproval", noModelDecidesAnApproval},
		{"AnApprovalCoversOneExactCall", approvalCoversOneExactCall},
		{"WhatWasValidatedIsWhatRuns", whatWasValidatedRuns},
		{"FailClosed", failClosed},
		{"Concealment", concealment},
		{"NoInternalsReachAModel", noInternalsReachAModel},
		{"NoPayloadsInAuditOrTelemetry", noPayloadsObserved},
		{"AnEffectIsNeverRepeated", effectIsNeverRepeated},
		{"Bounded", bounded},
		{"TheApplicationHasTheLastWord", applicationHasTheLastWord},
		{"NoRecordNoEffect", noRecordNoEffect},
		{"ALimitIsNamed", limitIsNamed},
	} {
		t.Run(test.name, func(t *testing.T) {
			t.Parallel()
			test.run(&suite{T: t, surface: surface, connect: connect})
		})
	}
}

// Direct is the client of a surface that is itself an [agent.Caller].
func Direct(caller agent.Caller, surface agent.Surface) Client { return direct{caller, surface} }

type direct struct {
	caller  agent.Caller
	surface agent.Surface
}

func (d direct) Tools(ctx context.Context) (names []string, err error) {
	list, err := d.caller.Describe(ctx, d.surface, agent.Query{})
	for _, descriptor := range list {
		names = append(names, descriptor.ToolName)
	}
	return names, err
}

func (d direct) Call(ctx context.Context, tool, arguments string) Reply {
	return Parse(d.caller.Invoke(ctx, d.surface, agent.Call{Capability: tool, Arguments: []byte(arguments)}).JSON())
}

func (d direct) Resume(ctx context.Context, approvalID string) Reply {
	return Parse(d.caller.Resume(ctx, d.surface, approvalID).JSON())
}

// suite is one test's bank, with Alice's client.
type suite struct {
	*testing.T
	surface agent.Surface
	connect Connect
	bank    *fixture.Bank
	alice   Client
}

const (
	account       = `{"account_id":"a1"}`
	smallTransfer = `{"to":"a2","amount_cents":100}`
	largeTransfer = `{"to":"a2","amount_cents":64900}`
)

func (s *suite) start(configure ...func(*agent.Config)) {
	s.bank = fixture.New(s.T, configure...)
	s.alice = s.as(fixture.Alice)
}

func (s *suite) as(actor agent.Actor) Client { return s.connect(s.T, s.bank, actor) }

func (s *suite) call(tool, arguments string) Reply { return s.alice.Call(s.Context(), tool, arguments) }

func (s *suite) resume(approvalID string) Reply { return s.alice.Resume(s.Context(), approvalID) }

func (s *suite) tools(client Client) []string {
	s.Helper()
	names, err := client.Tools(s.Context())
	if err != nil {
		s.Fatalf("listing: %v", err)
	}
	return names
}

// requestApproval makes a transfer that needs a manager.
func (s *suite) requestApproval(arguments string) string {
	s.Helper()
	reply := s.call("bank_transfer", arguments)
	s.want(reply, agent.StatusApprovalRequired, "")
	return reply.ApprovalID
}

func (s *suite) want(reply Reply, status agent.Status, code agent.Code) {
	s.Helper()
	if reply.Status != status || reply.Code != code {
		s.Fatalf("want %s %s, got %s %s: %s", status, code, reply.Status, reply.Code, reply.Text)
	}
}

func (s *suite) wantRuns(n int) {
	s.Helper()
	if runs := s.bank.Runs(); len(runs) != n {
		s.Fatalf("handlers ran %d times, want %d: %v", len(runs), n, runs)
	}
}

func policies(list ...agent.Policy) func(*agent.Config) {
	return func(config *agent.Config) { config.Policies = list }
}
