package agentgateway

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

const commitTime = 300 * time.Microsecond

// disk takes, with each commit, the records that were added before it began.
type disk struct{ added, durable, commits atomic.Int64 }

func (d *disk) commit(context.Context) {
	taken := d.added.Load()
	time.Sleep(commitTime)
	d.durable.Store(taken)
	d.commits.Add(1)
}

// call returns how long it waited.
func (d *disk) call(t *testing.T, f *flusher) time.Duration {
	record, start := d.added.Add(1), time.Now()
	<-f.join()
	if d.durable.Load() < record {
		t.Errorf("record %d was answered before it was durable", record)
	}
	return time.Since(start)
}

func TestACrowdSharesCommitsAndALoneCallerWaitsForNone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const callers, calls = 16, 50
		d := new(disk)
		f := &flusher{flush: d.commit}
		var group sync.WaitGroup
		for caller := range callers {
			group.Go(func() {
				for range calls {
					time.Sleep(time.Duration(caller) * 100 * time.Microsecond)
					if waited := d.call(t, f); waited > gatherWait+2*commitTime {
						t.Errorf("a caller waited %s", waited)
					}
				}
			})
		}
		group.Wait()
		if commits := d.commits.Load(); commits > 2*calls {
			t.Errorf("%d calls took %d commits", callers*calls, commits)
		}

		time.Sleep(gatherWait)
		if waits := []time.Duration{d.call(t, f), d.call(t, f), d.call(t, f)}; slices.Max(waits) != commitTime {
			t.Errorf("a lone caller waited %v, and a commit takes %s", waits, commitTime)
		}
	})
}
