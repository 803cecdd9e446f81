// Package agentapprovals serves agent.v1.ApprovalService, with which people and
// their tools decide approvals, resolve unknown outcomes and read the audit trail.
// Its client is the generated one, in package agentv1connect.
package agentapprovals

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"connectrpc.com/connect/v2"

	"github.com/connect-agent/connect-agent/gen/agent/v1/agentv1connect"
	"github.com/connect-agent/connect-agent/internal/inbound"
	"github.com/connect-agent/connect-agent/internal/wire"
	"github.com/connect-agent/connect-agent/runtime/agent"
)

// Path is where to mount the handler.
const Path = "/agent.v1.ApprovalService/"

const maxRequestBytes = 64 << 10

// NewHandler returns the service. It authenticates each request before it reads
// the body. The authenticator must refuse an agent's credential. It may read a
// cookie: only POST is served, and never to a page of another origin.
func NewHandler(rt *agent.Runtime, authenticate agent.ApproverAuthenticator) (http.Handler, error) {
	if rt == nil || authenticate == nil {
		return nil, errors.New("agentapprovals.NewHandler: a runtime and an authenticator are required")
	}
	door := wire.Door{
		Admit: func(r *http.Request) (context.Context, inbound.Sender, error) {
			approver, err := authenticate(r)
			return context.WithValue(r.Context(), reviewerKey{}, rt.Review(approver)), inbound.Sender{Tenant: approver.Tenant, ID: approver.ID}, err
		},
		Budget:   30 * time.Second,
		Limits:   rt.Limits(),
		MaxBytes: maxRequestBytes,
		MaxName:  fmt.Sprintf("%d bytes", maxRequestBytes),
	}
	return door.Handler(func(server *connect.Server) { agentv1connect.RegisterApprovalServiceHandler(server, service{}) }), nil
}

type reviewerKey struct{}

func reviewer(ctx context.Context) *agent.Reviewer { return ctx.Value(reviewerKey{}).(*agent.Reviewer) }
