package main

import (
	"cmp"
	"strings"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/connect-agent/connect-agent/internal/catalog"
	"github.com/connect-agent/connect-agent/internal/image"
)

func newInspect() *cobra.Command {
	var (
		protos protoFlags
		asJSON bool
	)
	cmd := &cobra.Command{
		Use: "inspect", Short: "List every RPC, and what agents can do with it", Args: takes(0, 0), PreRun: collectRarely,
		RunE: func(cmd *cobra.Command, _ []string) error {
			api, err := protos.load(cmd)
			if err != nil {
				return err
			}
			return rpcListing.print(cmd, asJSON, func(yield func([]rpcView, error) bool) { yield(inventory(api), nil) })
		},
	}
	protos.register(cmd)
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON, with descriptions, rules and digests")
	return cmd
}

type rpcView struct {
	Method string `json:"method"`
	// Status is "exposed", "not exposed" or "not a capability".
	Status      string   `json:"status"`
	ID          string   `json:"id,omitempty"`
	ToolName    string   `json:"tool_name,omitempty"`
	Description string   `json:"description,omitempty"`
	SideEffect  string   `json:"side_effect,omitempty"`
	Risk        string   `json:"risk,omitempty"`
	Expose      []string `json:"expose"`
	Tags        []string `json:"tags,omitempty"`
	Browser     bool     `json:"browser,omitempty"`
	VisibleWhen string   `json:"visible_when,omitempty"`
	// Approval is "always", or the condition.
	Approval string   `json:"approval,omitempty"`
	Deny     []string `json:"deny,omitempty"`
	Digest   string   `json:"digest,omitempty"`

	digest func() string
}

var rpcListing = listing[rpcView]{
	columns: []string{"RPC", "CAPABILITY", "EFFECT", "RISK", "EXPOSED ON", "APPROVAL"},
	row: func(v rpcView) []string {
		return []string{v.Method, v.ID, v.SideEffect, v.Risk, cmp.Or(strings.Join(v.Expose, ","), "("+v.Status+")"), v.Approval}
	},
	object: func(v rpcView) any {
		if v.digest != nil {
			v.Digest = v.digest()
		}
		return v
	},
	empty: "The protos have no RPCs.",
}

func inventory(api *image.API) (views []rpcView) {
	capabilities := map[protoreflect.FullName]*catalog.Capability{}
	for _, c := range api.Capabilities {
		capabilities[c.Method.FullName()] = c
	}
	for _, method := range api.Methods() {
		v := rpcView{Method: string(method.FullName()), Status: "not a capability", Expose: []string{}}
		if c := capabilities[method.FullName()]; c != nil {
			v.describe(c)
		}
		views = append(views, v)
	}
	return views
}

func (v *rpcView) describe(c *catalog.Capability) {
	o := c.Options
	v.Status, v.ID, v.ToolName, v.Description = "not exposed", o.GetId(), o.GetToolName(), o.GetDescription()
	v.SideEffect, v.Risk, v.Tags = enumWord(o.GetSideEffect()), enumWord(o.GetRisk()), o.GetTags()
	v.Browser, v.VisibleWhen, v.Approval, v.digest = c.Browser, o.GetVisibleWhen(), o.GetApproval().GetWhen(), c.Digest
	if o.GetApproval().GetRequired() {
		v.Approval = "always"
	}
	for _, surface := range o.GetExpose() {
		v.Status, v.Expose = "exposed", append(v.Expose, enumWord(surface))
	}
	for _, deny := range o.GetDeny() {
		v.Deny = append(v.Deny, deny.GetWhen())
	}
}
