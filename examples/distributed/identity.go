package main

import (
	"errors"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"

	"github.com/connect-agent/connect-agent/runtime/agent"
	"github.com/connect-agent/connect-agent/runtime/agentauth"
)

const (
	tenant         = "acme"
	secretVariable = "DEMO_SECRET"
	minSecretBytes = 32
)

// demoTokens stands in for the application's sign-in.
func demoTokens() (*agentauth.Tokens, error) {
	return agentauth.NewTokens(
		agentauth.Token{Token: "demo-alice", ID: "alice", Tenant: tenant},
		agentauth.Token{Token: "demo-bob", ID: "bob", Tenant: tenant},
		agentauth.Token{Token: "demo-finance", ID: "fiona", Tenant: tenant, Approves: []string{"finance"}, Operator: true},
	)
}

func secret() []byte { return []byte(os.Getenv(secretVariable)) }

// delegation is how the host acts for a user who may be away: it signs a token
// for each request. An application would ask its identity provider for one.
func delegation(user string) (http.Header, error) {
	signer, err := jose.NewSigner(jose.SigningKey{Algorithm: jose.HS256, Key: secret()}, nil)
	if err != nil {
		return nil, err
	}
	token, err := jwt.Signed(signer).Claims(jwt.Claims{Subject: user, Expiry: jwt.NewNumericDate(time.Now().Add(time.Minute))}).Serialize()
	return http.Header{"Authorization": {"Bearer " + token}}, err
}

// delegated finds the user for whom the host signed a request.
func delegated(r *http.Request) (agent.Actor, error) {
	var claims jwt.Claims
	token, err := jwt.ParseSigned(strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer "), []jose.SignatureAlgorithm{jose.HS256})
	if err != nil {
		return agent.Actor{}, err
	}
	err = errors.Join(token.Claims(secret(), &claims), claims.Validate(jwt.Expected{}))
	return agent.Actor{ID: claims.Subject, Tenant: tenant}, err
}
