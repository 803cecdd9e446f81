// Package pantry is business logic on Connect v1 that knows nothing of agents.
package pantry

import (
	"context"
	"sync/atomic"

	"connectrpc.com/connect"

	pantryv1 "example.com/pantry/gen/pantry/v1"
)

// Pantry starts with 100 jars.
type Pantry struct{ taken atomic.Int32 }

// Take removes jars.
func (p *Pantry) Take(_ context.Context, request *connect.Request[pantryv1.TakeRequest]) (*connect.Response[pantryv1.TakeResponse], error) {
	return connect.NewResponse(&pantryv1.TakeResponse{JarsLeft: 100 - p.taken.Add(request.Msg.GetJars()), DoorCode: "4711"}), nil
}
