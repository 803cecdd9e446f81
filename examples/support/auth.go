package main

import (
	"context"
	"errors"
	"net/http"

	"connectrpc.com/connect/v2"

	"github.com/connect-agent/connect-agent/runtime/agent"
)

// user is who the shop's own authentication says is calling.
type user struct {
	id, tenant string
	manager    bool
}

// users stands in for the shop's identity provider.
var users = map[string]user{
	"Bearer demo-agent":   {id: "sam", tenant: "acme"},
	"Bearer demo-manager": {id: "morgan", tenant: "acme", manager: true},
}

type userKey struct{}

// appAuth is the shop's own interceptor. It runs for agents as it does for every other client.
func appAuth(next connect.ServerFunc) connect.ServerFunc {
	return func(ctx context.Context, spec connect.Spec, stream connect.ServerStream) error {
		info, _ := connect.CallInfoForServerContext(ctx)
		u, ok := users[info.RequestHeader().Get("Authorization")]
		if !ok {
			return connect.NewError(connect.CodeUnauthenticated, "send a bearer token")
		}
		return next(context.WithValue(ctx, userKey{}, u), spec, stream)
	}
}

// userIn returns the caller, who must belong to the tenant if the request names one.
func userIn(ctx context.Context, tenant string) (user, error) {
	u, _ := ctx.Value(userKey{}).(user)
	if tenant != "" && tenant != u.tenant {
		return user{}, connect.NewError(connect.CodePermissionDenied, "that is another tenant")
	}
	return u, nil
}

// agents says on whose behalf an agent calls.
func agents(r *http.Request) (agent.Actor, error) {
	u, ok := users[r.Header.Get("Authorization")]
	if !ok || u.manager {
		return agent.Actor{}, errors.New("not an agent's token")
	}
	return agent.Actor{ID: u.id, Kind: agent.ActorUser, Tenant: u.tenant}, nil
}

// approvers admits managers. No token opens both this and agents.
func approvers(r *http.Request) (agent.Approver, error) {
	u := users[r.Header.Get("Authorization")]
	if !u.manager {
		return agent.Approver{}, errors.New("not a manager's token")
	}
	return agent.Approver{ID: u.id, Tenant: u.tenant, Approves: []string{"manager"}, Operator: true}, nil
}
