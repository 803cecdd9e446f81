package agentmcp

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/http"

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
		server: s, origins: origins, door: door,
		intake:  inbound.NewIntake(rt.Limits(), requestLimit(rt), fmt.Sprintf("%d bytes (Limits.RequestBytes)", rt.Limits().RequestBytes)),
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
	intake             *inbound.Intake
	sdkJSON, sdkEvents http.Handler
}

func (h *handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	exchange := inbound.Begin(w, r)
	defer exchange.End()
	w = exchange
	if h.door.serveMetadata(w, r) || !h.origins.admit(w, r) {
		return
	}
	actor, ok := h.door.admit(w, r)
	if !ok {
		return
	}
	body := inbound.NewBuffer()
	if refusal := exchange.Receive(h.intake, inbound.Sender{Tenant: actor.Tenant, ID: actor.ID}, body); refusal != nil {
		http.Error(w, refusal.Message, refusal.Status)
		return
	}
	ctx := inbound.Trace(r)
	c := client{actor: actor, origin: cmp.Or(h.origins.own, inbound.Origin(r))}
	if request, plain := parsePlain(r, body.Bytes()); plain {
		h.servePlain(ctx, w, c, request)
		inbound.Recycle(body)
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
	if refusal := inbound.CheckJSON(body.Bytes(), h.rt.Limits()); refusal != nil {
		http.Error(w, refusal.Message, http.StatusRequestEntityTooLarge)
		return
	}
	sdk := h.sdkJSON
	if bytes.Contains(body.Bytes(), []byte(`"progressToken"`)) {
		sdk = h.sdkEvents
	}
	r.Body = io.NopCloser(body)
	sdk.ServeHTTP(w, r)
}
