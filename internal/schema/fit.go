package schema

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"
)

// A detail is how much prose a schema keeps.
type detail int

const (
	full detail = iota
	brief
	bare
)

// briefLength is the most bytes that a brief description or rule takes.
const briefLength = 160

// A plan says what to write, and what to give up so that it fits.
type plan struct {
	*dialect
	root           part
	output, stream bool

	detail detail
	// spellZeros requires the fields whose zero value means the same as their
	// absence, for a provider that limits optional properties.
	spellZeros bool
	// first and count pick a page of the root's fields or values. A count of 0 means the rest.
	first, count int
	// whole collapses the root itself.
	whole bool
}

// fit gives up, in this order, the deepest parts, the descriptions, the root's
// later fields and the root itself.
func (p plan) fit(budget int) (Schema, error) {
	budget = cmp.Or(budget, DefaultBudget)
	for p.detail = full; p.detail <= bare; p.detail++ {
		if s, ok := p.fitParts(budget); ok {
			return s, nil
		}
	}
	// A closed object cannot take the fields that a page leaves out.
	if !p.closed() && !p.stream {
		p.detail = brief
		for p.count = min(p.root.width()-p.first, budget/minFieldBytes); p.count > 0; p.count = p.count * 3 / 4 {
			if s, ok := p.fitParts(budget); ok {
				return s, nil
			}
		}
	}
	p.whole = true
	if s, ok := p.fitParts(budget); ok {
		return s, nil
	}
	return Schema{}, fmt.Errorf("a budget of %d bytes cannot hold any schema of %s", budget, p.root.name())
}

// fitParts opens as many parts as fit. A draft only estimates its bytes, from
// below, so it is given less room until the real bytes are within the budget.
func (p plan) fitParts(budget int) (Schema, bool) {
	for room := budget; ; {
		d := newDraft(p, room)
		if d.crowded && p.perRequest.optional > 0 && !p.spellZeros {
			p.spellZeros = true
			continue
		}
		if d.bytes > budget || !p.admits(d.size) {
			return Schema{}, false
		}
		root, collapsed := d.finish()
		data, err := marshal(root)
		if err == nil && len(data) <= budget {
			return Schema{JSON: data, Collapsed: collapsed}, true
		}
		if err != nil || d.opened == 0 {
			return Schema{}, false
		}
		room = int(float64(d.bytes) * float64(budget) / float64(len(data)) * 0.95)
	}
}

// prose returns as much of a description as the plan keeps.
func (p *plan) prose(text string) string {
	text = strings.TrimSpace(text)
	switch {
	case p.detail == bare:
		return ""
	case p.detail == full || len(text) <= briefLength:
		return text
	}
	if end := strings.LastIndex(text[:briefLength], ". "); end > 0 {
		return text[:end+1]
	}
	end := briefLength
	for end > 0 && !utf8.RuneStart(text[end]) {
		end--
	}
	return text[:end] + "…"
}

// join puts the texts that are not empty on lines of their own.
func join(texts ...string) string {
	return strings.Join(slices.DeleteFunc(texts, func(text string) bool { return text == "" }), "\n")
}
