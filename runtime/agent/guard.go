package agent

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"runtime/debug"
	"sync/atomic"
)

var (
	errAbandoned = errors.New("it did not return in time")
	errStuck     = errors.New("too many earlier calls have not returned (Limits.StuckCalls)")
)

// guard runs the application's code so that neither a panic nor an ignored
// deadline can keep a call from its result.
type guard struct {
	limit     int64
	abandoned atomic.Int64
}

// run returns work's error, or errAbandoned as soon as ctx ends. Abandoned work
// goes on, and its error goes to late, if that is not nil. With errStuck, work
// was not started.
func (g *guard) run(ctx context.Context, work func() error, late func(error)) error {
	if g.abandoned.Load() >= g.limit {
		return errStuck
	}
	done, gone := make(chan error), make(chan struct{})
	go func() {
		var err error
		returned := false
		defer func() {
			if !returned {
				err = recovered(recover())
			}
			select {
			case done <- err:
			case <-gone:
				if late != nil {
					late(err)
				}
				g.abandoned.Add(-1)
			}
		}()
		growStack()
		err = work()
		returned = true
	}()
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		g.abandoned.Add(1)
		close(gone)
		return errAbandoned
	}
}

// growStack takes in one step, while there is nothing to copy, the stack that a
// call would reach by several doublings. Those cost more than a small call does.
//
//go:noinline
func growStack() {
	var frame [6 << 10]byte
	runtime.KeepAlive(&frame)
}

// protect turns a panic of work into its error.
func protect(work func() error) (err error) {
	defer func() {
		if value := recover(); value != nil {
			err = recovered(value)
		}
	}()
	return work()
}

type panicError struct {
	value any
	stack []byte
}

func recovered(value any) error { return &panicError{value, debug.Stack()} }

func (p *panicError) Error() string { return fmt.Sprintf("panic: %v\n%s", p.value, p.stack) }
