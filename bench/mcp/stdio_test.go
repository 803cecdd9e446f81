package main

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"io"
	"path/filepath"
	"testing"

	"github.com/connect-agent/connect-agent/bench/internal/workload"
	"github.com/connect-agent/connect-agent/runtime/agent"
	"github.com/connect-agent/connect-agent/runtime/agentmcp"
	"github.com/connect-agent/connect-agent/runtime/agentsql"
)

// BenchmarkStdio times a request and its reply over standard input and output.
func BenchmarkStdio(b *testing.B) {
	ask := serveStdio(b)
	ask(b, "initialize", `{"protocolVersion":"`+legacy+`","capabilities":{},"clientInfo":{"name":"bench","version":"1"}}`, "serverInfo")
	b.Run("list", func(b *testing.B) {
		for b.Loop() {
			ask(b, "tools/list", `{}`, "orders_echo149")
		}
	})
	for _, size := range []int{workload.Small, workload.Medium, workload.Large} {
		order := workload.Order(size)
		arguments, err := workload.JSON.Marshal(order)
		if err != nil {
			b.Fatal(err)
		}
		params := fmt.Sprintf(`{"name":%q,"arguments":%s}`, workload.ToolName(order, 0), arguments)
		b.Run(fmt.Sprint("call-", size), func(b *testing.B) {
			for b.Loop() {
				ask(b, "tools/call", params, order.GetId())
			}
		})
	}
}

func serveStdio(b *testing.B) (ask func(b *testing.B, method, params, want string)) {
	store, err := agentsql.Open(b.Context(), filepath.Join(b.TempDir(), "agent.db"))
	if err != nil {
		b.Fatal(err)
	}
	_, rt, err := workload.New(store)
	if err != nil {
		b.Fatal(err)
	}
	in, requests := io.Pipe()
	replies, out := io.Pipe()
	actor := agent.Actor{ID: workload.Token.ID, Tenant: workload.Token.Tenant, Roles: workload.Token.Roles}
	go func() { out.CloseWithError(agentmcp.ServeStdio(b.Context(), rt, actor, agentmcp.Config{}, in, out)) }()
	b.Cleanup(func() {
		_ = rt.Close(context.Background()) // Without a deadline it cannot fail.
		store.Close()
	})
	lines, id := bufio.NewReader(replies), 0
	return func(b *testing.B, method, params, want string) {
		id++
		fmt.Fprintf(requests, `{"jsonrpc":"2.0","id":%d,"method":%q,"params":%s}`+"\n", id, method, params)
		if reply, err := lines.ReadBytes('\n'); err != nil || !bytes.Contains(reply, []byte(want)) {
			b.Fatalf("%v: %.300s", err, reply)
		}
	}
}
