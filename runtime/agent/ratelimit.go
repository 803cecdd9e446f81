package agent

import (
	"context"
	"maps"
	"sync"
	"time"
)

// count holds a new call to its rate limit. Resumes and replays are not new calls.
func (c *call) count(ctx context.Context) error {
	limit := c.capability.Options.GetRateLimit()
	if limit == nil || c.counted {
		return nil
	}
	c.counted = true
	key := hashOf(c.actor.Tenant, c.actor.ID, c.capability.id)
	calls, per := int(limit.GetCalls()), limit.GetPer().AsDuration()
	var wait time.Duration
	if c.capability.Effectful() {
		err := c.rt.journal.use(ctx, func(ctx context.Context, store Store) (err error) {
			wait, err = store.Take(ctx, key, calls, per, c.rt.now())
			return err
		})
		if err != nil {
			return err
		}
	} else {
		wait = c.rt.rates.take(key, calls, per, c.rt.now())
	}
	if wait <= 0 {
		return nil
	}
	err := failure(CodeRateLimited, "The rate limit of %d calls per %s is reached. Nothing was done; try again later.", calls, per)
	err.RetryAfter = wait
	return err
}

// rates counts reads in this process, as [Store.Take] counts effectful calls for all.
type rates struct {
	mu      sync.Mutex
	periods map[string]period
}

type period struct {
	end   time.Time
	calls int
}

func (r *rates) take(key string, calls int, per time.Duration, now time.Time) time.Duration {
	r.mu.Lock()
	defer r.mu.Unlock()
	p := r.periods[key]
	if !now.Before(p.end) {
		p = period{end: now.Add(per)}
	}
	if p.calls >= calls {
		return p.end.Sub(now)
	}
	p.calls++
	if r.periods == nil {
		r.periods = map[string]period{}
	}
	r.periods[key] = p
	return 0
}

func (r *rates) forget(now time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	maps.DeleteFunc(r.periods, func(_ string, p period) bool { return !now.Before(p.end) })
}
