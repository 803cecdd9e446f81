package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/connect-agent/connect-agent/bench/internal/measure"
	"github.com/connect-agent/connect-agent/gen/agent/v1/agentv1connect"
	"github.com/connect-agent/connect-agent/internal/fixture"
	"github.com/connect-agent/connect-agent/internal/hosttest"
	"github.com/connect-agent/connect-agent/internal/testpb/bankv1/bankv1agent"
	"github.com/connect-agent/connect-agent/internal/testpb/deskv1/deskv1agent"
	"github.com/connect-agent/connect-agent/runtime/agent"
	"github.com/connect-agent/connect-agent/runtime/agentconnect"
	"github.com/connect-agent/connect-agent/runtime/agentgateway"
	"github.com/connect-agent/connect-agent/runtime/agenthost"
	"github.com/connect-agent/connect-agent/runtime/agentsql"
)

// system is a backend in this process, and a host in another.
type system struct {
	hostURL string
	rt      *agent.Runtime
	// The host writes a line about its memory for each line that it reads, and ends with its input.
	toHost   io.WriteCloser
	fromHost *bufio.Scanner
	stop     func()
}

func authenticate(r *http.Request) (agent.Actor, error) {
	actor := fixture.Alice
	actor.ID = strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")
	return actor, nil
}

func start(ctx context.Context, dir string) (s *system, err error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	backend := httptest.NewUnstartedServer(nil)
	host := exec.CommandContext(ctx, self, "-serve", "http://"+backend.Listener.Addr().String())
	host.Dir, host.Stderr = dir, os.Stderr
	toHost, in := host.StdinPipe()
	fromHost, out := host.StdoutPipe()
	if err := errors.Join(in, out, host.Start()); err != nil {
		return nil, err
	}
	s = &system{toHost: toHost, fromHost: bufio.NewScanner(fromHost), stop: func() { toHost.Close(); _ = host.Wait() }}
	if !s.fromHost.Scan() {
		return nil, errors.New("the host did not start")
	}
	s.hostURL = s.fromHost.Text()

	store, err := agentsql.Open(ctx, filepath.Join(dir, "backend.db"))
	if err != nil {
		return nil, err
	}
	if s.rt, err = agent.New(agent.Config{
		Services: []agent.Service{bankv1agent.BankService},
		Backend:  agentconnect.Server(new(fixture.Service).Server()),
		Store:    store,
		Audit:    []agent.AuditSink{agenthost.Waker(agentv1connect.NewWakeServiceClient(s.user(0).Connect()))},
	}); err != nil {
		return nil, err
	}
	backend.Config.Handler, err = agentgateway.NewHandler(s.rt, agentgateway.Config{Authenticate: authenticate})
	backend.Start()
	return s, err
}

func (s *system) approve(ctx context.Context, approvalID string) error {
	_, err := s.rt.Review(fixture.Manager).Decide(ctx, approvalID, true, "")
	return err
}

func (s *system) printMemory(when string) error {
	if _, err := fmt.Fprintln(s.toHost); err != nil || !s.fromHost.Scan() {
		return errors.New("the host has ended")
	}
	fmt.Printf("host memory, %s: %s\n", when, s.fromHost.Text())
	return nil
}

func serveHost(ctx context.Context) error {
	store, err := agentsql.Open(ctx, "host.db")
	if err != nil {
		return err
	}
	host, err := agenthost.New(ctx, agenthost.Config{
		Store: store, Authenticate: authenticate, Loop: hosttest.Loop,
		Backend: func(_ context.Context, session agenthost.Session) (agent.Caller, error) {
			return agentgateway.NewClient(*backendURL, agentgateway.ClientConfig{Credentials: agentgateway.Bearer(session.User)})
		},
		Builds: []agenthost.Build{{App: "desk", ID: "1", Services: []agent.Service{deskv1agent.Page}}},
	})
	if err != nil {
		return err
	}
	fmt.Println(httptest.NewServer(host).URL)
	for requests := bufio.NewScanner(os.Stdin); requests.Scan(); {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		fmt.Printf("%.1f MiB of heap and stacks, %.1f MiB held from the system, %d goroutines; %v of CPU so far\n",
			mebibytes(stats.HeapAlloc+stats.StackInuse), mebibytes(stats.Sys-stats.HeapReleased), runtime.NumGoroutine(), rounded(measure.CPU()))
	}
	return host.Close(ctx)
}

func mebibytes(n uint64) float64 { return float64(n) / (1 << 20) }
