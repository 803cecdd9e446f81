package main

import (
	"errors"
	"fmt"
	"log/slog"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/connect-agent/connect-agent/internal/sidecar"
	"github.com/connect-agent/connect-agent/runtime/agent"
)

type serveFlags struct {
	config            sidecar.Config
	protos            protoFlags
	reflect           bool
	upstream          sidecar.UpstreamConfig
	upstreamTokenFile string
	oidcApproves      []string
	stdio             bool
	actor             agent.Actor
	logLevel          slog.Level
	logJSON           bool
}

func (f *serveFlags) register(cmd *cobra.Command) {
	flags, c := cmd.Flags(), &f.config
	flags.SortFlags = false
	f.protos.register(cmd)
	flags.BoolVar(&f.reflect, "reflect", false, "get the descriptors from the upstream, by gRPC server reflection")
	cmd.MarkFlagsMutuallyExclusive("image", "reflect")
	flags.StringSliceVar(&c.Tags, "tag", nil, "serve only capabilities with one of these `TAG`s")
	f.registerUpstream(cmd)

	dbFlag(cmd, &c.DB)
	flags.Var((*span)(&c.PayloadRetention), "payload-retention", "how long the journal keeps inputs and outputs (default: 30d)")
	flags.Var((*span)(&c.AuditRetention), "audit-retention", "how long audit records are kept (default: for ever)")

	flags.StringVar(&c.Listen, "listen", "127.0.0.1:8080", "`ADDRESS` to listen at; port 0 takes a free one")
	flags.StringVar(&c.TLSCert, "tls-cert", "", "PEM `FILE` of the listener's certificate")
	flags.StringVar(&c.TLSKey, "tls-key", "", "PEM `FILE` of its key")
	flags.StringVar(&c.PublicURL, "public-url", "", "`URL` at which clients and approvers reach the sidecar, behind a proxy")
	flags.StringVar(&c.TokensFile, "tokens", "", "YAML `FILE` of agents' and approvers' tokens")
	f.registerOIDC(flags)
	f.registerMCP(cmd)

	flags.StringVar(&c.Webhook.URL, "webhook-url", "", "`URL` that is told of each new approval")
	flags.TextVar(&f.logLevel, "log-level", slog.LevelInfo, "the lowest `LEVEL` that is logged: debug, info, warn or error")
	choiceFlag(cmd, &f.logJSON, "log-format", "the log's format", map[string]bool{"text": false, "json": true})
	for _, name := range []string{"upstream", "db"} {
		_ = cmd.MarkFlagRequired(name) // The flag exists.
	}
}

func (f *serveFlags) registerUpstream(cmd *cobra.Command) {
	flags, u := cmd.Flags(), &f.upstream
	flags.StringVar(&u.URL, "upstream", "", "base `URL` of the server that has the RPCs")
	choiceFlag(cmd, &u.GRPC, "protocol", "what the upstream speaks", map[string]bool{"connect": false, "grpc": true})
	flags.StringVar(&u.CA, "upstream-ca", "", "PEM `FILE` of the authorities to trust for the upstream (default: the system's)")
	flags.StringVar(&u.Cert, "upstream-cert", "", "PEM `FILE` of a client certificate for the upstream")
	flags.StringVar(&u.Key, "upstream-key", "", "PEM `FILE` of its key")
	flags.StringVar(&f.upstreamTokenFile, "upstream-token-file", "", "`FILE` with the credential for the upstream (default: $AGENTCTL_UPSTREAM_TOKEN)")
	flags.StringVar(&u.TokenHeader, "upstream-token-header", "", "send the credential as it is in this `HEADER` (default: as a bearer token)")
}

