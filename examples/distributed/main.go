// Command distributed runs an invoice page with a copilot as three processes: the
// backend, the agent host and the page's server.
package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/netip"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"
)

var (
	pageAddr    = flag.String("page", "127.0.0.1:4310", "the page's `address`")
	backendAddr = flag.String("backend", "127.0.0.1:4311", "the backend's `address`")
	hostAddr    = flag.String("host", "127.0.0.1:4312", "the agent host's `address`")
	database    = flag.String("db", "", "a SQLite `file` or a postgres:// URL (default: a file that is removed at the end)")
	modelURL    = flag.String("model-url", "", "the base `URL` of an OpenAI-compatible API, whose key is in OPENAI_API_KEY (default: a scripted model)")
	modelName   = flag.String("model", "", "the `name` of the model at -model-url")
	lease       = flag.Duration("lease", 0, "how long after a host has died its runs are recovered (default 15s)")
	part        = flag.String("part", "", "run only the backend, the host or the page, with -db and a shared "+secretVariable)
)

func main() {
	flag.Parse()
	log.SetFlags(0)
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx)
	stop()
	if err != nil {
		log.Fatalf("%s: %v", cmp.Or(*part, "distributed"), err)
	}
}

func run(ctx context.Context) error {
	for _, addr := range []string{*pageAddr, *backendAddr, *hostAddr} {
		if at, err := netip.ParseAddrPort(addr); err != nil || !at.Addr().IsLoopback() {
			return fmt.Errorf("%q is not a loopback address and a port; the demo's tokens are public", addr)
		}
	}
	if (*modelURL == "") != (*modelName == "") {
		return errors.New("-model-url and -model go together")
	}
	if *part == "" {
		return launch(ctx)
	}
	serve := map[string]func(context.Context) error{"backend": serveBackend, "host": serveHost, "page": servePage}[*part]
	if serve == nil {
		return errors.New("-part must be backend, host or page")
	}
	if len(secret()) < minSecretBytes {
		return fmt.Errorf("%s must be at least %d bytes, and the same for the backend and the host", secretVariable, minSecretBytes)
	}
	if os.Getenv(launchedVariable) != "" {
		ctx = untilEOF(ctx, os.Stdin)
	}
	return serve(ctx)
}

// launchedVariable tells a part to end with its standard input, and so with the launcher, however that ends.
const launchedVariable = "DEMO_LAUNCHED"

func untilEOF(ctx context.Context, r io.Reader) context.Context {
	ctx, cancel := context.WithCancel(ctx)
	go func() {
		defer cancel()
		_, _ = io.Copy(io.Discard, r) // An error ends it too.
	}()
	return ctx
}

// launch starts this program once for each part, and ends them all if one ends.
func launch(ctx context.Context) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	dir, err := os.MkdirTemp("", "invoices-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	environment := append(os.Environ(), launchedVariable+"=1", secretVariable+"="+rand.Text()+rand.Text())
	parts, running := errgroup.WithContext(ctx)
	for _, name := range []string{"backend", "host", "page"} {
		cmd := exec.CommandContext(running, self, append([]string{"-part", name, "-db", filepath.Join(dir, "invoices.db")}, os.Args[1:]...)...)
		cmd.Env, cmd.Stdout, cmd.Stderr, cmd.WaitDelay = environment, os.Stdout, os.Stderr, 2*drainTime
		parts.Go(func() error {
			stdin, err := cmd.StdinPipe()
			if err != nil {
				return err
			}
			cmd.Cancel = stdin.Close
			return fmt.Errorf("the %s has ended (%s)", name, cmp.Or(cmd.Run(), errors.New("it was stopped")).Error())
		})
	}
	if err := parts.Wait(); ctx.Err() == nil {
		return err
	}
	return nil
}

const drainTime = 5 * time.Second

// serve answers requests until ctx ends. Then it lets drain finish the work under way.
func serve(ctx context.Context, addr string, handler http.Handler, drain func(context.Context) error) error {
	listener, err := net.Listen("tcp", addr)
	if err != nil {
		return err
	}
	fmt.Printf("%-7s  http://%s  (pid %d)\n", *part, addr, os.Getpid())
	server := &http.Server{Handler: handler, ReadHeaderTimeout: 10 * time.Second}
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), drainTime)
	defer cancel()
	err = drain(ctx)
	return errors.Join(err, server.Close())
}

func url(addr string) string { return "http://" + addr }
