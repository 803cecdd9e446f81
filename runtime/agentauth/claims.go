package agentauth

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/connect-agent/connect-agent/runtime/agent"
)

// claims stay JSON until they are read, so that a long numeric id is not rounded.
type claims map[string]json.RawMessage

func (c claims) actor(config *OIDCConfig) (agent.Actor, error) {
	actor := agent.Actor{ID: c.text(config.IDClaim), Kind: agent.ActorUser, Roles: c.list(config.RolesClaim)}
	if actor.ID == "" {
		return agent.Actor{}, fmt.Errorf("agentauth: the token has no claim %q", config.IDClaim)
	}
	if config.IDClaim == "email" && c.text("email_verified") != "true" {
		return agent.Actor{}, errors.New("agentauth: the token does not say that its email address is verified")
	}
	if config.TenantClaim != "" {
		if actor.Tenant = c.text(config.TenantClaim); actor.Tenant == "" {
			return agent.Actor{}, fmt.Errorf("agentauth: the token has no claim %q", config.TenantClaim)
		}
	}
	if client := cmp.Or(c.text("client_id"), c.text("azp")); client != "" && client == c.text("sub") {
		actor.Kind = agent.ActorService
	}
	actor.Attributes = make(map[string]string, len(config.AttributeClaims))
	for _, name := range config.AttributeClaims {
		if value := c.text(name); value != "" {
			actor.Attributes[name] = value
		}
	}
	return actor, nil
}

// find tries the whole name first, because a claim named by a URL has dots of its own.
func (c claims) find(name string) json.RawMessage {
	if value, ok := c[name]; ok {
		return value
	}
	var inner claims
	if outer, rest, ok := strings.Cut(name, "."); ok && json.Unmarshal(c[outer], &inner) == nil {
		return inner.find(rest)
	}
	return nil
}

// text reads a string, a number or a boolean. Anything else gives "".
func (c claims) text(name string) (text string) {
	value := c.find(name)
	if len(value) == 0 || value[0] == '{' || value[0] == '[' || json.Unmarshal(value, &text) == nil {
		return text
	}
	return string(value)
}

// list reads a list of strings. Issuers write a list of one as a string, and "scope" with spaces.
func (c claims) list(name string) []string {
	var list []string
	switch one := c.text(name); {
	case one != "" && (name == "scope" || name == "scp"):
		return strings.Fields(one)
	case one != "":
		return []string{one}
	case json.Unmarshal(c.find(name), &list) != nil:
		return nil
	}
	return list
}
