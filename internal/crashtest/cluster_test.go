//go:build unix

package crashtest

import (
	"bufio"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/connect-agent/connect-agent/internal/testenv"
)

// cluster is the replicas and their database, with a link in front of each.
type cluster struct {
	t *testing.T
	// database is reached without a link.
	database string
	postgres *testenv.PostgresServer
	replicas []*replica
	links    []*link
}

type replica struct {
	*link
	config  replicaConfig
	process *exec.Cmd
}

func newCluster(t *testing.T, postgres bool, config replicaConfig) *cluster {
	c := &cluster{t: t, database: filepath.Join(t.TempDir(), "agent.db")}
	replicas := 1
	if postgres {
		c.postgres, replicas = testenv.Postgres(t), 3
		c.database = c.postgres.Database(t)
	}
	for range replicas {
		r := &replica{link: c.newLink(""), config: config}
		if r.config.Database = c.database; postgres {
			r.config.Database = strings.Replace(c.database, c.postgres.Addr, c.newLink(c.postgres.Addr).addr(), 1)
		}
		c.replicas = append(c.replicas, r)
		t.Cleanup(r.kill)
	}
	c.restart(c.replicas...) // Together, so that they all migrate.
	return c
}

func (c *cluster) restart(replicas ...*replica) {
	var group sync.WaitGroup
	for _, r := range replicas {
		group.Go(func() {
			r.kill()
			if err := r.start(); err != nil {
				c.t.Errorf("a replica did not start: %v", err)
			}
		})
	}
	group.Wait()
}

func (c *cluster) crashDatabase() {
	c.postgres.Stop()
	if err := c.postgres.Start(); err != nil {
		c.t.Error(err)
	}
}

// faults returns what can go wrong, by name.
func (c *cluster) faults(random *rand.Rand) map[string]func() {
	faults := map[string]func(){
		"kill": func() { c.restart(c.replicas[random.IntN(len(c.replicas))]) },
		"cut": func() {
			for _, i := range random.Perm(len(c.links))[:(len(c.links)+1)/2] {
				c.links[i].cut()
			}
		},
	}
	if c.postgres != nil {
		faults["database crash"] = c.crashDatabase
	}
	return faults
}

func (r *replica) start() error {
	config, _ := json.Marshal(r.config)
	cmd := exec.Command(os.Args[0])
	cmd.Env, cmd.Stderr = append(os.Environ(), replicaVariable+"="+string(config)), os.Stderr
	if _, err := cmd.StdinPipe(); err != nil {
		return err
	}
	out, err := cmd.StdoutPipe()
	if err != nil {
		return err
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	r.process = cmd
	addr, err := bufio.NewReader(out).ReadString('\n')
	if err != nil {
		return fmt.Errorf("read its address: %w", err)
	}
	r.target.Store(strings.TrimSpace(addr))
	return nil
}

func (r *replica) kill() {
	if r.process != nil {
		r.target.Store("") // Its port may soon be another program's.
		_ = r.process.Process.Kill()
		_ = r.process.Wait()
		r.process = nil
	}
}

// link forwards TCP connections, and can cut them.
type link struct {
	listener net.Listener
	target   atomic.Value
	// open maps each connection to an *atomic.Bool that says its replies are being lost.
	open sync.Map
}

func (c *cluster) newLink(target string) *link {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(c.t, err)
	c.t.Cleanup(func() { listener.Close() })
	l := &link{listener: listener}
	l.target.Store(target)
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go l.forward(conn)
		}
	}()
	c.links = append(c.links, l)
	return l
}

func (l *link) addr() string { return l.listener.Addr().String() }

func (l *link) forward(client net.Conn) {
	defer client.Close()
	server, err := net.Dial("tcp", l.target.Load().(string))
	if err != nil {
		return
	}
	losing := new(atomic.Bool)
	l.open.Store(client, losing)
	defer l.open.Delete(client)
	go relay(server, client, new(atomic.Bool))
	relay(client, server, losing)
}

func relay(to, from net.Conn, losing *atomic.Bool) {
	defer to.Close()
	buffer := make([]byte, 16<<10)
	for {
		n, err := from.Read(buffer)
		if err == nil && !losing.Load() {
			_, err = to.Write(buffer[:n])
		}
		if err != nil {
			return
		}
	}
}

// cut first lets requests through and loses their replies, which is the worst
// case: a commit or a call succeeds, and its sender cannot know.
func (l *link) cut() {
	var doomed []net.Conn
	for conn, losing := range l.open.Range {
		losing.(*atomic.Bool).Store(true)
		doomed = append(doomed, conn.(net.Conn))
	}
	time.Sleep(40 * time.Millisecond)
	for _, conn := range doomed {
		conn.Close()
	}
}
