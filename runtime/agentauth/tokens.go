// Package agentauth has ready-made authenticators for agents and approvers:
// static bearer tokens, and bearer tokens from an OpenID Connect issuer.
package agentauth

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"unicode"

	"github.com/connect-agent/connect-agent/runtime/agent"
)

// Token is a static bearer token and whom it stands for. One with Approves or
// Operator is an approver's. Any other is an agent's.
type Token struct {
	Token string
	ID    string
	// Kind is [agent.ActorUser] if empty.
	Kind   agent.ActorKind
	Tenant string
	// Roles and Attributes are what policies read of an agent.
	Roles      []string
	Attributes map[string]string
	// Approves lists the types of approval held. "*" stands for all.
	Approves []string
	// Operator reads the tenant's audit trail and resolves unknown outcomes.
	Operator bool
}

// Tokens authenticates requests by a fixed list of tokens. It is safe for concurrent use.
type Tokens struct {
	// Keys are digests, so the time that a look-up takes tells nothing of a token.
	byDigest map[[sha256.Size]byte]Token
}

var (
	errNoBearer = errors.New("agentauth: the request has no bearer token")
	errUnknown  = errors.New("agentauth: the token is not known here")
)

// NewTokens checks a list of tokens. No error contains a token.
func NewTokens(tokens ...Token) (*Tokens, error) {
	return newTokens(tokens, func(i int) string { return fmt.Sprintf("token %d", i+1) })
}

func newTokens(list []Token, place func(int) string) (*Tokens, error) {
	tokens := &Tokens{byDigest: make(map[[sha256.Size]byte]Token, len(list))}
	first := make(map[string]int, len(list))
	var problems []error
	for i, token := range list {
		if err := token.check(); err != nil {
			problems = append(problems, fmt.Errorf("%s: %w", place(i), err))
		} else if earlier, repeated := first[token.Token]; repeated {
			problems = append(problems, fmt.Errorf("%s: the token is the same as that of %s", place(i), place(earlier)))
		} else {
			first[token.Token] = i
		}
		digest := sha256.Sum256([]byte(token.Token))
		token.Token = ""
		tokens.byDigest[digest] = token
	}
	if err := errors.Join(problems...); err != nil {
		return nil, err
	}
	return tokens, nil
}

func (t Token) check() error {
	switch {
	case t.Token == "":
		return errors.New("the token is empty")
	case strings.ContainsFunc(t.Token, func(r rune) bool { return r <= ' ' || r > '~' }):
		return errors.New("a token is printable ASCII without spaces")
	case t.ID == "":
		return errors.New("the id is empty")
	case slices.ContainsFunc(slices.Concat([]string{t.ID, t.Tenant}, t.Roles, t.Approves), misleading):
		return errors.New("the id, the tenant, a role or a type of approval has an invisible character, or a space at one end")
	case !slices.Contains([]agent.ActorKind{"", agent.ActorUser, agent.ActorService, agent.ActorAutomation}, t.Kind):
		return errors.New("the kind is not user, service or automation")
	case slices.Contains(t.Approves, ""), t.Approves != nil && !t.approver():
		return errors.New(`approves is empty: list types of approval or "*", or leave it out for an agent`)
	}
	return nil
}

// misleading reports whether a name looks like one that it does not equal.
func misleading(name string) bool {
	return name != strings.TrimSpace(name) || strings.ContainsFunc(name, func(r rune) bool { return !unicode.IsPrint(r) })
}

func (t Token) approver() bool { return len(t.Approves) > 0 || t.Operator }

// Actor is an [agent.Authenticator]. It refuses an approver's token.
func (t *Tokens) Actor(r *http.Request) (agent.Actor, error) {
	token, err := t.find(r, false)
	if err != nil {
		return agent.Actor{}, err
	}
	return agent.Actor{
		ID: token.ID, Kind: cmp.Or(token.Kind, agent.ActorUser), Tenant: token.Tenant,
		Roles: slices.Clone(token.Roles), Attributes: maps.Clone(token.Attributes),
	}, nil
}

// Approver is an [agent.ApproverAuthenticator]. It refuses an agent's token.
func (t *Tokens) Approver(r *http.Request) (agent.Approver, error) {
	token, err := t.find(r, true)
	if err != nil {
		return agent.Approver{}, err
	}
	return agent.Approver{ID: token.ID, Tenant: token.Tenant, Approves: slices.Clone(token.Approves), Operator: token.Operator}, nil
}

func (t *Tokens) find(r *http.Request, approver bool) (Token, error) {
	secret, err := bearer(r)
	if err != nil {
		return Token{}, err
	}
	token, known := t.byDigest[sha256.Sum256([]byte(secret))]
	if !known || token.approver() != approver {
		return Token{}, errUnknown
	}
	return token, nil
}

func bearer(r *http.Request) (string, error) {
	values := r.Header.Values("Authorization")
	if len(values) != 1 {
		return "", errNoBearer
	}
	scheme, token, _ := strings.Cut(values[0], " ")
	if token = strings.TrimSpace(token); token == "" || !strings.EqualFold(scheme, "Bearer") {
		return "", errNoBearer
	}
	return token, nil
}
