package inbound

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"os"
	"sync"
	"time"
)

// StallTimeout is how long a client has to send its request, and to take each write of the response.
const StallTimeout = 30 * time.Second

// bufferedBytes is how much of a response net/http holds back, so that writing it cannot block.
const bufferedBytes = 2048

// Exchange is the writer of one request's response. It keeps a slow client from
// holding the request for ever, where the server has no timeouts of its own, and
// counts the memory that the request holds.
type Exchange struct {
	http.ResponseWriter
	r *http.Request
	// control fails for a writer without a connection, which cannot stall.
	control     http.ResponseController
	timesWrites bool
	written     int

	intake *Intake
	sender Sender
	held   int
}

// Begin starts an exchange. Call [Exchange.End] as the handler returns.
func Begin(w http.ResponseWriter, r *http.Request) *Exchange {
	e := &Exchange{ResponseWriter: w, r: r, control: *http.NewResponseController(w)}
	if server, ok := r.Context().Value(http.ServerContextKey).(*http.Server); ok {
		e.timesWrites = server.WriteTimeout == 0
		if server.ReadTimeout == 0 {
			e.ReceiveBy(time.Now().Add(StallTimeout))
		}
	}
	return e
}

// ReceiveBy sets another time by which the body must have arrived.
func (e *Exchange) ReceiveBy(end time.Time) {
	if e.r.ContentLength != 0 {
		_ = e.control.SetReadDeadline(end) // The server lifts it at the end of the body.
	}
}

// End frees what the request held. It leaves a deadline for what the server has still to send.
func (e *Exchange) End() {
	e.Release()
	e.writeBy(time.Now().Add(StallTimeout))
}

// Release frees what the request held, for a handler that is done with the body and goes on.
func (e *Exchange) Release() {
	if e.held > 0 {
		e.intake.add(e.sender, -e.held)
		e.held = 0
	}
}

// Refusal says why a body was not taken.
type Refusal struct {
	Status  int
	Message string
}

// Receive reads the whole body, once the intake has room for it.
func (e *Exchange) Receive(intake *Intake, sender Sender, into *bytes.Buffer) *Refusal {
	e.intake, e.sender = intake, sender
	limit := int64(intake.maxBytes)
	err := e.receive(into, limit)
	switch {
	case max(e.r.ContentLength, int64(into.Len())) > limit:
		if e.r.ProtoMajor == 1 {
			e.Header().Set("Connection", "close")
		}
		return &Refusal{http.StatusRequestEntityTooLarge, "The request is larger than the limit of " + intake.maxName + "."}
	case errors.Is(err, errNoRoom):
		// A client that is still sending would see a broken connection, and not know that nothing was done.
		_, _ = io.CopyN(io.Discard, e.r.Body, limit)
		return &Refusal{http.StatusServiceUnavailable, "Too much data is under way (Limits.InFlightBytes). Nothing was done; try again shortly."}
	case errors.Is(err, os.ErrDeadlineExceeded):
		return &Refusal{http.StatusRequestTimeout, "The request did not arrive in time."}
	case err != nil:
		return &Refusal{http.StatusBadRequest, "The request could not be read."}
	}
	return nil
}

func (e *Exchange) receive(into *bytes.Buffer, limit int64) error {
	if e.r.ContentLength > limit {
		return nil
	}
	// In HTTP/2 an unread body uses up the window of the requests that it would wait for.
	mayWait := e.r.ProtoMajor == 1
	for size := max(e.r.ContentLength, smallBytes); ; {
		if err := e.hold(int(size), mayWait); err != nil {
			return err
		}
		into.Grow(int(e.r.ContentLength) + bytes.MinRead)
		if _, err := into.ReadFrom(io.LimitReader(e.r.Body, size+1-int64(into.Len()))); err != nil {
			return err
		}
		switch {
		case int64(into.Len()) <= size || size >= limit:
			return e.settle(into.Len())
		case mayWait: // Its length was not declared. To wait twice, holding a part, could deadlock.
			size = limit
		default:
			size = min(2*size, limit)
		}
	}
}

// hold raises the request's part of the intake to size, or to all that one sender may have.
func (e *Exchange) hold(size int, wait bool) error {
	more := min(size, e.intake.share) - e.held
	if size <= smallBytes || more <= 0 {
		return nil
	}
	err := e.intake.reserve(e.r.Context(), e.sender, more, wait)
	if err == nil {
		e.held += more
	}
	return err
}

// settle gives back what a body did not need. A small one waits for its sender to take earlier replies.
func (e *Exchange) settle(size int) error {
	if e.held == 0 {
		return e.intake.reserve(e.r.Context(), e.sender, 0, true)
	}
	if spare := e.held - size; spare > 0 {
		e.held = size
		e.intake.add(e.sender, -spare)
	}
	return nil
}

// Write has a deadline only while it runs, since a call may be silent for long.
func (e *Exchange) Write(data []byte) (int, error) {
	if e.written += len(data); e.written <= bufferedBytes {
		return e.ResponseWriter.Write(data)
	}
	if e.intake != nil && len(data) > smallBytes {
		e.intake.add(e.sender, len(data))
		defer e.intake.add(e.sender, -len(data))
	}
	e.writeBy(time.Now().Add(StallTimeout))
	defer e.writeBy(time.Time{})
	return e.ResponseWriter.Write(data)
}

// FlushError is for [http.ResponseController].
func (e *Exchange) FlushError() error {
	e.writeBy(time.Now().Add(StallTimeout))
	defer e.writeBy(time.Time{})
	return e.control.Flush()
}

// Flush implements [http.Flusher].
func (e *Exchange) Flush() { _ = e.FlushError() }

func (e *Exchange) writeBy(end time.Time) {
	if e.timesWrites {
		_ = e.control.SetWriteDeadline(end)
	}
}

var buffers = sync.Pool{New: func() any { return new(bytes.Buffer) }}

// NewBuffer returns an empty buffer, which may have been given to [Recycle].
func NewBuffer() *bytes.Buffer { return buffers.Get().(*bytes.Buffer) }

// Recycle takes a buffer whose bytes nothing refers to any more.
func Recycle(buffer *bytes.Buffer) {
	if buffer.Cap() <= 2<<20 {
		buffer.Reset()
		buffers.Put(buffer)
	}
}
