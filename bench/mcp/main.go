// Command mcp compares the server CPU of a governed MCP request with that of an
// ungoverned one on the official Go SDK and on mark3labs/mcp-go.
//
// Each server is a process of its own. They take turns in every round, and a
// ratio is the median of the fastest peer over ours.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"math"
	"net/http"
	"os"
	"regexp"
	"slices"
	"text/tabwriter"

	"connectrpc.com/connect/v2"
	"google.golang.org/protobuf/proto"

	"github.com/connect-agent/connect-agent/bench/internal/contest"
	"github.com/connect-agent/connect-agent/bench/internal/measure"
	"github.com/connect-agent/connect-agent/bench/internal/workload"
	"github.com/connect-agent/connect-agent/runtime/agent"
)

const legacy, modern = "2025-11-25", "2026-07-28"

var (
	quick   = flag.Bool("quick", false, "run 3 short rounds in place of 9")
	only    = flag.String("rows", "", "run only the rows whose name matches this `regexp`")
	profile = flag.String("cpuprofile", "", "write a CPU profile of our server to this `file`")
	serving = flag.String("serve", "", "be the server of this `name`; the benchmark sets this")
)

// A row is one kind of request. Without a message, it is tools/list.
type row struct {
	name, revision string
	message        proto.Message
	target         float64
}

func rows() (all []row) {
	for _, r := range []row{
		{name: "call-small", message: workload.Order(workload.Small), target: 2},
		{name: "call-medium", message: workload.Order(workload.Medium), target: 3},
		{name: "call-large", message: workload.Order(workload.Large), target: 4},
		{name: "call-rich", message: workload.Ledger(workload.Medium), target: 2.5},
		{name: "list", target: 20},
	} {
		for _, revision := range []string{legacy, modern} {
			all = append(all, row{"mcp-" + r.name + "-" + revision, revision, r.message, r.target})
		}
	}
	return all
}

func main() {
	flag.Parse()
	run := compare
	if *serving != "" {
		run = serve
	}
	if err := run(context.Background()); err != nil {
		log.Fatal(err)
	}
}

func compare(ctx context.Context) error {
	wanted, err := regexp.Compile(*only)
	if err != nil {
		return err
	}
	var servers []*contest.Process
	for _, c := range contenders {
		server, err := contest.Start(ctx, c.name, *profile)
		if err != nil {
			return err
		}
		defer server.Stop()
		servers, *profile = append(servers, server), "" // Only the first is ours.
	}
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', tabwriter.AlignRight)
	fmt.Fprint(table, "server CPU per request, µs\t")
	for _, server := range servers {
		fmt.Fprint(table, server.Name, "\t")
	}
	var ratios []measure.Ratio
	for _, r := range rows() {
		if !wanted.MatchString(r.name) {
			continue
		}
		medians, err := race(ctx, servers, r)
		if err != nil {
			return fmt.Errorf("%s: %w", r.name, err)
		}
		fmt.Fprint(table, "\n", r.name, "\t")
		fastest := math.Inf(1)
		for _, server := range servers {
			median, ran := medians[server]
			if !ran {
				fmt.Fprint(table, "-\t")
				continue
			}
			fmt.Fprintf(table, "%.1f\t", median)
			if server != servers[0] {
				fastest = min(fastest, median)
			}
		}
		ratios = append(ratios, measure.Ratio{Name: r.name, Measured: fastest / medians[servers[0]], Target: r.target})
	}
	fmt.Fprintln(table)
	defer measure.Report(os.Stdout, ratios...)
	return table.Flush()
}

// race returns each server's median in microseconds. The servers are in the order of contenders.
func race(ctx context.Context, servers []*contest.Process, r row) (map[*contest.Process]float64, error) {
	var loads []contest.Load
	for i, server := range servers {
		if contenders[i].sessions && r.revision == modern {
			continue // That revision has none.
		}
		l, err := newLoad(ctx, server, r)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", server.Name, err)
		}
		loads = append(loads, contest.Load{Server: server, Callers: connections, Send: func(id, n int) error { return l.send(ctx, id, n) }})
	}
	return contest.Race(loads, *quick)
}

func serve(ctx context.Context) error {
	i := slices.IndexFunc(contenders, func(c contender) bool { return c.name == *serving })
	if i < 0 {
		return fmt.Errorf("no server is named %q", *serving)
	}
	return contest.Serve(ctx, *profile, i == 0, func(_ *connect.Server, rt *agent.Runtime) (http.Handler, error) {
		return contenders[i].handler(ctx, rt)
	})
}
