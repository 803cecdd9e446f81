package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/connect-agent/connect-agent/internal/image"
	"github.com/connect-agent/connect-agent/internal/sidecar"
)

const serveHelp = `Serve a Connect or gRPC server's capabilities to agents: MCP at /mcp, the gateways,
the approval service, and the console at /approvals.

Secrets come from the environment:
  AGENTCTL_UPSTREAM_TOKEN      the sidecar's credential for the upstream
  AGENTCTL_OIDC_CLIENT_SECRET  the console's secret at the OIDC issuer
  AGENTCTL_WEBHOOK_SECRET      the key that signs webhooks

The standard OTEL_* variables export traces and metrics.`

func newServe() *cobra.Command {
	f := &serveFlags{}
	cmd := &cobra.Command{
		Use:   "serve --upstream URL --db FILE_OR_URL (--tokens FILE | --oidc-issuer URL | --stdio)",
		Short: "Run a sidecar that governs agents' calls to a Connect or gRPC server",
		Long:  serveHelp,
		Args:  takes(0, 0),
		RunE:  f.run,
	}
	f.register(cmd)
	return cmd
}

func (f *serveFlags) run(cmd *cobra.Command, _ []string) (err error) {
	ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop) // A second signal ends the process at once.
	cmd.SetContext(ctx)
	// A client that closes its end of a pipe must not end a call half way.
	signal.Ignore(syscall.SIGPIPE)

	if err := f.checkDependents(cmd); err != nil {
		return err
	}
	config := f.config
	config.Logger = f.logger(cmd.ErrOrStderr())
	config.OIDCClientSecret, config.Webhook.Secret = secret("AGENTCTL_OIDC_CLIENT_SECRET"), secret("AGENTCTL_WEBHOOK_SECRET")
	if config.OIDC.Approves, err = f.approves(); err != nil {
		return err
	}
	if f.upstream.Token, err = f.upstreamToken(); err != nil {
		return err
	}
	if config.Upstream, err = sidecar.NewUpstream(f.upstream, config.Logger); err != nil {
		return err
	}
	if config.API, err = f.api(cmd, config.Upstream); err != nil {
		return err
	}
	announcements := cmd.OutOrStdout()
	if f.stdio {
		config.Stdio = &sidecar.Stdio{Actor: f.actor, In: io.NopCloser(cmd.InOrStdin()), Out: cmd.OutOrStdout()}
		announcements = cmd.ErrOrStderr()
	}
	config.Listening = func(url string) { fmt.Fprintln(announcements, "Listening on", url) }
	return sidecar.Run(ctx, config)
}

func (f *serveFlags) api(cmd *cobra.Command, upstream *sidecar.Upstream) (*image.API, error) {
	if !f.reflect {
		return f.protos.load(cmd)
	}
	set, err := upstream.Reflect(cmd.Context())
	if err != nil {
		return nil, err
	}
	return f.protos.check(cmd, set)
}

func (f *serveFlags) logger(out io.Writer) *slog.Logger {
	options := &slog.HandlerOptions{Level: f.logLevel}
	if f.logJSON {
		return slog.New(slog.NewJSONHandler(out, options))
	}
	return slog.New(slog.NewTextHandler(out, options))
}

func (f *serveFlags) upstreamToken() (string, error) {
	token := secret("AGENTCTL_UPSTREAM_TOKEN")
	if f.upstreamTokenFile == "" {
		return token, nil
	}
	if token != "" {
		return "", errors.New("AGENTCTL_UPSTREAM_TOKEN and --upstream-token-file are both set; keep one")
	}
	text, err := os.ReadFile(f.upstreamTokenFile)
	if err != nil {
		return "", fmt.Errorf("--upstream-token-file: %w", err)
	}
	if token = strings.TrimSpace(strings.TrimPrefix(string(text), "\uFEFF")); token == "" {
		return "", fmt.Errorf("--upstream-token-file: %s is empty", f.upstreamTokenFile)
	}
	return token, nil
}

func (f *serveFlags) approves() (map[string][]string, error) {
	types := map[string][]string{}
	for _, grant := range f.oidcApproves {
		at := strings.LastIndexByte(grant, '=')
		if at <= 0 || at == len(grant)-1 {
			return nil, fmt.Errorf("--oidc-approves %q is not ROLE=TYPE", grant)
		}
		types[grant[:at]] = append(types[grant[:at]], strings.Split(grant[at+1:], ",")...)
	}
	return types, nil
}
