// Package scripted stands in for the providers' APIs on a local port, for tests
// and examples. The model is a function. Like a provider, the server refuses tools
// that pass its limits, and results that do not answer its calls.
package scripted

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
)

// Model writes the reply to a request.
type Model func(Request) Reply

// Request is what the model is given.
type Request struct {
	Tools []Tool
	// Results answer the calls of the last reply.
	Results []Result
}

// Tool is a function that the model is offered.
type Tool struct {
	Name   string
	Schema json.RawMessage
	Strict *bool
}

// Result is the answer to a call.
type Result struct {
	ID, Text string
	IsError  bool
}

// Reply is text, or calls.
type Reply struct {
	Text  string
	Calls []Call
	// CutOff ends the reply at the token limit.
	CutOff bool
}

// Call is a call of a tool. Its arguments are sent byte for byte.
type Call struct{ ID, Name, Arguments string }

type object = map[string]any

// A format is one API on the wire.
type format struct {
	read  func(*json.Decoder) (Request, error)
	check func([]Tool) error
	write func(Reply) object
}

// Serve starts a server for one conversation. Every reply has the same id, as
// some servers that imitate a provider have it.
func Serve(model Model) *httptest.Server {
	c, mux := &conversation{model: model}, http.NewServeMux()
	mux.Handle("POST /responses", c.handler(format{readResponses, checkOpenAI, writeResponses}))
	mux.Handle("POST /chat/completions", c.handler(format{readChat, checkOpenAI, writeChat}))
	mux.Handle("POST /v1/messages", c.handler(format{readAnthropic, checkAnthropic, writeAnthropic}))
	mux.Handle("POST /v1/models/", c.handler(format{readGemini, checkGemini, writeGemini}))
	return httptest.NewServer(mux)
}

type conversation struct {
	model Model
	mu    sync.Mutex
	open  []Call
}

func (c *conversation) handler(f format) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		body, err := c.answer(f, json.NewDecoder(r.Body))
		if err != nil {
			w.WriteHeader(http.StatusBadRequest)
			body = object{"error": object{"message": err.Error()}}
		}
		_ = json.NewEncoder(w).Encode(body) // The client reports a broken reply.
	}
}

func (c *conversation) answer(f format, body *json.Decoder) (object, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	request, err := f.read(body)
	if err != nil {
		return nil, err
	}
	if err := f.check(request.Tools); err != nil {
		return nil, err
	}
	if !slices.EqualFunc(c.open, request.Results, func(call Call, result Result) bool { return call.ID == result.ID }) {
		return nil, fmt.Errorf("the results %v do not answer the calls %v", request.Results, c.open)
	}
	reply := c.model(request)
	c.open = reply.Calls
	return f.write(reply), nil
}
