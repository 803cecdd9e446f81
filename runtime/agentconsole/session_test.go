package agentconsole_test

import (
	"errors"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"golang.org/x/oauth2"

	"github.com/connect-agent/connect-agent/internal/fixture"
	"github.com/connect-agent/connect-agent/internal/testissuer"
	"github.com/connect-agent/connect-agent/runtime/agent"
	"github.com/connect-agent/connect-agent/runtime/agentauth"
	"github.com/connect-agent/connect-agent/runtime/agentconsole"
)

func TestALinkLocatesAndNeverAuthorizes(t *testing.T) {
	bank := fixture.New(t)
	pending, path := askTransfer(t, bank, "payee-1")
	b := serve(t, bank.Runtime, byTokens(t, people...))
	for _, token := range []string{"", "agent-token"} {
		b.header.Set("Authorization", "Bearer "+token)
		for _, page := range []string{"", "/", "/history", "/unknown", "/audit", "/catalog", "/call", "/" + pending.Approval.ID} {
			b.get("/approvals"+page).is(401, "Sign in").lacks("payee-1", "bank.")
		}
		b.get(path).submit(path, "decision", "approve").is(401)
	}
	b.get(path).submit("/approvals/sign-in", "token", " "+managerToken+"\n").is(200, "payee-1", "Waiting")
}

func TestAnAgentsTokenStartsNoSession(t *testing.T) {
	b := serve(t, fixture.New(t).Runtime, byTokens(t, people...))
	for _, token := range []string{"agent-token", "wrong-token", ""} {
		refused := b.get("/approvals").submit("/approvals/sign-in", "token", token).is(401, "not an approver's token")
		if cookie := refused.lacks("-token").header.Get("Set-Cookie"); cookie != "" {
			t.Errorf("%q was given %s", token, cookie)
		}
	}
}

func TestASessionLastsAsLongAsItsTokenOnAnyReplica(t *testing.T) {
	bank := fixture.New(t)
	b := signedIn(t, bank.Runtime, managerToken)
	_, path := askTransfer(t, bank, "payee")
	form := b.get(path)

	b.site = serve(t, bank.Replica().Runtime, byTokens(t, people[0])).site
	form.submit(path, "decision", "approve").is(401)
	b.site = serve(t, bank.Replica().Runtime, byTokens(t, people...)).site
	form.submit(path, "decision", "approve").is(200, "Approved by mia").submit("/approvals/sign-out").is(401)
}

func TestTheSessionCookieIsKeptFromScriptsOtherPathsAndPlainHTTP(t *testing.T) {
	b := serve(t, fixture.New(t).Runtime, byTokens(t, people...))
	b.stopFollowing()
	b.header.Set("X-Forwarded-Proto", "https")
	cookie, err := http.ParseSetCookie(b.get("/approvals").submit("/approvals/sign-in", "token", managerToken).header.Get("Set-Cookie"))
	must(t, err)
	if !cookie.HttpOnly || !cookie.Secure || cookie.SameSite != http.SameSiteLaxMode || cookie.Path != "/approvals" || cookie.MaxAge <= 0 {
		t.Errorf("the cookie is %s", cookie)
	}
}

func TestATokenTooLargeForACookieIsNamed(t *testing.T) {
	large := agentauth.Token{Token: strings.Repeat("x", 5000), ID: "mia", Operator: true}
	b := serve(t, fixture.New(t).Runtime, byTokens(t, large))
	b.get("/approvals").submit("/approvals/sign-in", "token", large.Token).is(401, "4,000 bytes")
}

func TestSigningInLeadsOnlyIntoTheConsole(t *testing.T) {
	b := serve(t, fixture.New(t).Runtime, byTokens(t, people...))
	b.stopFollowing()
	form := b.get("/approvals")
	for next, want := range map[string]string{
		"/approvals/audit?actor=a+b":      "/approvals/audit?actor=a+b",
		"https://other.invalid/approvals": "/approvals",
		"//other.invalid/approvals/x":     "/approvals",
		`/\other.invalid`:                 "/approvals",
		"/approvals/../elsewhere":         "/approvals",
		"/approvals/..":                   "/approvals",
		`/approvals/..\..\other.invalid`:  "/approvals/..%5C..%5Cother.invalid",
		"/approvals/sign-in":              "/approvals",
		"javascript:alert(1)":             "/approvals",
	} {
		if got := form.submit("/approvals/sign-in", "token", managerToken, "next", next).header.Get("Location"); got != want {
			t.Errorf("%q leads to %q, want %q", next, got, want)
		}
	}
}

func TestAFormFromElsewhereChangesNothing(t *testing.T) {
	bank := fixture.New(t)
	_, path := askTransfer(t, bank, "payee")
	b := signedIn(t, bank.Runtime, managerToken)
	form := b.get(path)
	for _, target := range []string{path, "/approvals/call", "/approvals/sign-out", "/approvals/sign-in"} {
		for _, header := range []http.Header{{"Origin": {"https://other.invalid"}}, {"Sec-Fetch-Site": {"same-site"}}} {
			b.header = header
			form.submit(target, "decision", "approve").is(403, "did not come from the console")
		}
		b.header = http.Header{}
		form.submit(target, "decision", "approve", "csrf", "guess").is(403)
		b.send(http.MethodPost, target, url.Values{"decision": {"approve"}}).is(403)
	}
	b.get(path+"?decision=approve").is(200, "Nothing has been done yet")
}

