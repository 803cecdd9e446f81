package agentconnect_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"

	"connectrpc.com/connect/v2"

	"github.com/connect-agent/connect-agent/examples/support/gen/shop/v1/shopv1agent"
	"github.com/connect-agent/connect-agent/examples/support/gen/shop/v1/shopv1connect"
	"github.com/connect-agent/connect-agent/runtime/agent"
	"github.com/connect-agent/connect-agent/runtime/agentconnect"
)

// authorize stands for the application's own interceptor.
func authorize(next connect.ServerFunc) connect.ServerFunc {
	return func(ctx context.Context, spec connect.Spec, stream connect.ServerStream) error {
		if execution, ok := agent.ExecutionFrom(ctx); ok && execution.Actor.Tenant == "" {
			return connect.NewError(connect.CodePermissionDenied, "the actor has no tenant")
		}
		return next(ctx, spec, stream)
	}
}

func ExampleURL() {
	token := os.Getenv("BACKEND_TOKEN")

	// Beside the runtime:
	backend := agentconnect.URL("https://orders.example.com", agentconnect.URLConfig{Token: token})
	// In the service:
	server := connect.NewServer(agentconnect.Trust(token), authorize)

	fmt.Println(backend, server)
}

// userKey is where the application's own authentication leaves the user.
type userKey struct{}

func ExampleDirect() {
	var orders shopv1connect.UnimplementedOrderServiceHandler // The application's service.

	direct := agentconnect.NewDirect(func(ctx context.Context) (agent.Actor, error) {
		if user, ok := ctx.Value(userKey{}).(agent.Actor); ok {
			return user, nil
		}
		return agent.Actor{}, errors.New("nobody is signed in")
	})
	server := connect.NewServer(authorize, direct.Intercept)
	shopv1connect.RegisterOrderServiceHandler(server, orders)
	rt, err := agent.New(agent.Config{
		Services: []agent.Service{shopv1agent.OrderService},
		Only:     agent.Scope{IDs: []string{"orders.get"}},
		Backend:  agentconnect.Server(server),
	})
	if err != nil {
		log.Fatal(err)
	}
	direct.Bind(rt)
}
