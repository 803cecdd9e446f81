package sidecar

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"sync/atomic"
	"time"

	"github.com/connect-agent/connect-agent/runtime/agent"
	"github.com/connect-agent/connect-agent/runtime/agenthttp"
)

// web is the sidecar's HTTP server.
type web struct {
	listener net.Listener
	server   http.Server
	// url is that of the listener, and origin where clients reach it.
	url, origin string
	surfaces    agenthttp.Config
	stopping    atomic.Bool
}

// listen takes the port and reads who may sign in, before anything is written to the database.
func listen(ctx context.Context, c *Config) (w *web, err error) {
	w = &web{surfaces: agenthttp.Config{MCP: c.MCP}}
	own := &url.URL{Scheme: "http"}
	if c.TLSCert != "" {
		pair, err := tls.LoadX509KeyPair(c.TLSCert, c.TLSKey)
		if err != nil {
			return nil, fmt.Errorf("--tls-cert and --tls-key: %w", err)
		}
		own.Scheme, w.server.TLSConfig = "https", &tls.Config{Certificates: []tls.Certificate{pair}}
	}
	if w.listener, err = net.Listen("tcp", c.Listen); err != nil {
		return nil, fmt.Errorf("--listen: %w", err)
	}
	own.Host = w.listener.Addr().String()
	w.url = own.String()
	w.origin = cmp.Or(c.PublicURL, w.url)
	if c.PublicURL != "" {
		w.surfaces.MCP.Resource = c.PublicURL + mcpPath
	}

	linksOut := c.Stdio != nil || c.Webhook.URL != "" || c.OIDC.Issuer != ""
	if linksOut && c.PublicURL == "" && w.listener.Addr().(*net.TCPAddr).IP.IsUnspecified() {
		err = errors.New("--listen names no one address, so links to the sidecar need --public-url")
	} else {
		err = w.signIn(ctx, c)
	}
	if err != nil {
		return nil, errors.Join(err, w.listener.Close())
	}
	if c.TLSCert == "" && !isLocal(own) {
		c.Logger.Warn("tokens reach the sidecar without TLS; give --tls-cert, or keep it behind a proxy that has TLS")
	}
	return w, nil
}

const mcpPath = "/mcp"

func (w *web) mount(s *sidecar) error {
	mux := http.NewServeMux()
	w.surfaces.Gateways = []agent.Surface{agent.SurfaceTools, agent.SurfaceCLI, agent.SurfaceWorkflow}
	w.surfaces.GatewayBudget = s.budget
	if err := agenthttp.Mount(mux, s.rt, w.surfaces); err != nil {
		return err
	}
	mux.HandleFunc("GET /healthz", func(out http.ResponseWriter, _ *http.Request) { fmt.Fprintln(out, "ok") })
	mux.HandleFunc("GET /readyz", s.ready)

	server := &w.server
	server.Handler = mux
	server.ErrorLog = slog.NewLogLogger(s.Logger.Handler(), slog.LevelWarn)
	server.ReadHeaderTimeout, server.ReadTimeout, server.IdleTimeout = 10*time.Second, 30*time.Second, 2*time.Minute
	// Before its call, an MCP request may have been read slowly, and have waited for an approver.
	server.WriteTimeout = s.budget + 2*time.Minute
	server.MaxHeaderBytes = 64 << 10
	server.Protocols = new(http.Protocols)
	server.Protocols.SetHTTP1(true)
	server.Protocols.SetHTTP2(true)
	server.Protocols.SetUnencryptedHTTP2(true)
	return nil
}

// ready does not ask the upstream: while that is down, people can still decide and resolve.
func (s *sidecar) ready(out http.ResponseWriter, r *http.Request) {
	ctx, cancel := context.WithTimeout(r.Context(), 2*time.Second)
	defer cancel()
	if s.web.stopping.Load() {
		http.Error(out, "stopping", http.StatusServiceUnavailable)
	} else if err := s.store.Ping(ctx); err != nil {
		s.Logger.WarnContext(ctx, "the database does not answer", "cause", err)
		http.Error(out, "the database does not answer", http.StatusServiceUnavailable)
	} else {
		fmt.Fprintln(out, "ok")
	}
}

func (w *web) serve() error {
	if w.server.TLSConfig != nil {
		return w.server.ServeTLS(w.listener, "", "")
	}
	return w.server.Serve(w.listener)
}

func (w *web) stop(grace context.Context) {
	if w.server.Shutdown(grace) != nil {
		_ = w.server.Close() // What is left are slow clients, and no call.
	}
}
