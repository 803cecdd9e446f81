package sidecar

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"connectrpc.com/connect/v2"
	"google.golang.org/protobuf/types/descriptorpb"

	"github.com/connect-agent/connect-agent/internal/image"
	"github.com/connect-agent/connect-agent/internal/outbound"
	"github.com/connect-agent/connect-agent/runtime/agent"
	"github.com/connect-agent/connect-agent/runtime/agentconnect"
)

// UpstreamConfig says how to reach the server behind the sidecar.
type UpstreamConfig struct {
	URL  string
	GRPC bool
	// CA is a PEM file whose certificates replace the system's. Cert and Key are the sidecar's own.
	CA, Cert, Key string
	// Token is the sidecar's credential. It is sent as it is in TokenHeader, or else as a bearer token.
	Token, TokenHeader string
}

// Upstream is the server behind the sidecar.
type Upstream struct {
	url    *url.URL
	grpc   bool
	tls    *tls.Config
	header http.Header
	log    *slog.Logger
}

// NewUpstream checks the configuration and reads its files. It connects to nothing.
func NewUpstream(config UpstreamConfig, log *slog.Logger) (*Upstream, error) {
	u := &Upstream{grpc: config.GRPC, log: log}
	var err error
	if u.url, err = outbound.ParseURL(config.URL); err != nil {
		return nil, fmt.Errorf("--upstream: %w", err)
	}
	if u.url.Scheme == "http" && config.CA+config.Cert+config.Key != "" {
		return nil, errors.New("--upstream-ca, --upstream-cert and --upstream-key need an https:// upstream")
	}
	if u.tls, err = config.readTLS(); err != nil {
		return nil, err
	}
	if u.header, err = config.credential(); err != nil {
		return nil, err
	}
	if config.Token != "" && u.url.Scheme == "http" && !isLocal(u.url) {
		log.Warn("the upstream credential leaves this machine without TLS")
	}
	return u, nil
}

func (c UpstreamConfig) readTLS() (*tls.Config, error) {
	config := &tls.Config{}
	if c.CA != "" {
		pem, err := os.ReadFile(c.CA)
		if err != nil {
			return nil, fmt.Errorf("--upstream-ca: %w", err)
		}
		if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM(pem) {
			return nil, fmt.Errorf("--upstream-ca: %s holds no PEM certificate", c.CA)
		}
	}
	if c.Cert+c.Key != "" {
		pair, err := tls.LoadX509KeyPair(c.Cert, c.Key)
		if err != nil {
			return nil, fmt.Errorf("--upstream-cert and --upstream-key: %w", err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config, nil
}

func (c UpstreamConfig) credential() (http.Header, error) {
	header := http.Header{}
	switch {
	case c.Token == "" && c.TokenHeader != "":
		return nil, errors.New("--upstream-token-header needs AGENTCTL_UPSTREAM_TOKEN or --upstream-token-file")
	case c.Token == "":
	case strings.ContainsFunc(c.Token, func(r rune) bool { return r < ' ' || r > '~' }):
		return nil, errors.New("the upstream token must be one line of ASCII text")
	case strings.ContainsAny(c.TokenHeader, ": \t"):
		return nil, errors.New("--upstream-token-header takes only a name, such as X-Api-Key")
	case c.TokenHeader != "":
		header.Set(c.TokenHeader, c.Token)
	case strings.Contains(c.Token, " "):
		return nil, errors.New("the upstream token has a space; to send it with its own scheme, add --upstream-token-header Authorization")
	default:
		header.Set("Authorization", "Bearer "+c.Token)
	}
	return header, nil
}

// client speaks only HTTP/2 for gRPC. Otherwise it uses that where TLS negotiates it.
func (u *Upstream) client(grpc bool) *http.Client {
	protocols := new(http.Protocols)
	protocols.SetHTTP1(!grpc)
	protocols.SetHTTP2(true)
	protocols.SetUnencryptedHTTP2(grpc)
	return &http.Client{
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		Transport: &http.Transport{
			Protocols: protocols, TLSClientConfig: u.tls.Clone(), Proxy: http.ProxyFromEnvironment,
			DialContext: (&net.Dialer{Timeout: 10 * time.Second}).DialContext, TLSHandshakeTimeout: 10 * time.Second,
			MaxIdleConnsPerHost: 128, IdleConnTimeout: 30 * time.Second,
		},
	}
}

func (u *Upstream) backend() agent.Backend {
	return agentconnect.URL(u.url.String(), agentconnect.URLConfig{GRPC: u.grpc, Header: u.header, HTTPClient: u.client(u.grpc)})
}

// reflectPatience is the time for an upstream that was started together with its sidecar.
const reflectPatience = 30 * time.Second

// Reflect asks the upstream for its descriptors, and waits for one that does not listen yet.
func (u *Upstream) Reflect(ctx context.Context) (*descriptorpb.FileDescriptorSet, error) {
	ctx, cancel := context.WithTimeout(ctx, reflectPatience)
	defer cancel()
	client := u.client(true)
	defer client.CloseIdleConnections()
	for first := true; ; first = false {
		set, err := image.Reflect(ctx, client, u.url.String(), u.header)
		if err == nil {
			return set, nil
		}
		if failed, ok := errors.AsType[*net.OpError](err); !ok || failed.Op != "dial" {
			return nil, reflectError(err)
		}
		if first {
			u.log.Info("waiting for the upstream", "cause", err)
		}
		select {
		case <-ctx.Done():
			return nil, reflectError(err)
		case <-time.After(250 * time.Millisecond):
		}
	}
}

func reflectError(err error) error {
	if connect.CodeOf(err) == connect.CodeUnimplemented {
		return errors.New("the upstream has no gRPC server reflection; give its descriptors with --image")
	}
	return fmt.Errorf("gRPC server reflection, which needs HTTP/2, failed (--image does without it): %w", err)
}
