package hosttest

import (
	"context"
	"crypto/rand"

	"connectrpc.com/connect/v2"
	"connectrpc.com/connect/v2/connecthttp"

	agentv1 "github.com/connect-agent/connect-agent/gen/agent/v1"
	"github.com/connect-agent/connect-agent/gen/agent/v1/agentv1connect"
)

// Connect returns a Connect client for the user's host.
func (u User) Connect() *connect.Client { return connect.NewClient(connecthttp.NewTransport(u, u.URL)) }

// Tabs returns the user's client of the tab service.
func (u User) Tabs() agentv1connect.TabServiceClient {
	return agentv1connect.NewTabServiceClient(u.Connect())
}

// Tab is one connection of a tab, which does nothing by itself.
type Tab struct {
	// User names this tab in its turns.
	User
	Connection string
	// Calls is closed when the stream ends.
	Calls <-chan *agentv1.TabCall
	Close func()
}

// Open connects the user's tab, or a new one if the user has none.
func (u User) Open(ctx context.Context, app, build string, registrations ...*agentv1.TabRegistration) (*Tab, error) {
	if u.Tab == "" {
		u.Tab = rand.Text()
	}
	ctx, cancel := context.WithCancel(ctx)
	var first *agentv1.ConnectTabResponse
	stream, err := u.Tabs().ConnectTab(ctx, &agentv1.ConnectTabRequest{App: app, Build: build, TabId: u.Tab, Registrations: registrations})
	if err == nil {
		first, err = stream.Receive()
	}
	if err != nil {
		cancel()
		return nil, err
	}
	calls := make(chan *agentv1.TabCall, 16)
	go func() {
		defer close(calls)
		defer stream.Close()
		for response, err := stream.Receive(); err == nil; response, err = stream.Receive() {
			if response.GetCall() != nil {
				calls <- response.GetCall()
			}
		}
	}()
	return &Tab{User: u, Connection: first.GetConnectionId(), Calls: calls, Close: cancel}, nil
}

// Announce replaces the tab's registrations.
func (t *Tab) Announce(ctx context.Context, registrations ...*agentv1.TabRegistration) error {
	_, err := t.Tabs().AnnounceTab(ctx, &agentv1.AnnounceTabRequest{TabId: t.Tab, ConnectionId: t.Connection, Registrations: registrations})
	return err
}

// Start asks leave to run a call.
func (t *Tab) Start(ctx context.Context, call *agentv1.TabCall, confirmed bool) error {
	_, err := t.Tabs().StartTabCall(ctx, &agentv1.StartTabCallRequest{
		TabId: t.Tab, ConnectionId: t.Connection, CallId: call.GetId(), Confirmed: confirmed,
	})
	return err
}

// Answer returns the result of a call whose output is its input.
func (t *Tab) Answer(call *agentv1.TabCall) *agentv1.FinishTabCallRequest {
	return &agentv1.FinishTabCallRequest{
		TabId: t.Tab, ConnectionId: t.Connection, CallId: call.GetId(), RegistrationId: call.GetRegistrationId(), Output: call.GetInput(),
	}
}

// Finish sends a result.
func (u User) Finish(ctx context.Context, answer *agentv1.FinishTabCallRequest) error {
	_, err := u.Tabs().FinishTabCall(ctx, answer)
	return err
}

// Wake asks the host to look at a run.
func (u User) Wake(ctx context.Context, runID string) error {
	_, err := agentv1connect.NewWakeServiceClient(u.Connect()).WakeRun(ctx, &agentv1.WakeRunRequest{RunId: runID})
	return err
}
