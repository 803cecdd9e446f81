package wire

import (
	"context"
	"io"
	"net/http"
	"strings"
	"time"

	"connectrpc.com/connect/v2"
	"connectrpc.com/connect/v2/connecthttp"

	"github.com/connect-agent/connect-agent/internal/inbound"
	"github.com/connect-agent/connect-agent/runtime/agent"
)

// Door is what stands in front of a service. It refuses a cross-origin request
// from a browser, and authenticates any other before its body is read.
type Door struct {
	// Prefix may come before the path of a procedure.
	Prefix string
	// Admit returns the context for a request, and who sent it. Any error refuses it, and is not shown.
	Admit func(*http.Request) (context.Context, inbound.Sender, error)
	// Budget bounds a request, from its arrival to its answer. It is the deadline of the context.
	Budget time.Duration
	// Limits are the runtime's. MaxBytes bounds a body, and a refusal calls that limit MaxName.
	Limits   agent.Limits
	MaxBytes int
	MaxName  string
}

// Handler serves what register puts on a server, behind the door.
func (d Door) Handler(register func(*connect.Server)) http.Handler {
	server := connect.NewServer()
	register(server)
	procedures := routes{}
	connecthttp.Mount(procedures, server, connecthttp.WithReadMaxBytes(d.MaxBytes), connecthttp.WithCompressors(),
		connecthttp.WithCodecs(codecs(d.Limits)...))
	intake := inbound.NewIntake(d.Limits, d.MaxBytes, d.MaxName)
	origins, refusals := http.NewCrossOriginProtection(), connecthttp.NewErrorWriter()

	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		end := time.Now().Add(d.Budget)
		ctx, cancel := context.WithDeadline(r.Context(), end)
		defer cancel()
		r = r.WithContext(ctx)
		exchange := inbound.Begin(w, r)
		defer exchange.End()
		exchange.ReceiveBy(end)
		w = exchange
		w.Header().Set("Cache-Control", "no-store")
		refuse := func(code agent.Code, message string) {
			_ = refusals.Write(w, r, Error(&agent.Error{Code: code, Message: message}))
		}
		if origins.Check(r) != nil {
			refuse(agent.CodeForbidden, "A page of another origin cannot use this service.")
			return
		}
		ctx, sender, err := d.Admit(r)
		if inbound.Unavailable(err) {
			_ = refusals.Write(w, r, Error(&agent.Error{Code: agent.CodeUnavailable, Message: inbound.Undecided, Retryable: true}))
			return
		}
		if err != nil {
			refuse(agent.CodeUnauthenticated, "The caller is not authenticated.")
			return
		}
		procedure, ok := procedures[strings.TrimPrefix(r.URL.Path, d.Prefix)]
		if !ok {
			http.NotFound(w, r)
			return
		}
		body := inbound.NewBuffer()
		defer inbound.Recycle(body)
		if refusal := exchange.Receive(intake, sender, body); refusal != nil {
			_ = refusals.Write(w, r, refusalOf(refusal))
			return
		}
		r.Body = io.NopCloser(body)
		// A caller that has had enough hangs up. Answering at its deadline would let a
		// platform freeze the process in the middle of a write.
		r.Header.Del("Connect-Timeout-Ms")
		r.Header.Del("Grpc-Timeout")
		procedure.ServeHTTP(w, r.WithContext(ctx))
	})
}

// refusalOf tells a Connect client why its body was not taken. Nothing has run.
func refusalOf(refusal *inbound.Refusal) error {
	if refusal.Status == http.StatusServiceUnavailable || refusal.Status == http.StatusRequestTimeout {
		return Error(&agent.Error{Code: agent.CodeUnavailable, Message: refusal.Message, Retryable: true})
	}
	return Error(&agent.Error{Code: agent.CodeInputInvalid, Message: refusal.Message})
}

type routes map[string]http.Handler

func (r routes) Handle(path string, handler http.Handler) { r[path] = handler }
