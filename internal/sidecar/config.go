// Package sidecar is the whole governed surface as a process of its own, in front
// of a Connect or gRPC server. Its errors name the flags of agentctl serve.
package sidecar

import (
	"errors"
	"io"
	"log/slog"
	"net"
	"net/url"
	"strings"
	"time"

	"github.com/connect-agent/connect-agent/internal/image"
	"github.com/connect-agent/connect-agent/internal/outbound"
	"github.com/connect-agent/connect-agent/runtime/agent"
	"github.com/connect-agent/connect-agent/runtime/agentauth"
	"github.com/connect-agent/connect-agent/runtime/agentmcp"
	"github.com/connect-agent/connect-agent/runtime/agentwebhook"
)

// Config describes a sidecar.
type Config struct {
	API *image.API
	// Tags leave out every capability that has none of them.
	Tags     []string
	Upstream *Upstream
	// DB is a SQLite file or a PostgreSQL URL.
	DB                               string
	PayloadRetention, AuditRetention time.Duration

	// HTTP is served at Listen if there is a way to sign in: TokensFile or OIDC.
	Listen          string
	TLSCert, TLSKey string
	// PublicURL is the origin at which clients and approvers reach the sidecar.
	PublicURL string

	TokensFile string
	// OIDC is used if it has an issuer.
	OIDC             agentauth.OIDCConfig
	OIDCClientSecret string
	// OIDCScopes are what the console asks for beside its usual scopes.
	OIDCScopes []string

	// MCP holds the settings that do not follow from the others.
	MCP agentmcp.Config
	// Stdio, if set, serves MCP to one actor, and the end of its input stops the sidecar.
	Stdio *Stdio
	// Webhook is used if it has a URL.
	Webhook agentwebhook.Config

	Logger *slog.Logger
	// Listening hears the listener's URL once it accepts requests.
	Listening func(url string)
}

// Stdio is an MCP client that has started the sidecar.
type Stdio struct {
	Actor agent.Actor
	In    io.ReadCloser
	Out   io.Writer
}

func (c *Config) servesHTTP() bool { return c.TokensFile != "" || c.OIDC.Issuer != "" }

func (c *Config) check() error {
	c.PublicURL = strings.TrimSuffix(c.PublicURL, "/")
	switch {
	case c.Stdio == nil && !c.servesHTTP():
		return errors.New("nobody could sign in: give --tokens, --oidc-issuer or --stdio")
	case (c.TLSCert == "") != (c.TLSKey == ""):
		return errors.New("--tls-cert and --tls-key go together")
	case c.PublicURL != "" && !isOrigin(c.PublicURL):
		return errors.New("--public-url must be a scheme and a host with no path, such as https://agents.example.com")
	}
	return nil
}

func isOrigin(text string) bool {
	u, err := outbound.ParseURL(text)
	return err == nil && u.Path == ""
}

// isLocal reports whether requests to a URL stay on this machine.
func isLocal(u *url.URL) bool {
	return u.Hostname() == "localhost" || net.ParseIP(u.Hostname()).IsLoopback()
}
