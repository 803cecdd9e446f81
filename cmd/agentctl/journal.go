package main

import (
	"encoding/json"
	"fmt"
	"io"
	"strings"

	agentv1 "github.com/connect-agent/connect-agent/gen/agent/v1"
	"github.com/connect-agent/connect-agent/internal/wire"
)

// callView is a journaled call as the approvals and invocations commands print it.
type callView struct {
	// ID is what the command's other verbs take: one of the next two.
	ID            string          `json:"id"`
	ApprovalID    string          `json:"approval_id,omitempty"`
	InvocationID  string          `json:"invocation_id"`
	CorrelationID string          `json:"correlation_id,omitempty"`
	State         string          `json:"state"`
	Capability    string          `json:"capability"`
	Title         string          `json:"title,omitempty"`
	SideEffect    string          `json:"side_effect,omitempty"`
	Risk          string          `json:"risk,omitempty"`
	Changed       bool            `json:"changed,omitempty"`
	Tenant        string          `json:"tenant,omitempty"`
	ActorID       string          `json:"actor_id"`
	ActorKind     string          `json:"actor_kind"`
	Surface       string          `json:"surface"`
	CreatedAt     string          `json:"created_at"`
	UpdatedAt     string          `json:"updated_at"`
	Types         []string        `json:"types,omitempty"`
	Reasons       []string        `json:"reasons,omitempty"`
	ExpiresAt     string          `json:"expires_at,omitempty"`
	MayDecide     bool            `json:"may_decide"`
	DecidedBy     string          `json:"decided_by,omitempty"`
	DecidedAt     string          `json:"decided_at,omitempty"`
	Comment       string          `json:"comment,omitempty"`
	Code          string          `json:"code,omitempty"`
	Message       string          `json:"message,omitempty"`
	ResolvedBy    string          `json:"resolved_by,omitempty"`
	Resolution    string          `json:"resolution,omitempty"`
	Input         json.RawMessage `json:"input,omitempty"`
}

func invocationView(m *agentv1.Invocation) callView {
	key, a := m.GetKey(), m.GetApproval()
	return callView{
		ID: key.GetInvocationId(), ApprovalID: a.GetId(), InvocationID: key.GetInvocationId(), CorrelationID: m.GetCorrelationId(),
		State: m.GetState(), Capability: m.GetCapability(), Title: m.GetTitle(),
		SideEffect: enumWord(m.GetSideEffect()), Risk: enumWord(m.GetRisk()), Changed: m.GetChanged(),
		Tenant: m.GetTenant(), ActorID: key.GetActorId(), ActorKind: m.GetActorKind(), Surface: enumWord(key.GetSurface()),
		CreatedAt: stamp(m.GetCreatedAt()), UpdatedAt: stamp(m.GetUpdatedAt()),
		Types: a.GetTypes(), Reasons: a.GetReasons(), ExpiresAt: stamp(a.GetExpiresAt()), MayDecide: m.GetMayDecide(),
		DecidedBy: a.GetDecidedBy(), DecidedAt: stamp(a.GetDecidedAt()), Comment: a.GetComment(),
		Code: m.GetCode(), Message: m.GetMessage(), ResolvedBy: m.GetResolvedBy(), Resolution: m.GetResolution(),
		Input: wire.JSON(m.GetInput()),
	}
}

func approvalView(m *agentv1.Invocation) callView {
	view := invocationView(m)
	view.ID = view.ApprovalID
	return view
}

func (v callView) print(out io.Writer, asJSON bool) error {
	if asJSON {
		return printJSON(out, v)
	}
	table := newColumns(out)
	for _, field := range [][2]string{
		{"State", v.State}, {"Capability", v.Capability}, {"Title", v.Title}, {"Side effect", v.SideEffect}, {"Risk", v.Risk},
		{"Actor", v.ActorID}, {"Actor kind", v.ActorKind}, {"Tenant", v.Tenant}, {"Surface", v.Surface},
		{"Invocation", v.InvocationID}, {"Correlation", v.CorrelationID}, {"Created", v.CreatedAt}, {"Updated", v.UpdatedAt},
		{"Approval", v.ApprovalID}, {"Needs", strings.Join(v.Types, ", ")}, {"Reasons", strings.Join(v.Reasons, "; ")},
		{"Expires", v.ExpiresAt}, {"Decided by", v.DecidedBy}, {"Decided", v.DecidedAt}, {"Comment", v.Comment},
		{"Code", v.Code}, {"Message", v.Message}, {"Resolved by", v.ResolvedBy}, {"Resolution", v.Resolution},
	} {
		table.field(field[0], field[1])
	}
	if v.Changed {
		table.field("Warning", "The capability has changed since this call was made, so the input may be incomplete.")
	}
	if v.Input != nil {
		fmt.Fprintf(table, "Input:\n  %s\n", indentJSON(v.Input, "  "))
	}
	return table.Flush()
}
