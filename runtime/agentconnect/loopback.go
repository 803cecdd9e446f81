package agentconnect

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"runtime/debug"
	"strconv"
	"strings"
	"sync"
)

// loopback is the HTTP client that hands a request to the visit in its context.
type loopback struct{}

type visitKey struct{}

func (loopback) Do(request *http.Request) (*http.Response, error) {
	return request.Context().Value(visitKey{}).(*visit).start(request), nil
}

// visit is one request to a handler in this process, and the writer of its response.
type visit struct {
	handler http.Handler
	ctx     context.Context

	header   http.Header
	response http.Response
	body     *io.PipeWriter
	// answered is closed once response is complete but for its body.
	answered chan struct{}
	running  sync.WaitGroup
	panicked string
}

// start runs the handler, and returns when it has written its header.
func (v *visit) start(sent *http.Request) *http.Response {
	request := sent.WithContext(v.ctx)
	request.URL, request.RequestURI, request.Header = &url.URL{Path: sent.URL.Path}, sent.URL.Path, sent.Header.Clone()
	v.header, v.answered = http.Header{}, make(chan struct{})
	v.response.Body, v.body = io.Pipe()
	v.running.Go(func() {
		err := errors.New("the handler did not return")
		defer func() {
			if err != nil {
				v.panicked = fmt.Sprintf("%v\n%s", recover(), debug.Stack())
			}
			v.WriteHeader(http.StatusOK)
			v.body.CloseWithError(err)
		}()
		v.handler.ServeHTTP(v, request)
		err = nil
	})
	<-v.answered
	return &v.response
}

// wait returns when the handler has. Its panic goes on in the caller, where the runtime expects it.
func (v *visit) wait() {
	if v.running.Wait(); v.panicked != "" {
		panic(v.panicked)
	}
}

// turnedAway reports whether middleware answered, and not Connect.
func (v *visit) turnedAway() bool {
	status := v.response.StatusCode
	return (status == http.StatusUnauthorized || status == http.StatusForbidden) &&
		!strings.HasPrefix(v.response.Header.Get("Content-Type"), "application/json")
}

func (v *visit) Header() http.Header { return v.header }

func (v *visit) WriteHeader(status int) {
	if r := &v.response; r.StatusCode == 0 && status >= http.StatusOK {
		r.StatusCode, r.Status = status, strconv.Itoa(status)+" "+http.StatusText(status)
		r.Proto, r.ProtoMajor, r.ProtoMinor = "HTTP/1.1", 1, 1
		r.Header, r.ContentLength = v.header.Clone(), -1
		close(v.answered)
	}
}

func (v *visit) Write(data []byte) (int, error) {
	v.WriteHeader(http.StatusOK)
	return v.body.Write(data)
}

func (v *visit) Flush() { v.WriteHeader(http.StatusOK) }
