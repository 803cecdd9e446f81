// Package agenthost runs a model's loop apart from the backend and the page. It
// keeps threads in SQL, gives each tool call one invocation, suspends a run that
// waits for a person, and calls into the user's browser tab. It is tied to no
// agent framework: a [Loop] supplies the model.
package agenthost

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"log/slog"
	"net/http"
	"runtime/debug"
	"strings"
	"sync"
	"time"
	"uuid"

	"github.com/connect-agent/connect-agent/internal/inbound"
)

// Host is an [http.Handler] with the chat at POST /chat, and the Connect services
// agent.v1.TabService and agent.v1.WakeService. It is safe for concurrent use.
type Host struct {
	config  Config
	limits  Limits
	log     *slog.Logger
	id      string
	db      *database
	builds  map[buildKey]*registry
	intake  *inbound.Intake
	handler http.Handler
	signals signals
	// drafts has the *draft that a model is writing on this host, by thread.
	drafts sync.Map

	// open ends when Close is called, and life when Close has waited as long as it may.
	open, life   context.Context
	shut, expire context.CancelFunc
	admit        sync.RWMutex // orders the start of work before the end of open
	work         sync.WaitGroup
}

// New brings the host's tables up to date and starts to look after the runs in
// them. Call [Host.Close] before closing the store.
func New(ctx context.Context, config Config) (*Host, error) {
	h := &Host{id: newID("host")}
	if err := h.configure(ctx, config); err != nil {
		return nil, fmt.Errorf("agenthost.New: %w", err)
	}
	h.life, h.expire = context.WithCancel(context.Background())
	h.open, h.shut = context.WithCancel(h.life)
	h.work.Go(h.watchThreads)
	h.work.Go(h.watchTabs)
	h.work.Go(h.prune)
	return h, nil
}

func (h *Host) configure(ctx context.Context, config Config) (err error) {
	if err := config.setDefaults(); err != nil {
		return err
	}
	h.config, h.limits, h.log = config, config.Limits, config.Logger
	if h.builds, err = newRegistries(config.Builds, config.Dialect); err != nil {
		return err
	}
	if h.handler, err = h.routes(); err != nil {
		return err
	}
	h.db, err = openDatabase(ctx, config.Store)
	return err
}

// ServeHTTP implements [http.Handler].
func (h *Host) ServeHTTP(w http.ResponseWriter, r *http.Request) { h.handler.ServeHTTP(w, r) }

// Close refuses new turns, ends the streams so that clients move to another host,
// and waits for the runs under way. If ctx ends first, they are interrupted.
func (h *Host) Close(ctx context.Context) error {
	h.admit.Lock()
	h.shut()
	h.admit.Unlock()
	defer h.expire()
	drained := make(chan struct{})
	go func() {
		h.work.Wait()
		close(drained)
	}()
	select {
	case <-drained:
		return nil
	case <-ctx.Done():
	}
	h.expire()
	pause(context.WithoutCancel(ctx), drained, time.Second) // The runs end their leases, which hastens their recovery.
	return fmt.Errorf("agenthost: runs may have been interrupted: %w", ctx.Err())
}

// DeleteThread removes a thread of the session, and reports whether it did. One
// whose run is under way or suspended stays.
func (h *Host) DeleteThread(ctx context.Context, session Session, threadID string) (bool, error) {
	t, err := h.db.thread(ctx, threadKey(session, threadID))
	if err != nil || t.Session != session || t.state != idle {
		return false, err
	}
	return h.db.change(ctx, `DELETE FROM agent_host_threads WHERE id = $1 AND version = $2`, t.key, t.version)
}

// prune removes, once an hour, what is long over.
func (h *Host) prune() {
	remove := func(rows string, age time.Duration) {
		_, err := h.db.change(h.open, "DELETE FROM "+rows+" < $1", in(-age))
		h.report(h.open, "old rows could not be removed", err)
	}
	for open := true; open; open = pause(h.open, nil, time.Hour) {
		remove("agent_host_tabs WHERE expires", time.Hour)
		remove("agent_host_tab_calls WHERE deadline", 24*time.Hour)
		if h.config.ThreadRetention > 0 {
			remove("agent_host_threads WHERE state = 'idle' AND saved", h.config.ThreadRetention)
		}
	}
}

// begin counts one piece of work for Close to wait for, unless the host is closing.
func (h *Host) begin() bool {
	h.admit.RLock()
	defer h.admit.RUnlock()
	if h.open.Err() != nil {
		return false
	}
	h.work.Add(1)
	return true
}

// whileOpen returns a context for a stream, which Close ends.
func (h *Host) whileOpen(ctx context.Context) (context.Context, func()) {
	ctx, cancel := context.WithCancel(ctx)
	stop := context.AfterFunc(h.open, cancel)
	return ctx, func() { stop(); cancel() }
}

// report logs an error, unless there is none or the end of ctx explains it.
func (h *Host) report(ctx context.Context, what string, err error) {
	if err != nil && ctx.Err() == nil {
		h.log.ErrorContext(ctx, "agenthost: "+what, "cause", err)
	}
}

// protect runs the application's code, and turns a panic into an error.
func protect(f func() error) (err error) {
	defer func() {
		if p := recover(); p != nil {
			err = fmt.Errorf("panic of type %T\n%s", p, debug.Stack())
		}
	}()
	return f()
}

func newID(kind string) string {
	return kind + "_" + strings.ReplaceAll(uuid.NewV7().String(), "-", "")
}

// digest names a list of values. Tables hold its results, so it must never change.
func digest(parts ...string) string {
	h := sha256.New()
	for _, part := range parts {
		fmt.Fprintf(h, "%d:%s", len(part), part)
	}
	return hex.EncodeToString(h.Sum(nil)[:16])
}

// A thread's id is unique in its tenant, so that another user of it is refused.
func threadKey(s Session, threadID string) string { return digest("thread", s.Tenant, threadID) }

// A tab's id is unique in its session, so that no other session can name it.
func tabKey(s Session, tabID string) string { return digest("tab", s.Tenant, s.User, tabID) }
