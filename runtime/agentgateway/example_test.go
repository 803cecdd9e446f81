package agentgateway_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"time"

	"github.com/connect-agent/connect-agent/runtime/agent"
	"github.com/connect-agent/connect-agent/runtime/agentgateway"
)

func ExampleNewClient() {
	ctx, token := context.Background(), os.Getenv("AGENT_TOKEN")
	arguments := []byte(`{"order_id": "1042", "amount_cents": 1900}`)

	caller, err := agentgateway.NewClient("https://shop.example.com", agentgateway.ClientConfig{
		Credentials: agentgateway.Bearer(token),
	})
	if err != nil {
		log.Fatal(err)
	}
	result := caller.Invoke(ctx, agent.SurfaceTools, agent.Call{
		Capability: "orders.refund", Arguments: arguments, ID: "run-7/call-2",
	})
	if result.Status == agent.StatusOutcomeUnknown {
		result = caller.Lookup(ctx, agent.SurfaceTools, "run-7/call-2", 10*time.Second)
	}
	fmt.Printf("%s\n", result.JSON())
}
