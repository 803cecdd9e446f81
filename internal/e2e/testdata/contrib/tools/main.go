// Command tools offers the pantry to an OpenAI model, and runs the call in a reply of one.
package main

import (
	"context"
	"encoding/json"
	"log"
	"os"

	"connectrpc.com/connect/v2"
	"github.com/openai/openai-go/v4/responses"

	"example.com/pantry/gen/pantry/v1/pantryv1agent"
	"example.com/pantry/gen/pantry/v1/pantryv1connect"
	"example.com/pantry/pantry"
	"github.com/connect-agent/connect-agent/contrib/agentopenai"
	"github.com/connect-agent/connect-agent/runtime/agent"
	"github.com/connect-agent/connect-agent/runtime/agentconnect"
	"github.com/connect-agent/connect-agent/runtime/agentsql"
)

const reply = `{"id": "r", "status": "completed", "output": [
	{"type": "function_call", "call_id": "c", "name": "pantry_take", "arguments": "{\"jars\": 4}"}]}`

func main() {
	ctx, server := context.Background(), connect.NewServer()
	pantryv1connect.RegisterPantryServiceHandler(server, &pantry.Pantry{})
	store, err := agentsql.Open(ctx, "tools.db")
	check(err)
	rt, err := agent.New(agent.Config{Services: []agent.Service{pantryv1agent.PantryService}, Backend: agentconnect.Server(server), Store: store})
	check(err)

	config := agentopenai.Config{Caller: rt.As(agent.Actor{ID: "cook", Kind: agent.ActorUser}), RunID: "run"}
	tools, err := agentopenai.Tools(ctx, config)
	check(err)
	var response responses.Response
	check(json.Unmarshal([]byte(reply), &response))
	turn, err := agentopenai.Run(ctx, config, 1, &response)
	check(err)
	check(json.NewEncoder(os.Stdout).Encode([]any{tools, json.RawMessage(turn.Calls[0].Result.JSON())}))
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
