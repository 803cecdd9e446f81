package agentauth

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"golang.org/x/oauth2"

	"github.com/connect-agent/connect-agent/runtime/agent"
)

// OIDCConfig says which tokens to accept and how to read them. Issuer and one
// audience are required. A claim is named as it is, or by a path such as
// "realm_access.roles".
type OIDCConfig struct {
	Issuer string
	// AgentAudience is the audience of agents' tokens, usually the URL of the MCP
	// endpoint. A token that has it never yields an approver.
	AgentAudience string
	// ApproverAudience is the audience of approvers' tokens: the console's client id.
	ApproverAudience string

	// IDClaim is "sub" by default. It must give one person the same id under both
	// audiences, or they could approve their own calls.
	IDClaim string
	// TenantClaim, if set, must be in every token.
	TenantClaim string
	// RolesClaim is "roles" by default.
	RolesClaim string
	// AttributeClaims become the attributes of an actor.
	AttributeClaims []string
	// Approves lists the types of approval that each role holds.
	Approves map[string][]string
	// OperatorRoles make an operator.
	OperatorRoles []string

	// Client fetches the issuer's metadata and keys. The default gives up after 10 seconds.
	Client *http.Client
}

// OIDC authenticates requests by bearer tokens that are JWTs of one issuer. It
// checks the signature, issuer, audience and expiry, and is safe for concurrent use.
type OIDC struct {
	config            OIDCConfig
	endpoint          oauth2.Endpoint
	agents, approvers *oidc.IDTokenVerifier
}

// NewOIDC reads the issuer's metadata. Keys are fetched on first use, and again
// when the issuer changes them; ctx bounds only this call.
func NewOIDC(ctx context.Context, config OIDCConfig) (*OIDC, error) {
	switch {
	case config.Issuer == "" || config.AgentAudience == "" && config.ApproverAudience == "":
		return nil, errors.New("agentauth: OIDC needs an issuer, and an audience for agents or for approvers")
	case config.AgentAudience == config.ApproverAudience:
		return nil, errors.New("agentauth: agents and approvers need different audiences, or an agent could approve")
	case (config.ApproverAudience == "") != (len(config.Approves)+len(config.OperatorRoles) == 0):
		return nil, errors.New("agentauth: approvers need both an audience and roles that approve or operate")
	}
	config.IDClaim, config.RolesClaim = cmp.Or(config.IDClaim, "sub"), cmp.Or(config.RolesClaim, "roles")
	client := cmp.Or(config.Client, &http.Client{Timeout: 10 * time.Second})
	provider, err := oidc.NewProvider(oidc.ClientContext(ctx, client), config.Issuer)
	if err != nil {
		return nil, fmt.Errorf("agentauth: read the metadata of %s: %w", config.Issuer, err)
	}
	// A verifier without an audience refuses every token.
	return &OIDC{
		config: config, endpoint: provider.Endpoint(),
		agents:    provider.Verifier(&oidc.Config{ClientID: config.AgentAudience}),
		approvers: provider.Verifier(&oidc.Config{ClientID: config.ApproverAudience}),
	}, nil
}

// SignIn returns the console's configuration for signing approvers in. The secret
// is empty for a public client. Add to its Scopes if the issuer needs one for a claim.
func (o *OIDC) SignIn(clientSecret, redirectURL string) *oauth2.Config {
	return &oauth2.Config{
		ClientID: o.config.ApproverAudience, ClientSecret: clientSecret, RedirectURL: redirectURL,
		Endpoint: o.endpoint, Scopes: []string{oidc.ScopeOpenID, "profile", "email"},
	}
}

// Actor is an [agent.Authenticator]. A token whose subject is its client, as in
// the client credentials grant, is a service's.
func (o *OIDC) Actor(r *http.Request) (agent.Actor, error) {
	actor, _, err := o.verify(r, o.agents)
	return actor, err
}

// Approver is an [agent.ApproverAuthenticator]. It refuses a service, and anyone
// whose roles neither approve nor operate.
func (o *OIDC) Approver(r *http.Request) (agent.Approver, error) {
	person, audiences, err := o.verify(r, o.approvers)
	if err != nil {
		return agent.Approver{}, err
	}
	if slices.Contains(audiences, o.config.AgentAudience) || person.Kind != agent.ActorUser {
		return agent.Approver{}, errors.New("agentauth: the token is an agent's or a service's")
	}
	approver := agent.Approver{ID: person.ID, Tenant: person.Tenant}
	for _, role := range person.Roles {
		approver.Approves = append(approver.Approves, o.config.Approves[role]...)
		approver.Operator = approver.Operator || slices.Contains(o.config.OperatorRoles, role)
	}
	if len(approver.Approves) == 0 && !approver.Operator {
		return agent.Approver{}, errors.New("agentauth: the token has no role that approves or operates")
	}
	return approver, nil
}

func (o *OIDC) verify(r *http.Request, verifier *oidc.IDTokenVerifier) (actor agent.Actor, audiences []string, err error) {
	raw, err := bearer(r)
	if err != nil {
		return actor, nil, err
	}
	token, err := verifier.Verify(r.Context(), raw)
	if err != nil {
		return actor, nil, err
	}
	var all claims
	if err := token.Claims(&all); err != nil {
		return actor, nil, err
	}
	actor, err = all.actor(&o.config)
	return actor, token.Audience, err
}
