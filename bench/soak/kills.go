//go:build linux

package main

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"time"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/testing/fleettest"
)

// kill sends a server SIGKILL in the middle of its work, and starts it again.
func (s *soak) kill(victim, through *server) error {
	return s.amidWork(through, func() error {
		err := victim.Load().Process.Kill()
		_ = victim.Load().Stop()
		return errors.Join(err, victim.start())
	})
}

// loseNATS kills the server that leads the snapshots' records. While it is away, every snapshot must open and
// new ones must be made.
func (s *soak) loseNATS() error {
	through := s.gateways[0]
	var lost *fleettest.Server
	whole := func() (err error) { lost, err = s.fleet.Leader(len(s.fleet.Servers)); return err }
	if err := s.until(whole); err != nil {
		return err
	}
	err := s.amidWork(through, func() error {
		lost.KillNATS()
		return s.until(func() error { _, err := s.fleet.Leader(len(s.fleet.Servers) - 1); return err })
	})
	if err == nil || errors.Is(err, errHarmless) { // its clients may all have been elsewhere
		err = s.deposit(through)
		s.audit(through, keptSnapshots)
	}
	return errors.Join(err, lost.StartNATS(), s.until(whole))
}

// amidWork strikes while witnessed runs and a burst are under way, and returns when the site answers again.
func (s *soak) amidWork(through *server, strike func() error) error {
	g := s.guest(through, callers[0])
	defer g.Close()
	var running sync.WaitGroup
	defer running.Wait()
	ids, errs := make([]string, 6), make([]error, 7)
	for i := range ids {
		ids[i] = s.newID()
		running.Go(func() {
			errs[i] = s.tolerate(through, "witnessed run", func(ctx context.Context) error { return g.try(ctx, g.Run, ids[i], witnessed(ids[i], time.Second)) })
		})
	}
	for _, id := range ids {
		if err := s.until(func() error { return unless(s.startsOf(id).Load() > 0, "%s never began", id) }); err != nil {
			return err
		}
	}
	running.Go(func() { errs[len(ids)] = s.burst(through, false) })
	time.Sleep(rand.N(100 * time.Millisecond))
	if err := strike(); err != nil {
		return err
	}
	for _, v := range s.fronts() {
		if v.site == through.site {
			if err := s.until(func() error { return s.answering(v) }); err != nil {
				return err
			}
		}
	}
	if running.Wait(); errors.Join(errs...) == nil {
		return errHarmless
	}
	return nil
}

// answering passes when a server is ready, and if it is a gateway, has heard a worker.
func (s *soak) answering(v *server) error {
	g := s.guest(v, callers[0])
	defer g.Close()
	id := s.newID()
	return g.try(s.ctx, g.Run, id, flip(id))
}

// killClient kills "brig batch" twice in the middle of its work. In the end each id must have one right result.
func (s *soak) killClient() error {
	const lines = 80
	dir, err := os.MkdirTemp("", "batch-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	in, out := filepath.Join(dir, "in"), filepath.Join(dir, "out")
	var input bytes.Buffer
	owed := map[string]bool{}
	for range lines {
		id := s.newID()
		owed[id] = true
		fmt.Fprintf(&input, `{"id": %q, "request": {"argv": ["sh", "-c", "sleep 0.02; echo %[1]s"]}}`+"\n", id)
	}
	if err := os.WriteFile(in, input.Bytes(), 0o600); err != nil {
		return err
	}
	var written []byte
	for part, v := range []*server{s.gateways[0], s.gateways[1], s.gateways[0]} {
		cmd := exec.CommandContext(s.ctx, s.path("brig"), "batch", in, "--out", out, "--jobs", "4")
		var complaints bytes.Buffer
		cmd.Env, cmd.Stderr = append(os.Environ(), v.Load().Env()...), &complaints
		if err := cmd.Start(); err != nil {
			return err
		}
		if part < 2 {
			err = s.until(func() error {
				written, _ = os.ReadFile(out)
				return unless(bytes.Count(written, []byte("\n")) > (part+1)*lines/4, "the batch is stuck")
			})
			_ = cmd.Process.Kill()
			_ = cmd.Wait()
		} else {
			err = cmd.Wait()
		}
		if err != nil {
			return fmt.Errorf("%w\n%s", err, &complaints)
		}
	}
	written, _ = os.ReadFile(out)
	for line := range bytes.Lines(written) {
		var r struct {
			ID     string
			Result brig.Result
		}
		if json.Unmarshal(line, &r) != nil || !owed[r.ID] || r.Result.Stdout != r.ID+"\n" {
			return fmt.Errorf("a line is wrong or doubled: %.300s", line)
		}
		delete(owed, r.ID)
	}
	s.answers.Add(lines)
	return unless(len(owed) == 0, "%d results are lost", len(owed))
}

// keepCheckpoint saves the cramped daemon's reply to /v1/info, as an auditor would.
func (s *soak) keepCheckpoint() error {
	g := s.guest(s.cramped, callers[0])
	defer g.Close()
	return s.until(func() error {
		info, err := g.Info(s.ctx)
		if err != nil || len(info.Checkpoints) == 0 {
			return cmp.Or(err, errors.New("it has no checkpoint"))
		}
		name := s.path(s.newID() + ".json")
		reply, _ := json.Marshal(info)
		s.keptCheckpoints = append(s.keptCheckpoints, "--checkpoint", name)
		return os.WriteFile(name, reply, 0o600)
	})
}
