package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/propagation"
	semconv "go.opentelemetry.io/otel/semconv/v1.41.0"
	"go.opentelemetry.io/otel/trace"
	"google.golang.org/protobuf/proto"

	"github.com/connect-agent/connect-agent/internal/codec"
)

const instrumentation = "github.com/connect-agent/connect-agent"

// telemetry gives each call one span and one duration: under the MCP conventions
// on that surface, and under those of GenAI on the others.
type telemetry struct {
	tracer     trace.Tracer
	mcp, genAI metric.Float64Histogram
}

func newTelemetry(config *Config) (*telemetry, error) {
	meter := config.MeterProvider.Meter(instrumentation, metric.WithSchemaURL(semconv.SchemaURL))
	histogram := func(name string) (metric.Float64Histogram, error) {
		return meter.Float64Histogram(name, metric.WithUnit("s"), metric.WithDescription("Duration of a governed call."),
			metric.WithExplicitBucketBoundaries(0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 30, 60, 120, 300))
	}
	mcp, mcpErr := histogram("mcp.server.operation.duration")
	genAI, genAIErr := histogram("gen_ai.client.operation.duration")
	tracer := config.TracerProvider.Tracer(instrumentation, trace.WithSchemaURL(semconv.SchemaURL))
	return &telemetry{tracer, mcp, genAI}, errors.Join(mcpErr, genAIErr)
}

var serverSpan = []trace.SpanStartOption{trace.WithSpanKind(trace.SpanKindServer)}

func (c *call) operation() string {
	switch {
	case c.verb == lookup:
		return "lookup_invocation"
	case c.verb == withdraw:
		return "withdraw_invocation"
	case c.surface == SurfaceMCP:
		return "tools/call"
	}
	return "execute_tool"
}

func (c *call) startSpan(ctx context.Context) (context.Context, trace.Span) {
	var options []trace.SpanStartOption
	if c.surface == SurfaceMCP {
		options = serverSpan
	}
	ctx, span := c.rt.telemetry.tracer.Start(ctx, c.operation(), options...)
	if sc := span.SpanContext(); sc.HasTraceID() {
		c.traceID = sc.TraceID().String()
	}
	return ctx, span
}

func (c *call) endSpan(ctx context.Context, span trace.Span, result Result) {
	defer span.End()
	histogram := c.rt.telemetry.genAI
	if c.surface == SurfaceMCP {
		histogram = c.rt.telemetry.mcp
	}
	executes := c.verb == invoke || c.verb == resume
	measured := executes && histogram.Enabled(ctx)
	if !measured && !span.IsRecording() {
		return
	}
	classes := c.classes(result, executes)
	if measured {
		histogram.Record(ctx, c.elapsed().Seconds(), metric.WithAttributes(classes...))
	}
	span.SetAttributes(classes...)
	if c.capability != nil {
		span.SetName(c.operation() + " " + c.capability.Options.GetToolName())
	}
	if id := cmp.Or(result.InvocationID, checked(c.request.ID)); id != "" {
		span.SetAttributes(semconv.GenAIToolCallID(id))
	}
	if kind := c.errorType(result); kind != "" {
		span.SetStatus(codes.Error, kind)
	}
	c.linkToRequest(span)
}

// classes are the attributes of few values, which metrics can bear.
func (c *call) classes(result Result, executes bool) []attribute.KeyValue {
	list := []attribute.KeyValue{
		attribute.String("agent.surface", c.surface.String()),
		attribute.String("agent.status", string(result.Status)),
	}
	if executes {
		list = append(list, semconv.GenAIOperationNameExecuteTool)
		if c.surface == SurfaceMCP {
			list = append(list, semconv.McpMethodNameToolsCall)
		}
	}
	if c.capability != nil {
		list = append(list, semconv.GenAIToolName(c.capability.Options.GetToolName()), attribute.String("agent.capability", c.capability.id))
	}
	if kind := c.errorType(result); kind != "" {
		list = append(list, semconv.ErrorTypeKey.String(kind))
	}
	return list
}

func (c *call) errorType(result Result) string {
	switch {
	case result.Error != nil:
		return string(c.code(result.Error))
	case result.Status == StatusOutcomeUnknown:
		return "OUTCOME_UNKNOWN"
	}
	return ""
}

// linkToRequest links a resume or a replay to the span that first made the call.
func (c *call) linkToRequest(span trace.Span) {
	if c.entry == nil {
		return
	}
	carrier := propagation.MapCarrier{"traceparent": c.entry.TraceParent}
	first := trace.SpanContextFromContext(propagation.TraceContext{}.Extract(context.Background(), carrier))
	if first.IsValid() && first.SpanID() != span.SpanContext().SpanID() {
		span.AddLink(trace.Link{SpanContext: first})
	}
}

func traceParent(ctx context.Context) string {
	if !trace.SpanContextFromContext(ctx).IsValid() {
		return ""
	}
	carrier := propagation.MapCarrier{}
	propagation.TraceContext{}.Inject(ctx, carrier)
	return carrier["traceparent"]
}

const maxCauseBytes = 16 << 10

// logCause logs what a model is not shown. The application's errors often quote
// the input, so its values are taken out.
func (rt *Runtime) logCause(ctx context.Context, what string, c *capability, input proto.Message, cause error, attrs ...any) {
	text := fmt.Sprint(cause) // Unlike a call of Error, this survives a nil pointer.
	if c != nil {
		attrs = append(attrs, "capability", c.id)
		if input != nil {
			text = codec.Scrub(text, input, c.Input, nil)
		}
	}
	rt.log.ErrorContext(ctx, "agent: "+what, append(attrs, "cause", clip(text, maxCauseBytes))...)
}

// clip returns valid text of at most about limit bytes, and marks a cut.
func clip(text string, limit int) string {
	if len(text) > limit {
		text = text[:limit] + "…"
	}
	return strings.ToValidUTF8(text, "")
}
