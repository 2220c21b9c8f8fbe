//go:build linux

package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/jail/cgroup"
	"github.com/brig-sandbox/brig/internal/testing/tinyelf"
)

const keptSnapshots = 2

// errHarmless is of a fault that no call noticed. It does not count, and is inflicted again.
var errHarmless = errors.New("no call noticed it")

// A trouble is a fault, with a way into each site that it upsets. inflict returns once it is repaired.
type trouble struct {
	name    string
	upsets  []*server
	inflict func() error
}

// faults returns lanes that run side by side. No two lanes upset the same site.
func (s *soak) faults() [][]trouble {
	cramped, gateway := []*server{s.cramped}, s.gateways[:1]
	lanes := [][]trouble{{
		{"a killed daemon", cramped, func() error { return errors.Join(s.keepCheckpoint(), s.kill(s.cramped, s.cramped)) }},
		{"a memory cap", cramped, s.exhaustMemory},
		{"a full disk", []*server{s.steady, s.cramped}, s.fillDisk},
		{"few descriptors", []*server{s.steady}, func() error { return s.starve(s.steady) }},
		{"few descriptors, without cgroups", []*server{s.user}, func() error { return s.starve(s.user) }},
	}, {
		{"a killed batch", nil, s.killClient},
		{"a killed gateway", gateway, func() error { return s.kill(s.gateways[1], s.gateways[1]) }},
		{"a killed worker", gateway, func() error { return s.kill(s.workers[1], s.gateways[0]) }},
		{"a lost NATS server", gateway, s.loseNATS},
	}}
	for i := range lanes {
		lanes[i] = slices.DeleteFunc(lanes[i], func(t trouble) bool { return !strings.Contains(t.name, *onlyFlag) })
	}
	return lanes
}

// inflict begins a round of faults at each interval, until there have been enough rounds and answers. A soak in a
// hurry finishes its first round.
func (s *soak) inflict() {
	var lanes sync.WaitGroup
	for _, lane := range s.faults() {
		lanes.Go(func() {
			for round := 1; ; round++ {
				next := time.Now().Add(*everyFlag)
				for _, t := range lane {
					if s.ctx.Err() == nil && (round == 1 || s.hurried.Err() == nil) {
						s.suffer(t)
					}
				}
				for s.answers.Load() < int64(*runsFlag) && time.Now().Before(next) && sleep(s.hurried, 100*time.Millisecond) {
				}
				if s.hurried.Err() != nil || round >= *roundsFlag && s.answers.Load() >= int64(*runsFlag) {
					return
				}
			}
		})
	}
	lanes.Wait()
}

// suffer inflicts a fault on sites that have something to lose, and then looks for all of that.
func (s *soak) suffer(t trouble) {
	start, err := time.Now(), errHarmless
	for attempt := 0; attempt < 10 && errors.Is(err, errHarmless); attempt++ {
		for _, v := range t.upsets {
			s.complain(s.deposit(v))
			v.upset.Add(1)
		}
		err = t.inflict()
		for _, v := range t.upsets {
			v.upset.Add(1)
			s.audit(v, keptSnapshots)
		}
	}
	if err != nil {
		s.complain(fmt.Errorf("%s: %w", t.name, err))
		return
	}
	s.count("fault: " + t.name)
	log.Printf("came through %s in %s", t.name, time.Since(start).Round(100*time.Millisecond))
}

// deposit adds a snapshot and a paused session to a site's ledger.
func (s *soak) deposit(v *server) error {
	g := s.guest(v, callers[1])
	defer g.Close()
	ctx, cancel := context.WithTimeout(s.ctx, patience)
	defer cancel()
	if err := errors.Join(g.fork(ctx, s.newID()), g.pause(ctx, s.newID())); err != nil {
		return fmt.Errorf("saving through the %s: %w", v.name, err)
	}
	return nil
}

func noticed(err error, words ...string) error {
	if err != nil && slices.ContainsFunc(words, func(word string) bool { return strings.Contains(err.Error(), word) }) {
		return nil
	}
	return errHarmless
}

// fillDisk takes every block of the disk that holds two daemons' homes and a log of receipts.
func (s *soak) fillDisk() error {
	ballast, err := os.Create(s.path("disk", "ballast"))
	if err != nil {
		return err
	}
	defer os.Remove(ballast.Name())
	defer ballast.Close()
	for at, piece := int64(0), int64(diskBytes); piece >= 4096; {
		if err := unix.Fallocate(int(ballast.Fd()), 0, at, piece); errors.Is(err, unix.ENOSPC) {
			piece /= 2
		} else if at += piece; err != nil && !errors.Is(err, unix.EINTR) {
			return err
		}
	}
	return errors.Join(noticed(s.burst(s.steady, false), "no space", "is full"), noticed(s.burst(s.cramped, false), "log of receipts"))
}

// starve takes a running daemon's spare descriptors and gives them back by degrees, so that its work fails at
// each step in turn.
func (s *soak) starve(v *server) error {
	pid := v.Load().Process.Pid
	var ample unix.Rlimit
	if err := s.limitFiles(v, nil, &ample); err != nil {
		return err
	}
	var errs []error
	var done atomic.Bool
	var working sync.WaitGroup
	working.Go(func() {
		for !done.Load() {
			errs = append(errs, s.burst(v, false))
		}
	})
	var err error
	for limit, enough := 12, len(descriptors(pid))+100; limit < enough && err == nil; limit += 1 + rand.N(1+limit/8) {
		err = s.limitFiles(v, &unix.Rlimit{Cur: uint64(limit), Max: ample.Max}, nil)
		time.Sleep(25 * time.Millisecond)
	}
	done.Store(true)
	s.count(countedStarved + v.name)
	err = errors.Join(err, s.limitFiles(v, &ample, nil))
	working.Wait()
	return cmp.Or(err, noticed(errors.Join(errs...), "too many open files"))
}

// limitFiles acts as the daemon's own user, since root may lack the capability to reach another's limits.
func (s *soak) limitFiles(v *server, set, old *unix.Rlimit) error {
	return cgroup.OnSpareThread(func() error {
		if v == s.user { // raw calls change this thread alone
			for _, call := range []uintptr{unix.SYS_SETRESGID, unix.SYS_SETRESUID} {
				if _, _, errno := unix.RawSyscall(call, ordinaryUser, 0, 0); errno != 0 {
					return errno
				}
			}
		}
		return unix.Prlimit(v.Load().Process.Pid, unix.RLIMIT_NOFILE, set, old)
	})
}

// exhaustMemory asks the cramped daemon for more than it has. Runs that fit must wait their turns and succeed. One that
// is within its own limit and beyond the daemon's must fail as brig's error, and not as the program's.
func (s *soak) exhaustMemory() error {
	g := s.guest(s.cramped, callers[1])
	defer g.Close()
	touch := func(size uint32) error {
		return s.tolerate(s.cramped, "memory hog", func(ctx context.Context) error {
			req := program(tinyelf.Touch(size), brig.Limits{MemoryBytes: int64(size + size/4), Wall: patience})
			return g.try(ctx, g.Run, s.newID(), trial{req: req, status: brig.OK})
		})
	}
	var working sync.WaitGroup
	for range 5 {
		working.Go(func() { s.complain(touch(crampedMemory / 4)) })
	}
	working.Wait()
	working.Go(func() { _ = s.burst(s.cramped, false) })
	defer working.Wait()
	return noticed(touch(crampedMemory+crampedMemory/8), "memory")
}
