package sidecar

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"

	"github.com/connect-agent/connect-agent/runtime/agentauth"
	"github.com/connect-agent/connect-agent/runtime/agentconsole"
)

// signIn sets the authenticators: the tokens file, the OIDC issuer, or both.
func (w *web) signIn(ctx context.Context, c *Config) error {
	s := &w.surfaces
	if c.TokensFile != "" {
		tokens, err := agentauth.LoadTokens(c.TokensFile)
		if err != nil {
			return err
		}
		s.Authenticate, s.Approvers = tokens.Actor, tokens.Approver
	}
	if c.OIDC.Issuer == "" {
		return nil
	}
	config := c.OIDC
	if hasRoles := len(config.Approves)+len(config.OperatorRoles) > 0; hasRoles != (config.ApproverAudience != "") {
		return errors.New("--oidc-client-id goes together with --oidc-approves or --oidc-operator")
	}
	s.MCP.Resource, s.MCP.AuthorizationServers = w.origin+mcpPath, []string{config.Issuer}
	for _, scope := range config.AgentScopes {
		if !slices.Contains(s.MCP.OAuthScopes, scope) {
			s.MCP.OAuthScopes = append(s.MCP.OAuthScopes, scope)
		}
	}
	if config.AgentAudience == "" {
		config.AgentAudience = s.MCP.Resource
	}
	oidc, err := agentauth.NewOIDC(ctx, config)
	if err != nil {
		return fmt.Errorf("--oidc-issuer: %w", err)
	}
	s.Authenticate, s.Approvers = either(s.Authenticate, oidc.Actor), either(s.Approvers, oidc.Approver)
	if config.ApproverAudience != "" {
		s.Console.OIDC = oidc.SignIn(c.OIDCClientSecret, w.origin+agentconsole.Path+"/callback")
		s.Console.OIDC.Scopes = append(s.Console.OIDC.Scopes, c.OIDCScopes...)
	}
	return nil
}

// either asks first, which may be nil, and then second.
func either[T any](first, second func(*http.Request) (T, error)) func(*http.Request) (T, error) {
	if first == nil {
		return second
	}
	return func(r *http.Request) (T, error) {
		if who, err := first(r); err == nil {
			return who, nil
		}
		return second(r)
	}
}
