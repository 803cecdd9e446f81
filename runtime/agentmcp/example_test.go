package agentmcp_test

import (
	"context"
	"log"
	"net/http"
	"os"

	"github.com/connect-agent/connect-agent/runtime/agent"
	"github.com/connect-agent/connect-agent/runtime/agentauth"
	"github.com/connect-agent/connect-agent/runtime/agentmcp"
)

var (
	ctx context.Context
	rt  *agent.Runtime
	mux *http.ServeMux
)

func ExampleNewHandler() {
	const issuer, resource = "https://id.example.com", "https://shop.example.com/mcp"
	verifier, err := agentauth.NewOIDC(ctx, agentauth.OIDCConfig{Issuer: issuer, AgentAudience: resource})
	if err != nil {
		log.Fatal(err)
	}
	config := agentmcp.Config{Authenticate: verifier.Actor, Resource: resource, AuthorizationServers: []string{issuer}}
	handler, err := agentmcp.NewHandler(rt, config)
	if err != nil {
		log.Fatal(err)
	}
	mux.Handle("/mcp", handler)
	mux.Handle(config.MetadataPath(), handler)
}

func ExampleServeStdio() {
	actor := agent.Actor{ID: os.Getenv("USER"), Tenant: "acme"}
	err := agentmcp.ServeStdio(ctx, rt, actor, agentmcp.Config{Name: "shop"}, os.Stdin, os.Stdout)
	if err != nil {
		log.Fatal(err)
	}
}
