package agenta2a

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/a2aproject/a2a-go/v2/a2a"

	"github.com/connect-agent/connect-agent/runtime/agenttool"
)

// SchemasExtension is the URI of the extension whose parameters, on the extended
// card, are the JSON Schema of each skill's arguments, by skill id.
const SchemasExtension = "urn:connect-agent:a2a:schemas:v1"

const (
	jsonType = "application/json"
	howToAsk = `Send one part with the JSON object {"skill": ID, "arguments": {...}}.`
)

func publicCard(config Config) a2a.AgentCard {
	card := a2a.AgentCard{
		Name: cmp.Or(config.Name, "connect-agent"), Version: cmp.Or(config.Version, "1"),
		Description:         cmp.Or(config.Description, "The skills are on the extended card. "+howToAsk),
		SupportedInterfaces: []*a2a.AgentInterface{a2a.NewAgentInterface(config.URL, a2a.TransportProtocolJSONRPC)},
		Capabilities:        a2a.AgentCapabilities{ExtendedAgentCard: true},
		DefaultInputModes:   []string{jsonType, "text/plain"}, DefaultOutputModes: []string{jsonType},
		SecuritySchemes: config.Security, Skills: []a2a.AgentSkill{},
	}
	if len(card.SecuritySchemes) == 0 {
		card.SecuritySchemes = a2a.NamedSecuritySchemes{"bearer": a2a.HTTPAuthSecurityScheme{Scheme: "Bearer"}}
	}
	for _, name := range slices.Sorted(maps.Keys(card.SecuritySchemes)) {
		card.SecurityRequirements = append(card.SecurityRequirements, a2a.SecurityRequirements{name: {}})
	}
	return card
}

func (s *server) GetExtendedAgentCard(ctx context.Context, _ *a2a.GetExtendedAgentCardRequest) (*a2a.AgentCard, error) {
	list, err := boxOf(ctx).List(ctx)
	if err != nil {
		return nil, a2a.NewError(a2a.ErrServerError, err.Error())
	}
	card, schemas := s.card, map[string]any{}
	card.Skills = make([]a2a.AgentSkill, 0, len(list))
	for _, d := range list {
		if d.ToolName == agenttool.ResumeTool {
			continue // A message to the task does that.
		}
		card.Skills = append(card.Skills, a2a.AgentSkill{
			ID: d.ToolName, Name: cmp.Or(d.Title, d.ID), Description: d.Description, Tags: append([]string{}, d.Tags...),
		})
		schemas[d.ToolName] = d.InputSchema
	}
	card.Capabilities.Extensions = []a2a.AgentExtension{{
		URI: SchemasExtension, Description: "The JSON Schema of each skill's arguments. " + howToAsk, Params: schemas,
	}}
	return &card, nil
}
