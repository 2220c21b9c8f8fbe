//go:build linux

package main

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync/atomic"
	"syscall"

	"github.com/brig-sandbox/brig/client"
	"github.com/brig-sandbox/brig/internal/testing/daemontest"
	"github.com/brig-sandbox/brig/internal/testing/fleettest"
)

// The pool and ended sessions are let go quickly, so that a server at rest must hold what it held before.
const config = `
providers = ["native"]
pool.idle = "1s"
sessions = {keep_receipts = "1s", idle = "1m"}
fleet.patience = "5s"
languages.python.command = "/usr/bin/python3"
grants.witness = {base_url = "http://127.0.0.1:%[1]s", routes = ["POST /ran/*"], callers = ["ada", "bob"]}
images.soak.callers = ["ada", "bob"]
[server]
max_runs = 24
max_queue = 24
queue_wait = "1m"
[networks.witness]
allow = ["witness.test:%[1]s"]
addresses = {"witness.test" = "127.0.0.1"}
callers = ["ada", "bob"]
%[2]s
callers = ["ada", "bob"]
`

// A gateway admits more than its workers have room for, so that they decline under a flood.
const gatewayConfig = `
fleet.patience = "5s"
server = {max_runs = 64, max_queue = 24, queue_wait = "1m"}
`

const (
	ordinaryUser = 61234
	// The cramped daemon has this much memory with all its sandboxes, and so many descriptors.
	crampedMemory, crampedFiles = 512 << 20, "512"
)

// A server is a daemon, gateway or worker, through its restarts.
type server struct {
	name, home string
	launch     func() (*daemontest.Daemon, error)
	atomic.Pointer[daemontest.Daemon]
	*site
	// heaps are the last minute's readings under load.
	heaps []int
}

// A site is a daemon, or the fleet: servers that share their tokens, their snapshots and their troubles.
type site struct {
	tokens map[string]string // by caller
	// upset is odd from the start of each fault until the recovery from it.
	upset  atomic.Int64
	ledger ledger
}

func (v *server) start() error {
	d, err := v.launch()
	if err == nil {
		v.Store(d)
	}
	return err
}

func (s *soak) servers() []*server { return append(s.fronts(), s.workers[:]...) }

// fronts are the servers that take requests.
func (s *soak) fronts() []*server {
	return []*server{s.steady, s.cramped, s.user, s.gateways[0], s.gateways[1]}
}

func (s *soak) start(config string) (err error) {
	if s.fleet, err = fleettest.LaunchCluster(s.path("brig")); err != nil {
		return err
	}
	serve := func(o daemontest.Options) (*daemontest.Daemon, error) { return daemontest.Launch(s.path("brig"), o) }
	add := func(name string, at *site, o daemontest.Options, launch func(daemontest.Options) (*daemontest.Daemon, error)) *server {
		o.Args, o.Token = []string{"--log-level", "warn"}, at.tokens[daemontest.Caller]
		v := &server{name: name, home: o.Home, site: at, launch: func() (*daemontest.Daemon, error) { return launch(o) }}
		if o.Home != "" {
			importing := exec.Command(s.path("brig"), "image", "import", s.path("image.tar"), "--name", "soak")
			importing.Env = append(os.Environ(), "BRIG_HOME="+o.Home)
			if name == "user's daemon" {
				err = errors.Join(err, becomeUser(importing, o.Home))
			}
			err = errors.Join(err, command(importing))
		}
		err = errors.Join(err, v.start())
		return v
	}
	siteAt := func(home string) *site {
		at := &site{tokens: map[string]string{}}
		for _, name := range append([]string{daemontest.Caller, flooder}, callers...) {
			var failure error
			at.tokens[name], failure = (&daemontest.Daemon{Home: home}).AddToken(name)
			err = errors.Join(err, failure)
		}
		return at
	}
	daemon := func(name, home, config string, start func(*exec.Cmd) error) *server {
		return add(name, siteAt(home), daemontest.Options{Config: config, Home: home, Start: start}, serve)
	}
	s.steady = daemon("steady daemon", s.path("disk", "steady"), config, nil)
	s.cramped = daemon("cramped daemon", s.path("disk", "cramped"), config+fmt.Sprintf("[receipts]\nlog = %q", s.receiptLog()), func(cmd *exec.Cmd) error {
		cmd.Path, cmd.Args = "/bin/sh", append([]string{"sh", "-c", `ulimit -n "$0" && exec "$@"`, crampedFiles}, cmd.Args...)
		return s.cap.Start(cmd)
	})
	s.user = daemon("user's daemon", s.path("user"), config, func(cmd *exec.Cmd) error {
		cmd.Env = append(cmd.Env, "HOME=/nonexistent", "PATH=/usr/bin:/bin")
		return errors.Join(becomeUser(cmd, filepath.Dir(cmd.Args[slices.Index(cmd.Args, "--config")+1])), cmd.Start())
	})
	fleet := siteAt(s.fleet.GatewayHome())
	s.fleet.Token = fleet.tokens[daemontest.Caller]
	for i := range s.workers {
		name := fmt.Sprint("worker ", i+1)
		s.workers[i] = add(name, fleet, daemontest.Options{Config: config, Home: s.path(name)}, s.fleet.Worker)
	}
	for i := range s.gateways {
		s.gateways[i] = add(fmt.Sprint("gateway ", i+1), fleet, daemontest.Options{Config: gatewayConfig}, s.fleet.Gateway)
	}
	return err
}

func (s *soak) receiptLog() string { return s.path("disk", "receipts.jsonl") }

// becomeUser makes a command the ordinary user's, with a directory that it needs.
func becomeUser(cmd *exec.Cmd, dir string) error {
	cmd.Dir, cmd.SysProcAttr = "/", &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: ordinaryUser, Gid: ordinaryUser}}
	return command(exec.Command("chown", "-R", fmt.Sprintf("%d:%[1]d", ordinaryUser), dir))
}

// stop returns the complaints of the daemons that did not exit cleanly.
func (s *soak) stop() (err error) {
	for _, v := range []*server{s.steady, s.cramped, s.user} {
		if v != nil && v.Load() != nil {
			if failure := v.Load().Stop(); failure != nil {
				err = errors.Join(err, fmt.Errorf("stopping the %s: %w", v.name, failure))
			}
		}
	}
	if s.fleet != nil {
		s.fleet.Stop()
	}
	return err
}

// A door leads to wherever a server listens now.
type door struct {
	*http.Transport
	server *server
}

func (d door) RoundTrip(r *http.Request) (*http.Response, error) {
	now, _ := url.Parse(d.server.Load().URL)
	r = r.Clone(r.Context())
	r.URL.Host = now.Host
	return d.Transport.RoundTrip(r)
}

// A guest is one caller at one server.
type guest struct {
	*soak
	*client.Client
	at     *server
	caller string
}

// guest verifies each receipt against pinned keys, and repeats nothing.
func (s *soak) guest(v *server, caller string) guest {
	c, err := v.Load().Client(client.WithToken(v.tokens[caller]), client.WithRetries(0),
		client.WithHTTPClient(&http.Client{Transport: door{&http.Transport{MaxIdleConnsPerHost: 256}, v}}))
	if err != nil {
		panic(err) // the soak made the URL, the token and the keys
	}
	return guest{s, c, v, caller}
}
