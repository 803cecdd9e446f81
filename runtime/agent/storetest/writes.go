package storetest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/connect-agent/connect-agent/runtime/agent"
)

var noRecord *agent.Record

func (s suite) roundTrip() {
	r := newRecord(`it's "é" $1 ?`)
	r.ApprovalID, r.JoinKey, r.Updated, r.Due = "approval", "join", at(1), at(2)
	r.Input, r.Output = bytes.Repeat([]byte{0, 0xff}, 2<<20), []byte{0x80, 0}
	event := newEvent()
	s.put(r, event)
	for _, ref := range []agent.Ref{{Key: r.Key}, {ApprovalID: "approval"}, {JoinKey: "join"}} {
		got := s.get(ref)
		if got == nil || !bytes.Equal(got.Input, r.Input) {
			s.Fatalf("%+v: the record or its input is lost", ref)
		}
		head := *r
		got.Input, head.Input = nil, nil
		s.equal("record", got, &head)
	}
	s.equal("audit trail", s.trail(tenant), []agent.AuditRecord{event})
	for _, ref := range []agent.Ref{{}, {ApprovalID: "join"}, {JoinKey: "approval"}, {ApprovalID: "\x00"}, {Key: r.Key, JoinKey: "\xff"}} {
		s.equal(fmt.Sprintf("%+v", ref), s.get(ref), noRecord)
	}
}

func (s suite) keys() {
	var records []*agent.Record
	for _, change := range []func(*agent.Key){
		func(*agent.Key) {},
		func(k *agent.Key) { k.Tenant = "" },
		func(k *agent.Key) { k.Tenant = "ACME" },
		func(k *agent.Key) { k.ActorID = "ann " },
		func(k *agent.Key) { k.Surface = agent.SurfaceTools },
		func(k *agent.Key) { k.InvocationID = "01" },
	} {
		r := newRecord("1")
		change(&r.Key)
		s.put(r)
		records = append(records, r)
	}
	records[0] = nextVersion(records[0])
	s.put(records[0])
	for _, r := range records {
		s.equal("record", s.get(agent.Ref{Key: r.Key}), r)
	}
}

func (s suite) replace() {
	first := newRecord("1")
	first.ApprovalID, first.JoinKey, first.Due = "approval", "join", at(9)
	s.put(first)

	want := newRecord("1")
	want.Version, want.State, want.ApprovalID, want.Updated = 2, agent.StateCompleted, "approval", at(5)
	want.Detail, want.Output = []byte(`{"b":2}`), []byte("output")
	sent := *want
	sent.Capability, sent.ApprovalID, sent.Created, sent.Input, sent.Pruned = "other", "other", at(3), []byte("other"), true
	s.put(&sent)
	s.equal("record", s.get(agent.Ref{Key: first.Key}), want)

	joiner := newRecord("2")
	joiner.JoinKey = "join"
	s.put(joiner)
	s.equal("new holder of the join key", s.get(agent.Ref{JoinKey: "join"}), joiner)
}

func (s suite) races() {
	holder, other := newRecord("holder"), newRecord("other")
	holder.JoinKey = "join"
	s.put(holder)
	s.put(other)
	other = nextVersion(other)
	s.put(other)

	joins, takesJoinKey := newRecord("new"), nextVersion(other)
	joins.JoinKey, takesJoinKey.JoinKey = "join", "join"
	for name, r := range map[string]*agent.Record{
		"the key is taken":           newRecord("holder"),
		"the version is old":         other,
		"a version is left out":      nextVersion(nextVersion(other)),
		"there is no first":          nextVersion(newRecord("new")),
		"an insert has the join key": joins,
		"an update has the join key": takesJoinKey,
	} {
		if err := s.store.Put(s.Context(), r, newEvent()); !errors.Is(err, agent.ErrRaced) {
			s.Errorf("%s: got %v, want ErrRaced", name, err)
		}
	}
	s.equal("holder", s.get(agent.Ref{Key: holder.Key}), holder)
	s.equal("other", s.get(agent.Ref{Key: other.Key}), other)
	s.equal("new", s.get(agent.Ref{Key: joins.Key}), noRecord)
	s.equal("audit records", len(s.trail(tenant)), 0)
}

// together runs a function on n goroutines.
func together(n int, run func(i int)) {
	var group sync.WaitGroup
	for i := range n {
		group.Go(func() { run(i) })
	}
	group.Wait()
}

// won reports whether a write went through, and allows it to fail only by a race.
func (s suite) won(r *agent.Record, audit ...agent.AuditRecord) bool {
	err := s.store.Put(s.Context(), r, audit...)
	if err != nil && !errors.Is(err, agent.ErrRaced) {
		s.Error(err)
	}
	return err == nil
}

// oneWinner runs contests of three kinds side by side: for a key, and for a join
// key by insert and by update.
func (s suite) oneWinner() {
	const contests, rivals = 12, 6
	var winners [contests]atomic.Int32
	together(contests*rivals, func(i int) {
		contest := i % contests
		r := newRecord(fmt.Sprint(i))
		switch contest % 3 {
		case 0:
			r.InvocationID = fmt.Sprint("key", contest)
		case 1:
			r.JoinKey = fmt.Sprint(contest)
		case 2:
			s.won(r)
			r = nextVersion(r)
			r.JoinKey = fmt.Sprint(contest)
		}
		r.Output = fmt.Append(nil, i)
		if s.won(r, newEvent()) {
			winners[contest].Add(1)
			got, err := s.store.Get(s.Context(), agent.Ref{Key: r.Key})
			s.equal("the winner's record", []any{got, err}, []any{r, nil})
		}
	})
	for i := range winners {
		s.equal(fmt.Sprint("winners of contest ", i), winners[i].Load(), int32(1))
	}
	s.equal("audit records", len(s.trail(tenant)), contests)
}

func (s suite) noLostUpdate() {
	const writers, each = 8, 5
	first := newRecord("counter")
	s.put(first)
	together(writers, func(int) {
		for done := 0; done < each && !s.Failed(); {
			r, err := s.store.Get(s.Context(), agent.Ref{Key: first.Key})
			if err != nil {
				s.Error(err)
				return
			}
			r.Version, r.Output = r.Version+1, append(r.Output, 'x')
			if s.won(r, newEvent()) {
				done++
			}
		}
	})
	s.equal("updates kept", len(s.get(agent.Ref{Key: first.Key}).Output), writers*each)
	s.equal("audit records", len(s.trail(tenant)), writers*each)
}

func (s suite) endedContext() {
	ctx, cancel := context.WithCancel(s.Context())
	cancel()
	r := newRecord("1")
	if err := s.store.Put(ctx, r, newEvent()); !errors.Is(err, context.Canceled) {
		s.Errorf("got %v, want the context's error", err)
	}
	s.put(r)
	s.equal("audit records", len(s.trail(tenant)), 0)
}
