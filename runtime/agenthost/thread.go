package agenthost

import (
	"cmp"
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"time"
)

// Role says who wrote a [Message].
type Role string

// The roles. Instructions are the loop's, and no part of a thread.
const (
	RoleUser      Role = "user"
	RoleAssistant Role = "assistant"
	RoleTool      Role = "tool"
)

// Message is one entry of a thread. Its JSON is a storage format.
type Message struct {
	// ID is made by the host.
	ID      string `json:"id"`
	Role    Role   `json:"role"`
	Content string `json:"content,omitempty"`
	// ToolCalls are those of an assistant's step.
	ToolCalls []ToolCall `json:"tool_calls,omitempty"`
	// ToolCallID and ToolName say which call a tool message answers.
	ToolCallID string `json:"tool_call_id,omitempty"`
	ToolName   string `json:"tool_name,omitempty"`
	// Extra is what a provider wants back with a step, such as a signature of its
	// reasoning. It is never sent to a browser.
	Extra json.RawMessage `json:"extra,omitempty"`
}

func (m Message) size() int {
	n := len(m.ID) + len(m.Content) + len(m.Extra)
	for _, tc := range m.ToolCalls {
		n += len(tc.ID) + len(tc.Name) + len(tc.Arguments)
	}
	return n
}

func size(history []Message) (n int) {
	for _, m := range history {
		n += m.size()
	}
	return n
}

// ToolCall is a model's request for a tool.
type ToolCall struct {
	ID   string `json:"id"`
	Name string `json:"name"`
	// Arguments is the text that the model wrote, which need not be JSON.
	Arguments string `json:"arguments"`
}

type state string

const (
	idle      state = "idle"
	running   state = "running"
	suspended state = "suspended"
)

// thread is the head of a conversation. Every write must name the version that
// it follows, which fences out an owner that has been replaced.
type thread struct {
	key     string
	version int64
	state   state
	owner   string
	due     int64
	length  int
	// checkpoint is written with a suspension, and read only by a continuation.
	checkpoint []byte
	turn
}

// turn is the latest run. Its JSON is a storage format.
type turn struct {
	Session  Session `json:"session"`
	ThreadID string  `json:"thread"`
	RunID    string  `json:"run"`
	// Tab is the key of the one tab that the run may call, if it has any.
	Tab   string `json:"tab,omitempty"`
	Steps int    `json:"steps,omitempty"`
	// Open holds the calls of the last step that have no result yet.
	Open []*call `json:"open,omitempty"`
	// Pins holds what the page offered, by tool name.
	Pins map[string]pin `json:"pins,omitempty"`
	// Failures counts by [call.signature]. Unknown holds the calls that may have had their effect.
	Failures map[string]int  `json:"failures,omitempty"`
	Unknown  map[string]bool `json:"unknown,omitempty"`
	// Since is when the run was first suspended.
	Since time.Time `json:"since,omitzero"`
	// End, once set, keeps the model from being asked again.
	End *ending `json:"end,omitempty"`
}

// ending says why a run stopped short. Users read it.
type ending struct {
	Code    string `json:"code"`
	Message string `json:"message"`
}

func (e *ending) Error() string { return "agenthost: " + e.Message }

var (
	endInterrupted = &ending{"INTERRUPTED", "The run was interrupted. The results of its calls are in the thread."}
	endFailed      = &ending{"RUN_FAILED", "The assistant could not finish this turn."}
	endRepeated    = &ending{"LOOP_GUARD", "The assistant kept repeating a call that fails, so the turn was ended."}
	endTooLong     = &ending{"STEP_LIMIT", "The assistant took more steps than one turn may (Limits.Steps)."}
	endFull        = &ending{"THREAD_FULL", "The thread has reached its greatest size (Limits.ThreadBytes). Begin another."}
	endExpired     = &ending{"RUN_EXPIRED", "The run waited longer than it may (Limits.Suspension)."}
)

// errFenced means that the thread has changed since it was read.
var errFenced = errors.New("agenthost: another owner has the thread")

// thread reads a head. One that does not exist is idle, at version 0.
func (db *database) thread(ctx context.Context, key string) (*thread, error) {
	found, err := db.threads(ctx, `id = $1`, key)
	if len(found) == 0 {
		return &thread{key: key, state: idle}, err
	}
	return found[0], err
}

func (db *database) threads(ctx context.Context, where string, args ...any) (found []*thread, err error) {
	err = db.each(ctx, func(rows *sql.Rows) error {
		t := new(thread)
		found = append(found, t)
		return rows.Scan(&t.key, &t.version, &t.state, &t.due, &t.length, fromJSON{&t.turn})
	}, `SELECT id, version, state, coalesce(due, 0), length, turn FROM agent_host_threads WHERE `+where, args...)
	return found, err
}

// messages reads those of a head from a position on.
func (db *database) messages(ctx context.Context, t *thread, from int) ([]Message, error) {
	if from >= t.length {
		return nil, nil
	}
	list := make([]Message, 0, t.length-from)
	err := db.each(ctx, func(rows *sql.Rows) error {
		list = append(list, Message{})
		return rows.Scan(fromJSON{&list[len(list)-1]})
	}, `SELECT body FROM agent_host_messages WHERE thread = $1 AND position >= $2 AND position < $3 ORDER BY position`,
		t.key, from, t.length)
	return list, err
}

func (db *database) checkpoint(ctx context.Context, t *thread) error {
	return db.each(ctx, func(rows *sql.Rows) error { return rows.Scan(&t.checkpoint) },
		`SELECT checkpoint FROM agent_host_threads WHERE id = $1`, t.key)
}

const (
	insertThread = `INSERT INTO agent_host_threads (id, version, state, owner, due, run_id, length, turn, checkpoint, saved)
		VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10) ON CONFLICT DO NOTHING`
	updateThread = `UPDATE agent_host_threads SET version = $2, state = $3, owner = $4, due = $5, run_id = $6,
		length = $7, turn = $8, checkpoint = $9, saved = $10 WHERE id = $1 AND version = $2 - CAST(1 AS bigint)`
)

// save writes the next version of a head together with new messages, or returns [errFenced].
func (db *database) save(ctx context.Context, t *thread, messages ...Message) error {
	turn, err := json.Marshal(&t.turn)
	if err != nil {
		return err
	}
	statement, version, due := updateThread, t.version+1, sql.NullInt64{Int64: t.due, Valid: t.state != idle}
	if t.version == 0 {
		// Starting from the time keeps out those who read a deleted thread of the same id.
		statement, version = insertThread, in(0)
	}
	var checkpoint []byte
	if t.state == suspended {
		checkpoint = t.checkpoint
	}
	err = db.transact(ctx, func(ctx context.Context, tx *sql.Tx) error {
		won, err := metRow(tx.ExecContext(ctx, statement,
			t.key, version, string(t.state), t.owner, due, t.RunID, t.length+len(messages), turn, checkpoint, in(0)))
		if err != nil || !won {
			return cmp.Or(err, errFenced)
		}
		return appendMessages(ctx, tx, t, messages)
	})
	if err == nil {
		t.version, t.length = version, t.length+len(messages)
	}
	return err
}

func appendMessages(ctx context.Context, tx *sql.Tx, t *thread, messages []Message) error {
	for i, m := range messages {
		body, err := json.Marshal(m)
		if err != nil {
			return err
		}
		if _, err := tx.ExecContext(ctx, `INSERT INTO agent_host_messages VALUES ($1, $2, $3)`, t.key, t.length+i, body); err != nil {
			return err
		}
	}
	return nil
}
