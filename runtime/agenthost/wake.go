package agenthost

import (
	"context"
	"database/sql"
	"errors"
	"log/slog"
	"regexp"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	agentv1 "github.com/connect-agent/connect-agent/gen/agent/v1"
	"github.com/connect-agent/connect-agent/gen/agent/v1/agentv1connect"
	"github.com/connect-agent/connect-agent/runtime/agent"
)

const (
	dueSignal    = "due"
	firstRecheck = time.Second
	// dueWorkers bounds the threads that are looked after at once.
	dueWorkers = 32
	// lookTimeout bounds a look at the backend.
	lookTimeout = 30 * time.Second
	// runPrefix starts the correlation id of a host's calls.
	runPrefix = "run"
)

// watchThreads recovers the runs whose owner is gone, and wakes the suspended ones that have news.
func (h *Host) watchThreads() {
	ctx := h.open
	wake, unwatch := h.signals.watch(dueSignal)
	defer unwatch()
	var workers errgroup.Group
	workers.SetLimit(dueWorkers)
	defer workers.Wait() //nolint:errcheck // The workers return no errors.
	for {
		threads, err := h.takeDue(ctx)
		h.report(ctx, "the threads that are due could not be taken", err)
		for _, t := range threads {
			workers.Go(func() error { h.attend(ctx, t); return nil })
		}
		if len(threads) == 0 && !pause(ctx, wake, h.limits.Poll) {
			return
		}
	}
}

// takeDue puts off the time of some threads that are due, and returns those for which this host was the one to do it.
func (h *Host) takeDue(ctx context.Context) (taken []*thread, err error) {
	due, err := h.db.threads(ctx, `due <= $1 ORDER BY due LIMIT $2`, in(0), dueWorkers)
	if err != nil || len(due) == 0 {
		return nil, err
	}
	// In one order, hosts cannot deadlock.
	slices.SortFunc(due, func(a, b *thread) int { return strings.Compare(a.key, b.key) })
	err = h.db.transact(ctx, func(ctx context.Context, tx *sql.Tx) error {
		for _, t := range due {
			next := h.limits.Lease
			if t.state == suspended {
				next = min(max(firstRecheck, time.Since(t.Since)), h.limits.Recheck)
			}
			won, err := metRow(tx.ExecContext(ctx, `UPDATE agent_host_threads SET due = $3 WHERE id = $1 AND due = $2`, t.key, t.due, in(next)))
			if err != nil {
				return err
			}
			if won {
				taken = append(taken, t)
			}
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return taken, nil
}

func (h *Host) attend(ctx context.Context, t *thread) {
	if t.state == running {
		t.End = endInterrupted
	} else if !t.expired(h.limits.Suspension) && !h.hasNews(ctx, t) {
		return
	}
	history, err := h.db.messages(ctx, t, 0)
	if err == nil {
		err = h.claim(ctx, t, history)
	}
	if !errors.Is(err, errFenced) {
		h.report(ctx, "a run could not be continued", err)
	}
}

// hasNews looks without owning the thread, so that a run that still waits is not disturbed.
func (h *Host) hasNews(ctx context.Context, t *thread) bool {
	ctx, cancel := context.WithTimeout(ctx, lookTimeout)
	defer cancel()
	backend := h.backendOf(ctx, t.Session)
	return slices.ContainsFunc(t.Open, func(c *call) bool { return c.hasNews(ctx, backend) })
}

type wakeService struct{ *Host }

func (s wakeService) WakeRun(ctx context.Context, request *agentv1.WakeRunRequest) (*agentv1.WakeRunResponse, error) {
	if !isRunID(request.GetRunId()) {
		return &agentv1.WakeRunResponse{}, nil
	}
	// The earliest time puts the run before those that are merely due.
	woken, err := s.db.change(ctx, `UPDATE agent_host_threads SET due = 0 WHERE run_id = $1 AND state = 'suspended'`, request.GetRunId())
	if woken {
		s.signals.send(dueSignal)
	}
	return &agentv1.WakeRunResponse{}, err
}

var isRunID = regexp.MustCompile(`^` + runPrefix + `_[0-9a-f]{32}$`).MatchString

// Waker returns a sink for the backend's [agent.Config.Audit], which wakes a run
// as soon as its call is decided or resolved. A host that cannot be reached
// holds nothing up: it finds out within [Limits.Recheck].
func Waker(host agentv1connect.WakeServiceClient) agent.AuditSink { return waker{host} }

type waker struct {
	host agentv1connect.WakeServiceClient
}

const wakeTimeout = 2 * time.Second

func (w waker) WriteAudit(ctx context.Context, records []agent.AuditRecord) error {
	ctx, cancel := context.WithTimeout(ctx, wakeTimeout)
	defer cancel()
	var requests errgroup.Group
	requests.SetLimit(8)
	for _, record := range records {
		if isRunID(record.CorrelationID) && (record.By != "" || record.Event == agent.Event(agent.StateExpired)) {
			requests.Go(func() error {
				_, err := w.host.WakeRun(ctx, &agentv1.WakeRunRequest{RunId: record.CorrelationID})
				return err
			})
		}
	}
	if err := requests.Wait(); err != nil {
		slog.WarnContext(ctx, "agenthost: the host could not be woken", "cause", err)
	}
	return nil
}
