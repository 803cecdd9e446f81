package main

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"time"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/connect-agent/connect-agent/bench/internal/contest"
	"github.com/connect-agent/connect-agent/bench/internal/workload"
)

const (
	connections  = 8
	clientInfo   = `{"name":"bench","version":"1"}`
	modernParams = `"_meta":{"io.modelcontextprotocol/protocolVersion":"` + modern + `",` +
		`"io.modelcontextprotocol/clientInfo":` + clientInfo + `,"io.modelcontextprotocol/clientCapabilities":{}}`
)

var client = &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: connections, DisableCompression: true}, Timeout: time.Minute}

// load sends one row's requests to one server, to each tool in turn.
type load struct {
	server *contest.Process
	row
	session           string
	arguments         bytes.Buffer
	requests, replies [connections]bytes.Buffer
	// verified holds each connection's last reply that was checked in full. The same bytes need no second check.
	verified [connections][]byte
}

func newLoad(ctx context.Context, server *contest.Process, r row) (*load, error) {
	l := &load{server: server, row: r}
	if r.message != nil {
		data, err := workload.JSON.Marshal(r.message)
		if err = cmp.Or(err, json.Compact(&l.arguments, data)); err != nil {
			return nil, err
		}
	}
	if r.revision == modern {
		return l, nil
	}
	header, err := l.post(ctx, "initialize", "", new(bytes.Buffer), fmt.Appendf(nil, `{"jsonrpc":"2.0","id":100,"method":"initialize",`+
		`"params":{"protocolVersion":%q,"capabilities":{},"clientInfo":%s}}`, legacy, clientInfo))
	if err != nil {
		return nil, err
	}
	l.session = header.Get("Mcp-Session-Id")
	_, err = l.post(ctx, "", "", new(bytes.Buffer), []byte(`{"jsonrpc":"2.0","method":"notifications/initialized"}`))
	return l, err
}

func (l *load) send(ctx context.Context, id, n int) error {
	request, reply := &l.requests[id], &l.replies[id]
	method, tool := l.write(request, id, n)
	if _, err := l.post(ctx, method, tool, reply, request.Bytes()); err != nil {
		return err
	}
	if l.verified[id] != nil && bytes.Equal(reply.Bytes(), l.verified[id]) {
		return nil
	}
	if err := l.verify(id, reply.Bytes()); err != nil {
		return fmt.Errorf("%w: %.300s", err, reply)
	}
	l.verified[id] = bytes.Clone(reply.Bytes())
	return nil
}

func (l *load) write(request *bytes.Buffer, id, n int) (method, tool string) {
	request.Reset()
	method, separator := "tools/list", ""
	if l.message != nil {
		method, tool = "tools/call", workload.ToolName(l.message, n)
	}
	fmt.Fprintf(request, `{"jsonrpc":"2.0","id":%d,"method":%q,"params":{`, id, method)
	if l.revision == modern {
		request.WriteString(modernParams)
		separator = ","
	}
	if l.message != nil {
		fmt.Fprintf(request, `%s"name":%q,"arguments":`, separator, tool)
		request.Write(l.arguments.Bytes())
	}
	request.WriteString("}}")
	return method, tool
}

func (l *load) post(ctx context.Context, method, tool string, reply *bytes.Buffer, body []byte) (http.Header, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, l.server.URL+"/mcp", bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header = http.Header{
		"Authorization": {"Bearer " + workload.Token.Token}, "Mcp-Protocol-Version": {l.revision},
		"Content-Type": {"application/json"}, "Accept": {"application/json, text/event-stream"},
	}
	if l.session != "" {
		request.Header.Set("Mcp-Session-Id", l.session)
	}
	if l.revision == modern {
		request.Header.Set("Mcp-Method", method)
		if tool != "" {
			request.Header.Set("Mcp-Name", tool)
		}
	}
	response, err := client.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	reply.Reset()
	if _, err = reply.ReadFrom(response.Body); err == nil && response.StatusCode >= http.StatusMultipleChoices {
		err = fmt.Errorf("%s: %.300s", response.Status, reply)
	}
	return response.Header, err
}

// verify wants every tool with its schema, or the message both as text and as structured content.
func (l *load) verify(id int, data []byte) error {
	var reply struct {
		ID     int
		Result struct {
			Tools []struct {
				InputSchema struct{ Properties map[string]any }
			}
			Content           []struct{ Text string }
			StructuredContent json.RawMessage
		}
	}
	if err := json.Unmarshal(data, &reply); err != nil {
		return err
	}
	switch r := reply.Result; {
	case reply.ID != id:
		return errors.New("the reply is to another request")
	case l.message == nil:
		described := 0
		for _, tool := range r.Tools {
			described += min(len(tool.InputSchema.Properties), 1)
		}
		if described != workload.Tools {
			return fmt.Errorf("%d tools are described", described)
		}
		return nil
	case len(r.Content) != 1:
		return errors.New("the reply does not have one text")
	default:
		return errors.Join(l.verifyOutput([]byte(r.Content[0].Text)), l.verifyOutput(r.StructuredContent))
	}
}

func (l *load) verifyOutput(data []byte) error {
	want, got := proto.Clone(l.message), l.message.ProtoReflect().New().Interface()
	if l.server.Name != contenders[0].name {
		workload.Handle(want) // Only we redact what the handler adds.
	}
	if err := protojson.Unmarshal(data, got); err != nil || !proto.Equal(want, got) {
		return cmp.Or(err, errors.New("the output is not the expected message"))
	}
	return nil
}
