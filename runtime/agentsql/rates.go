package agentsql

import (
	"context"
	"time"
)

// takeCall returns the microseconds left in a period that is used up, or 0.
const takeCall = `INSERT INTO agent_rates (name, ends, calls) VALUES ($1, $2, 1) ON CONFLICT (name) DO UPDATE SET
	calls = CASE WHEN agent_rates.ends <= $3 THEN 1 ELSE agent_rates.calls + 1 END,
	ends = CASE WHEN agent_rates.ends <= $3 THEN $2 ELSE agent_rates.ends END
	RETURNING CASE WHEN calls > $4 THEN ends - $3 ELSE 0 END`

// Take implements [agent.Store].
func (s *Store) Take(ctx context.Context, key string, calls int, per time.Duration, now time.Time) (time.Duration, error) {
	wait, err := s.change(ctx, key, takeCall, []byte(key), micros(now.Add(per)), micros(now), int64(calls))
	return time.Duration(wait) * time.Microsecond, err
}
