package inbound

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/connect-agent/connect-agent/runtime/agent"
)

const (
	// smallBytes is the size up to which a message costs no more than its connection, and is not counted.
	smallBytes = 32 << 10
	// roomWait is how long a request waits for room.
	roomWait = 10 * time.Second
)

var errNoRoom = errors.New("the intake has no room")

// Sender is whose share of an [Intake] a request takes.
type Sender struct{ Tenant, ID string }

// Intake bounds the requests of one endpoint: each by its size, and together by
// [agent.Limits.InFlightBytes]. A reply cannot be refused, so one that its client
// is slow to take holds back later requests instead.
type Intake struct {
	maxBytes int
	maxName  string
	// share is half of the room, so that no one sender can shut the others out.
	share int

	mu      sync.Mutex
	total   int
	held    map[Sender]int
	waiting []*claim
}

type claim struct {
	sender  Sender
	bytes   int
	granted chan struct{}
}

// NewIntake returns an intake for bodies of up to maxBytes. A refusal calls that limit maxName.
func NewIntake(limits agent.Limits, maxBytes int, maxName string) *Intake {
	return &Intake{maxBytes: maxBytes, maxName: maxName, share: max(limits.InFlightBytes/2, 1), held: map[Sender]int{}}
}

// reserve takes bytes for the sender, or returns errNoRoom.
func (in *Intake) reserve(ctx context.Context, sender Sender, bytes int, wait bool) error {
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.take(sender, bytes) {
		return nil
	}
	if !wait {
		return errNoRoom
	}
	c := &claim{sender, bytes, make(chan struct{})}
	in.waiting = append(in.waiting, c)
	in.mu.Unlock()
	select {
	case <-c.granted:
	case <-ctx.Done():
	case <-time.After(roomWait):
	}
	in.mu.Lock()
	if i := slices.Index(in.waiting, c); i >= 0 {
		in.waiting = slices.Delete(in.waiting, i, i+1)
		return errNoRoom
	}
	return nil
}

// take needs the lock. A small request, of no bytes, is held back only by its own sender's replies.
func (in *Intake) take(sender Sender, bytes int) bool {
	if in.held[sender]+bytes > in.share || bytes > 0 && in.total+bytes > 2*in.share {
		return false
	}
	in.count(sender, bytes)
	return true
}

func (in *Intake) count(sender Sender, bytes int) {
	if bytes == 0 {
		return
	}
	in.total += bytes
	if in.held[sender] += bytes; in.held[sender] == 0 {
		delete(in.held, sender)
	}
}

// add counts bytes whether or not there is room. A negative number frees them, for those that wait.
func (in *Intake) add(sender Sender, bytes int) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.count(sender, bytes)
	in.waiting = slices.DeleteFunc(in.waiting, func(c *claim) bool {
		fits := in.take(c.sender, c.bytes)
		if fits {
			close(c.granted)
		}
		return fits
	})
}
