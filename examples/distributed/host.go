package main

import (
	"context"
	"net/http"
	"os"

	"github.com/cloudwego/eino-ext/components/model/openai"
	"github.com/cloudwego/eino/components/model"

	"github.com/connect-agent/connect-agent/contrib/agenteino"
	"github.com/connect-agent/connect-agent/examples/distributed/gen/billingv1/billingv1agent"
	"github.com/connect-agent/connect-agent/runtime/agent"
	"github.com/connect-agent/connect-agent/runtime/agentgateway"
	"github.com/connect-agent/connect-agent/runtime/agenthost"
	"github.com/connect-agent/connect-agent/runtime/agentsql"
)

const instruction = "You are the copilot of an invoice page. Use the tools to answer, and be brief. Write plain text."

// serveHost owns the model's loop and the threads. It never reads the backend's tables.
func serveHost(ctx context.Context) error {
	store, err := agentsql.Open(ctx, *database)
	if err != nil {
		return err
	}
	defer store.Close()
	tokens, err := demoTokens()
	if err != nil {
		return err
	}
	chatModel, err := newModel(ctx)
	if err != nil {
		return err
	}
	loop, err := agenteino.Loop(agenteino.Config{Model: chatModel, Instruction: instruction})
	if err != nil {
		return err
	}
	host, err := agenthost.New(ctx, agenthost.Config{
		Store:        store,
		Authenticate: tokens.Actor,
		Authorize:    stillHasAccess,
		Backend:      gateway,
		Loop:         loop,
		Builds: []agenthost.Build{{
			App: "invoices", ID: "1",
			Services: []agent.Service{billingv1agent.PageService, billingv1agent.InvoiceService},
		}},
		Origins: []string{url(*pageAddr)},
		Limits:  agenthost.Limits{Lease: *lease},
	})
	if err != nil {
		return err
	}
	return serve(ctx, *hostAddr, host, host.Close)
}

func gateway(_ context.Context, session agenthost.Session) (agent.Caller, error) {
	return agentgateway.NewClient(url(*backendAddr), agentgateway.ClientConfig{
		Credentials: func(context.Context) (http.Header, error) { return delegation(session.User) },
	})
}

// stillHasAccess keeps a user whom the backend no longer knows from reading their old threads.
func stillHasAccess(ctx context.Context, actor agent.Actor, _ string) error {
	backend, err := gateway(ctx, agenthost.Session{Tenant: actor.Tenant, User: actor.ID})
	if err == nil {
		_, err = backend.Describe(ctx, agent.SurfaceTools, agent.Query{Schemas: agent.NoSchemas})
	}
	return err
}

func newModel(ctx context.Context) (model.BaseChatModel, error) {
	if *modelURL == "" {
		return scripted{}, nil
	}
	return openai.NewChatModel(ctx, &openai.ChatModelConfig{BaseURL: *modelURL, Model: *modelName, APIKey: os.Getenv("OPENAI_API_KEY")})
}
