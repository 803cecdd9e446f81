package agentconnect_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"connectrpc.com/connect/v2"

	"github.com/connect-agent/connect-agent/internal/fixture"
	"github.com/connect-agent/connect-agent/internal/testpb/bankv1/bankv1agent"
	"github.com/connect-agent/connect-agent/internal/testpb/bankv1/bankv1connect"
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

func ExampleDirect() {
	service := new(fixture.Service)

	direct := agentconnect.NewDirect(identify)
	server := connect.NewServer(authorize, direct.Intercept)
	bankv1connect.RegisterBankServiceHandler(server, service)
	rt, err := agent.New(agent.Config{
		Services: []agent.Service{bankv1agent.BankService},
		Only:     agent.Scope{IDs: []string{"bank.get_account"}},
		Backend:  agentconnect.Server(server),
	})
	if err != nil {
		log.Fatal(err)
	}
	direct.Bind(rt)
}
