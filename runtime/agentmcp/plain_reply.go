package agentmcp

import (
	"bytes"
	"context"
	"encoding/json"
	"encoding/json/jsontext"
	"fmt"
	"net/http"
	"strconv"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/connect-agent/connect-agent/internal/inbound"
)

// reply writes the response to a plain request: as JSON, unless progress turns it
// into a stream of events. Errors of the connection end the call through its context.
type reply struct {
	*bytes.Buffer
	w         http.ResponseWriter
	request   *plainRequest
	streaming bool
}

func (h *handler) servePlain(ctx context.Context, w http.ResponseWriter, c client, request *plainRequest) {
	r := &reply{Buffer: inbound.NewBuffer(), w: w, request: request}
	defer inbound.Recycle(r.Buffer)
	if request.progressToken != nil {
		request.progress = r.progress
	}
	if err := h.answerPlain(ctx, c, r); err != nil && request.modern && err.Code == jsonrpc.CodeInvalidParams {
		r.send(http.StatusBadRequest)
	} else {
		r.send(http.StatusOK)
	}
}

// answerPlain fills the reply's buffer, and returns the error if that is what it holds.
func (s *server) answerPlain(ctx context.Context, c client, r *reply) *jsonrpc.Error {
	request := r.request
	r.begin()
	var tools []*tool
	var a answer
	var err *jsonrpc.Error
	if request.method == methodList {
		tools, err = s.list(ctx, c)
	} else {
		a, err = s.call(ctx, c, &request.toolCall)
	}
	if err != nil {
		r.fail(err)
		return err
	}
	r.WriteString(`,"result":{`)
	r.meta(s.meta, a)
	if request.modern {
		r.resultType(a)
	}
	if request.method == methodList {
		r.tools(tools)
	} else {
		r.answer(a)
	}
	r.WriteString("}}")
	return nil
}

// serverMeta returns the member of _meta that each result has in the modern revision.
func serverMeta(info *mcp.Implementation) string {
	data, _ := json.Marshal(info) // Strings always encode.
	return fmt.Sprintf("%q:%s", mcp.MetaKeyServerInfo, data)
}

func (r *reply) meta(modern string, a answer) {
	const earlier = `"` + metaEarlier + `":true`
	var members string
	switch {
	case r.request.modern && a.earlier:
		members = modern + "," + earlier
	case r.request.modern:
		members = modern
	case a.earlier:
		members = earlier
	default:
		return
	}
	r.WriteString(`"_meta":{`)
	r.WriteString(members)
	r.WriteString("},")
}

func (r *reply) resultType(a answer) {
	if a.elicit != nil {
		r.WriteString(`"resultType":"input_required",`)
	} else {
		r.WriteString(`"resultType":"complete",`)
	}
}

func (r *reply) tools(tools []*tool) {
	r.WriteString(`"ttlMs":0,"cacheScope":"private","tools":[`)
	for i, t := range tools {
		if i > 0 {
			r.WriteByte(',')
		}
		r.Write(t.json)
	}
	r.WriteByte(']')
}

func (r *reply) answer(a answer) {
	if a.elicit != nil {
		r.WriteString(`"content":[],"inputRequests":`)
		r.encode(mcp.InputRequestMap{elicitationKey: a.elicit})
		r.WriteString(`,"requestState":`)
		r.encode(a.state)
		return
	}
	r.Grow(len(a.structured)*5/2 + 256)
	r.WriteString(`"content":[{"type":"text","text":`)
	text, _ := jsontext.AppendQuote(r.AvailableBuffer(), a.structured) // JSON is valid UTF-8.
	r.Write(text)
	if a.advice != "" {
		r.WriteString(`},{"type":"text","text":`)
		r.encode(a.advice)
	}
	r.WriteString(`}],"structuredContent":`)
	r.Write(a.structured)
	if a.isError {
		r.WriteString(`,"isError":true`)
	}
}

func (r *reply) begin() {
	r.WriteString(`{"jsonrpc":"2.0","id":`)
	r.Write(r.request.id)
}

func (r *reply) fail(err *jsonrpc.Error) {
	r.WriteString(`,"error":`)
	r.encode(err)
	r.WriteByte('}')
}

// encode is for values that are made of strings and integers, which always encode.
func (r *reply) encode(value any) {
	data, _ := json.Marshal(value)
	r.Write(data)
}

func (r *reply) progress(messages int) {
	if !r.streaming {
		r.streaming = true
		header := r.w.Header()
		header.Set("Content-Type", "text/event-stream")
		header.Set("Cache-Control", "no-cache, no-transform")
		header.Set("X-Accel-Buffering", "no")
	}
	r.event(fmt.Appendf(nil, `{"jsonrpc":"2.0","method":"notifications/progress","params":{"progressToken":%s,"progress":%d}}`,
		r.request.progressToken, messages))
}

func (r *reply) event(message []byte) {
	fmt.Fprintf(r.w, "event: message\ndata: %s\n\n", message)
	_ = http.NewResponseController(r.w).Flush()
}

func (r *reply) send(status int) {
	if r.streaming {
		r.event(r.Bytes())
		return
	}
	header := r.w.Header()
	header["Content-Type"] = []string{"application/json"}
	header["Content-Length"] = []string{strconv.Itoa(r.Len())}
	r.w.WriteHeader(status)
	_, _ = r.w.Write(r.Bytes())
}
