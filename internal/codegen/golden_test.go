package codegen_test

import (
	"context"
	"encoding/json"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/protobuf/proto"

	"github.com/connect-agent/connect-agent/internal/catalog"
	"github.com/connect-agent/connect-agent/internal/codegen/golden/edition2023v1"
	"github.com/connect-agent/connect-agent/internal/codegen/golden/edition2023v1/edition2023v1agent"
	"github.com/connect-agent/connect-agent/internal/codegen/golden/edition2024v1"
	"github.com/connect-agent/connect-agent/internal/codegen/golden/edition2024v1/edition2024v1agent"
	"github.com/connect-agent/connect-agent/internal/codegen/golden/foreignv1"
	"github.com/connect-agent/connect-agent/internal/codegen/golden/foreignv1/foreignv1agent"
	"github.com/connect-agent/connect-agent/internal/codegen/golden/legacyv1"
	"github.com/connect-agent/connect-agent/internal/codegen/golden/legacyv1/legacyv1agent"
	"github.com/connect-agent/connect-agent/internal/codegen/golden/libraryv1"
	"github.com/connect-agent/connect-agent/internal/codegen/golden/libraryv1/libraryv1agent"
	"github.com/connect-agent/connect-agent/internal/schema"
	"github.com/connect-agent/connect-agent/internal/shape"
	"github.com/connect-agent/connect-agent/runtime/agent"
)

var goldenServices = []agent.Service{
	libraryv1agent.LoanService, libraryv1agent.ShelfPage, legacyv1agent.Card, legacyv1agent.CardIndex,
	edition2023v1agent.NoteService, edition2024v1agent.NoteService, foreignv1agent.Vault,
}

// The plugin wrote the JSON from dynamic descriptors, their source info and the
// overlay's file. Generated code has none of those, and must give the same.
func TestGeneratedCodeAgreesWithTheJSON(t *testing.T) {
	type descriptor struct {
		ID, Description, Digest string
		Input                   any `json:"input_schema"`
		Output                  any `json:"output_schema"`
	}
	want, got := map[string]descriptor{}, map[string]descriptor{}
	paths, err := filepath.Glob("golden/*/*/*.agent.json")
	check(t, err)
	for _, path := range paths {
		var file struct{ Capabilities []descriptor }
		data, err := os.ReadFile(path)
		check(t, err)
		check(t, json.Unmarshal(data, &file))
		for _, d := range file.Capabilities {
			want[d.ID] = d
		}
	}
	parse := func(s schema.Schema, err error) (value any) {
		check(t, err)
		check(t, json.Unmarshal(s.JSON, &value))
		return value
	}
	for _, service := range goldenServices {
		capabilities, err := catalog.Build([]catalog.Source{catalog.Source(service)})
		check(t, err)
		for _, c := range capabilities {
			got[c.Options.GetId()] = descriptor{
				c.Options.GetId(), c.Options.GetDescription(), c.Digest(),
				parse(schema.Input(c.Input, shape.MCP, 0)), parse(schema.Output(c.Output, c.Method.IsStreamingServer(), 0)),
			}
		}
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("if the schema writer has changed, run make generate:\n%s", diff)
	}
}

// mirror answers with the request's bytes, read as the response type.
type mirror struct{}

func (mirror) Check(*agent.Capability) error { return nil }

func (mirror) Call(_ context.Context, p *agent.Procedure) error {
	wire, err := proto.Marshal(p.Input)
	response := p.Output.New().Interface()
	if err == nil {
		err = proto.UnmarshalOptions{DiscardUnknown: true}.Unmarshal(wire, response)
	}
	if err != nil {
		return err
	}
	return p.Send(response)
}

func TestBindingsCallTheRuntime(t *testing.T) {
	var filled []string
	rt, err := agent.New(agent.Config{
		Services: slices.Delete(slices.Clone(goldenServices), 1, 2), // A browser service runs in a tab.
		Only: agent.Scope{IDs: []string{
			libraryv1agent.LoanServiceGetLoan.ID, legacyv1agent.Card_Index.ID, foreignv1agent.VaultGetSecret.ID,
			edition2023v1agent.NoteServiceEcho.ID, edition2024v1agent.NoteServiceEcho.ID,
		}},
		Backend: mirror{},
		Logger:  slog.New(slog.DiscardHandler),
		Policies: []agent.Policy{
			edition2024v1agent.NoteServiceEcho.Check("roles", func(_ context.Context, _ agent.Request, note *edition2024v1.Note) error {
				filled = append(filled, note.GetRoles()...)
				return nil
			}),
			foreignv1agent.VaultGetSecret.Check("owner", func(_ context.Context, _ agent.Request, secret *foreignv1.Secret) error {
				filled = append(filled, secret.GetOwner())
				return nil
			}),
		},
	})
	check(t, err)
	defer rt.Close(t.Context())
	ctx, ada := t.Context(), rt.As(agent.Actor{ID: "ada", Kind: agent.ActorUser, Tenant: "east", Roles: []string{"reader"}})

	if loan, result := libraryv1agent.LoanServiceGetLoan.Call(ctx, ada, "", &libraryv1.GetLoanRequest{Id: "L-17"}); loan.GetId() != "L-17" {
		t.Errorf("proto3: %s", result.JSON())
	}
	if match, result := legacyv1agent.Card_Index.Call(ctx, ada, "", &legacyv1.Query{Text: new("a")}); match == nil {
		t.Errorf("proto2: %s", result.JSON())
	}
	if _, result := edition2023v1agent.NoteServiceEcho.Call(ctx, ada, "", &edition2023v1.Note{Stars: new(int32(0))}); result.Error == nil ||
		result.Error.Code != agent.CodePolicyDenied {
		t.Errorf("edition 2023: %s", result.JSON())
	}
	if note, result := edition2024v1agent.NoteServiceEcho.Call(ctx, ada, "", edition2024v1.Note_builder{Text: "hi"}.Build()); note.GetText() != "hi" {
		t.Errorf("edition 2024, opaque: %s", result.JSON())
	}
	secret, result := foreignv1agent.VaultGetSecret.Call(ctx, ada, "", &foreignv1.Secret{Name: "key", Value: "hunter2"})
	if secret.GetName() != "key" || secret.GetValue() != "" {
		t.Errorf("overlay: %s", result.JSON())
	}
	if !slices.Equal(filled, []string{"reader", "ada"}) {
		t.Errorf("from gave %q", filled)
	}
}
