package agentconsole

import (
	"net/http"
	"slices"
	"strings"

	agentv1 "github.com/connect-agent/connect-agent/gen/agent/v1"
	"github.com/connect-agent/connect-agent/runtime/agent"
)

type callPage struct {
	*agent.Invocation
	// Fields is nil if the input cannot be shown.
	Fields *node
	// Timeline is the call's audit records, the oldest first. Only operators have it.
	Timeline    []agent.AuditRecord
	MoreRecords bool
	// Problem says why a form was refused, and Comment is what had been typed into it.
	Problem, Comment string
}

func callLink(call *agent.Invocation) string {
	if call.Approval != nil {
		return link("/" + call.Approval.ID)
	}
	return keyLink(call.ActorID, call.Surface, call.InvocationID)
}

func keyLink(actor string, surface agent.Surface, invocation string) string {
	return link("/call", "actor", actor, "surface", word(surface), "invocation", invocation)
}

// ref reads what the address of a call's page names.
func (v *visit) ref() agent.Ref {
	surface := agent.Surface(agentv1.Surface_value["SURFACE_"+strings.ToUpper(v.query("surface"))])
	return agent.Ref{
		ApprovalID: v.r.PathValue("id"),
		Key:        agent.Key{ActorID: v.query("actor"), Surface: surface, InvocationID: v.query("invocation")},
	}
}

func (c *console) call(v *visit) error { return showCall(v, callPage{}) }

func showCall(v *visit, page callPage) (err error) {
	if page.Invocation, err = v.reviewer.Get(v.r.Context(), v.ref()); err != nil {
		return err
	}
	if page.Input != nil && !v.Refreshing() {
		if page.Fields, err = readInput(page.Input, page.Capability); err != nil {
			return err
		}
	}
	if v.Approver.Operator {
		records, next, err := v.reviewer.Audit(v.r.Context(), agent.AuditQuery{ActorID: page.ActorID, InvocationID: page.InvocationID})
		if err != nil {
			return err
		}
		page.Timeline = slices.DeleteFunc(records, func(r agent.AuditRecord) bool { return r.Surface != page.Surface })
		page.MoreRecords = next != ""
		slices.Reverse(page.Timeline)
	}
	v.Title = title(page.Invocation)
	return v.render("call", page)
}

func (c *console) decide(v *visit) error {
	return c.change(v, "approve", "reject", func(approve bool, comment string) (*agent.Invocation, error) {
		return v.reviewer.Decide(v.r.Context(), v.ref().ApprovalID, approve, comment)
	})
}

func (c *console) resolve(v *visit) error {
	return c.change(v, "happened", "did-not-happen", func(happened bool, comment string) (*agent.Invocation, error) {
		return v.reviewer.Resolve(v.r.Context(), v.ref().Key, happened, comment)
	})
}

// change applies a form of two buttons and a comment. After a refusal it shows
// the call as it now stands, with the comment kept.
func (c *console) change(v *visit, yes, no string, apply func(bool, string) (*agent.Invocation, error)) error {
	pressed := v.r.PostForm["decision"]
	if len(pressed) != 1 || pressed[0] != yes && pressed[0] != no {
		return refusal{http.StatusBadRequest, "The form holds no single decision. Nothing was changed."}
	}
	comment := strings.TrimSpace(strings.ReplaceAll(v.r.PostForm.Get("comment"), "\r\n", "\n"))
	call, err := apply(pressed[0] == yes, comment)
	if err == nil {
		return v.redirect(callLink(call))
	}
	why := c.explain(v, err)
	v.status = why.status
	return showCall(v, callPage{Problem: why.message, Comment: comment})
}
