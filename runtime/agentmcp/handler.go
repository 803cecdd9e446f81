package agentmcp

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"sync"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/connect-agent/connect-agent/internal/inbound"
	"github.com/connect-agent/connect-agent/runtime/agent"
)

// NewHandler returns the MCP endpoint, for any path. If [Config.MetadataPath] is
// not empty, mount the same handler there too.
func NewHandler(rt *agent.Runtime, config Config) (http.Handler, error) {
	s, err := newServer(rt, config)
	origins, originsErr := newOrigins(config)
	door, doorErr := newDoor(config)
	if err := errors.Join(err, originsErr, doorErr); err != nil {
		return nil, fmt.Errorf("agentmcp.NewHandler: %w", err)
	}
	sdk := s.newSDK()
	newSDKHandler := func(json bool) http.Handler {
		return mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return sdk }, &mcp.StreamableHTTPOptions{
			Stateless: true, JSONResponse: json, PropagateRequestCancellation: true,
			DisableLocalhostProtection: true, MaxRequestBodyBytes: -1, // Both are checked before, for both routes.
		})
	}
	return &handler{
		server: s, origins: origins, door: door, modernMembers: modernMembers(s.info),
		sdkJSON: newSDKHandler(true), sdkEvents: newSDKHandler(false),
	}, nil
}

// handler guards every request. It frames a plain tools/call or tools/list itself,
// because the SDK's framing costs more than the whole governed call, and leaves
// all else, every protocol error included, to the SDK.
type handler struct {
	*server
	origins            *origins
	door               *door
	modernMembers      []byte
	sdkJSON, sdkEvents http.Handler
}

func (h *handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w = withDeadlines(w, r)
	if h.door.serveMetadata(w, r) || !h.origins.admit(w, r) {
		return
	}
	actor, ok := h.door.admit(w, r)
	if !ok {
		return
	}
	body := buffers.Get().(*bytes.Buffer)
	if !h.readBody(w, r, body) {
		return
	}
	ctx := inbound.Trace(r)
	c := client{actor: actor, origin: cmp.Or(h.origins.own, inbound.Origin(r))}
	if request, plain := parsePlain(r, body.Bytes()); plain {
		h.servePlain(ctx, w, c, request)
		recycle(body)
		return
	}
	h.serveSDK(w, r.WithContext(withConnection(ctx, c)), body)
}

// maxBatch bounds the work that one request of revision 2025-03-26 can start.
const maxBatch = 32

func (h *handler) serveSDK(w http.ResponseWriter, r *http.Request, body *bytes.Buffer) {
	if batchExceeds(body.Bytes(), maxBatch) {
		http.Error(w, fmt.Sprintf("A batch is limited to %d messages.", maxBatch), http.StatusRequestEntityTooLarge)
		return
	}
	sdk := h.sdkJSON
	if bytes.Contains(body.Bytes(), []byte(`"progressToken"`)) {
		sdk = h.sdkEvents
	}
	r.Body = io.NopCloser(body)
	sdk.ServeHTTP(w, r)
}

func (h *handler) readBody(w http.ResponseWriter, r *http.Request, into *bytes.Buffer) bool {
	limit := int64(requestLimit(h.rt))
	var err error
	if r.ContentLength <= limit {
		_, err = into.ReadFrom(io.LimitReader(r.Body, limit+1))
	}
	switch {
	case max(r.ContentLength, int64(into.Len())) > limit:
		w.Header().Set("Connection", "close")
		http.Error(w, fmt.Sprintf("The request is larger than the limit of %d bytes (Limits.RequestBytes).", h.rt.Limits().RequestBytes),
			http.StatusRequestEntityTooLarge)
	case errors.Is(err, os.ErrDeadlineExceeded):
		http.Error(w, "The request did not arrive in time.", http.StatusRequestTimeout)
	case err != nil:
		http.Error(w, "The request could not be read.", http.StatusBadRequest)
	default:
		return true
	}
	return false
}

var buffers = sync.Pool{New: func() any { return new(bytes.Buffer) }}

func recycle(buffer *bytes.Buffer) {
	if buffer.Cap() <= 2<<20 {
		buffer.Reset()
		buffers.Put(buffer)
	}
}
