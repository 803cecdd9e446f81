package agentconsole

import (
	"crypto/rand"
	"crypto/subtle"
	"net/http"
	"net/url"
	"path"
	"strings"
	"time"

	"github.com/connect-agent/connect-agent/runtime/agent"
)

// A session is the approver's own token in a cookie. The authenticator judges it
// on every request, so replicas share nothing and access ends with the token's.
const (
	sessionCookie = "agent_console_session"
	formCookie    = "agent_console_form"
	flowCookie    = "agent_console_flow"

	sessionLife = 12 * time.Hour
	// maxTokenBytes keeps a cookie within the 4,096 bytes that browsers store.
	maxTokenBytes = 4000
)

func (v *visit) cookie(name string) string {
	if cookie, err := v.r.Cookie(name); err == nil {
		return cookie.Value
	}
	return ""
}

// setCookie deletes the cookie if life is negative, and keeps it while the browser runs if life is 0.
func (v *visit) setCookie(name, value string, life time.Duration) {
	http.SetCookie(v.w, &http.Cookie{
		Name: name, Value: value, Path: Path, MaxAge: int(life.Seconds()), HttpOnly: true,
		SameSite: http.SameSiteLaxMode, // A link in a chat message must open a signed-in page.
		Secure:   v.secure,
	})
}

// overTLS reports whether the browser uses HTTPS, also where a proxy ends it.
// A false claim only makes the claimant's own cookies stricter.
func (c *console) overTLS(r *http.Request) bool {
	return r.TLS != nil || r.Header.Get("X-Forwarded-Proto") == "https" || strings.HasPrefix(r.Header.Get("Origin"), "https:") ||
		c.OIDC != nil && strings.HasPrefix(c.OIDC.RedirectURL, "https:")
}

// FormToken returns the value that this browser's forms must send back.
func (v *visit) FormToken() string {
	if v.formToken == "" {
		v.formToken = v.cookie(formCookie)
	}
	if v.formToken == "" {
		v.formToken = rand.Text()
		v.setCookie(formCookie, v.formToken, 0)
	}
	return v.formToken
}

// checkForm refuses a form that was not sent from one of our pages. The token
// covers browsers that do not say where a request comes from.
func (c *console) checkForm(v *visit) error {
	if v.r.Method != http.MethodPost {
		return nil
	}
	v.r.Body = http.MaxBytesReader(v.w, v.r.Body, maxFormBytes)
	if v.r.ParseForm() != nil {
		return refusal{http.StatusBadRequest, "The form is damaged, or larger than 64 KiB. Nothing was changed."}
	}
	if c.origins.Check(v.r) != nil || !matches(v.cookie(formCookie), v.r.PostForm.Get("csrf")) {
		return refusal{http.StatusForbidden, "This form did not come from the console, so nothing was changed. Open the page again."}
	}
	return nil
}

func matches(secret, given string) bool {
	return secret != "" && subtle.ConstantTimeCompare([]byte(secret), []byte(given)) == 1
}

// recognize finds the approver by the session, or else by what the request itself carries.
func (c *console) recognize(v *visit) bool {
	if token, err := url.QueryUnescape(v.cookie(sessionCookie)); err == nil && token != "" {
		v.Approver = c.approverOf(withBearer(v.r, token))
		v.HasSession = v.Approver != nil
	}
	if v.Approver == nil {
		v.Approver = c.approverOf(v.r)
	}
	return v.Approver != nil
}

func (c *console) approverOf(r *http.Request) *agent.Approver {
	approver, err := c.Authenticate(r)
	if err != nil || strings.TrimSpace(approver.ID) == "" {
		return nil
	}
	return &approver
}

func withBearer(r *http.Request, token string) *http.Request {
	r = r.Clone(r.Context())
	r.Header.Set("Authorization", "Bearer "+token)
	return r
}

type signInPage struct {
	// Link leads to where people sign in. Without one, they are asked for a token.
	Link    string
	Next    string
	Problem string
}

func (c *console) askToSignIn(v *visit, next, problem string) error {
	page := signInPage{Next: localPage(next), Problem: problem}
	switch {
	case c.OIDC != nil:
		page.Link = link("/sign-in", "next", page.Next)
	case c.SignInURL != "":
		target, _ := url.Parse(c.SignInURL) // NewHandler has checked it.
		query := target.Query()
		query.Set("return_to", page.Next)
		target.RawQuery = query.Encode()
		page.Link = target.String()
	}
	v.w.Header().Set("WWW-Authenticate", "Bearer")
	v.status, v.Title = http.StatusUnauthorized, "Sign in"
	return v.render("signin", page)
}

func (c *console) signInWithToken(v *visit) error {
	form := v.r.PostForm
	return c.startSession(v, strings.TrimSpace(form.Get("token")), form.Get("next"), "That is not an approver's token.")
}

func (c *console) startSession(v *visit, token, next, ifRefused string) error {
	// Where the request passes without the token, its passing would prove nothing of the token.
	if c.approverOf(v.r) != nil {
		return v.redirect(localPage(next))
	}
	value := url.QueryEscape(token)
	switch {
	case token == "" || c.approverOf(withBearer(v.r, token)) == nil:
		return c.askToSignIn(v, next, ifRefused)
	case len(value) > maxTokenBytes:
		return c.askToSignIn(v, next, "The token is over the 4,000 bytes that a cookie holds. Have its issuer put fewer claims in it.")
	}
	v.setCookie(sessionCookie, value, sessionLife)
	return v.redirect(localPage(next))
}

func (c *console) signOut(v *visit) error {
	v.setCookie(sessionCookie, "", -time.Second)
	return v.redirect(Path)
}

// localPage rebuilds a link from its last segment and query, so that it can only lead into the console.
func localPage(next string) string {
	target, err := url.Parse(next)
	if err != nil || target.Host != "" || path.Dir(target.Path) != Path {
		return Path
	}
	switch name := path.Base(target.Path); name {
	case "sign-in", "sign-out", "callback", "approvals", ".", "..":
		return Path
	default:
		return (&url.URL{Path: Path + "/" + name, RawQuery: target.Query().Encode()}).String()
	}
}
