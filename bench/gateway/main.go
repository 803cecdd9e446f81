// Command gateway compares the server CPU of a governed read through the gateway,
// whose audit record is in SQLite before the reply, with that of a plain Connect
// JSON call of the same RPC, which is neither authenticated, validated nor compressed.
package main

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"net/http"
	"os"

	"connectrpc.com/connect/v2"
	"connectrpc.com/connect/v2/connecthttp"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/connect-agent/connect-agent/bench/internal/contest"
	"github.com/connect-agent/connect-agent/bench/internal/measure"
	"github.com/connect-agent/connect-agent/bench/internal/workload"
	"github.com/connect-agent/connect-agent/runtime/agent"
	"github.com/connect-agent/connect-agent/runtime/agentauth"
	"github.com/connect-agent/connect-agent/runtime/agentgateway"
)

var (
	quick   = flag.Bool("quick", false, "run 3 short rounds in place of 9")
	callers = flag.Int("callers", 32, "the number of concurrent callers")
	size    = flag.Int("size", workload.Medium, "the size of a message's JSON, in `bytes`")
	profile = flag.String("cpuprofile", "", "write a CPU profile of the gateway to this `file`")
	serving = flag.String("serve", "", "be the server of this `name`; the benchmark sets this")
)

func main() {
	flag.Parse()
	var err error
	if *serving != "" {
		err = contest.Serve(context.Background(), *profile, *serving != "plain", handler)
	} else {
		err = compare(context.Background())
	}
	if err != nil {
		log.Fatal(err)
	}
}

func handler(server *connect.Server, rt *agent.Runtime) (http.Handler, error) {
	if *serving == "plain" {
		mux := http.NewServeMux()
		connecthttp.Mount(mux, server)
		return mux, nil
	}
	tokens, err := agentauth.NewTokens(workload.Token)
	if err != nil {
		return nil, err
	}
	return agentgateway.NewHandler(rt, agentgateway.Config{Authenticate: tokens.Actor})
}

func compare(ctx context.Context) error {
	ours, err := contest.Start(ctx, "gateway", *profile)
	if err != nil {
		return err
	}
	defer ours.Stop()
	plain, err := contest.Start(ctx, "plain", "")
	if err != nil {
		return err
	}
	defer plain.Stop()

	message := workload.Order(*size)
	client := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: *callers, DisableCompression: true}}
	caller, err := agentgateway.NewClient(ours.URL, agentgateway.ClientConfig{Credentials: agentgateway.Bearer(workload.Token.Token), HTTPClient: client})
	if err != nil {
		return err
	}
	var arguments bytes.Buffer
	data, err := workload.JSON.Marshal(message)
	if err = cmp.Or(err, json.Compact(&arguments, data)); err != nil {
		return err
	}
	whole := proto.Clone(message)
	workload.Handle(whole)
	medians, err := contest.Race([]contest.Load{
		load(ours, message, func(n int) ([]byte, error) {
			return caller.Invoke(ctx, agent.SurfaceTools, agent.Call{Capability: workload.ToolName(message, n), Arguments: arguments.Bytes()}).Output, nil
		}),
		load(plain, whole, func(n int) ([]byte, error) {
			return post(client, fmt.Sprintf("%s/bench.v1.EchoService/Echo%d", plain.URL, 2*n%workload.Tools), arguments.Bytes())
		}),
	}, *quick)
	if err != nil {
		return err
	}
	fmt.Printf("server CPU per request, µs: gateway %.1f, plain Connect JSON %.1f\n", medians[ours], medians[plain])
	measure.Report(os.Stdout, measure.Ratio{Name: "gateway-read", Measured: medians[plain] / medians[ours], Target: 1})
	return nil
}

// load checks each reply against want. The same bytes need no second check.
func load(server *contest.Process, want proto.Message, call func(n int) ([]byte, error)) contest.Load {
	verified := make([][]byte, *callers)
	return contest.Load{Server: server, Callers: *callers, Send: func(caller, n int) error {
		reply, err := call(n)
		if err != nil || verified[caller] != nil && bytes.Equal(reply, verified[caller]) {
			return err
		}
		got := want.ProtoReflect().New().Interface()
		if err := protojson.Unmarshal(reply, got); err != nil || !proto.Equal(got, want) {
			return errors.Join(err, fmt.Errorf("the reply is not the expected message: %.300s", reply))
		}
		verified[caller] = reply
		return nil
	}}
}

func post(client *http.Client, url string, body []byte) ([]byte, error) {
	response, err := client.Post(url, "application/json", bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	return io.ReadAll(response.Body)
}
