// Package outbound sends a request that may have an effect: once, to the address
// that was configured, and so that a failure tells whether it ever left.
package outbound

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"sync/atomic"
	"time"

	"connectrpc.com/connect/v2"
	"go.opentelemetry.io/otel/propagation"
)

// ParseURL checks the base URL of a service. Its error never quotes the URL,
// which may hold a secret.
func ParseURL(base string) (*url.URL, error) {
	u, err := url.Parse(base)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" || u.User != nil || u.RawQuery != "" || u.Fragment != "" {
		return nil, errors.New("the URL must be http://HOST or https://HOST, with a port and a path if need be, and no user, query or fragment")
	}
	return u, nil
}

// Client is an HTTP client that follows no redirect and repeats no request.
type Client struct{ http http.Client }

// transports are shared, by h2c, so that a client for each user does not leave a connection for each.
var transports = map[bool]*http.Transport{false: newTransport(false), true: newTransport(true)}

func newTransport(h2c bool) *http.Transport {
	transport := &http.Transport{Proxy: http.ProxyFromEnvironment, MaxIdleConnsPerHost: 128, IdleConnTimeout: 30 * time.Second}
	if h2c {
		transport.Protocols = new(http.Protocols)
		transport.Protocols.SetUnencryptedHTTP2(true)
	}
	return transport
}

// NewClient takes the settings of client. If that is nil, h2c says whether to
// speak HTTP/2 without TLS.
func NewClient(client *http.Client, h2c bool) *Client {
	c := &Client{}
	if client != nil {
		c.http = *client
	} else {
		c.http.Transport = transports[h2c]
	}
	c.http.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	return c
}

// Do sends a request whose context comes from [Begin], with the trace context.
func (c *Client) Do(request *http.Request) (*http.Response, error) {
	ctx := request.Context()
	attempt := ctx.Value(attemptKey{}).(*Attempt)
	request = request.WithContext(ctx)
	// net/http sends a request again if it can rewind the body, or there is none.
	request.Body, request.GetBody = &body{request.Body, attempt}, nil
	propagation.TraceContext{}.Inject(ctx, propagation.HeaderCarrier(request.Header))
	response, err := c.http.Do(request)
	if err == nil {
		attempt.status.Store(int32(response.StatusCode))
	}
	return response, err
}

// Attempt is what is known of one request.
type Attempt struct {
	state, status atomic.Int32
}

const (
	unread int32 = iota
	read
	recalled
)

type attemptKey struct{}

// Begin returns the context for one RPC, with these request headers.
func Begin(ctx context.Context, header http.Header) (context.Context, *Attempt) {
	attempt := &Attempt{}
	ctx, info := connect.NewClientContext(context.WithValue(ctx, attemptKey{}, attempt))
	for name, values := range header {
		for _, value := range values {
			info.RequestHeader().Add(name, value)
		}
	}
	return ctx, attempt
}

// Recall reports whether the request has not left, and if so makes sure that it
// never will. No procedure runs without its message.
func (a *Attempt) Recall() bool {
	a.state.CompareAndSwap(unread, recalled)
	return a.state.Load() == recalled && a.Status() == 0
}

// Status is that of the response, or 0 if none came.
func (a *Attempt) Status() int { return int(a.status.Load()) }

type body struct {
	io.ReadCloser
	attempt *Attempt
}

func (b *body) Read(p []byte) (int, error) {
	if b.attempt.state.CompareAndSwap(unread, read); b.attempt.state.Load() == recalled {
		return 0, fmt.Errorf("the request was recalled: %w", context.Canceled)
	}
	return b.ReadCloser.Read(p)
}
