package agentauth_test

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"maps"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/connect-agent/connect-agent/internal/testissuer"
	"github.com/connect-agent/connect-agent/runtime/agent"
	"github.com/connect-agent/connect-agent/runtime/agentauth"
)

type claims = testissuer.Claims

func newOIDC(t *testing.T, change func(*agentauth.OIDCConfig)) (*agentauth.OIDC, *testissuer.Issuer) {
	t.Helper()
	issuer := testissuer.New(t, nil)
	config := agentauth.OIDCConfig{
		Issuer: issuer.URL, AgentAudience: "mcp", ApproverAudience: "console", TenantClaim: "org",
		Approves: map[string][]string{"lead": {"manager"}}, OperatorRoles: []string{"sre"},
	}
	change(&config)
	verifier, err := agentauth.NewOIDC(t.Context(), config)
	if err != nil {
		t.Fatal(err)
	}
	return verifier, issuer
}

func TestOIDCAdmitsEachTokenOnlyWhereItBelongs(t *testing.T) {
	verifier, issuer := newOIDC(t, func(*agentauth.OIDCConfig) {})
	token := func(by *testissuer.Issuer, changes claims) string {
		all := claims{"iss": issuer.URL, "aud": "console", "sub": "ann", "org": "acme", "roles": []string{"lead"}}
		maps.Copy(all, changes)
		return by.Token(all)
	}
	payload := strings.Split(token(issuer, nil), ".")[1]
	for name, test := range map[string]struct {
		token           string
		actor, approver bool
	}{
		"an approver's":          {token(issuer, nil), false, true},
		"an agent's":             {token(issuer, claims{"aud": "mcp"}), true, false},
		"for both audiences":     {token(issuer, claims{"aud": []string{"console", "mcp"}}), true, false},
		"for another audience":   {token: token(issuer, claims{"aud": "billing"})},
		"for no audience":        {token: token(issuer, claims{"aud": nil})},
		"expired":                {token: token(issuer, claims{"exp": time.Now().Add(-time.Minute).Unix()})},
		"not valid yet":          {token: token(issuer, claims{"nbf": time.Now().Add(time.Hour).Unix()})},
		"from another issuer":    {token: token(issuer, claims{"iss": issuer.URL + "/other"})},
		"signed by another key":  {token: token(testissuer.New(t, nil), nil)},
		"unsigned":               {token: base64.RawURLEncoding.EncodeToString([]byte(`{"alg":"none"}`)) + "." + payload + "."},
		"without a subject":      {token: token(issuer, claims{"sub": ""})},
		"without a tenant":       {token: token(issuer, claims{"org": nil})},
		"with a list of tenants": {token: token(issuer, claims{"org": []string{"acme"}})},
		"without a useful role":  {token: token(issuer, claims{"roles": "not lead"})},
		"a service's":            {token: token(issuer, claims{"client_id": "ann"})},
	} {
		_, actorErr := verifier.Actor(bearing(test.token))
		_, approverErr := verifier.Approver(bearing(test.token))
		if (actorErr == nil) != test.actor || (approverErr == nil) != test.approver {
			t.Errorf("a token that is %s: as an actor %v, as an approver %v", name, actorErr, approverErr)
		}
	}
}

func TestOIDCWithoutAnAgentAudienceAdmitsNoAgent(t *testing.T) {
	verifier, issuer := newOIDC(t, func(c *agentauth.OIDCConfig) { c.AgentAudience = "" })
	for _, audience := range []string{"", "console"} {
		if _, err := verifier.Actor(bearing(issuer.Token(claims{"aud": audience, "sub": "ann", "org": "acme"}))); err == nil {
			t.Errorf("the audience %q gave an actor", audience)
		}
	}
}

