package agentwebhook

import (
	"strings"
	"time"

	"github.com/connect-agent/connect-agent/runtime/agent"
)

// Event is the JSON body of a request.
type Event struct {
	// Type is "approval.requested".
	Type      string    `json:"type"`
	Timestamp time.Time `json:"timestamp"`
	Data      Approval  `json:"data"`
}

// Approval says what waits and where to decide it. The input stays behind the console's sign-in.
type Approval struct {
	ApprovalID    string `json:"approval_id"`
	InvocationID  string `json:"invocation_id"`
	CorrelationID string `json:"correlation_id,omitempty"`
	Tenant        string `json:"tenant,omitempty"`
	ActorID       string `json:"actor_id"`
	Capability    string `json:"capability"`
	// Risk is "low", "medium", "high" or "critical".
	Risk      string    `json:"risk"`
	Types     []string  `json:"types"`
	Reasons   []string  `json:"reasons"`
	ExpiresAt time.Time `json:"expires_at"`
	// URL is a path unless [agent.Config.ConsoleURL] is set.
	URL string `json:"url"`
}

func eventOf(call *agent.Invocation) Event {
	a := call.Approval
	data := Approval{
		ApprovalID: a.ID, InvocationID: call.InvocationID, CorrelationID: call.CorrelationID,
		Tenant: call.Tenant, ActorID: call.ActorID, Capability: call.CapabilityID,
		Types: a.Types, Reasons: a.Reasons, ExpiresAt: a.ExpiresAt, URL: a.URL,
	}
	if call.Capability != nil {
		data.Risk = strings.ToLower(strings.TrimPrefix(call.Capability.Options.GetRisk().String(), "RISK_"))
	}
	return Event{Type: "approval.requested", Timestamp: call.Created, Data: data}
}
