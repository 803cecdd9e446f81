package wire

import (
	"context"
	"net/http"
	"strings"
	"time"

	"connectrpc.com/connect/v2"
	"connectrpc.com/connect/v2/connecthttp"
	"connectrpc.com/connect/v2/connectproto"
	"google.golang.org/protobuf/encoding/protojson"

	"github.com/connect-agent/connect-agent/runtime/agent"
)

// Door is what stands in front of a service. It refuses a cross-origin request
// from a browser, and authenticates any other before its body is read.
type Door struct {
	// Prefix may come before the path of a procedure.
	Prefix string
	// Admit returns the context for a request. Any error refuses it, and is not shown.
	Admit func(*http.Request) (context.Context, error)
	// Budget bounds a request, from its arrival to its answer. It is the deadline of the context.
	Budget time.Duration
	// MaxBytes bounds its message, and TooLarge tells the caller so.
	MaxBytes int
	TooLarge string
}

// Handler serves what register puts on a server, behind the door.
func (d Door) Handler(register func(*connect.Server)) http.Handler {
	server := connect.NewServer(d.nameLimit)
	register(server)
	// A misspelt field must not be dropped: it may be the id that makes a retry safe.
	strict := connectproto.NewJSONCodec()
	strict.UnmarshalOptions = protojson.UnmarshalOptions{}
	procedures := routes{}
	connecthttp.Mount(procedures, server, connecthttp.WithReadMaxBytes(d.MaxBytes), connecthttp.WithCompressors(),
		connecthttp.WithCodecs(connectproto.NewBinaryCodec(), strict))
	origins, refusals := http.NewCrossOriginProtection(), connecthttp.NewErrorWriter()

	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		end := time.Now().Add(d.Budget)
		ctx, cancel := context.WithDeadline(r.Context(), end)
		defer cancel()
		if r.ContentLength != 0 {
			// This fails for a writer without a connection, whose body has already arrived.
			_ = http.NewResponseController(w).SetReadDeadline(end)
		}
		w.Header().Set("Cache-Control", "no-store")
		refuse := func(code agent.Code, message string) {
			_ = refusals.Write(w, r, Error(&agent.Error{Code: code, Message: message}))
		}
		if origins.Check(r) != nil {
			refuse(agent.CodeForbidden, "A page of another origin cannot use this service.")
			return
		}
		ctx, err := d.Admit(r.WithContext(ctx))
		if err != nil {
			refuse(agent.CodeUnauthenticated, "The caller is not authenticated.")
			return
		}
		procedure, ok := procedures[strings.TrimPrefix(r.URL.Path, d.Prefix)]
		if !ok {
			http.NotFound(w, r)
			return
		}
		// A caller that has had enough hangs up. Answering at its deadline would let a
		// platform freeze the process in the middle of a write.
		r.Header.Del("Connect-Timeout-Ms")
		r.Header.Del("Grpc-Timeout")
		procedure.ServeHTTP(w, r.WithContext(ctx))
	})
}

// nameLimit makes a message that is too large a refusal that names the limit.
func (d Door) nameLimit(next connect.ServerFunc) connect.ServerFunc {
	return func(ctx context.Context, spec connect.Spec, stream connect.ServerStream) error {
		err := next(ctx, spec, stream)
		if err != nil && connect.CodeOf(err) == connect.CodeResourceExhausted && ReadError(err) == nil {
			return Error(&agent.Error{Code: agent.CodeInputInvalid, Message: d.TooLarge})
		}
		return err
	}
}

type routes map[string]http.Handler

func (r routes) Handle(path string, handler http.Handler) { r[path] = handler }
