package main

import (
	"fmt"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/encoding/protojson"

	agentv1 "github.com/connect-agent/connect-agent/gen/agent/v1"
	"github.com/connect-agent/connect-agent/internal/remote"
	"github.com/connect-agent/connect-agent/internal/wire"
)

var auditListing = listing[*agentv1.AuditRecord]{
	columns: []string{"TIME", "EVENT", "CAPABILITY", "ACTOR", "SURFACE", "CODE", "BY", "INVOCATION"},
	row: func(m *agentv1.AuditRecord) []string {
		event := m.GetEvent()
		if m.GetCount() > 0 {
			event = fmt.Sprintf("%s (%d times)", event, m.GetCount())
		}
		return []string{stamp(m.GetTime()), event, m.GetCapability(), m.GetActorId(), enumWord(m.GetSurface()), m.GetCode(), m.GetBy(), m.GetInvocationId()}
	},
	object: func(m *agentv1.AuditRecord) any { return auditJSON{m} },
	empty:  "No audit records.",
}

type auditJSON struct{ record *agentv1.AuditRecord }

func (a auditJSON) MarshalJSON() ([]byte, error) {
	return protojson.MarshalOptions{UseProtoNames: true}.Marshal(a.record)
}

func newAudit() *cobra.Command {
	var (
		server       serverFlags
		query        agentv1.ListAuditRecordsRequest
		since, until moment
		limit        uint
	)
	cmd := &cobra.Command{
		Use: "audit", Short: "Print the audit trail, the newest record first", Args: takes(0, 0),
		RunE: server.reviewing(func(cmd *cobra.Command, reviewer *remote.Reviewer, _ []string) error {
			query.Since, query.Until = wire.Time(since.Time), wire.Time(until.Time)
			return auditListing.print(cmd, server.json, reviewer.Audit(cmd.Context(), &query, limit))
		}),
	}
	server.register(cmd)
	flags := cmd.Flags()
	flags.StringVar(&query.ActorId, "actor", "", "only records of the actor with this `ID`")
	flags.StringVar(&query.Capability, "capability", "", "only records of the capability with this `ID`")
	flags.StringVar(&query.InvocationId, "invocation", "", "only records with this invocation `ID`")
	flags.StringVar(&query.CorrelationId, "correlation", "", "only records with this correlation `ID`")
	flags.Var(&since, "since", "only records from this time on: 2027-01-31T09:00:00Z, 2027-01-31, or 90m for that long ago")
	flags.Var(&until, "until", "only records before this time")
	limitFlag(cmd, &limit)
	return cmd
}
