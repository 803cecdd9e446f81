package agenthost

import (
	"context"
	"crypto/rand"
	"math"
	"time"

	"connectrpc.com/connect/v2"

	agentv1 "github.com/connect-agent/connect-agent/gen/agent/v1"
	"github.com/connect-agent/connect-agent/gen/agent/v1/agentv1connect"
)

const (
	// heartbeat keeps proxies from closing a quiet stream, and lets a client see that one is dead.
	heartbeat = 15 * time.Second
	// reconnectGrace is how long a tab whose stream has ended is not yet taken for closed.
	reconnectGrace    = 3 * time.Second
	maxTabsPerSession = 64
)

type tabService struct{ *Host }

func errNotConnected() error {
	return connect.NewError(connect.CodeFailedPrecondition, "this is not the tab's connection; connect again")
}

func (s tabService) ConnectTab(ctx context.Context, request *agentv1.ConnectTabRequest, stream agentv1connect.TabServiceConnectTabServerStream) error {
	if !s.begin() {
		return connect.NewError(connect.CodeUnavailable, "the host is closing")
	}
	defer s.work.Done()
	ctx, done := s.whileOpen(ctx)
	defer done()
	t, err := s.connect(ctx, request)
	if err != nil {
		return err
	}
	defer s.disconnect(ctx, t)
	wake, unwatch := s.signals.watch(t.key)
	defer unwatch()
	if err := stream.Send(&agentv1.ConnectTabResponse{ConnectionId: t.connection}); err != nil {
		return err
	}
	delivered := map[string]bool{}
	for {
		if delivered, err = s.deliver(ctx, t, delivered, stream); err != nil {
			return err
		}
		if !pause(ctx, wake, heartbeat) {
			return nil
		}
	}
}

func (s tabService) connect(ctx context.Context, request *agentv1.ConnectTabRequest) (*tab, error) {
	session := sessionOf(ctx)
	t := &tab{key: tabKey(session, request.GetTabId()), app: request.GetApp(), build: request.GetBuild(), connection: rand.Text()}
	const minTabIDBytes = 16
	if !validID(request.GetTabId()) || len(request.GetTabId()) < minTabIDBytes {
		return nil, connect.Errorf(connect.CodeInvalidArgument, "a tab id must be random, and from %d to %d printable bytes", minTabIDBytes, maxIDBytes)
	}
	if t.registry = s.builds[buildKey{t.app, t.build}]; t.registry == nil {
		return nil, connect.NewError(connect.CodeNotFound, "the host does not know this build of the page; reload it")
	}
	registrations, err := t.registry.admit(request.GetRegistrations())
	if err != nil {
		return nil, connect.NewError(connect.CodeInvalidArgument, err.Error())
	}
	owner := digest(session.Tenant, session.User)
	others, err := s.db.keys(ctx, `SELECT id FROM agent_host_tabs WHERE session = $1 AND id <> $2 AND expires > $3`, owner, t.key, in(0))
	if err != nil {
		return nil, err
	}
	if len(others) >= maxTabsPerSession {
		return nil, connect.Errorf(connect.CodeResourceExhausted, "the limit of %d tabs for one user is reached", maxTabsPerSession)
	}
	connected, err := s.db.change(ctx, `INSERT INTO agent_host_tabs VALUES ($1, $2, $3, $4, $5, $6, $7, $8)
		ON CONFLICT (id) DO UPDATE SET connection = $5, host = $6, expires = $7, registrations = $8
		WHERE agent_host_tabs.app = $3 AND agent_host_tabs.build = $4`,
		t.key, owner, t.app, t.build, t.connection, s.id, in(s.limits.Lease), mustJSON(registrations))
	if err == nil && !connected {
		err = connect.NewError(connect.CodeInvalidArgument, "the tab id belongs to another build; each document needs its own")
	}
	s.signals.send(t.key) // An earlier stream of the tab ends.
	return t, err
}

// disconnect leaves a tab a moment to connect again, or its whole lease if it is the host that leaves.
// It tries until that is saved, because the host renews the lease of every tab that names it.
func (s tabService) disconnect(ctx context.Context, t *tab) {
	grace := min(reconnectGrace, s.limits.Lease)
	if s.open.Err() != nil {
		grace = s.limits.Lease
	}
	for {
		_, err := s.db.change(ctx, `UPDATE agent_host_tabs SET host = '', expires = $3 WHERE id = $1 AND connection = $2`, t.key, t.connection, in(grace))
		s.report(s.life, "a tab could not be disconnected", err)
		if err == nil || !pause(s.open, nil, reconnectGrace) {
			return
		}
	}
}

// deliver sends the pending calls that this connection has not had, or else a
// heartbeat, and returns those that it has had now.
func (s tabService) deliver(ctx context.Context, t *tab, had map[string]bool, stream agentv1connect.TabServiceConnectTabServerStream) (map[string]bool, error) {
	if _, err := s.connected(ctx, t.key, t.connection); err != nil {
		return nil, err
	}
	calls, err := s.db.tabCalls(ctx, `tab = $1 AND state = 'pending' AND deadline > $2 ORDER BY id`, t.key, in(0))
	if err != nil {
		return nil, err
	}
	has, quiet := map[string]bool{}, true
	for _, c := range calls {
		if has[c.id] = true; had[c.id] {
			continue
		}
		quiet = false
		if err := stream.Send(&agentv1.ConnectTabResponse{Call: s.wireForm(c)}); err != nil {
			return nil, err
		}
	}
	if quiet {
		return has, stream.Send(&agentv1.ConnectTabResponse{})
	}
	return has, nil
}

func (s tabService) wireForm(c *tabCall) *agentv1.TabCall {
	millis := func(d time.Duration) uint32 { return uint32(min(max(d.Milliseconds(), 0), math.MaxInt32)) }
	call := &agentv1.TabCall{
		Id: c.id, RegistrationId: c.Registration, Input: c.Input,
		TimeoutMs: millis(c.Timeout), MaxOutputBytes: uint32(min(s.limits.TabResultBytes, math.MaxInt32)),
	}
	if ask := c.Confirm; ask != nil {
		call.Confirmation = &agentv1.TabConfirmation{
			Title: ask.Title, Reason: ask.Reason, Input: ask.Input, ExpiresInMs: millis(time.Until(time.UnixMicro(c.deadline))),
		}
	}
	return call
}

// connected returns a live tab, if this is its connection.
func (s tabService) connected(ctx context.Context, key, connection string) (*tab, error) {
	t, err := s.liveTab(ctx, key)
	if err == nil && (t == nil || t.connection != connection) {
		return nil, errNotConnected()
	}
	return t, err
}

func (s tabService) AnnounceTab(ctx context.Context, request *agentv1.AnnounceTabRequest) (*agentv1.AnnounceTabResponse, error) {
	t, err := s.connected(ctx, tabKey(sessionOf(ctx), request.GetTabId()), request.GetConnectionId())
	if err != nil {
		return nil, err
	}
	// A refused announcement still ends the earlier one, which no longer describes the page.
	registrations, refused := t.registry.admit(request.GetRegistrations())
	saved, err := s.db.change(ctx, `UPDATE agent_host_tabs SET registrations = $3 WHERE id = $1 AND connection = $2`,
		t.key, t.connection, mustJSON(registrations))
	switch {
	case err != nil:
		return nil, err
	case refused != nil:
		return nil, connect.NewError(connect.CodeInvalidArgument, refused.Error())
	case !saved:
		return nil, errNotConnected()
	}
	return &agentv1.AnnounceTabResponse{}, nil
}
