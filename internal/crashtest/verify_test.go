//go:build unix

package crashtest

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/connect-agent/connect-agent/runtime/agent"
)

const repeated = "the effect was repeated"

// evidence is all that is known of an operation once the dust has settled.
type evidence struct {
	*operation
	effects []effect
	trail   []agent.AuditRecord
	// final is what the journal says now. It is zero if no caller learned of a record.
	final agent.Result
}

func gather(ctx context.Context, op *operation, effects []effect, store agent.Store, gateway agent.Caller) (e evidence, err error) {
	e = evidence{operation: op, effects: effects}
	id := op.invocationID
	if len(effects) > 0 {
		id = effects[0].InvocationID
	}
	if id == "" {
		return e, nil
	}
	ctx = context.WithValue(ctx, actorKey{}, op.actor)
	if e.final = gateway.Lookup(ctx, agent.SurfaceTools, id, 0); e.final.State == agent.StateRunning {
		e.final = gateway.Lookup(ctx, agent.SurfaceTools, id, 20*time.Second)
	}
	e.trail, _, err = store.ReadAudit(ctx, agent.AuditQuery{InvocationID: id, Limit: 10_000})
	return e, err
}

func (e evidence) audited(state agent.State, before time.Time) bool {
	return slices.ContainsFunc(e.trail, func(r agent.AuditRecord) bool {
		return r.Event == agent.Event(state) && !r.Time.After(before) && r.ActorID == e.actor && r.Capability == e.capability
	})
}

// violations returns the guarantees that were broken.
func (e evidence) violations() (broken []string) {
	unless := func(holds bool, what string) {
		if !holds {
			broken = append(broken, what)
		}
	}
	happened := len(e.effects) > 0
	unless(len(e.effects) <= 1, repeated)
	unless(!e.stuck, "a caller never got a final answer")
	unless(e.final.State != agent.StateRunning, "the claim never lapsed")
	if happened {
		effect := e.effects[0]
		unless(effect.Amount == e.amount, "the effect had another input")
		unless(e.audited(agent.StateRunning, effect.Time), "the effect came before its audit record")
		unless(!e.gated() || !e.approved.IsZero() && e.approved.Before(effect.Time), "the effect was not approved")
		unless(!e.gated() || e.audited(agent.StateApproved, effect.Time), "the approval was not audited")
		unless(e.final.State == agent.StateCompleted || e.final.State == agent.StateUnknown, "the journal denies the effect")
	}
	for _, answer := range append(e.answers, e.final) {
		switch {
		case answer.Status == agent.StatusCompleted:
			unless(happened && receiptOf(answer) == e.effects[0].Receipt, "a receipt is not the ledger's")
			unless(receiptOf(e.final) == receiptOf(answer), "an acknowledged receipt was lost")
			unless(e.audited(agent.StateCompleted, time.Now()), "the settlement was not audited")
		case answer.Status == agent.StatusFailed && !answer.Error.Retryable:
			unless(!happened, "a caller was told that the effect did not happen")
			unless(!e.wanted(), "the call failed for good without a reason")
		}
		unless(e.capability != exactly || answer.State != agent.StateUnknown, "an atomic call was unknown")
	}
	if e.capability != plain && e.id != "" && e.wanted() {
		unless(e.final.Status == agent.StatusCompleted, "a call that is safe to repeat did not complete")
	}
	return slices.Compact(broken)
}

// wanted reports whether neither the approver nor the handler turns the operation down.
func (op *operation) wanted() bool { return op.quirk != refuses && (!op.gated() || !op.rejected) }

func (e evidence) String() string {
	text := fmt.Sprintf("%s %q, id %q, amount %d, %d effects, now %s\n  trail:", e.capability, e.name, e.id, e.amount, len(e.effects), e.final.JSON())
	for _, r := range slices.Backward(e.trail) {
		text += fmt.Sprintf(" %s%s", r.Event, r.Code)
	}
	text += "\n  answers:"
	for _, answer := range e.answers {
		text += fmt.Sprintf(" %s/%s", answer.Status, answer.State)
	}
	return text
}
