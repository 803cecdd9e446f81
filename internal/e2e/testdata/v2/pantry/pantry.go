// Package pantry is business logic that knows nothing of agents.
package pantry

import (
	"context"
	"sync/atomic"

	pantryv1 "example.com/pantry/gen/pantry/v1"
)

// Pantry starts with 100 jars.
type Pantry struct{ taken atomic.Int32 }

// Take removes jars.
func (p *Pantry) Take(_ context.Context, request *pantryv1.TakeRequest) (*pantryv1.TakeResponse, error) {
	return &pantryv1.TakeResponse{JarsLeft: 100 - p.taken.Add(request.GetJars()), DoorCode: "4711"}, nil
}
