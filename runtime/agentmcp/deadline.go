package agentmcp

import (
	"net/http"
	"time"
)

// stallTimeout is how long a client has to send its request, and to take each write of the response.
const stallTimeout = 30 * time.Second

// withDeadlines keeps a slow client from holding a request for ever, where the
// server has no timeouts of its own. A connection that takes no deadline has none.
func withDeadlines(w http.ResponseWriter, r *http.Request) http.ResponseWriter {
	server, _ := r.Context().Value(http.ServerContextKey).(*http.Server)
	if server == nil {
		return w
	}
	control := http.NewResponseController(w)
	if server.ReadTimeout == 0 && r.ContentLength != 0 {
		_ = control.SetReadDeadline(time.Now().Add(stallTimeout)) // The server lifts it at the end of the body.
	}
	if server.WriteTimeout != 0 {
		return w
	}
	return &timedWriter{ResponseWriter: w, control: *control}
}

// timedWriter has a deadline only while it writes, since a call may be silent for long.
type timedWriter struct {
	http.ResponseWriter
	control http.ResponseController
	written int
}

// bufferedBytes is how much of a response net/http holds back, so that writing it cannot block.
const bufferedBytes = 2048

func (w *timedWriter) Write(data []byte) (int, error) {
	if w.written += len(data); w.written <= bufferedBytes {
		return w.ResponseWriter.Write(data)
	}
	w.setDeadline(time.Now().Add(stallTimeout))
	defer w.setDeadline(time.Time{})
	return w.ResponseWriter.Write(data)
}

func (w *timedWriter) FlushError() error {
	w.setDeadline(time.Now().Add(stallTimeout))
	defer w.setDeadline(time.Time{})
	return w.control.Flush()
}

func (w *timedWriter) setDeadline(t time.Time) { _ = w.control.SetWriteDeadline(t) }
