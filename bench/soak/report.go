//go:build linux

package main

import (
	"fmt"
	"log"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

// mostComplaints ends a soak that has nothing more to teach.
const mostComplaints = 40

// A tally is what has happened so far.
type tally struct {
	began   time.Time
	answers atomic.Int64

	mu         sync.Mutex
	counts     map[string]int
	complaints []error
}

func (t *tally) count(what string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.counts[what]++
}

func (t *tally) counted(what string) int {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.counts[what]
}

func (t *tally) failed() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return len(t.complaints) > 0
}

// complain fails the soak, which goes on so that one long run can show several faults.
func (s *soak) complain(err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err == nil || s.ctx.Err() != nil && len(s.complaints) > 0 {
		return
	}
	log.Print("WRONG: ", err)
	if s.complaints = append(s.complaints, err); len(s.complaints) == mostComplaints {
		s.abort(err)
	}
}

// checkCoverage complains of a kind of work or a fault that never happened.
func (s *soak) checkCoverage() {
	wanted := []string{countedFlood, countedSnapshots, countedPauses, countedSampled, countedLoops}
	for _, k := range kinds {
		for _, v := range s.fronts() {
			wanted = append(wanted, workCounted(k.name, v))
		}
	}
	for _, f := range slices.Concat(s.faults()...) {
		wanted = append(wanted, "fault: "+f.name)
	}
	for _, what := range wanted {
		if s.counted(what) == 0 {
			s.complain(fmt.Errorf("this never happened, so nothing is known of it: %s", what))
		}
	}
}

func workCounted(kind string, v *server) string { return "work: " + kind + " @" + v.name }

// progress prints a line now and then, until done is closed.
func (s *soak) progress(done <-chan struct{}) {
	const interval = 15 * time.Second
	for before := s.answers.Load(); ; {
		select {
		case <-done:
			return
		case <-time.After(interval):
		}
		now, d := s.answers.Load(), s.steady.Load()
		log.Printf("%d of %d answers, %.0f a second; the steady daemon has %.1f MiB resident and %d descriptors",
			now, *runsFlag, float64(now-before)/interval.Seconds(), mib(resident(d)), len(descriptors(d.Process.Pid)))
		before = now
	}
}

func (s *soak) report() error {
	totals := map[string]int{}
	for what, n := range s.counts {
		what, _, _ = strings.Cut(what, " @")
		totals[what] += n
	}
	for _, what := range slices.Sorted(maps.Keys(totals)) {
		fmt.Printf("%9d  %s\n", totals[what], what)
	}
	summary := fmt.Sprintf("%d answers checked in %s", s.answers.Load(), time.Since(s.began).Round(time.Second))
	if s.answers.Load() < int64(*runsFlag) {
		summary += fmt.Sprintf(", stopped short of %d", *runsFlag)
	}
	for _, err := range s.complaints {
		fmt.Println("WRONG:", err)
	}
	if len(s.complaints) > 0 {
		return fmt.Errorf("%s, and %d things were wrong", summary, len(s.complaints))
	}
	log.Print("PASS: ", summary)
	return nil
}
