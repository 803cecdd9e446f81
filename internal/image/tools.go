package image

import (
	"fmt"
	"runtime"

	"golang.org/x/sync/errgroup"

	"github.com/connect-agent/connect-agent/internal/catalog"
	"github.com/connect-agent/connect-agent/internal/schema"
	"github.com/connect-agent/connect-agent/internal/shape"
)

// Tools returns the capabilities as tools, with the schemas that a runtime gives them.
func Tools(capabilities []*catalog.Capability, dialect shape.Dialect) ([]schema.Tool, error) {
	tools := make([]schema.Tool, len(capabilities))
	var group errgroup.Group
	group.SetLimit(runtime.GOMAXPROCS(0))
	for i, c := range capabilities {
		group.Go(func() error {
			input, err := schema.Input(c.Input, dialect, schema.DefaultBudget)
			if err != nil {
				return fmt.Errorf("%s: %w", c.Options.GetId(), err)
			}
			tools[i] = schema.Tool{Name: c.Options.GetToolName(), Description: c.Options.GetDescription(), Input: input.JSON}
			return nil
		})
	}
	return tools, group.Wait()
}
