package agent

import (
	"context"
	"log/slog"
	"sync"
)

// logQuota keeps a flood of failing calls from filling the disk through the log.
// Lines below a warning, which include audit records, always pass.
type logQuota struct {
	log   *slog.Logger
	limit int

	mu    sync.Mutex
	lines map[logClass]int
}

// logClass has few values, since messages are constants. A flood in one class hides no other.
type logClass struct{ message, capability string }

func newLogQuota(log *slog.Logger, limit int) *logQuota {
	return &logQuota{log: log, limit: limit, lines: map[logClass]int{}}
}

func (q *logQuota) logger() *slog.Logger { return slog.New(quotaHandler{q.log.Handler(), q}) }

func (q *logQuota) allows(record slog.Record) bool {
	class := logClass{message: record.Message}
	record.Attrs(func(attr slog.Attr) bool {
		if attr.Key == "capability" {
			class.capability = attr.Value.String()
		}
		return true
	})
	q.mu.Lock()
	defer q.mu.Unlock()
	q.lines[class]++
	return q.lines[class] <= q.limit
}

// renew says how many lines were left out, and starts counting afresh.
func (q *logQuota) renew() {
	q.mu.Lock()
	lines := q.lines
	q.lines = map[logClass]int{}
	q.mu.Unlock()
	for class, count := range lines {
		if count > q.limit {
			q.log.Error("agent: lines were left out of the log (Limits.LogLines)",
				"line", class.message, "capability", class.capability, "count", count-q.limit)
		}
	}
}

type quotaHandler struct {
	slog.Handler
	quota *logQuota
}

func (h quotaHandler) Handle(ctx context.Context, record slog.Record) error {
	if record.Level >= slog.LevelWarn && !h.quota.allows(record) {
		return nil
	}
	return h.Handler.Handle(ctx, record)
}

func (h quotaHandler) WithAttrs(attrs []slog.Attr) slog.Handler {
	return quotaHandler{h.Handler.WithAttrs(attrs), h.quota}
}

func (h quotaHandler) WithGroup(name string) slog.Handler {
	return quotaHandler{h.Handler.WithGroup(name), h.quota}
}
