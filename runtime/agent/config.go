package agent

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"

	"github.com/connect-agent/connect-agent/internal/schema"
)

// Config describes a [Runtime]. Services and Backend are required.
type Config struct {
	Services []Service
	// Only leaves out every capability that it does not select.
	Only    Scope
	Backend Backend
	// Store is required if an exposed capability is effectful or can need approval.
	Store    Store
	Policies []Policy

	// Decide is asked about each call that awaits approval, while its caller
	// waits: a prompt in a terminal, or a rule. Its approver is checked like any
	// other. A nil decision or an error leaves the call for a person.
	Decide func(context.Context, *Invocation) (*Decision, error)
	// Notify hears of each new approval before its caller is answered. It has
	// [Limits.PolicyTimeout], and its failure changes nothing.
	Notify func(context.Context, *Invocation) error
	// ConsoleURL is where [Approval.URL] leads. The default is "/approvals", which
	// HTTP surfaces resolve against the request. Set it behind a proxy.
	ConsoleURL string

	// Audit sinks get every audit record, as the Store does. With neither, the
	// records go to Logger.
	Audit []AuditSink
	// PayloadRetention is how long the journal keeps the input and output of a
	// finished call. The default is 30 days. Its key is kept for ever.
	PayloadRetention time.Duration
	// AuditRetention is how long the Store keeps audit records. The default is for ever.
	AuditRetention time.Duration
	Limits         Limits

	// Logger gets the causes that models are not shown. The default is [slog.Default].
	Logger *slog.Logger
	// TracerProvider and MeterProvider default to the global ones.
	TracerProvider trace.TracerProvider
	MeterProvider  metric.MeterProvider
	// Now is the clock for expiry, rate limits and records. The default is [time.Now].
	Now func() time.Time
}

// Limits bound what a caller can cost. Zero takes the default.
type Limits struct {
	// RequestBytes bounds the arguments of a call: 4 MiB.
	RequestBytes int
	// Depth bounds their nesting: 64.
	Depth int
	// Values bounds their number of JSON values: 100,000.
	Values int
	// Violations bounds how many faults of one input are reported: 20.
	Violations int
	// ResultBytes bounds an output's JSON: 1 MiB.
	ResultBytes int
	// SchemaBytes bounds one schema: 32,000.
	SchemaBytes int
	// OpenApprovals bounds the calls of one actor that await approval: 100.
	OpenApprovals int
	// PolicyTimeout bounds the Go policies of one phase together, and a listing: 5 s.
	PolicyTimeout time.Duration
	// RuleCost bounds one evaluation of a CEL rule: 1,000,000.
	RuleCost int
	// StuckCalls bounds the handlers and policies of one capability that are still
	// running although nobody waits for them. Past it, new calls are refused: 256.
	StuckCalls int
	// AuditedRefusals bounds how many refusals of one actor get an audit record of
	// their own each minute. The rest are counted in summary records: 600.
	AuditedRefusals int
	// LogLines bounds the warnings and errors with one message and capability that
	// are logged each minute. The rest are counted in one more line: 60.
	LogLines int
	// InFlightBytes bounds the large requests and unsent replies that one HTTP
	// endpoint holds at once, and an actor may have half of it: 32 MiB.
	InFlightBytes int
}

// DefaultTimeout is the time that a handler has if its capability declares none.
const DefaultTimeout = 30 * time.Second

func (c *Config) setDefaults() error {
	l := &c.Limits
	if min(l.RequestBytes, l.Depth, l.Values, l.Violations, l.ResultBytes, l.SchemaBytes, l.OpenApprovals,
		l.RuleCost, l.StuckCalls, l.AuditedRefusals, l.LogLines, l.InFlightBytes) < 0 || min(l.PolicyTimeout, c.PayloadRetention, c.AuditRetention) < 0 {
		return errors.New("a limit or a retention is negative; zero takes the default")
	}
	*l = Limits{
		RequestBytes:    cmp.Or(l.RequestBytes, 4<<20),
		Depth:           cmp.Or(l.Depth, 64),
		Values:          cmp.Or(l.Values, 100_000),
		Violations:      cmp.Or(l.Violations, 20),
		ResultBytes:     cmp.Or(l.ResultBytes, 1<<20),
		SchemaBytes:     cmp.Or(l.SchemaBytes, schema.DefaultBudget),
		OpenApprovals:   cmp.Or(l.OpenApprovals, 100),
		PolicyTimeout:   cmp.Or(l.PolicyTimeout, 5*time.Second),
		RuleCost:        cmp.Or(l.RuleCost, 1_000_000),
		StuckCalls:      cmp.Or(l.StuckCalls, 256),
		AuditedRefusals: cmp.Or(l.AuditedRefusals, 600),
		LogLines:        cmp.Or(l.LogLines, 60),
		InFlightBytes:   cmp.Or(l.InFlightBytes, 32<<20),
	}
	c.PayloadRetention = cmp.Or(c.PayloadRetention, 30*24*time.Hour)
	c.ConsoleURL = cmp.Or(c.ConsoleURL, "/approvals")
	c.Logger = cmp.Or(c.Logger, slog.Default())
	if c.TracerProvider == nil {
		c.TracerProvider = otel.GetTracerProvider()
	}
	if c.MeterProvider == nil {
		c.MeterProvider = otel.GetMeterProvider()
	}
	if c.Now == nil {
		c.Now = time.Now
	}
	return nil
}
