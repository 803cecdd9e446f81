package agenthost

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"

	agentv1 "github.com/connect-agent/connect-agent/gen/agent/v1"
	"github.com/connect-agent/connect-agent/internal/catalog"
	"github.com/connect-agent/connect-agent/internal/schema"
	"github.com/connect-agent/connect-agent/internal/shape"
	"github.com/connect-agent/connect-agent/internal/validate"
	"github.com/connect-agent/connect-agent/runtime/agent"
)

// Build is one version of a page. What a model reads of its capabilities comes
// from here: a tab only says which of them are live.
type Build struct {
	App string
	ID  string
	// Services are the page's browser services, and the backend's services whose
	// contextual capabilities it binds.
	Services []agent.Service
}

type buildKey struct{ app, id string }

// registry is what the tabs of one build can register.
type registry struct {
	// byMethod has each capability under its RPC's full name.
	byMethod  map[string]*pageCapability
	validator *validate.Validator
}

type pageCapability struct {
	*catalog.Capability
	// descriptor is nil for a contextual capability, which the backend describes.
	descriptor *agent.Descriptor
}

func newRegistries(builds []Build, dialect agent.Dialect) (map[buildKey]*registry, error) {
	all := map[buildKey]*registry{}
	for _, b := range builds {
		key := buildKey{b.App, b.ID}
		if b.App == "" || b.ID == "" || all[key] != nil {
			return nil, errors.New("each of Config.Builds needs an App and an ID, and no two may have the same")
		}
		var err error
		if all[key], err = newRegistry(b.Services, dialect); err != nil {
			return nil, fmt.Errorf("build %q of %q: %w", b.ID, b.App, err)
		}
	}
	return all, nil
}

func newRegistry(services []agent.Service, dialect agent.Dialect) (*registry, error) {
	sources := make([]catalog.Source, len(services))
	for i, service := range services {
		sources[i] = catalog.Source(service)
	}
	capabilities, err := catalog.Build(sources)
	if err != nil {
		return nil, err
	}
	r := &registry{byMethod: map[string]*pageCapability{}}
	var roots []*shape.Message
	for _, c := range capabilities {
		if !slices.Contains(c.Options.GetExpose(), agent.SurfaceTools) || !c.Browser && !c.Options.GetContextual() {
			continue
		}
		p := &pageCapability{Capability: c}
		r.byMethod[string(c.Method.FullName())] = p
		if c.Browser {
			roots = append(roots, c.Input, c.Output)
			if p.descriptor, err = describe(c, dialect); err != nil {
				return nil, err
			}
		}
	}
	r.validator, err = validate.New(roots)
	return r, err
}

func describe(c *catalog.Capability, dialect agent.Dialect) (*agent.Descriptor, error) {
	o := c.Options
	input, err := schema.Input(c.Input, dialect, 0)
	if err == nil && len(input.Collapsed) > 0 {
		err = fmt.Errorf("%s: the request's schema is larger than %d bytes; give the RPC a smaller request", o.GetId(), schema.DefaultBudget)
	}
	return &agent.Descriptor{
		ID: o.GetId(), ToolName: o.GetToolName(), Title: o.GetTitle(), Description: o.GetDescription(),
		SideEffect: o.GetSideEffect(), Risk: o.GetRisk(), Tags: o.GetTags(), Contract: c.Digest(), InputSchema: input.JSON,
	}, err
}

// registration is one mount of a component. Its JSON is a storage format.
type registration struct {
	ID          string `json:"id"`
	Method      string `json:"method"`
	Label       string `json:"label,omitempty"`
	Unavailable string `json:"unavailable,omitempty"`
	Bound       string `json:"bound,omitempty"`
}

const (
	maxRegistrations = 256
	maxBoundBytes    = 16 << 10
	// maxTextRunes bounds each text that a tab can put before a model outside an output.
	maxTextRunes = 200
)

// admit checks an announcement against the build.
func (r *registry) admit(announced []*agentv1.TabRegistration) ([]registration, error) {
	if len(announced) > maxRegistrations {
		return nil, fmt.Errorf("the tab has %d registrations, and the limit is %d", len(announced), maxRegistrations)
	}
	list, taken := make([]registration, len(announced)), map[string]bool{}
	for i, a := range announced {
		c := r.byMethod[a.GetMethod()]
		var bound bytes.Buffer
		switch {
		case c == nil:
			return nil, fmt.Errorf("the build has no browser or contextual capability %q that is exposed to tools", brief(a.GetMethod()))
		case !validID(a.GetId()) || taken[a.GetId()]:
			return nil, fmt.Errorf("each registration needs an id of its own, of at most %d printable bytes", maxIDBytes)
		case c.Browser && a.GetBound() != "":
			return nil, fmt.Errorf("%s is not contextual, so it has no bound values", a.GetMethod())
		case !c.Browser && (len(a.GetBound()) > maxBoundBytes || json.Compact(&bound, []byte(a.GetBound())) != nil):
			return nil, fmt.Errorf("the bound values of %s must be a JSON object of at most %d bytes", a.GetMethod(), maxBoundBytes)
		}
		taken[a.GetId()] = true
		list[i] = registration{a.GetId(), a.GetMethod(), brief(a.GetLabel()), brief(a.GetUnavailable()), bound.String()}
	}
	return list, nil
}

const maxIDBytes = 128

func validID(id string) bool {
	return id != "" && len(id) <= maxIDBytes && !strings.ContainsFunc(id, unicode.IsControl)
}

func brief(text string) string { return fmt.Sprintf("%.*s", maxTextRunes, text) }
