// Package support runs examples/support as a process of its own.
package support

import (
	"bufio"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"
)

// Build compiles the example, for a test of a package directly below interop.
func Build(t *testing.T) (program string) {
	t.Helper()
	program = filepath.Join(t.TempDir(), "support")
	if output, err := exec.CommandContext(t.Context(), "go", "build", "-C", "../..", "-o", program, "./examples/support").CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	return program
}

// Server is the example on one database.
type Server struct {
	// URL changes with each restart.
	URL string

	t           *testing.T
	program, db string
	process     *exec.Cmd
}

// Start runs the program on a new database until the test ends.
func Start(t *testing.T, program string) *Server {
	t.Helper()
	s := &Server{t: t, program: program, db: filepath.Join(t.TempDir(), "shop.db")}
	s.start()
	t.Cleanup(s.kill)
	return s
}

// Restart kills the process and starts another on its database.
func (s *Server) Restart() {
	s.kill()
	s.start()
}

func (s *Server) start() {
	s.process = exec.Command(s.program, "-listen", "127.0.0.1:0", "-db", s.db)
	s.process.Stderr = os.Stderr
	out, err := s.process.StdoutPipe()
	if err == nil {
		err = s.process.Start()
	}
	if err != nil {
		s.t.Fatal(err)
	}
	welcome, err := bufio.NewReader(out).ReadString('\n')
	if err != nil {
		s.t.Fatal(err)
	}
	s.URL = regexp.MustCompile(`http://\S+`).FindString(welcome)
}

func (s *Server) kill() {
	_ = s.process.Process.Kill() // Wait says only that it was killed.
	_ = s.process.Wait()
}
