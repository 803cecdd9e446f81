package agentconnect

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"unicode"

	"connectrpc.com/connect/v2"
	"connectrpc.com/connect/v2/connecthttp"

	"github.com/connect-agent/connect-agent/internal/callctx"
	"github.com/connect-agent/connect-agent/internal/outbound"
	"github.com/connect-agent/connect-agent/runtime/agent"
)

// URLConfig describes how [URL] reaches a service. The zero value speaks Connect,
// with no credential.
type URLConfig struct {
	// GRPC selects the gRPC protocol. With an http URL and no HTTPClient, that is h2c.
	GRPC bool
	// Token is the backend's own bearer token. Give the same one to [Trust].
	Token string
	// Header is added to every request, for a credential of another form.
	Header http.Header
	// HTTPClient sets TLS, proxies and credentials that rotate. Its redirect policy
	// is ignored, and its transport must not retry.
	HTTPClient *http.Client
	// MaxReplyBytes bounds one response message. The default is 4 MiB.
	MaxReplyBytes int
}

// URL returns a backend that calls the Connect or gRPC service at a base URL. It
// sends its own credential and never the caller's, the execution in headers that
// [Trust] reads, and the trace context. It follows no redirect and sends each
// attempt once. A request that provably never left is [agent.CodeUnavailable].
//
// [agent.New] reports a bad URL or configuration, and refuses an atomic capability.
func URL(baseURL string, config URLConfig) agent.Backend {
	u, err := outbound.ParseURL(baseURL)
	switch {
	case err != nil:
		return &urlBackend{err: err}
	case config.MaxReplyBytes < 0:
		return &urlBackend{err: errors.New("URLConfig.MaxReplyBytes is negative")}
	case strings.ContainsFunc(config.Token, unicode.IsSpace):
		return &urlBackend{err: errors.New("URLConfig.Token has a space or a line break in it")}
	}
	header := http.Header{}
	for name, values := range config.Header {
		for _, value := range values {
			header.Add(name, value)
		}
	}
	if config.Token != "" {
		header.Set("Authorization", "Bearer "+config.Token)
	}
	options := []connecthttp.Option{connecthttp.WithReadMaxBytes(cmp.Or(config.MaxReplyBytes, 4<<20))}
	if config.GRPC {
		options = append(options, connecthttp.WithGRPC())
	}
	client := outbound.NewClient(config.HTTPClient, config.GRPC && u.Scheme == "http")
	return &urlBackend{client: connect.NewClient(connecthttp.NewTransport(client, baseURL, options...)), header: header}
}

type urlBackend struct {
	client *connect.Client
	header http.Header
	err    error
}

func (b *urlBackend) Check(capability *agent.Capability) error {
	if b.err != nil {
		return fmt.Errorf("agentconnect.URL: %w", b.err)
	}
	if capability.Options.GetAtomic() {
		return errors.New("it is atomic, and a handler behind a URL cannot write its receipt; serve it in process, or set atomic: false, which an overlay can do")
	}
	return nil
}

func (b *urlBackend) Call(ctx context.Context, procedure *agent.Procedure) error {
	if b.err != nil {
		return b.err
	}
	header := b.header.Clone()
	if execution, ok := agent.ExecutionFrom(ctx); ok {
		writeExecution(header, execution)
	}
	ctx, attempt := outbound.Begin(ctx, header)
	err := exchange(ctx, b.client, procedure)
	if err != nil && attempt.Recall() {
		callctx.Explain(ctx, err)
		return &agent.Error{Code: agent.CodeUnavailable, Retryable: true, Message: "The service could not be reached. Nothing was done; try again shortly."}
	}
	return wireVerdict(err)
}
