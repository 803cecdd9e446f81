// Package agentconsole serves the pages on which people decide approvals, read
// the catalog and the audit trail, and resolve unknown outcomes.
package agentconsole

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"

	"golang.org/x/oauth2"

	"github.com/connect-agent/connect-agent/internal/inbound"
	"github.com/connect-agent/connect-agent/runtime/agent"
)

// Path is where the console is served. Mount the handler at Path and at Path + "/".
const Path = "/approvals"

// Config describes a console. Authenticate is required. Someone whom it refuses
// is asked for a token, unless SignInURL or OIDC is set.
type Config struct {
	// Authenticate is asked about every request. If the browser has signed in
	// here, the request carries that token as "Authorization: Bearer".
	Authenticate agent.ApproverAuthenticator
	// SignInURL is the application's own sign-in page, for an Authenticate that
	// reads the application's cookie. It is given the way back as "return_to".
	SignInURL string
	// OIDC signs people in by the authorization code flow with PKCE, and presents
	// their ID token to Authenticate. Its RedirectURL ends in "/approvals/callback".
	// Package agentauth makes both.
	OIDC *oauth2.Config
}

type console struct {
	Config
	rt      *agent.Runtime
	origins *http.CrossOriginProtection
}

const (
	contentPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
		"form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
	maxFormBytes = 64 << 10
)

// NewHandler returns the console. It keeps no state, so any replica answers any request.
func NewHandler(rt *agent.Runtime, config Config) (http.Handler, error) {
	if rt == nil {
		return nil, errors.New("agentconsole: the runtime is nil")
	}
	if err := config.check(); err != nil {
		return nil, fmt.Errorf("agentconsole: %w", err)
	}
	c := &console{Config: config, rt: rt, origins: http.NewCrossOriginProtection()}
	mux := http.NewServeMux()
	for pattern, serve := range map[string]func(*visit) error{
		"":         c.waiting,
		"/{$}":     c.waiting,
		"/history": c.history,
		"/unknown": c.unknown,
		"/catalog": c.catalog,
		"/audit":   c.audit,
		"/call":    c.call,
		"/{id}":    c.call,
	} {
		mux.Handle("GET "+Path+pattern, c.signedIn(serve))
	}
	mux.Handle("POST "+Path+"/{id}", c.signedIn(c.decide))
	mux.Handle("POST "+Path+"/call", c.signedIn(c.resolve))
	mux.Handle("POST "+Path+"/sign-out", c.open(c.signOut))
	switch {
	case c.OIDC != nil:
		mux.Handle("GET "+Path+"/sign-in", c.open(c.leaveForIssuer))
		mux.Handle("GET "+Path+"/callback", c.open(c.returnFromIssuer))
	case c.SignInURL == "":
		mux.Handle("GET "+Path+"/sign-in", http.RedirectHandler(Path, http.StatusSeeOther))
		mux.Handle("POST "+Path+"/sign-in", c.open(c.signInWithToken))
	}
	mux.Handle("GET "+Path+"/assets/{file}", http.StripPrefix(Path, http.FileServerFS(assets)))
	return protected(mux), nil
}

func (c Config) check() error {
	if c.Authenticate == nil {
		return errors.New("Config.Authenticate is required")
	}
	if _, err := url.Parse(c.SignInURL); err != nil {
		return fmt.Errorf("Config.SignInURL: %w", err)
	}
	if c.OIDC == nil {
		return nil
	}
	switch back, err := url.Parse(c.OIDC.RedirectURL); {
	case c.SignInURL != "":
		return errors.New("set Config.SignInURL or Config.OIDC, not both")
	case c.OIDC.ClientID == "" || c.OIDC.Endpoint.AuthURL == "" || c.OIDC.Endpoint.TokenURL == "":
		return errors.New("Config.OIDC needs a client id and both endpoints")
	case err != nil || back.Host == "" || back.Path != Path+"/callback":
		return fmt.Errorf("the redirect URL of Config.OIDC must be like https://HOST%s/callback", Path)
	}
	return nil
}

func protected(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		header := w.Header()
		header.Set("Content-Security-Policy", contentPolicy)
		header.Set("X-Frame-Options", "DENY")
		header.Set("X-Content-Type-Options", "nosniff")
		header.Set("Cross-Origin-Resource-Policy", "same-origin")
		header.Set("Referrer-Policy", "same-origin") // With no-referrer, a form's Origin would be "null".
		header.Set("Cache-Control", "no-store")
		exchange := inbound.Begin(w, r)
		defer exchange.End()
		next.ServeHTTP(exchange, r)
	})
}

// open serves a page that needs no approver. No form gets past it unchecked.
func (c *console) open(serve func(*visit) error) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		v := &visit{w: w, r: r, secure: c.overTLS(r)}
		err := c.checkForm(v)
		if err == nil {
			err = serve(v)
		}
		if err != nil {
			c.fail(v, err)
		}
	})
}

func (c *console) signedIn(serve func(*visit) error) http.Handler {
	return c.open(func(v *visit) error {
		if !c.recognize(v) {
			return c.askToSignIn(v, v.r.URL.RequestURI(), "")
		}
		if len(v.Approver.Approves) == 0 && !v.Approver.Operator {
			return refusal{http.StatusForbidden, "You hold no type of approval, and are not an operator."}
		}
		v.reviewer = c.rt.Review(*v.Approver)
		return serve(v)
	})
}

// refusal is an error that a person may read.
type refusal struct {
	status  int
	message string
}

func (r refusal) Error() string { return r.message }

var statusOfCode = map[agent.Code]int{
	agent.CodeNotFound:         http.StatusNotFound,
	agent.CodeInputInvalid:     http.StatusBadRequest,
	agent.CodeUnauthenticated:  http.StatusForbidden,
	agent.CodeForbidden:        http.StatusForbidden,
	agent.CodeConflict:         http.StatusConflict,
	agent.CodeApprovalExpired:  http.StatusConflict,
	agent.CodeContractMismatch: http.StatusConflict,
	agent.CodeUnavailable:      http.StatusServiceUnavailable,
	agent.CodeTimeout:          http.StatusServiceUnavailable,
	agent.CodeCancelled:        http.StatusServiceUnavailable,
}

// explain returns what may be shown of an error, and logs any other.
func (c *console) explain(v *visit, err error) refusal {
	if shown, ok := errors.AsType[refusal](err); ok {
		return shown
	}
	if shown, ok := errors.AsType[*agent.Error](err); ok && statusOfCode[shown.Code] != 0 {
		return refusal{statusOfCode[shown.Code], shown.Message}
	}
	c.rt.Logger().ErrorContext(v.r.Context(), "agentconsole: a page failed", "route", v.r.Pattern, "cause", err)
	return refusal{http.StatusInternalServerError, "The page could not be made. The server's log has the cause."}
}

func (c *console) fail(v *visit, err error) {
	why := c.explain(v, err)
	v.status, v.Section, v.Title = why.status, "", http.StatusText(why.status)
	if v.render("error", why.message) != nil {
		http.Error(v.w, why.message, why.status)
	}
}
