package agentconsole

import (
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/connect-agent/connect-agent/runtime/agent"
)

type callsPage struct {
	Calls  []*agent.Invocation
	States []status
	Paging paging
}

func (c *console) waiting(v *visit) error {
	v.Title, v.Section = "Waiting", "waiting"
	return listCalls(v, agent.RecordQuery{States: []agent.State{agent.StateAwaiting}, OldestFirst: true})
}

func (c *console) history(v *visit) error {
	v.Title, v.Section = "History", "history"
	query := agent.RecordQuery{ActorID: v.Filter("actor")}
	if name := v.Filter("state"); name != "" {
		if !slices.ContainsFunc(states, func(s status) bool { return s.Name == name }) {
			return refusal{http.StatusBadRequest, "There is no such state."}
		}
		query.States = []agent.State{agent.State(name)}
	}
	return listCalls(v, query)
}

func (c *console) unknown(v *visit) error {
	if !v.Approver.Operator {
		return refusal{http.StatusForbidden, "Only an operator may do this."}
	}
	v.Title, v.Section = "Unknown outcomes", "unknown"
	return listCalls(v, agent.RecordQuery{States: []agent.State{agent.StateUnknown}, OldestFirst: true})
}

func listCalls(v *visit, query agent.RecordQuery) error {
	query.Cursor = v.query("cursor")
	calls, next, err := v.reviewer.List(v.r.Context(), query)
	if err != nil {
		return err
	}
	return v.render("calls", callsPage{calls, states, v.paging(next)})
}

func (c *console) catalog(v *visit) error {
	v.Title, v.Section = "Catalog", "catalog"
	wanted := strings.ToLower(v.Filter("q"))
	return v.render("catalog", slices.DeleteFunc(c.rt.Capabilities(), func(c *agent.Capability) bool {
		o := c.Options
		words := append([]string{o.GetId(), o.GetToolName(), o.GetTitle(), o.GetDescription()}, o.GetTags()...)
		return !strings.Contains(strings.ToLower(strings.Join(words, "\n")), wanted)
	}))
}

type auditPage struct {
	Records      []agent.AuditRecord
	Capabilities []*agent.Capability
	Paging       paging
}

func (c *console) audit(v *visit) (err error) {
	v.Title, v.Section = "Audit trail", "audit"
	query := agent.AuditQuery{
		ActorID: v.Filter("actor"), Capability: v.Filter("capability"),
		CorrelationID: v.Filter("correlation"), InvocationID: v.Filter("invocation"), Cursor: v.query("cursor"),
	}
	if query.Since, err = parseTime(v.Filter("since")); err != nil {
		return err
	}
	if query.Until, err = parseTime(v.Filter("until")); err != nil {
		return err
	}
	records, next, err := v.reviewer.Audit(v.r.Context(), query)
	if err != nil {
		return err
	}
	return v.render("audit", auditPage{records, c.rt.Capabilities(), v.paging(next)})
}

// parseTime reads a datetime-local field as UTC.
func parseTime(field string) (time.Time, error) {
	if field == "" {
		return time.Time{}, nil
	}
	t, err := time.Parse("2006-01-02T15:04", field)
	if err != nil {
		return t, refusal{http.StatusBadRequest, "A time is written like 2030-01-31T09:00, in UTC."}
	}
	return t, nil
}
