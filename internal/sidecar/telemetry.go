package sidecar

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"strings"
	"sync"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/exporters/otlp/otlpmetric/otlpmetricgrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlpmetric/otlpmetrichttp"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracegrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	"go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/resource"
	"go.opentelemetry.io/otel/sdk/trace"

	"github.com/connect-agent/connect-agent/runtime/agent"
)

// exportTelemetry gives a runtime the providers that the OTEL_* variables ask for.
// The SDK reads most of those itself. The result sends what is left, and ends the export.
func exportTelemetry(ctx context.Context, config *agent.Config) (flush func(), err error) {
	log := config.Logger
	otel.SetErrorHandler(otel.ErrorHandlerFunc(func(err error) { log.Warn("telemetry failed", "cause", err) }))
	service, err := resource.New(ctx, resource.WithAttributes(attribute.String("service.name", "agentctl")),
		resource.WithTelemetrySDK(), resource.WithFromEnv())
	if err != nil {
		return nil, fmt.Errorf("OTEL_RESOURCE_ATTRIBUTES: %w", err)
	}
	spans, err := exporter("TRACES",
		func() (trace.SpanExporter, error) { return otlptracehttp.New(ctx) },
		func() (trace.SpanExporter, error) { return otlptracegrpc.New(ctx) })
	if err != nil {
		return nil, err
	}
	metrics, err := exporter("METRICS",
		func() (metric.Exporter, error) { return otlpmetrichttp.New(ctx) },
		func() (metric.Exporter, error) { return otlpmetricgrpc.New(ctx) })
	if err != nil {
		return nil, err
	}

	var shutdowns []func(context.Context) error
	if spans != nil {
		provider := trace.NewTracerProvider(trace.WithResource(service), trace.WithBatcher(spans))
		config.TracerProvider, shutdowns = provider, append(shutdowns, provider.Shutdown)
	}
	if metrics != nil {
		provider := metric.NewMeterProvider(metric.WithResource(service), metric.WithReader(metric.NewPeriodicReader(metrics)))
		config.MeterProvider, shutdowns = provider, append(shutdowns, provider.Shutdown)
	}
	return func() {
		ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
		defer cancel()
		var group sync.WaitGroup
		for _, shutdown := range shutdowns {
			group.Go(func() {
				if err := shutdown(ctx); err != nil {
					otel.Handle(err)
				}
			})
		}
		group.Wait()
	}, nil
}

// exporter returns the exporter of a signal, or nil. Unlike an SDK's default, it
// sends nothing to a collector that no variable has asked for.
func exporter[E any](signal string, overHTTP, overGRPC func() (E, error)) (none E, err error) {
	otlp := func(setting string) string {
		return cmp.Or(os.Getenv("OTEL_EXPORTER_OTLP_"+signal+"_"+setting), os.Getenv("OTEL_EXPORTER_OTLP_"+setting))
	}
	switch kind := strings.ToLower(os.Getenv("OTEL_" + signal + "_EXPORTER")); {
	case strings.EqualFold(os.Getenv("OTEL_SDK_DISABLED"), "true"), kind == "none", kind == "" && otlp("ENDPOINT") == "":
		return none, nil
	case kind != "" && kind != "otlp":
		return none, fmt.Errorf("OTEL_%s_EXPORTER is %q; the sidecar has otlp and none", signal, kind)
	}
	switch protocol := strings.ToLower(otlp("PROTOCOL")); protocol {
	case "", "http/protobuf":
		return overHTTP()
	case "grpc":
		return overGRPC()
	default:
		return none, fmt.Errorf("OTEL_EXPORTER_OTLP_PROTOCOL is %q; the sidecar has http/protobuf and grpc", protocol)
	}
}
