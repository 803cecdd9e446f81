package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/connect-agent/connect-agent/internal/remote"
	"github.com/connect-agent/connect-agent/runtime/agent"
)

// capabilityView is a descriptor as JSON.
type capabilityView struct {
	ID              string          `json:"id"`
	ToolName        string          `json:"tool_name"`
	Description     string          `json:"description"`
	SideEffect      string          `json:"side_effect"`
	Risk            string          `json:"risk"`
	Tags            []string        `json:"tags,omitempty"`
	MayNeedApproval bool            `json:"may_need_approval"`
	InputSchema     json.RawMessage `json:"input_schema,omitempty"`
	OutputSchema    json.RawMessage `json:"output_schema,omitempty"`
}

func descriptorView(d *agent.Descriptor) capabilityView {
	return capabilityView{
		d.ID, d.ToolName, d.Description, enumWord(d.SideEffect), enumWord(d.Risk), d.Tags, d.MayNeedApproval, d.InputSchema, d.OutputSchema,
	}
}

func (v capabilityView) approval() string {
	if v.MayNeedApproval {
		return "may be needed"
	}
	return ""
}

var capabilityListing = listing[*agent.Descriptor]{
	columns: []string{"CAPABILITY", "EFFECT", "RISK", "APPROVAL", "DESCRIPTION"},
	row: func(d *agent.Descriptor) []string {
		v := descriptorView(d)
		summary, _, _ := strings.Cut(v.Description, "\n\n")
		return []string{v.ID, v.SideEffect, v.Risk, v.approval(), unwrapped(summary)}
	},
	object: func(d *agent.Descriptor) any { return descriptorView(d) },
	empty:  "No capability is exposed to you on SURFACE_CLI.",
}

func listCapabilities(cmd *cobra.Command, caller agent.Caller, asJSON bool) error {
	return capabilityListing.print(cmd, asJSON, func(yield func([]*agent.Descriptor, error) bool) {
		list, err := caller.Describe(cmd.Context(), agent.SurfaceCLI, agent.Query{Schemas: agent.NoSchemas})
		yield(slices.DeleteFunc(list, func(d *agent.Descriptor) bool { return d.Contextual }), err)
	})
}

func describeCapability(cmd *cobra.Command, caller agent.Caller, name string, asJSON bool) error {
	list, err := caller.Describe(cmd.Context(), agent.SurfaceCLI, agent.Query{Scope: agent.Scope{IDs: []string{name}}, Schemas: agent.InputAndOutputSchemas})
	if err != nil {
		return err
	}
	if len(list) == 0 {
		return &agent.Error{Code: agent.CodeNotFound, Message: "There is no such capability. List them with agentctl call."}
	}
	v := descriptorView(list[0])
	if asJSON {
		return printJSON(cmd.OutOrStdout(), v)
	}
	fields, err := remote.Outline(v.InputSchema)
	if err != nil {
		return err
	}
	table := newColumns(cmd.OutOrStdout())
	table.field("Capability", v.ID)
	table.field("Description", unwrapped(v.Description))
	table.field("Side effect", v.SideEffect)
	table.field("Risk", v.Risk)
	table.field("Approval", v.approval())
	if len(fields) > 0 {
		fmt.Fprintln(table)
		table.row("ARGUMENT", "TYPE", "REQUIRED", "DESCRIPTION")
	}
	for _, field := range fields {
		required := "no"
		if field.Required {
			required = "yes"
		}
		about := unwrapped(field.Description)
		if len(field.Rules) > 0 {
			about = strings.TrimSpace(about + " (" + strings.Join(field.Rules, ", ") + ")")
		}
		table.row(field.Path, cmp.Or(field.Type, "any"), required, about)
	}
	return table.Flush()
}

// unwrapped joins the lines of a comment.
func unwrapped(text string) string { return strings.Join(strings.Fields(text), " ") }
