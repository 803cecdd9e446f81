// Package agenttest runs the real runtime inside a test, so that governance can
// be tested with no model and no database server.
package agenttest

import (
	"context"
	"log/slog"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/connect-agent/connect-agent/runtime/agent"
	"github.com/connect-agent/connect-agent/runtime/agentsql"
)

// Kit is a runtime with a clock that the test moves and an audit trail that it can read.
// Its methods fail the test when the kit itself cannot do what is asked.
type Kit struct {
	// Runtime is for whatever the kit has no method for.
	Runtime *agent.Runtime

	tb      testing.TB
	backend *backend
	ahead   atomic.Int64
	audit   auditLog
}

// New starts a runtime on the application's own configuration, and closes it
// when the test ends. Without a Store it uses a temporary file. Without a Backend,
// only capabilities given to [Handle] can run. It replaces Now with its own clock.
func New(tb testing.TB, config agent.Config) *Kit {
	tb.Helper()
	k := &Kit{tb: tb, backend: &backend{application: config.Backend}}
	if config.Store == nil {
		store, err := agentsql.Open(tb.Context(), filepath.Join(tb.TempDir(), "agent.db"))
		k.must(err)
		tb.Cleanup(func() { _ = store.Close() })
		config.Store = store
	}
	if config.Logger == nil {
		config.Logger = slog.New(slog.NewTextHandler(tb.Output(), nil))
	}
	config.Backend, config.Now = k.backend, k.Now
	config.Audit = append(slices.Clone(config.Audit), &k.audit)
	rt, err := agent.New(config)
	k.must(err)
	k.Runtime = rt
	tb.Cleanup(func() {
		ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
		defer cancel()
		k.must(rt.Close(ctx))
	})
	return k
}

// User returns an actor of the kind "user".
func User(id, tenant string, roles ...string) agent.Actor {
	return agent.Actor{ID: id, Kind: agent.ActorUser, Tenant: tenant, Roles: roles}
}

// Call requests a capability, by id or tool name, with the JSON that a model would send.
func (k *Kit) Call(actor agent.Actor, surface agent.Surface, capability, arguments string) agent.Result {
	return k.Runtime.As(actor).Invoke(k.tb.Context(), surface, agent.Call{Capability: capability, Arguments: []byte(arguments)})
}

// Resume continues the call behind an approval-required result.
func (k *Kit) Resume(actor agent.Actor, surface agent.Surface, pending agent.Result) agent.Result {
	k.tb.Helper()
	return k.Runtime.As(actor).Resume(k.tb.Context(), surface, k.approvalID(pending))
}

// Visible returns the ids of the capabilities that the actor is offered.
func (k *Kit) Visible(actor agent.Actor, surface agent.Surface) []string {
	k.tb.Helper()
	list, err := k.Runtime.As(actor).Describe(k.tb.Context(), surface, agent.Query{Schemas: agent.NoSchemas})
	k.must(err)
	ids := make([]string, len(list))
	for i, descriptor := range list {
		ids[i] = descriptor.ID
	}
	return ids
}

// Pending returns what an approver is shown of the call behind an approval-required result.
func (k *Kit) Pending(pending agent.Result) *agent.Invocation {
	k.tb.Helper()
	invocation, err := k.reviewer(pending).Get(k.tb.Context(), agent.Ref{ApprovalID: pending.Approval.ID})
	k.must(err)
	return invocation
}

// Approve grants the approval of an approval-required result, as someone who may.
// To test who may, use [agent.Runtime.Review].
func (k *Kit) Approve(pending agent.Result) {
	k.tb.Helper()
	_, err := k.reviewer(pending).Decide(k.tb.Context(), pending.Approval.ID, true, "")
	k.must(err)
}

// Reject is the opposite of [Kit.Approve].
func (k *Kit) Reject(pending agent.Result) {
	k.tb.Helper()
	_, err := k.reviewer(pending).Decide(k.tb.Context(), pending.Approval.ID, false, "")
	k.must(err)
}

// Audit returns every audit record so far, in order.
func (k *Kit) Audit() []agent.AuditRecord {
	k.tb.Helper()
	k.must(k.Runtime.Flush(k.tb.Context()))
	k.audit.mu.Lock()
	defer k.audit.mu.Unlock()
	return slices.Clone(k.audit.records)
}

// Now is the runtime's clock: the real time, plus all that [Kit.Advance] has added.
func (k *Kit) Now() time.Time { return time.Now().Add(time.Duration(k.ahead.Load())) }

// Advance moves the clock for expiry and rate limits. Handlers' timeouts keep real time.
func (k *Kit) Advance(d time.Duration) { k.ahead.Add(int64(d)) }

// reviewer holds every type of approval in the tenant of the call.
func (k *Kit) reviewer(pending agent.Result) *agent.Reviewer {
	k.tb.Helper()
	id, trail := k.approvalID(pending), k.Audit()
	i := slices.IndexFunc(trail, func(r agent.AuditRecord) bool { return r.ApprovalID == id })
	if i < 0 {
		k.tb.Fatalf("agenttest: the approval %s is not of this kit", id)
	}
	return k.Runtime.Review(agent.Approver{ID: "agenttest", Tenant: trail[i].Tenant, Approves: []string{"*"}})
}

func (k *Kit) approvalID(pending agent.Result) string {
	k.tb.Helper()
	if pending.Approval == nil {
		k.tb.Fatalf("agenttest: the result has no approval: %s", pending.JSON())
	}
	return pending.Approval.ID
}

func (k *Kit) must(err error) {
	k.tb.Helper()
	if err != nil {
		k.tb.Fatalf("agenttest: %v", err)
	}
}

type auditLog struct {
	mu      sync.Mutex
	records []agent.AuditRecord
}

func (l *auditLog) WriteAudit(_ context.Context, records []agent.AuditRecord) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.records = append(l.records, records...)
	return nil
}
