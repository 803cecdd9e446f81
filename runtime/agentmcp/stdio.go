package agentmcp

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/connect-agent/connect-agent/runtime/agent"
)

// drainTimeout is how long requests that are under way have to be answered once the input has ended.
const drainTimeout = 10 * time.Second

// ServeStdio serves one actor over in and out, usually [os.Stdin] and [os.Stdout].
// It returns nil when in ends, and the context's error when ctx does, and closes in.
// Approvals link to the console only if [agent.Config.ConsoleURL] is absolute.
func ServeStdio(ctx context.Context, rt *agent.Runtime, actor agent.Actor, config Config, in io.ReadCloser, out io.Writer) error {
	s, err := newServer(rt, config)
	if actor.ID == "" {
		err = errors.Join(err, errors.New("the actor has no ID"))
	}
	if err != nil {
		return fmt.Errorf("agentmcp.ServeStdio: %w", err)
	}
	// A line that is dropped cannot be answered under its id, so one that is
	// somewhat too long is kept, for the runtime to refuse.
	l := &lines{
		Closer: in, in: bufio.NewReader(in), out: out, limit: 4 * requestLimit(rt),
		unanswered: map[jsonrpc.ID]int{}, answered: make(chan struct{}, 1),
	}
	session, end := context.WithCancel(ctx)
	defer end()
	l.plain = &plainLines{server: s, client: client{actor: actor}, ctx: session, lines: l}
	sdk := s.newSDK()
	sdk.AddReceivingMiddleware(l.plain.watchInitialize)
	return sdk.Run(withConnection(ctx, l.plain.client), &mcp.IOTransport{Reader: l, Writer: unclosed{l}, MaxLineLength: -1})
}

type unclosed struct{ io.Writer }

func (unclosed) Close() error { return nil }

// lines stands between the streams and the SDK, which would end the session at
// a bad line, and drop the answers to all that it has read at the end of the input.
type lines struct {
	io.Closer
	in    *bufio.Reader
	limit int
	line  bytes.Buffer
	plain *plainLines

	mu  sync.Mutex
	out io.Writer
	// unanswered counts requests by id. A batch has the zero id.
	unanswered map[jsonrpc.ID]int
	answered   chan struct{}
}

func (l *lines) Read(into []byte) (int, error) {
	for l.line.Len() == 0 {
		line, err := l.next()
		if len(line) == 0 && errors.Is(err, io.EOF) {
			l.drain()
		} else if len(line) > 0 {
			err = l.admit(line)
		}
		if err != nil {
			return 0, err
		}
	}
	return l.line.Read(into)
}

// next returns a line without its blanks, cut short a little past the limit.
func (l *lines) next() (line []byte, err error) {
	for {
		part, err := l.in.ReadSlice('\n')
		if len(line) <= l.limit {
			line = append(line, part...)
		}
		if !errors.Is(err, bufio.ErrBufferFull) {
			return bytes.TrimSpace(bytes.TrimPrefix(line, []byte("\ufeff"))), err
		}
	}
}

func (l *lines) admit(line []byte) error {
	switch {
	case len(line) > l.limit:
		return l.refuse(jsonrpc.CodeInvalidRequest, "The request is larger than the limit (Limits.RequestBytes).")
	case l.plain.take(line):
		return nil
	case !json.Valid(line):
		return l.refuse(jsonrpc.CodeParseError, "The line is not JSON.")
	}
	message, err := jsonrpc.DecodeMessage(line)
	batch := line[0] == '['
	if err != nil && !batch {
		return l.refuse(jsonrpc.CodeInvalidRequest, "The line is not a JSON-RPC message.")
	}
	switch request, _ := message.(*jsonrpc.Request); {
	case batch:
		l.expect(jsonrpc.ID{})
	case request == nil:
	case request.IsCall() && request.Method != "subscriptions/listen":
		l.expect(request.ID)
	case request.Method == "notifications/cancelled":
		var params mcp.CancelledParams
		_ = json.Unmarshal(request.Params, &params) // The SDK judges it.
		id, _ := jsonrpc.MakeID(params.RequestID)
		l.plain.cancel(id)
		l.settle(id)
	}
	l.line = *bytes.NewBuffer(append(line, '\n'))
	return nil
}

func (l *lines) refuse(code int, message string) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	_, err := fmt.Fprintf(l.out, `{"jsonrpc":"2.0","id":null,"error":{"code":%d,"message":%q}}`+"\n", code, message)
	return err
}

// Write takes one whole message, or the answers to a batch.
func (l *lines) Write(line []byte) (int, error) {
	message, _ := jsonrpc.DecodeMessage(line)
	switch message := message.(type) {
	case *jsonrpc.Response:
		defer l.settle(message.ID)
	case nil:
		defer l.settle(jsonrpc.ID{})
	}
	return l.write(line)
}

func (l *lines) write(line []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.out.Write(line)
}

func (l *lines) expect(id jsonrpc.ID) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.unanswered[id]++
}

func (l *lines) settle(id jsonrpc.ID) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.unanswered[id]--; l.unanswered[id] <= 0 {
		delete(l.unanswered, id)
	}
	if len(l.answered) == 0 {
		l.answered <- struct{}{}
	}
}

func (l *lines) idle() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.unanswered) == 0
}

func (l *lines) drain() {
	for timeout := time.After(drainTimeout); !l.idle(); {
		select {
		case <-l.answered:
		case <-timeout:
			return
		}
	}
}
