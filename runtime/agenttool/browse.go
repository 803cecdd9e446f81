package agenttool

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strings"

	"github.com/connect-agent/connect-agent/runtime/agent"
)

const (
	defaultPage, maxPage = 10, 50
	// briefRunes bounds a description in a page of search results.
	briefRunes = 240
)

// card is a capability as the built-in tools show it.
type card struct {
	Name            string          `json:"name"`
	Description     string          `json:"description"`
	SideEffect      string          `json:"side_effect"`
	Risk            string          `json:"risk"`
	Tags            []string        `json:"tags,omitempty"`
	MayNeedApproval bool            `json:"may_need_approval,omitempty"`
	InputSchema     json.RawMessage `json:"input_schema,omitempty"`
	OutputSchema    json.RawMessage `json:"output_schema,omitempty"`
}

func cardOf(d *agent.Descriptor) card {
	return card{
		Name: d.ToolName, Description: d.Description, Tags: d.Tags, MayNeedApproval: d.MayNeedApproval,
		SideEffect:  strings.ToLower(strings.TrimPrefix(d.SideEffect.String(), "SIDE_EFFECT_")),
		Risk:        strings.ToLower(strings.TrimPrefix(d.Risk.String(), "RISK_")),
		InputSchema: d.InputSchema, OutputSchema: d.OutputSchema,
	}
}

// search answers [SearchTool].
func (b Box) search(ctx context.Context, query string, offset, limit int) agent.Result {
	all, err := b.describe(ctx, agent.Query{Scope: b.Scope, Schemas: agent.NoSchemas})
	if err != nil {
		return refusal(err)
	}
	matches := rank(all, query)
	page := struct {
		Capabilities []card `json:"capabilities"`
		Total        int    `json:"total"`
		NextOffset   int    `json:"next_offset,omitempty"`
		Advice       string `json:"advice,omitempty"`
	}{Capabilities: []card{}, Total: len(matches)}
	offset = min(offset, len(matches))
	end := min(offset+min(cmp.Or(limit, defaultPage), maxPage), len(matches))
	for _, d := range matches[offset:end] {
		c := cardOf(d)
		if runes := []rune(c.Description); len(runes) > briefRunes {
			c.Description = string(runes[:briefRunes]) + "…"
		}
		page.Capabilities = append(page.Capabilities, c)
	}
	if end < len(matches) {
		page.NextOffset = end
	}
	if len(matches) == 0 && len(all) > 0 {
		page.Advice = "Nothing matches. Try other words, or leave out the query to list all capabilities."
	}
	return completed(page)
}

// explain answers [DescribeTool] and [SchemaTool]. Without a name, any capability that has the part will do.
func (b Box) explain(ctx context.Context, name, part string) agent.Result {
	query := agent.Query{Scope: b.Scope, Schemas: b.schemas(), Part: part}
	if name != "" {
		query.Scope.IDs = []string{name}
	}
	found, err := b.describe(ctx, query)
	if err != nil {
		return refusal(err)
	}
	if ids := b.Scope.IDs; len(ids) > 0 {
		found = slices.DeleteFunc(found, func(d *agent.Descriptor) bool {
			return !slices.Contains(ids, d.ID) && !slices.Contains(ids, d.ToolName)
		})
	}
	switch {
	case len(found) == 0 && part == "":
		return agent.Refusal(&agent.Error{Code: agent.CodeNotFound, Message: "There is no such capability."})
	case len(found) == 0:
		return agent.Refusal(&agent.Error{Code: agent.CodeNotFound, Message: "There is no such capability, or it has no such part."})
	}
	c := cardOf(found[0])
	if b.Search && len(found[0].Collapsed) > 0 {
		// A collapsed part points to SchemaTool, whose job DescribeTool does in search mode.
		c.InputSchema = bytes.ReplaceAll(c.InputSchema, []byte("the tool "+SchemaTool), []byte("the tool "+DescribeTool))
	}
	if part == "" {
		return completed(c)
	}
	return completed(map[string]any{"part": part, "schema": c.InputSchema})
}

func completed(output any) agent.Result {
	var buffer bytes.Buffer
	encoder := json.NewEncoder(&buffer)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(output); err != nil {
		return refusal(err)
	}
	return agent.Result{Status: agent.StatusCompleted, Output: bytes.TrimSpace(buffer.Bytes())}
}

func refusal(err error) agent.Result {
	shown, ok := errors.AsType[*agent.Error](err)
	if !ok {
		shown = &agent.Error{Code: agent.CodeInternal, Message: "The server could not complete the call."}
	}
	return agent.Refusal(shown)
}
