package agentmcp

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/auth"
	"github.com/modelcontextprotocol/go-sdk/oauthex"

	"github.com/connect-agent/connect-agent/internal/inbound"
	"github.com/connect-agent/connect-agent/runtime/agent"
)

// MetadataPath returns the path of the protected resource metadata (RFC 9728), which
// leads a client to the authorization servers. It is empty if there are none.
func (c Config) MetadataPath() string {
	resource, err := url.Parse(c.Resource)
	if err != nil || len(c.AuthorizationServers) == 0 {
		return ""
	}
	return "/.well-known/oauth-protected-resource" + strings.TrimSuffix(resource.EscapedPath(), "/")
}

// door authenticates requests, and tells a client that it turns away where to get a token.
type door struct {
	authenticate agent.Authenticator
	// challenge holds the parameters of every WWW-Authenticate header.
	challenge    string
	metadataPath string
	metadata     http.Handler
}

func newDoor(config Config) (*door, error) {
	d := &door{authenticate: config.Authenticate, challenge: `realm="mcp"`, metadataPath: config.MetadataPath()}
	var problems []error
	if config.Authenticate == nil {
		problems = append(problems, errors.New("Config.Authenticate is required"))
	}
	if len(config.AuthorizationServers) > 0 && config.Resource == "" {
		problems = append(problems, errors.New("Config.AuthorizationServers needs Config.Resource, the audience of their tokens"))
	}
	for _, issuer := range config.AuthorizationServers {
		_, err := parseURL("Config.AuthorizationServers", issuer)
		problems = append(problems, err)
	}
	for _, scope := range config.OAuthScopes {
		if scope == "" || strings.ContainsFunc(scope, func(r rune) bool { return r <= ' ' || r > '~' || r == '"' || r == '\\' }) {
			problems = append(problems, fmt.Errorf("Config.OAuthScopes: %q is not one scope", scope))
		}
	}
	if resource, err := url.Parse(config.Resource); err == nil && d.metadataPath != "" {
		d.challenge = fmt.Sprintf("resource_metadata=%q", originOf(resource)+d.metadataPath)
		d.metadata = auth.ProtectedResourceMetadataHandler(&oauthex.ProtectedResourceMetadata{
			Resource: config.Resource, ResourceName: config.Name, AuthorizationServers: config.AuthorizationServers,
			ScopesSupported: config.OAuthScopes, BearerMethodsSupported: []string{"header"},
		})
	}
	if len(config.OAuthScopes) > 0 {
		d.challenge += fmt.Sprintf(", scope=%q", strings.Join(config.OAuthScopes, " "))
	}
	return d, errors.Join(problems...)
}

// serveMetadata reports whether the request was for the metadata, which is public.
func (d *door) serveMetadata(w http.ResponseWriter, r *http.Request) bool {
	if d.metadata == nil || r.URL.EscapedPath() != d.metadataPath {
		return false
	}
	d.metadata.ServeHTTP(w, r)
	return true
}

// admit returns the request's actor, or has answered the request.
func (d *door) admit(w http.ResponseWriter, r *http.Request) (agent.Actor, bool) {
	actor, err := inbound.Actor(r, d.authenticate)
	if err == nil && actor.ID != "" {
		return actor, true
	}
	status, problem := http.StatusUnauthorized, ""
	switch refusal, classed := errors.AsType[*agent.Error](err); {
	case inbound.Unavailable(err):
		http.Error(w, inbound.Undecided, http.StatusServiceUnavailable)
		return agent.Actor{}, false
	case classed && refusal.Code == agent.CodeForbidden:
		status, problem = http.StatusForbidden, `error="insufficient_scope", `
	case r.Header["Authorization"] != nil: // RFC 6750 names no error to a request without a credential.
		problem = `error="invalid_token", `
	}
	w.Header().Set("WWW-Authenticate", "Bearer "+problem+d.challenge)
	http.Error(w, http.StatusText(status), status)
	return agent.Actor{}, false
}
