//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path"
	"sync"
	"sync/atomic"
	"syscall"

	"github.com/brig-sandbox/brig/internal/jail/cgroup"
	"github.com/brig-sandbox/brig/internal/testing/daemontest"
	"github.com/brig-sandbox/brig/internal/testing/fleettest"
)

// The pool and ended sessions are let go quickly, so that a server at rest must hold what it held before.
const config = `
providers = ["native"]
pool.idle = "1s"
sessions = {keep_receipts = "1s", idle = "10s"}
fleet.patience = "5s"
grants.witness = {base_url = %q, routes = ["POST /ran/*"], callers = ["ada", "bob"]}
[server]
max_runs = 24
max_queue = 24
queue_wait = "1m"
`

type soak struct {
	ctx context.Context
	// fail ends the soak with its first wrong answer.
	fail    context.CancelCauseFunc
	binary  string
	cgroups []string
	fleet   *fleettest.Fleet
	// Of each pair, the first is never killed.
	daemon            *server
	gateways, workers [2]*server
	tokens            map[*server]map[string]string // by caller

	// upset is odd from each kill until the recovery from it.
	upset                                 atomic.Int64
	serial, answers, refused, interrupted atomic.Int64
	// starts counts how often each witnessed run began: id → *atomic.Int64.
	starts sync.Map
	// unstarted are the witnessed runs whose error said that nothing ran.
	unstarted sync.Map
}

// A server is a daemon, gateway or worker, through its restarts.
type server struct {
	name   string
	launch func() (*daemontest.Daemon, error)
	atomic.Pointer[daemontest.Daemon]
}

func (v *server) start() error {
	d, err := v.launch()
	if err == nil {
		v.Store(d)
	}
	return err
}

func (s *soak) servers() []*server {
	return []*server{s.daemon, s.gateways[0], s.gateways[1], s.workers[0], s.workers[1]}
}

func run(ctx context.Context, binary string) error {
	host := cgroup.Find("")
	defer host.Close()
	// In this namespace alone. A mount that a sandbox failed to keep to itself would now show.
	if err := syscall.Mount("", "/", "", syscall.MS_REC|syscall.MS_SHARED, ""); err != nil {
		return err
	}
	s := &soak{binary: binary, cgroups: host.Parents()}
	s.ctx, s.fail = context.WithCancelCause(ctx)
	witness := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { s.startsOf(path.Base(r.URL.Path)).Add(1) }))
	defer witness.Close()
	witness.Config.SetKeepAlivesEnabled(false) // a broker's idle connection would look like a leak

	before := s.survey()
	before.Processes = 1 // this one, though a probe of the cgroups may not have gone yet
	err := s.start(fmt.Sprintf(config, witness.URL))
	if err == nil {
		err = s.play()
	}
	if err != nil && s.fleet != nil {
		log.Print(s.fleet.Logs())
	}
	s.stop()
	if err != nil {
		return err
	}
	if after := s.survey(); after != before {
		return fmt.Errorf("something is left after the servers stopped.\nbefore: %+v\nafter: %+v", before, after)
	}
	log.Printf("PASS: %d answers checked; around the kills, %d calls were refused and %d may have run", s.answers.Load(), s.refused.Load(), s.interrupted.Load())
	return nil
}

func (s *soak) startsOf(id string) *atomic.Int64 {
	count, _ := s.starts.LoadOrStore(id, new(atomic.Int64))
	return count.(*atomic.Int64)
}

func (s *soak) start(config string) (err error) {
	if s.fleet, err = fleettest.Launch(s.binary, ""); err != nil {
		return err
	}
	options := func(name string) daemontest.Options {
		return daemontest.Options{Config: config, Home: path.Join(os.Getenv("BRIG_HOME"), name), Args: []string{"--log-level", "warn"}}
	}
	named := func(name string, launch func(daemontest.Options) (*daemontest.Daemon, error)) *server {
		v := &server{name: name, launch: func() (*daemontest.Daemon, error) { return launch(options(name)) }}
		err = errors.Join(err, v.start())
		return v
	}
	s.daemon = named("daemon", func(o daemontest.Options) (*daemontest.Daemon, error) { return daemontest.Launch(s.binary, o) })
	s.workers = [2]*server{named("worker 1", s.fleet.Worker), named("worker 2", s.fleet.Worker)}
	// A gateway admits more than its workers have room for, so that they decline under a flood.
	gateway := func(o daemontest.Options) (*daemontest.Daemon, error) {
		o.Config = "fleet.patience = \"5s\"\nserver = {max_runs = 64, max_queue = 24, queue_wait = \"1m\"}"
		return s.fleet.Gateway(o)
	}
	s.gateways = [2]*server{named("gateway 1", gateway), named("gateway 2", gateway)}
	if err != nil {
		return err
	}
	own, shared := map[string]string{}, map[string]string{}
	s.tokens = map[*server]map[string]string{s.daemon: own, s.gateways[0]: shared, s.gateways[1]: shared}
	for _, name := range append([]string{flooder}, callers...) {
		var ownErr, sharedErr error
		own[name], ownErr = s.daemon.Load().AddToken(name)
		shared[name], sharedErr = s.gateways[0].Load().AddToken(name)
		err = errors.Join(err, ownErr, sharedErr)
	}
	return err
}

func (s *soak) stop() {
	if s.daemon != nil && s.daemon.Load() != nil {
		_ = s.daemon.Load().Stop()
	}
	if s.fleet != nil {
		s.fleet.Stop()
	}
}

// play is the whole programme. Each server's memory and holdings at the end are compared with those
// after its first calm stretch.
func (s *soak) play() error {
	tenth := (*runsFlag + 9) / 10
	first := map[*daemontest.Daemon]reading{}
	steps := []func() error{
		func() error { return s.calm(tenth, first, false) },
		func() error { return s.killInTurn(4 * tenth) },
		s.flood,
		func() error { return s.calm(tenth, first, false) },
		func() error { return s.load(3*tenth, nil) },
		func() error { return s.calm(tenth, first, true) },
		s.checkWitness,
	}
	for _, step := range steps {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}

// checkWitness comes last, so that a run which was started again late is counted too.
func (s *soak) checkWitness() (err error) {
	witnessed := 0
	for id, count := range s.starts.Range {
		n := count.(*atomic.Int64).Load()
		if _, denied := s.unstarted.Load(id); n > 1 || denied && n > 0 {
			err = errors.Join(err, fmt.Errorf("run %s began %d times (said not to have run: %t)", id, n, denied))
		}
		witnessed++
	}
	if err == nil {
		log.Printf("none of %d witnessed runs began twice, or after an error that said that nothing ran", witnessed)
	}
	return err
}
