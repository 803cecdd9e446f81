//go:build unix

package crashtest

import (
	"database/sql"
	"encoding/json"
	"io"
	"net/http"
	"sync"
	"testing"
	"time"
)

// effect is one posting that really happened.
type effect struct {
	Operation, Capability, InvocationID, Key, Receipt string
	Amount                                            int32
	Time                                              time.Time
}

func (e effect) json() string {
	data, _ := json.Marshal(e)
	return string(data)
}

// ledger stands for a system downstream, which outlives every crash. It knows a
// repeated effect key only for the idempotent capability.
type ledger struct {
	mu      sync.Mutex
	effects map[string][]effect // by operation
}

func (l *ledger) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var e effect
	if json.NewDecoder(r.Body).Decode(&e) != nil {
		panic(http.ErrAbortHandler) // The sender was killed.
	}
	_, _ = io.WriteString(w, l.post(e))
}

func (l *ledger) post(e effect) (receipt string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, earlier := range l.effects[e.Operation] {
		if e.Capability == idempotent && earlier.Key == e.Key {
			return earlier.Receipt
		}
	}
	l.effects[e.Operation] = append(l.effects[e.Operation], e)
	return e.Receipt
}

// collect adds the effects that atomic handlers committed.
func (l *ledger) collect(t *testing.T, db *sql.DB) {
	rows, err := db.QueryContext(t.Context(), "SELECT effect FROM effects")
	must(t, err)
	defer rows.Close()
	for rows.Next() {
		var data []byte
		var e effect
		must(t, rows.Scan(&data))
		must(t, json.Unmarshal(data, &e))
		l.post(e)
	}
	must(t, rows.Err())
}
