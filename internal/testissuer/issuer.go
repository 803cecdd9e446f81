// Package testissuer is an OpenID Connect issuer on a local port, for tests.
package testissuer

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"encoding/json"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/url"
	"sync"
	"testing"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"github.com/coreos/go-oidc/v3/oidc/oidctest"
	"golang.org/x/oauth2"
)

// Claims are the content of a token.
type Claims = map[string]any

// Issuer signs tokens, and runs the code flow for whoever asks with PKCE.
type Issuer struct {
	URL string

	key    *ecdsa.PrivateKey
	person Claims
	grants sync.Map // A code to the query that it answered.
}

// New starts an issuer whose code flow signs in the given person.
func New(t testing.TB, person Claims) *Issuer {
	t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		t.Fatal(err)
	}
	i := &Issuer{key: key, person: person}
	metadata := &oidctest.Server{
		PublicKeys: []oidctest.PublicKey{{PublicKey: key.Public(), KeyID: "key", Algorithm: oidc.ES256}},
		Algorithms: []string{oidc.ES256},
	}
	mux := http.NewServeMux()
	mux.Handle("/", metadata)
	mux.HandleFunc("GET /auth", i.authorize)
	mux.HandleFunc("POST /token", i.exchange)
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	i.URL = server.URL
	metadata.SetIssuer(i.URL)
	return i
}

// Token signs the claims, with this issuer and an hour to live unless they say otherwise.
func (i *Issuer) Token(claims Claims) string {
	all := Claims{"iss": i.URL, "exp": time.Now().Add(time.Hour).Unix()}
	maps.Copy(all, claims)
	payload, _ := json.Marshal(all) // Tests pass plain values.
	return oidctest.SignIDToken(i.key, "key", oidc.ES256, string(payload))
}

func (i *Issuer) authorize(w http.ResponseWriter, r *http.Request) {
	query, code := r.URL.Query(), rand.Text()
	i.grants.Store(code, query)
	back := url.Values{"code": {code}, "state": {query.Get("state")}}
	http.Redirect(w, r, query.Get("redirect_uri")+"?"+back.Encode(), http.StatusFound)
}

func (i *Issuer) exchange(w http.ResponseWriter, r *http.Request) {
	grant, _ := i.grants.LoadAndDelete(r.FormValue("code"))
	asked, _ := grant.(url.Values)
	if asked.Get("code_challenge_method") != "S256" || asked.Get("redirect_uri") != r.FormValue("redirect_uri") ||
		asked.Get("code_challenge") != oauth2.S256ChallengeFromVerifier(r.FormValue("code_verifier")) {
		http.Error(w, "invalid_grant", http.StatusBadRequest)
		return
	}
	claims := Claims{"aud": asked.Get("client_id")}
	maps.Copy(claims, i.person)
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(Claims{"access_token": rand.Text(), "token_type": "Bearer", "id_token": i.Token(claims)})
}
