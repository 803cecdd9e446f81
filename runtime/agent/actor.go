package agent

import (
	"errors"
	"net/http"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// ActorKind says what stands behind an [Actor].
type ActorKind string

// The kinds of actor.
const (
	ActorUser       ActorKind = "user"
	ActorService    ActorKind = "service"
	ActorAutomation ActorKind = "automation"
)

// Actor is the one on whose behalf an agent calls. It comes from the server's
// authentication, never from a model.
type Actor struct {
	// ID is required, and names one actor within the tenant.
	ID string
	// Kind is [ActorUser] if empty.
	Kind ActorKind
	// Tenant may be empty in an application that has none.
	Tenant     string
	Roles      []string
	Attributes map[string]string
	// Credentials are the request headers that an in-process backend hands to the
	// application's interceptors. HTTP surfaces fill them in from the request if
	// they are nil. They are never stored, logged, sent to a URL backend, or shown
	// to a policy.
	Credentials http.Header
}

// Authenticator finds the actor behind a request. Any error refuses the
// request, and its text is not shown to the caller. An [*Error] with
// [CodeUnavailable] tells the caller to try again, and not that it was rejected.
type Authenticator func(*http.Request) (Actor, error)

// Approver is a person who decides approvals or operates the journal.
type Approver struct {
	// ID is required. It is compared with the requester's [Actor.ID], so one
	// person must have the same in both.
	ID     string
	Tenant string
	// Approves lists the types of approval held. "*" stands for all.
	Approves []string
	// Operator reads the tenant's journal and audit trail, and resolves unknown outcomes.
	Operator bool
}

// ApproverAuthenticator finds the approver behind a request. It must refuse an
// agent's credential. Any error refuses the request, and its text is not shown.
type ApproverAuthenticator func(*http.Request) (Approver, error)

const maxIDBytes = 256

// validID reports whether text is safe as a key, in a header and in a log.
func validID(text string) bool {
	return len(text) <= maxIDBytes && utf8.ValidString(text) && !strings.ContainsFunc(text, unicode.IsControl)
}

func (a Actor) check() error {
	switch {
	case a.ID == "":
		return errors.New("the actor has no ID")
	case !validID(a.ID) || !validID(a.Tenant):
		return errors.New("the actor's ID or tenant is too long, or is not printable text")
	case a.Kind != ActorUser && a.Kind != ActorService && a.Kind != ActorAutomation:
		return errors.New("the actor's kind is not user, service or automation")
	}
	return nil
}

func (a Approver) holds(types []string) bool {
	return slices.Contains(a.Approves, "*") || containsAll(a.Approves, types)
}

func containsAll(have, want []string) bool {
	return !slices.ContainsFunc(want, func(item string) bool { return !slices.Contains(have, item) })
}
