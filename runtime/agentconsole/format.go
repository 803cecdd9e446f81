package agentconsole

import (
	"cmp"
	"fmt"
	"html/template"
	"regexp"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/connect-agent/connect-agent/internal/visible"
	"github.com/connect-agent/connect-agent/runtime/agent"
)

var formats = template.FuncMap{
	"text":     text,
	"line":     visible.Text,
	"link":     link,
	"callLink": callLink,
	"keyLink":  keyLink,
	"title":    title,
	"word":     word,
	"surface":  func(s agent.Surface) string { return cmp.Or(surfaceNames[s], word(s)) },
	"status":   func(state any) status { return statusOf(fmt.Sprint(state)) },
	"join":     func(list []string) string { return strings.Join(list, ", ") },
	"stamp":    func(t time.Time) string { return t.UTC().Format("2006-01-02 15:04:05") },
	"iso":      func(t time.Time) string { return t.UTC().Format(time.RFC3339) },
	"ago":      ago,
	"left":     func(t time.Time) string { return roughly(time.Until(t)) + " left" },
	"soon":     func(t time.Time) bool { return time.Until(t) < 3*time.Minute },
	"took":     func(d time.Duration) time.Duration { return d.Round(10 * time.Microsecond) },
	"period":   period,
}

var markup = strings.NewReplacer(
	"&", "&amp;", "<", "&lt;", ">", "&gt;", `"`, "&#34;", "'", "&#39;",
	visible.Text("\n"), `<mark class="break">↵</mark>`+"\n",
	visible.Open, "<mark>"+visible.Open, visible.Close, visible.Close+"</mark>",
)

const rightToLeftLetter = `[\x{0590}-\x{08FF}\x{FB1D}-\x{FDFF}\x{FE70}-\x{FEFE}\x{10800}-\x{10FFF}\x{1E800}-\x{1EFFF}]`

// rightToLeft finds words to isolate: after one such letter, "100 200" would be drawn as "200 100".
var rightToLeft = regexp.MustCompile(rightToLeftLetter + `(?: ?` + rightToLeftLetter + `)*`)

// text is how a page shows anything that a model, a caller or a handler wrote:
// escaped, with hidden characters marked, and kept from reordering its surroundings.
func text(untrusted string) template.HTML {
	html := markup.Replace(visible.Text(untrusted))
	if strings.ContainsFunc(untrusted, func(r rune) bool { return r >= '\u0590' }) {
		html = rightToLeft.ReplaceAllString(html, `<bdi dir="rtl">$0</bdi>`)
	}
	return template.HTML(`<bdi dir="ltr">` + html + "</bdi>")
}

func title(call *agent.Invocation) string {
	if call.Capability == nil {
		return call.CapabilityID
	}
	return cmp.Or(call.Capability.Options.GetTitle(), call.CapabilityID)
}

// word returns "high" for RISK_HIGH, and the like.
func word(enum fmt.Stringer) string {
	name := enum.String()
	return strings.ToLower(name[strings.LastIndexByte(name, '_')+1:])
}

var surfaceNames = map[agent.Surface]string{
	agent.SurfaceDirect: "Direct", agent.SurfaceTools: "Tools", agent.SurfaceMCP: "MCP",
	agent.SurfaceWorkflow: "Workflow", agent.SurfaceA2A: "A2A", agent.SurfaceCLI: "CLI",
}

func ago(t time.Time) string {
	if since := time.Since(t); since >= time.Minute {
		return roughly(since) + " ago"
	}
	return "just now"
}

func period(per *durationpb.Duration) string {
	names := map[time.Duration]string{time.Second: "second", time.Minute: "minute", time.Hour: "hour", 24 * time.Hour: "day"}
	return cmp.Or(names[per.AsDuration()], per.AsDuration().String())
}

func roughly(d time.Duration) string {
	switch {
	case d < time.Minute:
		return "under a minute"
	case d < 2*time.Hour:
		return fmt.Sprintf("%d min", d/time.Minute)
	case d < 48*time.Hour:
		return fmt.Sprintf("%d hours", d/time.Hour)
	}
	return fmt.Sprintf("%d days", d/(24*time.Hour))
}

// status is a state or an audit event in a person's words. Tone is a CSS class.
type status struct{ Name, Label, Tone, Meaning string }

var states = []status{
	{string(agent.StateAwaiting), "Waiting", "warn", "Nothing has been done yet."},
	{string(agent.StateApproved), "Approved", "info", "It has not run yet. It runs once, when the agent resumes it."},
	{string(agent.StateRunning), "Running", "info", "The call is under way."},
	{string(agent.StateCompleted), "Completed", "good", "The call ran."},
	{string(agent.StateFailed), "Failed", "bad", "The call had no effect."},
	{string(agent.StateUnknown), "Outcome unknown", "warn", "The effect may or may not have happened."},
	{string(agent.StateRejected), "Rejected", "bad", "Nothing was done."},
	{string(agent.StateExpired), "Expired", "plain", "Time ran out. Nothing was done."},
	{string(agent.StateWithdrawn), "Withdrawn", "plain", "The requester took it back. Nothing was done."},
	{string(agent.StateSuperseded), "Superseded", "plain", "The approval no longer covered the call. Nothing was done."},
}

func statusOf(name string) status {
	for _, state := range states {
		if state.Name == name {
			return state
		}
	}
	if name == string(agent.EventRefused) {
		return status{Label: label(name), Tone: "bad"}
	}
	return status{Label: label(name), Tone: "plain"}
}

// label returns "Amount cents" for amount_cents. Names in protos are ASCII.
func label(name string) string {
	if name == "" {
		return ""
	}
	return strings.ToUpper(name[:1]) + strings.ReplaceAll(name[1:], "_", " ")
}
