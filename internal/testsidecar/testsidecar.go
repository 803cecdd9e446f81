// Package testsidecar runs agentctl serve as a process, for tests.
package testsidecar

import (
	"bufio"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"
)

// Process is a running sidecar.
type Process struct {
	// URL is where it has said that it listens.
	URL string
	Cmd *exec.Cmd

	tb  testing.TB
	log string
}

// Start starts the command and waits until it listens. It ends with the test.
func Start(tb testing.TB, cmd *exec.Cmd) *Process {
	tb.Helper()
	p := &Process{Cmd: cmd, tb: tb, log: filepath.Join(tb.TempDir(), "log")}
	log, err := os.Create(p.log)
	if err != nil {
		tb.Fatal(err)
	}
	defer log.Close()
	cmd.Stderr = log
	out, err := cmd.StdoutPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(func() {
		_, _ = cmd.Process.Kill(), cmd.Wait() // It may have been stopped.
		if tb.Failed() {
			tb.Logf("the sidecar's log:\n%s", p.Log())
		}
	})
	defer p.killIfStuck().Stop()
	line, _ := bufio.NewReader(out).ReadString('\n')
	url, ok := strings.CutPrefix(strings.TrimSpace(line), "Listening on ")
	if !ok {
		tb.Fatalf("the sidecar did not start: %q", line)
	}
	p.URL = url
	return p
}

func (p *Process) killIfStuck() *time.Timer {
	return time.AfterFunc(2*time.Minute, func() { _ = p.Cmd.Process.Kill() })
}

// Log returns its standard error so far.
func (p *Process) Log() string {
	text, _ := os.ReadFile(p.log) // Start has made the file.
	return string(text)
}

// Terminate sends SIGTERM.
func (p *Process) Terminate() {
	p.tb.Helper()
	if err := p.Cmd.Process.Signal(syscall.SIGTERM); err != nil {
		p.tb.Fatal(err)
	}
}

// Wait fails the test unless the process ends with success.
func (p *Process) Wait() {
	p.tb.Helper()
	defer p.killIfStuck().Stop()
	if err := p.Cmd.Wait(); err != nil {
		p.tb.Fatalf("the sidecar ended with %v", err)
	}
}
