package agenthost

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/connect-agent/connect-agent/runtime/agent"
	"github.com/connect-agent/connect-agent/runtime/agenttool"
)

// offer is a tool as the model was shown it.
type offer struct {
	*agent.Descriptor
	// method is set if the page serves or binds the tool.
	method string
	// unbound marks a contextual capability that was left out.
	unbound bool
}

// pin is the registration behind a tool, and its bound values. A call is refused
// if either has changed. Its JSON is a storage format.
type pin struct {
	Method       string `json:"method"`
	Registration string `json:"registration"`
	Bound        string `json:"bound,omitempty"`
}

func (t *turn) pin(tool string, to pin) {
	if t.Pins == nil {
		t.Pins = map[string]pin{}
	}
	t.Pins[tool] = to
}

// repin follows what the run's own action did to the page, such as selecting
// another row. A pin that the user had made stale before the action stays so.
func (t *turn) repin(before, after *tab) {
	for name, pinned := range t.Pins {
		if was, _ := before.instance(pinned.Method); was == pinned {
			t.Pins[name], _ = after.instance(pinned.Method)
		}
	}
}

// Tools returns what the model may call in its next step: the backend's
// capabilities for this user, and what is live in the run's tab. Ask before each
// step, since both change. The descriptors are shared: do not modify one.
func (r *Run) Tools(ctx context.Context) ([]*agent.Descriptor, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if err := r.mayStep(); err != nil {
		return nil, err
	}
	page, err := r.host.liveTab(ctx, r.thread.Tab)
	if err != nil {
		return nil, err
	}
	r.offered = map[string]*offer{}
	tools, err := r.box(func(backend []*agent.Descriptor) ([]*agent.Descriptor, error) { return r.withPage(backend, page) }).List(ctx)
	// The host resumes an approved call itself.
	tools = slices.DeleteFunc(tools, func(d *agent.Descriptor) bool { return d.ToolName == agenttool.ResumeTool })
	for _, d := range tools {
		if r.offered[d.ToolName] == nil {
			r.offered[d.ToolName] = &offer{Descriptor: d}
		}
	}
	return tools, err
}

func (r *Run) box(revise func([]*agent.Descriptor) ([]*agent.Descriptor, error)) agenttool.Box {
	config := &r.host.config
	return agenttool.Box{Caller: revised{r.backend, revise}, Surface: agent.SurfaceTools, Dialect: config.Dialect, Scope: config.Scope}
}

// revised is a caller whose descriptors pass through a function.
type revised struct {
	agent.Caller
	revise func([]*agent.Descriptor) ([]*agent.Descriptor, error)
}

func (c revised) Describe(ctx context.Context, surface agent.Surface, query agent.Query) ([]*agent.Descriptor, error) {
	list, err := c.Caller.Describe(ctx, surface, query)
	if err != nil {
		return nil, err
	}
	return c.revise(list)
}

// asOffered marks the contextual capabilities that the model was shown as ordinary.
func (r *Run) asOffered(backend []*agent.Descriptor) ([]*agent.Descriptor, error) {
	tools := slices.Clone(backend)
	for i, d := range tools {
		if o := r.offered[d.ToolName]; o != nil && o.method != "" {
			bound := *d
			bound.Contextual, tools[i] = false, &bound
		}
	}
	return tools, nil
}

// withPage adds the page's tools to the backend's, and marks the contextual ones that it binds as ordinary.
func (r *Run) withPage(backend []*agent.Descriptor, page *tab) ([]*agent.Descriptor, error) {
	byName := page.tools()
	tools := make([]*agent.Descriptor, 0, len(backend)+len(byName))
	for _, d := range backend {
		c := byName[d.ToolName]
		switch {
		case c != nil && c.Browser:
			return nil, fmt.Errorf("agenthost: the page and the backend both have a tool named %s; give one another id", d.ToolName)
		case c != nil && d.Contextual:
			tools = append(tools, r.offerFrom(page, c, d))
		case d.Contextual:
			r.offered[d.ToolName] = &offer{Descriptor: d, unbound: true}
		default:
			tools = append(tools, d)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		if c := byName[name]; c.Browser {
			tools = append(tools, r.offerFrom(page, c, c.descriptor))
		}
	}
	return tools, nil
}

// offerFrom pins a tool of the page. A binding keeps its first pin for the whole
// turn: "the selected one" is what was selected when the user asked.
func (r *Run) offerFrom(page *tab, c *pageCapability, described *agent.Descriptor) *agent.Descriptor {
	d, t, method := *described, r.thread, string(c.Method.FullName())
	d.Contextual = false
	live, problem := page.instance(method)
	if problem != "" {
		d.Description += "\n\n" + problem
	}
	if _, pinned := t.Pins[d.ToolName]; c.Browser || !pinned {
		t.pin(d.ToolName, live)
	}
	r.offered[d.ToolName] = &offer{Descriptor: &d, method: method}
	return &d
}

// tools returns the capabilities that have a registration, by tool name. A nil tab has none.
func (t *tab) tools() map[string]*pageCapability {
	if t == nil {
		return nil
	}
	byName := map[string]*pageCapability{}
	for _, reg := range t.registrations {
		if c := t.registry.byMethod[reg.Method]; c != nil {
			byName[c.Options.GetToolName()] = c
		}
	}
	return byName
}

// instance returns the one registration of a method that can be used, or tells the model why there is none.
func (t *tab) instance(method string) (pin, string) {
	none := pin{Method: method}
	if t == nil {
		return none, "The browser tab is closed."
	}
	var usable []registration
	var labels, reasons []string
	for _, reg := range t.registrations {
		switch {
		case reg.Method != method:
		case reg.Unavailable != "":
			reasons = append(reasons, strconv.Quote(reg.Unavailable))
		default:
			usable, labels = append(usable, reg), append(labels, strconv.Quote(cmp.Or(reg.Label, reg.ID)))
		}
	}
	const listed = 10
	switch {
	case len(usable) == 1:
		return pin{method, usable[0].ID, usable[0].Bound}, ""
	case len(usable) > 1:
		return none, fmt.Sprintf("Unavailable now: the page has %d instances, and exactly one is needed: %s.",
			len(labels), strings.Join(labels[:min(len(labels), listed)], ", "))
	case len(reasons) > 0:
		return none, "Unavailable now. The page gives this reason: " + reasons[0]
	}
	return none, "The page no longer offers this."
}
