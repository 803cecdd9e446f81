package agent

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/connect-agent/connect-agent/internal/codec"
)

// Runtime governs calls to a set of capabilities. It is safe for concurrent use.
type Runtime struct {
	config      Config
	log         *slog.Logger
	logQuota    *logQuota
	codecLimits codec.Limits
	*registry
	journal       *journal
	trail         *trail
	rates         rates
	telemetry     *telemetry
	approvalLocks approvalLocks

	// life ends when Close has waited as long as it may, and with it all background work.
	life    context.Context
	end     context.CancelFunc
	closing chan struct{}
	admit   sync.RWMutex // orders the start of work before the closing of closing
	work    sync.WaitGroup
}

// New checks the configuration and starts a runtime. It reports every mistake
// in the wiring at once. Call [Runtime.Close] before closing the store.
func New(config Config) (*Runtime, error) {
	if err := config.setDefaults(); err != nil {
		return nil, fmt.Errorf("agent.New: %w", err)
	}
	registry, err := newRegistry(&config)
	if err != nil {
		return nil, fmt.Errorf("agent.New: %w", err)
	}
	telemetry, err := newTelemetry(&config)
	if err != nil {
		return nil, fmt.Errorf("agent.New: %w", err)
	}
	limits := config.Limits
	logQuota := newLogQuota(config.Logger, limits.LogLines)
	config.Logger = logQuota.logger()
	rt := &Runtime{
		config:      config,
		log:         config.Logger,
		logQuota:    logQuota,
		codecLimits: codec.Limits{Depth: limits.Depth, Values: limits.Values, Violations: limits.Violations},
		registry:    registry,
		telemetry:   telemetry,
		closing:     make(chan struct{}),
	}
	rt.life, rt.end = context.WithCancel(context.Background())
	rt.trail = newTrail(rt.life, &config)
	rt.journal = &journal{store: config.Store, trail: rt.trail, log: rt.log, now: rt.now}
	rt.work.Go(rt.keepHouse)
	return rt, nil
}

// Capabilities returns all that are registered, by id, whatever their exposure.
func (rt *Runtime) Capabilities() []*Capability {
	list := make([]*Capability, len(rt.sorted))
	for i, c := range rt.sorted {
		list[i] = c.public
	}
	return list
}

// Limits returns the limits in force, with their defaults.
func (rt *Runtime) Limits() Limits { return rt.config.Limits }

// Logger returns the logger in force, which keeps to [Limits.LogLines].
func (rt *Runtime) Logger() *slog.Logger { return rt.log }

// Flush returns once every audit record so far has reached every sink. Call it
// before a process is frozen.
func (rt *Runtime) Flush(ctx context.Context) error { return rt.trail.flush(ctx) }

// Close refuses new calls, waits for those under way, and drains the audit
// trail. If ctx ends first, it stops waiting and says what was left.
func (rt *Runtime) Close(ctx context.Context) error {
	rt.admit.Lock()
	if !rt.closed() {
		close(rt.closing)
	}
	rt.admit.Unlock()
	defer rt.end()

	idle := make(chan struct{})
	go func() {
		rt.work.Wait()
		close(idle)
	}()
	var unfinished error
	select {
	case <-idle:
	case <-ctx.Done():
		unfinished = fmt.Errorf("agent: calls were still under way: %w", ctx.Err())
	}
	rt.trail.summarize()
	defer rt.logQuota.renew()
	return errors.Join(unfinished, rt.trail.flush(ctx))
}

// begin counts one piece of work for Close to wait for, unless the runtime is closing.
func (rt *Runtime) begin() bool {
	rt.admit.RLock()
	defer rt.admit.RUnlock()
	if rt.closed() {
		return false
	}
	rt.work.Add(1)
	return true
}

func (rt *Runtime) closed() bool {
	select {
	case <-rt.closing:
		return true
	default:
		return false
	}
}

// now has the precision of a store, so that a time reads back as it was written.
func (rt *Runtime) now() time.Time { return rt.config.Now().UTC().Truncate(time.Microsecond) }

// keepHouse does what no call would: it ends what is overdue and frees what is old.
func (rt *Runtime) keepHouse() {
	ctx, cancel := context.WithCancel(rt.life)
	defer cancel()
	go func() {
		<-rt.closing
		cancel()
	}()
	for minute := 0; sleep(ctx, time.Minute); minute++ {
		rt.trail.summarize()
		rt.logQuota.renew()
		rt.rates.forget(rt.now())
		if rt.config.Store == nil {
			continue
		}
		for rt.journal.lapseDue(ctx) {
			continue
		}
		if minute%60 == 0 {
			rt.prune(ctx)
		}
	}
}

func (rt *Runtime) prune(ctx context.Context) {
	now := rt.now()
	var audit time.Time
	if rt.config.AuditRetention > 0 {
		audit = now.Add(-rt.config.AuditRetention)
	}
	if err := rt.config.Store.Prune(ctx, now.Add(-rt.config.PayloadRetention), audit); err != nil && ctx.Err() == nil {
		rt.log.ErrorContext(ctx, "agent: pruning failed", "cause", err)
	}
}

// sleep reports whether the time passed before ctx ended.
func sleep(ctx context.Context, d time.Duration) bool {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
		return true
	case <-ctx.Done():
		return false
	}
}
