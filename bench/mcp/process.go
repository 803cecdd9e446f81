package main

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
	"slices"
	"time"

	"github.com/connect-agent/connect-agent/bench/internal/measure"
	"github.com/connect-agent/connect-agent/bench/internal/workload"
	"github.com/connect-agent/connect-agent/runtime/agentsql"
)

// process is a running server. It prints its URL, then its CPU time for each byte
// of its standard input, and ends when that does.
type process struct {
	contender
	url     string
	command *exec.Cmd
	in      io.WriteCloser
	out     io.Reader
}

func start(ctx context.Context, c contender) (p *process, err error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	p = &process{contender: c, command: exec.CommandContext(ctx, self, "-serve", c.name)}
	if c.name == contenders[0].name {
		p.command.Args = append(p.command.Args, "-cpuprofile", *profile)
	}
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
	if _, err := fmt.Fscanln(p.out, &p.url); err != nil {
		return nil, fmt.Errorf("%s did not start: %w", c.name, err)
	}
	return p, nil
}

func (p *process) cpu() (spent time.Duration, err error) {
	if _, err = p.in.Write([]byte{'\n'}); err == nil {
		_, err = fmt.Fscanln(p.out, &spent)
	}
	return spent, err
}

func (p *process) stop() {
	p.in.Close()
	if err := p.command.Wait(); err != nil {
		log.Printf("%s: %v", p.name, err)
	}
}

// serve is the other side of [process].
func serve(ctx context.Context) error {
	i := slices.IndexFunc(contenders, func(c contender) bool { return c.name == *serving })
	if i < 0 {
		return fmt.Errorf("no server is named %q", *serving)
	}
	dir, err := os.MkdirTemp("", "bench-mcp")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	store, err := agentsql.Open(ctx, filepath.Join(dir, "agent.db"))
	if err != nil {
		return err
	}
	defer store.Close()
	_, rt, err := workload.New(store)
	if err != nil {
		return err
	}
	defer rt.Close(ctx)
	handler, err := contenders[i].handler(ctx, rt)
	if err != nil {
		return err
	}
	if *profile != "" {
		file, err := os.Create(*profile)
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
	fmt.Printf("http://%s/mcp\n", listener.Addr())
	for {
		if _, err := os.Stdin.Read(make([]byte, 1)); err != nil {
			return nil
		}
		// Audit records that are still queued belong to the calls just made.
		if err := rt.Flush(ctx); err != nil {
			return err
		}
		fmt.Println(int64(measure.CPU()))
	}
}