func TestOIDCReadsClaims(t *testing.T) {
	verifier, issuer := newOIDC(t, func(c *agentauth.OIDCConfig) {
		c.IDClaim, c.TenantClaim, c.RolesClaim = "email", "https://example.com/org", "realm_access.roles"
		c.AttributeClaims = []string{"region", "absent"}
	})
	all := claims{
		"aud": "mcp", "sub": "1", "email": "ann@example.com", "email_verified": true, "region": "eu",
		"https://example.com/org": json.Number("9007199254740993"), "realm_access": claims{"roles": []string{"lead", "sre"}},
	}
	actor, err := verifier.Actor(bearing(issuer.Token(all)))
	want := agent.Actor{
		ID: "ann@example.com", Kind: agent.ActorUser, Tenant: "9007199254740993",
		Roles: []string{"lead", "sre"}, Attributes: map[string]string{"region": "eu"},
	}
	if diff := cmp.Diff(want, actor); err != nil || diff != "" {
		t.Error(err, diff)
	}
	all["aud"] = "console"
	approver, err := verifier.Approver(bearing(issuer.Token(all)))
	if diff := cmp.Diff(agent.Approver{ID: want.ID, Tenant: want.Tenant, Approves: []string{"manager"}, Operator: true}, approver); err != nil || diff != "" {
		t.Error(err, diff)
	}
	all["email_verified"] = false
	if _, err := verifier.Approver(bearing(issuer.Token(all))); err == nil {
		t.Error("an unverified address was taken for an id")
	}
}

func TestOIDCRequiresEveryScope(t *testing.T) {
	verifier, issuer := newOIDC(t, func(c *agentauth.OIDCConfig) { c.AgentScopes = []string{"shop.read", "shop.write"} })
	for _, test := range []struct {
		claim    string
		value    any
		admitted bool
	}{
		{"scope", "openid shop.write shop.read", true},
		{"scp", []string{"shop.read", "shop.write"}, true},
		{"scope", "shop.read shop.writer", false},
		{"roles", []string{"shop.read", "shop.write"}, false},
	} {
		_, err := verifier.Actor(bearing(issuer.Token(claims{"aud": "mcp", "sub": "ann", "org": "acme", test.claim: test.value})))
		refusal, _ := errors.AsType[*agent.Error](err)
		if test.admitted != (err == nil) || err != nil && (refusal == nil || refusal.Code != agent.CodeForbidden) {
			t.Errorf("%v: %v", test, err)
		}
	}
}

func TestPairwiseSubjectsNeedAChosenIDClaim(t *testing.T) {
	issuer := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(claims{"issuer": "http://" + r.Host, "subject_types_supported": []string{"public", "pairwise"}})
	}))
	defer issuer.Close()
	config := agentauth.OIDCConfig{Issuer: issuer.URL, AgentAudience: "mcp"}
	if _, err := agentauth.NewOIDC(t.Context(), config); err != nil {
		t.Errorf("without approvers: %v", err)
	}
	config.ApproverAudience, config.Approves = "console", map[string][]string{"lead": {"manager"}}
	if _, err := agentauth.NewOIDC(t.Context(), config); err == nil || !strings.Contains(err.Error(), "pairwise") {
		t.Errorf("with the default claim: %v", err)
	}
	config.IDClaim = "oid"
	if _, err := agentauth.NewOIDC(t.Context(), config); err != nil {
		t.Errorf("with a chosen claim: %v", err)
	}
}

func TestNewOIDCRefusesAnUnsafeConfiguration(t *testing.T) {
	issuer, roles := testissuer.New(t, nil).URL, []string{"sre"}
	for want, config := range map[string]agentauth.OIDCConfig{
		"an audience for agents": {Issuer: issuer},
		"different audiences":    {Issuer: issuer, AgentAudience: "a", ApproverAudience: "a", OperatorRoles: roles},
		"roles that approve":     {Issuer: issuer, ApproverAudience: "a"},
		"both an audience":       {Issuer: issuer, AgentAudience: "a", OperatorRoles: roles},
		"read the metadata":      {Issuer: issuer + "/other", AgentAudience: "a"},
	} {
		if _, err := agentauth.NewOIDC(t.Context(), config); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
