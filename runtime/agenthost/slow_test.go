package agenthost_test

import (
	"context"
	"net"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"
)

// hurried is the writer of a connection on which every read deadline comes at once.
type hurried struct {
	*httptest.ResponseRecorder
	conn net.Conn
}

func (h hurried) SetReadDeadline(time.Time) error { return h.conn.SetReadDeadline(time.Now()) }

func TestAClientThatNeverSendsItsTurnIsDropped(t *testing.T) {
	w := onSQLite(t)
	w.bank()
	silent, body := net.Pipe()
	defer silent.Close()
	r := httptest.NewRequestWithContext(context.WithValue(t.Context(), http.ServerContextKey, new(http.Server)), http.MethodPost, "/chat", body)
	r.Header = http.Header{"Authorization": {"Bearer alice"}, "Content-Type": {"application/json"}}
	reply := hurried{httptest.NewRecorder(), body}
	w.host().ServeHTTP(reply, r)
	if reply.Code != http.StatusRequestTimeout {
		t.Errorf("got %d: %s", reply.Code, reply.Body)
	}
}
