//go:build unix

package testenv

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
)

// ErrNoPostgres says that no PostgreSQL server is installed.
var ErrNoPostgres = errors.New("PostgreSQL's initdb on PATH, or Debian's postgresql package")

// PostgresServer is a throwaway server on a loopback port, with fsync on.
type PostgresServer struct {
	// Addr is its host and port, which stay the same across a restart.
	Addr string

	programs, dir string
	owner         *syscall.Credential
	process       *exec.Cmd
	exited        chan struct{}
	databases     atomic.Int64
}

// Postgres starts a server that lasts as long as the test, or calls [Missing].
// That takes a second or two: share one between subtests, each with its own
// [PostgresServer.Database].
func Postgres(tb testing.TB) *PostgresServer {
	tb.Helper()
	server, err := NewPostgres()
	if errors.Is(err, ErrNoPostgres) {
		Missing(tb, err.Error())
	}
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(server.Close)
	return server
}

// NewPostgres is [Postgres] for a TestMain or a benchmark, which must close the server.
func NewPostgres() (*PostgresServer, error) {
	initdb, err := exec.LookPath("initdb")
	if err != nil {
		packaged, _ := filepath.Glob("/usr/lib/postgresql/*/bin/initdb")
		if len(packaged) == 0 {
			return nil, ErrNoPostgres
		}
		initdb = packaged[len(packaged)-1]
	}
	s := &PostgresServer{programs: filepath.Dir(initdb)}
	if s.dir, err = os.MkdirTemp("", "postgres-"); err != nil {
		return nil, err
	}
	if err := s.create(); err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

func (s *PostgresServer) create() error {
	// The server refuses to run as root.
	if os.Geteuid() == 0 {
		nobody, err := user.Lookup("nobody")
		if err != nil {
			return err
		}
		uid, _ := strconv.Atoi(nobody.Uid)
		gid, _ := strconv.Atoi(nobody.Gid)
		s.owner = &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}
		if err := os.Chown(s.dir, uid, gid); err != nil {
			return err
		}
	}
	initdb := s.command("initdb", "-D", "data", "-U", "postgres", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync")
	if out, err := initdb.CombinedOutput(); err != nil {
		return fmt.Errorf("initdb: %w\n%s", err, out)
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	s.Addr = listener.Addr().String()
	listener.Close()
	return s.Start()
}

func (s *PostgresServer) command(name string, args ...string) *exec.Cmd {
	cmd := exec.Command(filepath.Join(s.programs, name), args...)
	cmd.Dir = s.dir
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: s.owner}
	return cmd
}

// Start starts a stopped server, and returns when it takes connections.
func (s *PostgresServer) Start() error {
	log, err := os.Create(filepath.Join(s.dir, "log"))
	if err != nil {
		return err
	}
	defer log.Close()
	host, port, _ := net.SplitHostPort(s.Addr)
	cmd := s.command("postgres", "-D", "data", "-h", host, "-p", port, "-k", "", "-c", "max_connections=200")
	cmd.Stderr = log
	if err := cmd.Start(); err != nil {
		return err
	}
	exited := make(chan struct{})
	s.process, s.exited = cmd, exited
	go func() {
		_ = cmd.Wait() // The log says more than the status.
		close(exited)
	}()
	for deadline := time.Now().Add(2 * time.Minute); time.Now().Before(deadline); {
		if err = s.exec("SELECT 1"); err == nil {
			return nil
		}
		select {
		case <-exited:
			out, _ := os.ReadFile(log.Name())
			return fmt.Errorf("postgres ended:\n%s", out)
		case <-time.After(20 * time.Millisecond):
		}
	}
	return err
}

// Stop ends the server with no checkpoint, so that the next start is a crash recovery.
func (s *PostgresServer) Stop() {
	if s.process != nil {
		_ = s.process.Process.Signal(syscall.SIGQUIT) // It may have ended already.
		<-s.exited
		s.process = nil
	}
}

// Close stops the server and removes its files.
func (s *PostgresServer) Close() {
	s.Stop()
	os.RemoveAll(s.dir)
}

// Database creates an empty database and returns its URL.
func (s *PostgresServer) Database(tb testing.TB) string {
	tb.Helper()
	url, err := s.NewDatabase()
	if err != nil {
		tb.Fatal(err)
	}
	return url
}

// NewDatabase is [PostgresServer.Database] outside a test.
func (s *PostgresServer) NewDatabase() (string, error) {
	name := fmt.Sprint("test", s.databases.Add(1))
	return s.url(name), s.exec("CREATE DATABASE " + name)
}

func (s *PostgresServer) url(database string) string {
	return "postgres://postgres@" + s.Addr + "/" + database + "?sslmode=disable"
}

func (s *PostgresServer) exec(statement string) error {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	conn, err := pgconn.Connect(ctx, s.url("postgres"))
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	return conn.Exec(ctx, statement).Close()
}
