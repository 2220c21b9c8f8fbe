//go:build linux

package main

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path"
	"sync"
	"sync/atomic"
	"time"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/jail/cgroup"
	"github.com/brig-sandbox/brig/internal/testing/fleettest"
	"github.com/brig-sandbox/brig/internal/testing/indextest"
	"github.com/brig-sandbox/brig/receipt"
)

type soak struct {
	ctx context.Context
	// abort ends the soak at once. Once hurried is done, it begins no more faults and goes on to its last checks.
	abort   context.CancelCauseFunc
	hurried context.Context

	dir, witnessPort string
	cgroups          []string
	// cap holds the cramped daemon. ownCgroups counts those that are there with no sandbox.
	cap        *cgroup.Group
	ownCgroups int
	fleet      *fleettest.Fleet
	// The steady daemon takes most of the runs. It, the user's and the first of each pair are never killed, so
	// that a leak can add up.
	steady, cramped, user *server
	gateways, workers     [2]*server

	tally
	serial atomic.Int64
	// starts counts how often each witnessed run began: id → *atomic.Int64.
	starts sync.Map
	// unstarted are the witnessed runs whose error said that nothing ran.
	unstarted sync.Map
	// logged are the digests of the receipts that the cramped daemon gave out.
	logged sync.Map
	// keptCheckpoints are flags of "brig verify", for those that it signed before each kill.
	keptCheckpoints []string
}

func run(dir string, signals <-chan os.Signal) (err error) {
	host := cgroup.Find("")
	defer host.Close()
	s := &soak{dir: dir, cgroups: host.Parents(), tally: tally{began: time.Now(), counts: map[string]int{}}}
	s.ctx, s.abort = context.WithCancelCause(context.Background())
	var hurry context.CancelFunc
	s.hurried, hurry = context.WithCancel(s.ctx)
	defer hurry()
	if *forFlag > 0 {
		time.AfterFunc(*forFlag, hurry)
	}
	go func() {
		<-signals
		log.Print("going on to the last checks; another interrupt skips them")
		hurry()
		time.Sleep(time.Second) // sudo and go run may each pass on the same one
		for len(signals) > 0 {
			<-signals
		}
		<-signals
		s.abort(errors.New("interrupted before the last checks"))
	}()
	if err := s.prepare(); err != nil {
		return err
	}
	witness := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { s.startsOf(path.Base(r.URL.Path)).Add(1) }))
	defer witness.Close()
	witness.Config.SetKeepAlivesEnabled(false) // a broker's idle connection would look like a leak
	_, s.witnessPort, _ = net.SplitHostPort(witness.Listener.Addr().String())
	indexes, err := indextest.Launch("pypi")
	if err != nil {
		return fmt.Errorf("%w: .ci/setup/packages.sh downloads the packages", err)
	}
	defer indexes.Close()

	before := s.survey()
	before.Processes = 1 // this one, though a probe of the cgroups may not have gone yet
	if s.cap, err = host.New(cgroup.Limits{MemoryBytes: crampedMemory}); err != nil {
		return err
	}
	if err = s.start(fmt.Sprintf(config, s.witnessPort, indexes.Config())); err == nil {
		s.ownCgroups = 2 * len(s.cgroups)
		if host.Version() == "v2" { // where the soak and the cramped daemon each move into a child
			s.ownCgroups += 2
		}
		err = s.play()
		s.checkWitness()
		s.checkCoverage()
	}
	if s.complain(err); s.failed() {
		s.printLogs()
	}
	s.complain(s.stop())
	if err == nil {
		s.complain(s.checkReceiptLog())
	}
	left := s.survey().Processes
	s.complain(s.cap.Remove())
	after := s.survey()
	if after.Processes = left; after != before {
		s.complain(fmt.Errorf("something is left after the servers stopped.\nbefore: %+v\nafter: %+v", before, after))
	}
	return s.report()
}

// play is the whole programme. Each server's memory and holdings at the end are compared with those after it has
// done every kind of work once.
func (s *soak) play() error {
	var warming sync.WaitGroup
	for _, v := range s.fronts() {
		warming.Go(func() { _ = s.burst(v, true) }) // a wrong answer is counted where it is seen
	}
	warming.Wait()
	s.flood()
	first, err := s.calm(nil)
	if err != nil {
		return err
	}
	stop := s.load()
	s.inflict()
	stop()
	for _, v := range s.fronts() {
		s.audit(v, 0)
	}
	if _, err = s.calm(first); err == nil {
		s.checkFiles()
	}
	return err
}

func (s *soak) startsOf(id string) *atomic.Int64 {
	count, _ := s.starts.LoadOrStore(id, new(atomic.Int64))
	return count.(*atomic.Int64)
}

// checkWitness comes last, so that a run which was started again late is counted too.
func (s *soak) checkWitness() {
	for id, count := range s.starts.Range {
		n := count.(*atomic.Int64).Load()
		if _, denied := s.unstarted.Load(id); n > 1 || denied && n > 0 {
			s.complain(fmt.Errorf("run %s began %d times (said not to have run: %t)", id, n, denied))
		}
		s.count("checked: witnessed runs, for a second start")
	}
}

// checkReceiptLog requires that the log which kills and a full disk have torn has every receipt that was given out.
func (s *soak) checkReceiptLog() error {
	file, err := os.Open(s.receiptLog())
	if err != nil {
		return err
	}
	defer file.Close()
	lines := bufio.NewScanner(file)
	for lines.Buffer(nil, 1<<20); lines.Scan(); {
		var r brig.Receipt
		if json.Unmarshal(lines.Bytes(), &r) == nil {
			if _, given := s.logged.LoadAndDelete(receipt.Digest(&r)); given {
				s.count("checked: receipts, found in the log")
			}
		}
	}
	for digest := range s.logged.Range {
		return fmt.Errorf("the log lacks the receipt %s", digest)
	}
	if err := lines.Err(); err != nil {
		return err
	}
	return command(exec.Command(s.path("brig"), append([]string{"verify", "--key", s.cramped.Load().PublicKey, "--log", s.receiptLog()}, s.keptCheckpoints...)...))
}

func (s *soak) printLogs() {
	for _, v := range s.servers() {
		if v != nil && v.Load() != nil {
			text := v.Load().Log()
			log.Printf("the end of the log of the %s:\n%s", v.name, text[max(0, len(text)-1500):])
		}
	}
}
