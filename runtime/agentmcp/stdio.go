package agentmcp

import (
	"context"
	"fmt"
	"io"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/connect-agent/connect-agent/runtime/agent"
)

// ServeStdio serves one actor over in and out, usually [os.Stdin] and [os.Stdout].
// It returns nil when in ends, and the context's error when ctx does, and closes in.
// Approvals link to the console only if [agent.Config.ConsoleURL] is absolute.
func ServeStdio(ctx context.Context, rt *agent.Runtime, actor agent.Actor, config Config, in io.ReadCloser, out io.Writer) error {
	s, err := newServer(rt, config)
	if err != nil {
		return fmt.Errorf("agentmcp.ServeStdio: %w", err)
	}
	transport := &mcp.IOTransport{Reader: in, Writer: unclosed{out}, MaxLineLength: requestLimit(rt)}
	return s.newSDK().Run(withConnection(ctx, client{actor: actor}), transport)
}

type unclosed struct{ io.Writer }

func (unclosed) Close() error { return nil }
