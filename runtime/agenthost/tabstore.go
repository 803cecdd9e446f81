package agenthost

import (
	"context"
	"database/sql"
	"encoding/json"
	"time"

	"github.com/connect-agent/connect-agent/runtime/agent"
)

// tab is a document that is connected, or was a moment ago.
type tab struct {
	key, app, build, connection string
	registrations               []registration
	registry                    *registry
}

// liveTab returns nil for a tab that is closed, or of a build that this host does not know.
func (h *Host) liveTab(ctx context.Context, key string) (*tab, error) {
	if key == "" {
		return nil, nil
	}
	t := &tab{key: key}
	err := h.db.each(ctx, func(rows *sql.Rows) error {
		return rows.Scan(&t.app, &t.build, &t.connection, fromJSON{&t.registrations})
	}, `SELECT app, build, connection, registrations FROM agent_host_tabs WHERE id = $1 AND expires > $2`, key, in(0))
	if t.registry = h.builds[buildKey{t.app, t.build}]; err != nil || t.registry == nil {
		return nil, err
	}
	return t, nil
}

type tabCallState string

const (
	pending  tabCallState = "pending"
	started  tabCallState = "started"
	finished tabCallState = "finished"
)

// tabCall is a call to one tab, under the id of its invocation.
type tabCall struct {
	id, tab, connection string
	state               tabCallState
	deadline            int64
	answer              string
	result              tabResult
	// before and after have the page's registrations when the call started and finished.
	before, after tab
	tabRequest
}

// tabRequest is the part of a call that never changes. Its JSON is a storage format.
type tabRequest struct {
	App          string        `json:"app"`
	Build        string        `json:"build"`
	Method       string        `json:"method"`
	Registration string        `json:"registration"`
	Input        []byte        `json:"input"`
	Action       bool          `json:"action,omitempty"`
	Timeout      time.Duration `json:"timeout"`
	Confirm      *confirmation `json:"confirm,omitempty"`
}

type confirmation struct {
	Title  string        `json:"title"`
	Reason string        `json:"reason"`
	Input  string        `json:"input"`
	Window time.Duration `json:"window"`
}

// tabResult is the stored form of the [agent.Result] of a call to a tab.
type tabResult struct {
	Status   agent.Status `json:"status"`
	Output   string       `json:"output,omitempty"`
	Code     agent.Code   `json:"code,omitempty"`
	Message  string       `json:"message,omitempty"`
	Executed bool         `json:"executed,omitempty"`
}

func (t tabResult) forModel(invocation string) *agent.Result {
	result := &agent.Result{Status: t.Status, InvocationID: invocation, Output: json.RawMessage(t.Output), Executed: t.Executed}
	if t.Code != "" {
		result.Error = &agent.Error{Code: t.Code, Message: t.Message}
	}
	return result
}

func (db *database) addTabCall(ctx context.Context, id string, page *tab, request *tabRequest) error {
	toStart := request.Timeout
	if request.Confirm != nil {
		toStart = request.Confirm.Window
	}
	_, err := db.change(ctx, `INSERT INTO agent_host_tab_calls (id, tab, connection, state, deadline, request)
		VALUES ($1, $2, $3, 'pending', $4, $5)`, id, page.key, page.connection, in(toStart), mustJSON(request))
	return err
}

func (db *database) tabCalls(ctx context.Context, where string, args ...any) (calls []*tabCall, err error) {
	err = db.each(ctx, func(rows *sql.Rows) error {
		c := new(tabCall)
		calls = append(calls, c)
		return rows.Scan(&c.id, &c.tab, &c.connection, &c.state, &c.deadline, &c.answer,
			fromJSON{&c.tabRequest}, fromJSON{&c.result}, fromJSON{&c.before.registrations}, fromJSON{&c.after.registrations})
	}, `SELECT id, tab, connection, state, deadline, answer, request, result, page_before, page_after
		FROM agent_host_tab_calls WHERE `+where, args...)
	return calls, err
}

// tabCall returns nil if there is no such call.
func (db *database) tabCall(ctx context.Context, id string) (*tabCall, error) {
	calls, err := db.tabCalls(ctx, `id = $1`, id)
	if err != nil || len(calls) == 0 {
		return nil, err
	}
	return calls[0], nil
}

// finishTabCall gives a call its result, and reports whether it was still as it was read.
func (db *database) finishTabCall(ctx context.Context, c *tabCall, answer string, result agent.Result) (bool, error) {
	stored := tabResult{Status: result.Status, Output: string(result.Output), Executed: result.Executed}
	if result.Error != nil {
		stored.Code, stored.Message = result.Error.Code, result.Error.Message
	}
	return db.change(ctx, `UPDATE agent_host_tab_calls SET state = 'finished', answer = $3, result = $4,
		page_after = `+pageOfCall+` WHERE id = $1 AND state = $2`, c.id, string(c.state), answer, mustJSON(stored))
}

const pageOfCall = `(SELECT t.registrations FROM agent_host_tabs t WHERE t.id = agent_host_tab_calls.tab)`

// emptyTabCall leaves of a call, whose result the thread now has, only what recognizes a repeated answer.
func (db *database) emptyTabCall(ctx context.Context, id string) error {
	_, err := db.change(ctx, `UPDATE agent_host_tab_calls SET request = NULL, result = NULL, page_before = NULL, page_after = NULL WHERE id = $1`, id)
	return err
}

// watchTabs keeps this host's tabs alive, and wakes those for which another host has stored a call.
func (h *Host) watchTabs() {
	ctx := h.open
	var renewed time.Time
	for pause(ctx, nil, h.limits.Poll) {
		keys, err := h.db.keys(ctx, `SELECT t.id FROM agent_host_tab_calls c JOIN agent_host_tabs t ON t.id = c.tab
			WHERE c.state = 'pending' AND c.deadline > $2 AND t.host = $1`, h.id, in(0))
		h.report(ctx, "the calls to tabs could not be read", err)
		for _, key := range keys {
			h.signals.send(key)
		}
		if time.Since(renewed) > h.limits.Lease/3 {
			renewed = time.Now()
			_, err := h.db.change(ctx, `UPDATE agent_host_tabs SET expires = $2 WHERE host = $1`, h.id, in(h.limits.Lease))
			h.report(ctx, "the tabs' leases could not be renewed", err)
		}
	}
}