func TestEveryAnswerForbidsFramingCachingAndForeignContent(t *testing.T) {
	b := signedIn(t, fixture.New(t).Runtime, managerToken)
	for path, status := range map[string]int{"": 200, "/audit": 403, "/nothing": 404, "/a/b": 404, "/assets/console.js": 200} {
		header := b.get("/approvals" + path).is(status).header
		policy := header.Get("Content-Security-Policy")
		if !strings.Contains(policy, "default-src 'none'") || !strings.Contains(policy, "frame-ancestors 'none'") || strings.Contains(policy, "unsafe") ||
			header.Get("X-Frame-Options") != "DENY" || header.Get("Cache-Control") != "no-store" {
			t.Errorf("%s has %v", path, header)
		}
	}
}

func TestTheApplicationsOwnSignIn(t *testing.T) {
	bank := fixture.New(t)
	_, path := askTransfer(t, bank, "payee")
	config := agentconsole.Config{SignInURL: "/login?app=1", Authenticate: func(r *http.Request) (agent.Approver, error) {
		switch cookie, err := r.Cookie("app"); {
		case err != nil:
			return agent.Approver{}, errors.New("private cause")
		case cookie.Value == "clerk":
			return agent.Approver{ID: "clerk", Tenant: "acme"}, nil
		}
		return fixture.Manager, nil
	}}
	b := serve(t, bank.Runtime, config)
	login := b.get(path).is(401).lacks("private cause", `name="token"`).follow(`class="button primary"`).address
	if login.Path != "/login" || login.Query().Get("return_to") != path || login.Query().Get("app") != "1" {
		t.Errorf("signing in is at %s", login)
	}
	b.header.Set("Cookie", "app=clerk")
	b.get("/approvals/catalog").is(403).lacks("bank.")
	b.header.Set("Cookie", "app=manager")
	b.get(path).lacks("Sign out").submit(path, "decision", "approve").is(200, "Approved by manager")

	// The authenticator passes this request whatever its token, which must then not be kept.
	config.SignInURL = ""
	b.site = serve(t, bank.Runtime, config).site
	_, path = askTransfer(t, bank, "another")
	b.stopFollowing()
	if cookie := b.get(path).submit("/approvals/sign-in", "token", "agent-token").is(303).header.Get("Set-Cookie"); cookie != "" {
		t.Errorf("an unproven token was stored: %s", cookie)
	}
}

func byOIDC(t *testing.T, role string) agentconsole.Config {
	t.Helper()
	issuer := testissuer.New(t, testissuer.Claims{"sub": "mia", "org": "acme", "roles": []string{role}})
	verifier, err := agentauth.NewOIDC(t.Context(), agentauth.OIDCConfig{
		Issuer: issuer.URL, ApproverAudience: "console", TenantClaim: "org", Approves: map[string][]string{"lead": {"manager"}},
	})
	must(t, err)
	return agentconsole.Config{Authenticate: verifier.Approver, OIDC: verifier.SignIn("secret", "")}
}

func TestSigningInThroughOIDC(t *testing.T) {
	bank := fixture.New(t)
	_, path := askTransfer(t, bank, "payee")
	const button = `class="button primary"`
	serve(t, bank.Runtime, byOIDC(t, "clerk")).get(path).follow(button).is(401, "not an approver's")
	serve(t, bank.Runtime, byOIDC(t, "lead")).get(path).is(401).follow(button).is(200, "payee").
		submit(path, "decision", "approve").is(200, "Approved by mia")
}

func TestAnOIDCAnswerServesOnlyTheFlowThatAskedForIt(t *testing.T) {
	b := serve(t, fixture.New(t).Runtime, byOIDC(t, "lead"))
	b.stopFollowing()
	issuer := &browser{t: t, client: b.client, header: http.Header{}}
	answer := func() url.Values {
		return mustParse(t, issuer.get(b.get("/approvals/sign-in").header.Get("Location")).header.Get("Location")).Query()
	}
	b.get("/approvals/callback?code=x&state=").is(401, "another tab or browser")
	earlier, current := answer(), answer()
	b.get("/approvals/callback?"+earlier.Encode()).is(401, "another tab or browser")
	current.Set("code", earlier.Get("code"))
	b.get("/approvals/callback?"+current.Encode()).is(401, "did not confirm")
	b.get("/approvals/callback?error=access_denied&state="+answer().Get("state")).is(401, "did not sign you in")
	b.get("/approvals").is(401)
}

func mustParse(t *testing.T, address string) *url.URL {
	t.Helper()
	parsed, err := url.Parse(address)
	must(t, err)
	return parsed
}

func TestNewHandlerNamesAMistake(t *testing.T) {
	rt := fixture.New(t).Runtime
	misdirected := &oauth2.Config{ClientID: "c", Endpoint: oauth2.Endpoint{AuthURL: "a", TokenURL: "t"}, RedirectURL: "https://app.invalid/callback"}
	for want, config := range map[string]agentconsole.Config{
		"Authenticate is required": {},
		"not both":                 {Authenticate: fixture.Approvers, SignInURL: "/login", OIDC: misdirected},
		"a client id":              {Authenticate: fixture.Approvers, OIDC: &oauth2.Config{}},
		"/approvals/callback":      {Authenticate: fixture.Approvers, OIDC: misdirected},
	} {
		if _, err := agentconsole.NewHandler(rt, config); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
