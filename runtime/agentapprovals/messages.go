package agentapprovals

import (
	agentv1 "github.com/connect-agent/connect-agent/gen/agent/v1"
	"github.com/connect-agent/connect-agent/internal/wire"
	"github.com/connect-agent/connect-agent/runtime/agent"
)

func invocation(v *agent.Invocation) *agentv1.Invocation {
	if v == nil {
		return nil
	}
	m := &agentv1.Invocation{
		Key:    &agentv1.InvocationKey{InvocationId: v.InvocationID, ActorId: v.ActorID, Surface: v.Surface},
		Tenant: v.Tenant, ActorKind: string(v.ActorKind), CorrelationId: v.CorrelationID, Capability: v.CapabilityID, Changed: v.Changed,
		State: string(v.State), CreatedAt: wire.Time(v.Created), UpdatedAt: wire.Time(v.Updated), Input: string(v.Input),
		Approval: wire.Approval(v.Approval), MayDecide: v.MayDecide,
		Code: string(v.Code), Message: v.Message, ResolvedBy: v.ResolvedBy, Resolution: v.Resolution,
	}
	if c := v.Capability; c != nil {
		m.Title, m.SideEffect, m.Risk = c.Options.GetTitle(), c.Options.GetSideEffect(), c.Options.GetRisk()
	}
	return m
}

func auditRecord(r agent.AuditRecord) *agentv1.AuditRecord {
	m := &agentv1.AuditRecord{
		Id: r.ID, Time: wire.Time(r.Time), Event: string(r.Event),
		Tenant: r.Tenant, ActorId: r.ActorID, ActorKind: string(r.ActorKind), Surface: r.Surface,
		Capability: r.Capability, InvocationId: r.InvocationID, CorrelationId: r.CorrelationID, ApprovalId: r.ApprovalID,
		TraceId: r.TraceID, Contract: r.Contract, InputHash: r.InputHash, Code: string(r.Code),
		By: r.By, Attempts: int32(r.Attempts), Duration: wire.Duration(r.Duration), Count: int64(r.Count),
	}
	for _, v := range r.Verdicts {
		m.Verdicts = append(m.Verdicts, &agentv1.AuditRecord_Verdict{Policy: v.Policy, Phase: v.Phase, Outcome: v.Outcome})
	}
	return m
}
