package schema_test

import (
	"testing"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/anypb"
	"google.golang.org/protobuf/types/known/emptypb"
	"google.golang.org/protobuf/types/known/structpb"
	"google.golang.org/protobuf/types/known/timestamppb"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/connect-agent/connect-agent/internal/schema"
	"github.com/connect-agent/connect-agent/internal/schema/schematest"
	"github.com/connect-agent/connect-agent/internal/shape"
	"github.com/connect-agent/connect-agent/internal/testpb/guarded"
	"github.com/connect-agent/connect-agent/internal/testpb/hazards"
	"github.com/connect-agent/connect-agent/internal/testpb/kinds"
	"github.com/connect-agent/connect-agent/internal/validate"
)

func checkProperties(t *testing.T, m *shape.Message, budget, n int) {
	v, err := validate.New([]*shape.Message{m})
	check(t, err)
	if schematest.Inputs(t, v, m, budget, n) == 0 {
		t.Errorf("none of %d messages was valid", n)
	}
	schematest.Outputs(t, m, budget, n)
}

func TestMessagesSatisfyTheirSchemasAndDecodeToThemselves(t *testing.T) {
	t.Parallel()
	for _, message := range []proto.Message{
		&hazards.Deploy{}, &kinds.Proto2{}, &kinds.Proto3{}, &kinds.Opaque{}, &kinds.Batch{},
		&guarded.Request{}, &guarded.UpdateBook{}, &guarded.UpdateNote{}, &guarded.Required{},
		&emptypb.Empty{}, &anypb.Any{}, &structpb.Struct{}, &structpb.Value{}, &timestamppb.Timestamp{}, &wrapperspb.Int64Value{},
	} {
		t.Run(string(proto.MessageName(message)), func(t *testing.T) {
			checkProperties(t, shapeOf(message), schema.DefaultBudget, 150)
			checkProperties(t, shapeOf(message), 1500, 100)
		})
	}
}

func TestCollapsedMessagesDecodeToThemselves(t *testing.T) {
	t.Parallel()
	for name, source := range monsters {
		t.Run(name, func(t *testing.T) { checkProperties(t, compile(t, source), schema.DefaultBudget, 4) })
	}
}
