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
	// AgentScopes are OAuth scopes that an agent's token must all have, in "scope" or
	// "scp". One that lacks any gets [agent.CodeForbidden], which MCP calls insufficient_scope.
	AgentScopes []string
	// ApproverAudience is the audience of approvers' tokens: the console's client id.
	ApproverAudience string

	// IDClaim is "sub" by default. It must give one person the same id under both
	// audiences, or they could approve their own calls. So with ApproverAudience it
	// has no default if the issuer can give each application other subjects.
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
	client := cmp.Or(config.Client, &http.Client{Timeout: 10 * time.Second})
	provider, err := oidc.NewProvider(oidc.ClientContext(ctx, client), config.Issuer)
	if err != nil {
		return nil, fmt.Errorf("agentauth: read the metadata of %s: %w", config.Issuer, err)
	}
	if config.ApproverAudience != "" && config.IDClaim == "" && mayBePairwise(provider) {
		return nil, fmt.Errorf("agentauth: %s supports pairwise subjects, under which a requester has another id as an approver "+
			`and could approve their own call; set the id claim to one that is the same for both, such as "oid" or "email", `+
			`or to "sub" if both are registered with public subjects`, config.Issuer)
	}
	config.IDClaim, config.RolesClaim = cmp.Or(config.IDClaim, "sub"), cmp.Or(config.RolesClaim, "roles")
	// A verifier without an audience refuses every token.
	return &OIDC{
		config: config, endpoint: provider.Endpoint(),
		agents:    provider.Verifier(&oidc.Config{ClientID: config.AgentAudience}),
		approvers: provider.Verifier(&oidc.Config{ClientID: config.ApproverAudience}),
	}, nil
}

func mayBePairwise(provider *oidc.Provider) bool {
	var metadata struct {
		SubjectTypes []string `json:"subject_types_supported"`
	}
	return provider.Claims(&metadata) != nil || slices.Contains(metadata.SubjectTypes, "pairwise")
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
	token, err := verify(r, o.agents)
	if err != nil {
		return agent.Actor{}, err
	}
	granted := append(token.list("scope"), token.list("scp")...)
	for _, scope := range o.config.AgentScopes {
		if !slices.Contains(granted, scope) {
			return agent.Actor{}, &agent.Error{Code: agent.CodeForbidden, Message: fmt.Sprintf("The token lacks the scope %q.", scope)}
		}
	}
	return token.actor(&o.config)
}

// Approver is an [agent.ApproverAuthenticator]. It refuses a service, and anyone
// whose roles neither approve nor operate.
func (o *OIDC) Approver(r *http.Request) (agent.Approver, error) {
	token, err := verify(r, o.approvers)
	if err != nil {
		return agent.Approver{}, err
	}
	person, err := token.actor(&o.config)
	if err != nil {
		return agent.Approver{}, err
	}
	if slices.Contains(token.audiences, o.config.AgentAudience) || person.Kind != agent.ActorUser {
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

// verified is a token whose signature, issuer, audience and expiry have been checked.
type verified struct {
	claims
	audiences []string
}

func verify(r *http.Request, verifier *oidc.IDTokenVerifier) (v verified, err error) {
	raw, err := bearer(r)
	if err != nil {
		return v, err
	}
	token, err := verifier.Verify(r.Context(), raw)
	if err != nil {
		return v, err
	}
	v.audiences = token.Audience
	err = token.Claims(&v.claims)
	return v, err
}
