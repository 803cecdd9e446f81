package agentauth_test

import (
	"context"
	"log"
	"net/http"
	"os"

	"github.com/connect-agent/connect-agent/runtime/agent"
	"github.com/connect-agent/connect-agent/runtime/agentauth"
	"github.com/connect-agent/connect-agent/runtime/agentconsole"
	"github.com/connect-agent/connect-agent/runtime/agenthttp"
)

var (
	mux *http.ServeMux
	rt  *agent.Runtime
)

func ExampleLoadTokens() {
	tokens, err := agentauth.LoadTokens("tokens.yaml")
	if err != nil {
		log.Fatal(err)
	}
	err = agenthttp.Mount(mux, rt, agenthttp.Config{Authenticate: tokens.Actor, Approvers: tokens.Approver})
	if err != nil {
		log.Fatal(err)
	}
}

func ExampleNewOIDC() {
	ctx := context.Background()
	sso, err := agentauth.NewOIDC(ctx, agentauth.OIDCConfig{
		Issuer:           "https://id.example.com",
		AgentAudience:    "https://shop.example.com/mcp",
		ApproverAudience: "shop-console",
		TenantClaim:      "org_id",
		RolesClaim:       "groups",
		Approves:         map[string][]string{"support-leads": {"manager"}},
		OperatorRoles:    []string{"on-call"},
	})
	if err != nil {
		log.Fatal(err)
	}
	err = agenthttp.Mount(mux, rt, agenthttp.Config{
		Authenticate: sso.Actor,
		Approvers:    sso.Approver,
		Console: agentconsole.Config{
			OIDC: sso.SignIn(os.Getenv("CLIENT_SECRET"), "https://shop.example.com/approvals/callback"),
		},
	})
	if err != nil {
		log.Fatal(err)
	}
}