func (f *serveFlags) registerOIDC(flags *pflag.FlagSet) {
	o := &f.config.OIDC
	flags.StringVar(&o.Issuer, "oidc-issuer", "", "`URL` of an OpenID Connect issuer whose tokens are accepted")
	flags.StringVar(&o.AgentAudience, "oidc-audience", "", "`AUDIENCE` of agents' tokens (default: the URL of /mcp)")
	flags.StringSliceVar(&f.config.MCP.OAuthScopes, "oidc-scope", nil, "`SCOPE`s that MCP clients are told to ask for")
	flags.StringSliceVar(&o.AgentScopes, "oidc-require-scope", nil, "`SCOPE`s that an agent's token must have, and that clients are told of too")
	flags.StringVar(&o.ApproverAudience, "oidc-client-id", "", "the console's client `ID`, which is the audience of approvers' tokens")
	flags.StringSliceVar(&f.config.OIDCScopes, "oidc-client-scope", nil, "further `SCOPE`s that the console asks for")
	flags.StringArrayVar(&f.oidcApproves, "oidc-approves", nil, "`ROLE=TYPE`: the role holds that type of approval, or * for all")
	flags.StringArrayVar(&o.OperatorRoles, "oidc-operator", nil, "`ROLE` that makes an operator")
	flags.StringVar(&o.IDClaim, "oidc-id-claim", "", "`CLAIM` with a person's id (default: sub, unless the issuer has pairwise subjects)")
	flags.StringVar(&o.TenantClaim, "oidc-tenant-claim", "", "`CLAIM` with the tenant")
	flags.StringVar(&o.RolesClaim, "oidc-roles-claim", "roles", "`CLAIM` with the roles")
	flags.StringSliceVar(&o.AttributeClaims, "oidc-attribute-claim", nil, "`CLAIM`s that become an actor's attributes")
}

func (f *serveFlags) registerMCP(cmd *cobra.Command) {
	flags, m := cmd.Flags(), &f.config.MCP
	flags.BoolVar(&m.Search, "search", false, "offer MCP clients three tools that find, describe and call capabilities")
	flags.BoolVar(&m.OutputSchemas, "output-schemas", false, "declare each MCP tool's output")
	flags.StringVar(&m.Instructions, "instructions", "", "`TEXT` that tells a model what the MCP tools are for")
	flags.StringSliceVar(&m.AllowedOrigins, "allow-origin", nil, "web `ORIGIN`s whose pages may call /mcp")
	flags.BoolVar(&f.stdio, "stdio", false, "serve MCP on standard input and output, as --actor")
	flags.StringVar(&f.actor.ID, "actor", "", "the `ID` of the actor behind --stdio")
	choiceFlag(cmd, &f.actor.Kind, "actor-kind", "its kind, by default user", spelled(agent.ActorUser, agent.ActorService, agent.ActorAutomation))
	flags.StringVar(&f.actor.Tenant, "actor-tenant", "", "its `TENANT`")
	flags.StringSliceVar(&f.actor.Roles, "actor-role", nil, "its `ROLE`s")
	flags.StringToStringVar(&f.actor.Attributes, "actor-attribute", nil, "its attributes, as `NAME=VALUE`")
}

// checkDependents refuses a flag that would do nothing, since its user believes that it does.
func (f *serveFlags) checkDependents(cmd *cobra.Command) (err error) {
	oidc := f.config.OIDC.Issuer != ""
	cmd.Flags().Visit(func(flag *pflag.Flag) {
		switch name := flag.Name; {
		case strings.HasPrefix(name, "oidc-") && !oidc:
			err = fmt.Errorf("--%s needs --oidc-issuer", name)
		case strings.HasPrefix(name, "actor") && !f.stdio:
			err = fmt.Errorf("--%s needs --stdio; over HTTP the token names the actor", name)
		case (name == "listen" || name == "tls-cert") && !oidc && f.config.TokensFile == "":
			err = fmt.Errorf("--%s needs a way to sign in: --tokens or --oidc-issuer", name)
		}
	})
	if f.stdio && f.actor.ID == "" {
		return errors.New("--stdio needs --actor: the id under which its calls are governed and audited")
	}
	return err
}
