package main

import (
	"context"
	"fmt"
	"log"
	"net"
	"net/http"

	"connectrpc.com/connect/v2"
	"connectrpc.com/connect/v2/connecthttp"
	"github.com/connect-agent/connect-agent/runtime/agent"
	"github.com/connect-agent/connect-agent/runtime/agentauth"
	"github.com/connect-agent/connect-agent/runtime/agentconnect"
	"github.com/connect-agent/connect-agent/runtime/agenthttp"
	"github.com/connect-agent/connect-agent/runtime/agentsql"

	"example.com/pantry/gen/pantry/v1/pantryv1agent"
	"example.com/pantry/gen/pantry/v1/pantryv1connect"
	"example.com/pantry/pantry"
)

func main() {
	mux, server := http.NewServeMux(), connect.NewServer()
	pantryv1connect.RegisterPantryServiceHandler(server, &pantry.Pantry{})
	connecthttp.Mount(mux, server)

	store, err := agentsql.Open(context.Background(), "agent.db")
	check(err)
	tokens, err := agentauth.LoadTokens("tokens.yaml")
	check(err)
	rt, err := agent.New(agent.Config{Services: []agent.Service{pantryv1agent.PantryService}, Backend: agentconnect.Server(server), Store: store})
	check(err)
	check(agenthttp.Mount(mux, rt, agenthttp.Config{Authenticate: tokens.Actor, Approvers: tokens.Approver}))

	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(err)
	fmt.Println(listener.Addr())
	check(http.Serve(listener, mux))
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
