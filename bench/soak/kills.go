//go:build linux

package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"time"

	"github.com/brig-sandbox/brig"
)

// killInTurn sends SIGKILL to each part under load, and starts it again.
func (s *soak) killInTurn(n int) error {
	restart := func(v *server) func() error {
		return func() error {
			err := v.Load().Process.Kill()
			_ = v.Load().Stop()
			return errors.Join(err, v.start())
		}
	}
	victims := []struct {
		name    string
		through *server
		kill    func() error
	}{
		{s.daemon.name, s.daemon, restart(s.daemon)},
		{s.gateways[1].name, s.gateways[1], restart(s.gateways[1])},
		{s.workers[1].name, s.gateways[0], restart(s.workers[1])},
		{"NATS", s.gateways[0], func() error { s.fleet.KillNATS(); return s.fleet.StartNATS() }},
	}
	return s.load(n, func() error {
		for range *roundsFlag {
			if err := s.killClient(); err != nil {
				return fmt.Errorf("killing a batch: %w", err)
			}
			for _, victim := range victims {
				if err := s.disturb(victim.through, victim.kill); err != nil {
					return fmt.Errorf("killing %s: %w", victim.name, err)
				}
				log.Printf("killed %s, and it is back: %d answers so far", victim.name, s.answers.Load())
			}
		}
		return unless(s.interrupted.Load() > 0, "no kill interrupted a run, so they prove nothing")
	})
}

// disturb kills while witnessed runs are under way, and returns when every server answers again.
func (s *soak) disturb(through *server, kill func() error) error {
	c := s.client(through, callers[0])
	defer c.Close()
	var running sync.WaitGroup
	defer running.Wait()
	ids := make([]string, 8)
	for i := range ids {
		ids[i] = s.newID()
		running.Go(func() {
			s.tolerate(through, func(ctx context.Context) error { return s.try(ctx, c.Run, ids[i], witnessed(ids[i], time.Second)) })
		})
	}
	for _, id := range ids {
		if err := s.until(func() error { return unless(s.startsOf(id).Load() > 0, "%s never began", id) }); err != nil {
			return err
		}
	}
	s.upset.Add(1)
	defer s.upset.Add(1)
	if err := kill(); err != nil {
		return err
	}
	for _, v := range []*server{s.daemon, s.gateways[0], s.gateways[1]} {
		c := s.client(v, callers[0])
		defer c.Close()
		err := s.until(func() error {
			info, err := c.Info(s.ctx)
			if err != nil {
				return err
			}
			keys := bytes.Count([]byte(info.PublicKey), []byte("BEGIN"))
			return unless(v == s.daemon || keys == len(s.workers), "%s hears %d workers", v.name, keys)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// killClient kills "brig batch" twice in the middle of its work. In the end each id must have one right result.
func (s *soak) killClient() error {
	const lines = 150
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
	for part, v := range []*server{s.gateways[0], s.daemon, s.gateways[1]} {
		cmd := exec.CommandContext(s.ctx, s.binary, "batch", in, "--out", out, "--jobs", "4")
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
	log.Printf("killed a batch twice, and resumed it: %d of its %d ids have one right result", lines-len(owed), lines)
	return unless(len(owed) == 0, "%d results are lost", len(owed))
}
