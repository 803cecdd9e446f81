// Package contest runs servers in processes of their own, and compares their CPU time under load.
package contest

import (
	"context"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/pprof"
	"time"

	"connectrpc.com/connect/v2"

	"github.com/connect-agent/connect-agent/bench/internal/measure"
	"github.com/connect-agent/connect-agent/bench/internal/workload"
	"github.com/connect-agent/connect-agent/runtime/agent"
	"github.com/connect-agent/connect-agent/runtime/agentsql"
)

// Process is a running server. It prints its URL, then its CPU time for each byte
// of its standard input, and ends when that does.
type Process struct {
	Name, URL string
	command   *exec.Cmd
	in        io.WriteCloser
	out       io.Reader
}

// Start runs this program again with the flags -serve and -cpuprofile, for which it must call [Serve].
func Start(ctx context.Context, name, profile string) (p *Process, err error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	p = &Process{Name: name, command: exec.CommandContext(ctx, self, "-serve", name, "-cpuprofile", profile)}
	p.command.Stderr = os.Stderr
	if p.in, err = p.command.StdinPipe(); err != nil {
		return nil, err
	}
	if p.out, err = p.command.StdoutPipe(); err != nil {
		return nil, err
	}
	if err := p.command.Start(); err != nil {
		return nil, err
	}
	if _, err := fmt.Fscanln(p.out, &p.URL); err != nil {
		return nil, fmt.Errorf("%s did not start: %w", name, err)
	}
	return p, nil
}

func (p *Process) cpu() (spent time.Duration, err error) {
	if _, err = p.in.Write([]byte{'\n'}); err == nil {
		_, err = fmt.Fscanln(p.out, &spent)
	}
	return spent, err
}

// Stop ends the server.
func (p *Process) Stop() {
	p.in.Close()
	if err := p.command.Wait(); err != nil {
		log.Printf("%s: %v", p.Name, err)
	}
}

// Serve is the other side of [Start]. It serves a handler made from the workload,
// and writes a CPU profile if that is named. A server that is not governed lets go
// of the runtime, so that its garbage collector does not have that to scan.
func Serve(ctx context.Context, profile string, governed bool, newHandler func(*connect.Server, *agent.Runtime) (http.Handler, error)) error {
	dir, err := os.MkdirTemp("", "bench")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	store, err := agentsql.Open(ctx, filepath.Join(dir, "agent.db"))
	if err != nil {
		return err
	}
	defer store.Close()
	server, rt, err := workload.New(store)
	if err != nil {
		return err
	}
	handler, err := newHandler(server, rt)
	if err != nil {
		return err
	}
	flush := func(context.Context) error { return nil }
	if governed {
		flush = rt.Flush
		defer rt.Close(ctx)
	} else if err := rt.Close(ctx); err != nil {
		return err
	}
	if profile != "" {
		file, err := os.Create(profile)
		if err != nil {
			return err
		}
		defer file.Close()
		if err := pprof.StartCPUProfile(file); err != nil {
			return err
		}
		defer pprof.StopCPUProfile()
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	go http.Serve(listener, handler) //nolint:errcheck // The client reports a server that has stopped.
	fmt.Printf("http://%s\n", listener.Addr())
	for {
		if _, err := os.Stdin.Read(make([]byte, 1)); err != nil {
			return nil
		}
		// Audit records that are still queued belong to the calls just made.
		if err := flush(ctx); err != nil {
			return err
		}
		fmt.Println(int64(measure.CPU()))
	}
}
