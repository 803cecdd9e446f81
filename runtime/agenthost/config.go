package agenthost

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/connect-agent/connect-agent/internal/shape"
	"github.com/connect-agent/connect-agent/runtime/agent"
	"github.com/connect-agent/connect-agent/runtime/agentsql"
)

// Config describes a [Host]. Store, Authenticate, Backend and Loop are required.
type Config struct {
	// Store is the database of the threads. Hosts that share one replace each other.
	Store *agentsql.Store
	// Authenticate finds the user behind each request from a browser. The host
	// keeps the tenant and the id, and nothing else.
	Authenticate agent.Authenticator
	// Authorize is asked before a request touches a thread. Any error refuses it,
	// and a retryable [*agent.Error] tells the client to try again.
	// With or without it, a thread belongs to the user who began it.
	Authorize func(ctx context.Context, actor agent.Actor, threadID string) error
	// Backend returns the session's access to capabilities, usually a gateway
	// client. It is asked anew for every continuation, when no request of the user
	// may be at hand, so it must get credentials of its own.
	Backend func(ctx context.Context, session Session) (agent.Caller, error)
	// Loop drives the model.
	Loop Loop

	// Builds are the versions of the page that may connect.
	Builds []Build
	// Origins are those, such as "https://app.example.com", whose pages may call
	// the host from another origin. The default is none.
	Origins []string
	// Scope conceals the backend's capabilities outside it.
	Scope agent.Scope
	// Dialect is that of the tools' schemas. The default is [agent.DialectOpenAI].
	Dialect agent.Dialect
	// Observe hears of each result of a tool call once it is saved, in a goroutine
	// of its own. Its failure changes nothing.
	Observe func(context.Context, Outcome) error

	// ThreadRetention is how long a thread stays after its last turn. With zero, it
	// stays until [Host.DeleteThread].
	ThreadRetention time.Duration

	Limits Limits
	// Logger gets the causes that users and models are not shown. The default is [slog.Default].
	Logger *slog.Logger
}

// Session is the user whom a thread or a tab belongs to.
type Session struct {
	Tenant string `json:"tenant"`
	User   string `json:"user"`
}

// Outcome is what became of one tool call, or what it waits for.
type Outcome struct {
	Session      Session
	ThreadID     string
	RunID        string
	Call         ToolCall
	InvocationID string
	Result       agent.Result
}

// Limits bound a host's work. Zero takes the default.
type Limits struct {
	// RequestBytes bounds a chat request, with the history that it may carry: 16 MiB.
	RequestBytes int
	// ThreadBytes is the size of a thread at which the model is asked no more: 16 MiB.
	ThreadBytes int
	// TabResultBytes bounds the output of a browser capability: 256 KiB.
	TabResultBytes int
	// Steps bounds the model's steps in one turn: 25.
	Steps int
	// Repeats is how often one call may fail before that ends the turn: 3.
	Repeats int
	// Work bounds one continuation, from its start to its end or suspension: 30 minutes.
	Work time.Duration
	// Suspension bounds how long a run can wait: 7 days. Keep it below the
	// backend's [agent.Config.PayloadRetention], so that receipts outlive runs.
	Suspension time.Duration
	// Lease is how long after a host has died its runs and tabs are taken for lost: 15 s.
	// It must be at least three times Poll.
	Lease time.Duration
	// Poll is how soon a host notices what another one wrote: 500 ms.
	Poll time.Duration
	// Recheck is the longest that a suspended run goes without a look at the
	// backend, if nothing wakes it: 1 minute. A young one is looked at sooner.
	Recheck time.Duration
}

func (c *Config) setDefaults() error {
	if c.Store == nil || c.Authenticate == nil || c.Backend == nil || c.Loop == nil {
		return errors.New("Config.Store, Authenticate, Backend and Loop are required")
	}
	l := c.Limits
	if min(l.RequestBytes, l.ThreadBytes, l.TabResultBytes, l.Steps, l.Repeats) < 0 || min(l.Work, l.Suspension, l.Lease, l.Poll, l.Recheck, c.ThreadRetention) < 0 {
		return errors.New("a limit is negative; zero takes the default")
	}
	c.Limits = Limits{
		RequestBytes:   cmp.Or(l.RequestBytes, 16<<20),
		ThreadBytes:    cmp.Or(l.ThreadBytes, 16<<20),
		TabResultBytes: cmp.Or(l.TabResultBytes, 256<<10),
		Steps:          cmp.Or(l.Steps, 25),
		Repeats:        cmp.Or(l.Repeats, 3),
		Work:           cmp.Or(l.Work, 30*time.Minute),
		Suspension:     cmp.Or(l.Suspension, 7*24*time.Hour),
		Lease:          cmp.Or(l.Lease, 15*time.Second),
		Poll:           cmp.Or(l.Poll, 500*time.Millisecond),
		Recheck:        cmp.Or(l.Recheck, time.Minute),
	}
	if c.Limits.Lease < 3*c.Limits.Poll {
		return errors.New("Limits.Lease must be at least three times Limits.Poll, or leases would lapse between renewals")
	}
	if c.Dialect = cmp.Or(c.Dialect, agent.DialectOpenAI); !slices.Contains(shape.Dialects(), c.Dialect) {
		return fmt.Errorf("the dialect %q is unknown; the dialects are %v", c.Dialect, shape.Dialects())
	}
	c.Logger = cmp.Or(c.Logger, slog.Default())
	return nil
}
