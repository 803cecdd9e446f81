package storetest

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/connect-agent/connect-agent/runtime/agent"
)

var states = []agent.State{
	agent.StateAwaiting, agent.StateApproved, agent.StateRunning, agent.StateUnknown, agent.StateCompleted,
	agent.StateFailed, agent.StateRejected, agent.StateExpired, agent.StateWithdrawn, agent.StateSuperseded,
}

func pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

func matches(wanted, value string) bool { return wanted == "" || wanted == value }

// list compares random queries with a filter over a slice. Many records share a time.
func (s suite) list() {
	random := rand.New(rand.NewPCG(1, 1))
	records := make([]*agent.Record, 120)
	for i := range records {
		r := newRecord(fmt.Sprint(i / 4))
		r.ActorID, r.Surface = []string{"ann", "Bob"}[i%2], []agent.Surface{agent.SurfaceMCP, agent.SurfaceCLI}[i/2%2]
		r.Tenant, r.State, r.Created = pick(random, tenant, ""), pick(random, states[:6]...), at(random.IntN(4))
		r.ApprovalID, r.Output = pick(random, "", fmt.Sprint("approval", i)), []byte("output")
		r.ApprovalType = pick(random, "manager", "legal", "finance")
		records[i] = r
	}
	together(len(records), func(i int) {
		s.won(records[i])
		records[i].Input, records[i].Output = nil, nil
	})
	for range 150 {
		q := agent.RecordQuery{
			Tenant: pick(random, tenant, ""), ActorID: pick(random, "", "", "ann"), InvocationID: pick(random, "", "", "", "7"),
			States:        pick(random, nil, nil, states[:1], states[3:4], states[:2], states[2:5]),
			ApprovalTypes: pick(random, nil, nil, []string{"legal"}, []string{"manager", "finance", "other"}),
			Gated:         random.IntN(3) == 0, OldestFirst: random.IntN(2) == 0, Limit: pick(random, 3, 10, 100),
		}
		got := allPages(s, q.Limit, func(cursor string) ([]*agent.Record, string, error) {
			q.Cursor = cursor
			return s.store.List(s.Context(), q)
		})
		if !q.OldestFirst {
			slices.Reverse(got)
		}
		if !slices.IsSortedFunc(got, func(a, b *agent.Record) int { return a.Created.Compare(b.Created) }) {
			s.Errorf("%+v: not in order of creation", q)
		}
		want := slices.DeleteFunc(slices.Clone(records), func(r *agent.Record) bool {
			return r.Tenant != q.Tenant || !matches(q.ActorID, r.ActorID) || !matches(q.InvocationID, r.InvocationID) ||
				q.ApprovalTypes != nil && !slices.Contains(q.ApprovalTypes, r.ApprovalType) ||
				q.Gated && r.ApprovalID == "" || q.States != nil && !slices.Contains(q.States, r.State)
		})
		s.equal(fmt.Sprintf("%+v", q), summaries(got), summaries(want))
	}
}

func summaries(records []*agent.Record) (lines []string) {
	for _, r := range records {
		lines = append(lines, fmt.Sprintln(r.Key, r.State, r.ApprovalID, r.ApprovalType, r.Created.UnixMicro(), string(r.Detail), len(r.Input), len(r.Output)))
	}
	slices.Sort(lines)
	return lines
}

func (s suite) due() {
	for i, due := range []time.Time{{}, at(1), at(2), at(3)} {
		r := newRecord(fmt.Sprint(i))
		r.Due = due
		s.put(r)
	}
	due := func(now time.Time, limit int) []agent.Key {
		keys, err := s.store.Due(s.Context(), now, limit)
		s.must(err)
		return keys
	}
	s.equal("due at first", len(due(at(0), 9)), 0)
	s.equal("due at the moment", due(at(1), 9), []agent.Key{newRecord("1").Key})
	s.equal("due with a limit", len(due(at(9), 2)), 2)
	s.put(nextVersion(newRecord("1")))
	s.equal("due after one is cleared", due(at(2), 9), []agent.Key{newRecord("2").Key})
}

func (s suite) auditRoundTrip() {
	full := newEvent()
	full.Time, full.Capability, full.InvocationID, full.CorrelationID = at(1), "orders.get", "invocation", `"é" <\>`
	full.ApprovalID, full.TraceID, full.Contract, full.InputHash = "approval", "trace", "contract", "hash"
	full.Code, full.By, full.Attempts, full.Duration, full.Count = agent.CodeTimeout, "m\"é\\\n", 2, 1234567, 3
	full.Verdicts = []agent.Verdict{{Policy: "deny[0]", Phase: "invocation", Outcome: "allow"}, {Policy: "p", Phase: "execution", Outcome: "deny"}}
	bare := newEvent()
	s.must(s.store.WriteAudit(s.Context(), nil))
	s.must(s.store.WriteAudit(s.Context(), []agent.AuditRecord{full}))
	s.must(s.store.WriteAudit(s.Context(), []agent.AuditRecord{bare, full, bare}))
	s.put(newRecord("1"), full)
	s.equal("a trail with records sent twice", s.trail(tenant), []agent.AuditRecord{full, bare})
}

func (s suite) auditQueries() {
	random := rand.New(rand.NewPCG(2, 2))
	some := func() string { return pick(random, "", "", "a", "b") }
	events := make([]agent.AuditRecord, 333)
	for i := range events {
		e := newEvent()
		e.Time, e.Tenant, e.ActorID = at(i/40), pick(random, tenant, ""), pick(random, "a", "b")
		e.Capability, e.CorrelationID, e.InvocationID = some(), some(), some()
		events[i] = e
	}
	s.must(s.store.WriteAudit(s.Context(), events))
	slices.Reverse(events)
	ids := func(events []agent.AuditRecord) (ids []string) {
		for _, e := range events {
			ids = append(ids, e.ID)
		}
		return ids
	}
	for range 150 {
		q := agent.AuditQuery{
			Tenant: pick(random, tenant, ""), ActorID: some(), Capability: some(), CorrelationID: some(), InvocationID: some(),
			Since: pick(random, time.Time{}, at(2)), Until: pick(random, time.Time{}, at(6)), Limit: pick(random, 7, 100),
		}
		want := slices.DeleteFunc(slices.Clone(events), func(e agent.AuditRecord) bool {
			return e.Tenant != q.Tenant || !matches(q.ActorID, e.ActorID) || !matches(q.Capability, e.Capability) ||
				!matches(q.CorrelationID, e.CorrelationID) || !matches(q.InvocationID, e.InvocationID) ||
				e.Time.Before(q.Since) || !q.Until.IsZero() && !e.Time.Before(q.Until)
		})
		s.equal(fmt.Sprintf("%+v", q), ids(s.readAudit(q)), ids(want))
	}
}
