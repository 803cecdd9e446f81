package loadtest

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"strings"
)

// Server is the running process, and a client of it.
type Server struct {
	Address string
	client  *http.Client
	command *exec.Cmd
	in      io.Closer
}

// Start runs this program again as the server, with its files in dir. It is killed when ctx ends.
func Start(ctx context.Context, dir string) (*Server, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	command := exec.CommandContext(ctx, self)
	command.Env, command.Stderr = append(os.Environ(), dirVariable+"="+dir), os.Stderr
	in, inErr := command.StdinPipe()
	out, outErr := command.StdoutPipe()
	if err := errors.Join(inErr, outErr, command.Start()); err != nil {
		return nil, err
	}
	s := &Server{client: &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 1000}}, command: command, in: in}
	if _, err := fmt.Fscanln(out, &s.Address); err != nil {
		return nil, errors.Join(fmt.Errorf("the server did not start: %w", err), s.Stop())
	}
	return s, nil
}

// Stop ends the server, and reports one that had already failed.
func (s *Server) Stop() error { return errors.Join(s.in.Close(), s.command.Wait()) }

// Stats closes the client's idle connections, and measures the server.
func (s *Server) Stats(ctx context.Context) (stats Stats, err error) {
	s.client.CloseIdleConnections()
	reply, err := s.Send(ctx, Request{Path: "/stats"})
	if err != nil {
		return stats, err
	}
	if json.Unmarshal([]byte(strings.TrimPrefix(reply, "200 ")), &stats) != nil {
		return stats, errors.New("the server could not measure itself: " + reply)
	}
	return stats, nil
}

// Release lets the handlers that read the account "held" return. Call it once.
func (s *Server) Release(ctx context.Context) error {
	_, err := s.Send(ctx, Request{Path: "/release"})
	return err
}

// Request is a POST, of JSON unless Header says otherwise. It can be sent many times at once.
type Request struct {
	Path, Token string
	Header      map[string]string
	Body        []byte
	// Chunked leaves its length undeclared.
	Chunked bool
}

// As returns the request with another token.
func (r Request) As(token string) Request {
	r.Token = token
	return r
}

// HTTP returns the request for a server.
func (r Request) HTTP(ctx context.Context, s *Server) *http.Request {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://"+s.Address+r.Path, bytes.NewReader(r.Body))
	if err != nil {
		panic(err) // Paths are constants.
	}
	request.Header = http.Header{
		"Authorization": {"Bearer " + r.Token}, "Content-Type": {"application/json"}, "Accept": {"application/json, text/event-stream"},
	}
	for name, value := range r.Header {
		request.Header.Set(name, value)
	}
	if r.Chunked {
		request.ContentLength = -1
	}
	return request
}

// Send returns the reply's status code and body, with a space between them.
func (s *Server) Send(ctx context.Context, r Request) (string, error) {
	response, err := s.client.Do(r.HTTP(ctx, s))
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	return fmt.Sprintf("%d %s", response.StatusCode, body), err
}

// Expect sends the request, and wants a reply with one of the texts in it.
func (s *Server) Expect(ctx context.Context, r Request, texts ...string) error {
	reply, err := s.Send(ctx, r)
	for _, text := range texts {
		if err == nil && strings.Contains(reply, text) {
			return nil
		}
	}
	return errors.Join(err, fmt.Errorf("%s %.100q: want one of %q, got %.400q", r.Path, r.Body, texts, reply))
}

// Surface makes an agent's request for a call of a tool.
type Surface func(tool, arguments string) Request

// Surfaces has those on which agents call, by name.
var Surfaces = map[string]Surface{"mcp": MCP, "gateway": Gateway}

// MCP is the [Surface] at /mcp.
func MCP(tool, arguments string) Request {
	body := fmt.Appendf(nil, `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":%q,"arguments":%s}}`, tool, arguments)
	return Request{Path: "/mcp", Token: "agent", Body: body}
}

// Gateway is the [Surface] of tool loops.
func Gateway(tool, arguments string) Request {
	body := fmt.Appendf(nil, `{"surface":"SURFACE_TOOLS","capability":%q,"arguments":%q}`, tool, arguments)
	return Request{Path: "/agent.v1.GatewayService/Invoke", Token: "agent", Body: body}
}

// Read returns the request that reads an account.
func (surface Surface) Read(account string) Request {
	return surface("bank_get_account", `{"account_id":"`+account+`"}`)
}

// Transfer returns the request that sends money. Above 50,000 cents it needs approval, and from 500,000 it is denied.
func (surface Surface) Transfer(cents int) Request {
	return surface("bank_transfer", fmt.Sprintf(`{"to":"a2","amount_cents":%d}`, cents))
}

// Approvals returns the manager's request for a method of the approval service.
func Approvals(method, body string) Request {
	return Request{Path: "/agent.v1.ApprovalService/" + method, Token: Manager, Body: []byte(body)}
}

// SignIn returns the console's form, as a browser sends it.
func SignIn(token string) Request {
	return Request{Path: "/approvals/sign-in", Body: []byte("csrf=c&token=" + token), Header: map[string]string{
		"Content-Type": "application/x-www-form-urlencoded", "Cookie": "agent_console_form=c",
	}}
}
