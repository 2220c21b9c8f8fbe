//go:build linux

package main

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"time"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/judge"
)

// A kind is a kind of work, which each server is given about so often.
type kind struct {
	name  string
	every time.Duration
	do    func(g guest, ctx context.Context, id string) error
}

var kinds = []kind{
	{"ordinary run", time.Second, guest.ordinary},
	{"network", 5 * time.Second, guest.network},
	{"image", 5 * time.Second, guest.image},
	{"writable root", 10 * time.Second, guest.writable},
	{"fork", 15 * time.Second, guest.fork},
	{"pause", 15 * time.Second, guest.pause},
	{"terminal", 10 * time.Second, guest.terminal},
	{"judgement", 10 * time.Second, guest.judgement},
	{"install", 3 * time.Minute, guest.install},
}

var modest = brig.Limits{MemoryBytes: modestMemory, DiskBytes: 16 << 20}

func (g guest) ordinary(ctx context.Context, id string) error {
	return g.try(ctx, g.Run, id, mix[rand.N(len(mix))](id))
}

func (g guest) network(ctx context.Context, id string) error {
	req := brig.Request{Argv: []string{"bash", "-c", "u=witness.test:" + g.witnessPort + "; " + tell, id, "0"}, Networks: []string{"witness"}}
	return g.try(ctx, g.Run, id, trial{req: req, status: brig.OK, witnessed: true, holds: func(r *brig.Result) bool {
		return r.Stdout == id+"\n" && len(r.Connections) == 1 && r.Connections[0].Host == "witness.test"
	}})
}

func (g guest) image(ctx context.Context, id string) error {
	return g.try(ctx, g.Run, id, trial{req: brig.Request{Image: "soak", Argv: []string{"/flip", id}}, status: brig.OK, stdout: flipped(id)})
}

func (g guest) install(ctx context.Context, id string) error {
	req := shell(`python3 -m pip install -q --no-compile --target lib six >&2 && cd lib && python3 -c 'import six; print(six.__file__, six.u("`+id+`"))'`,
		brig.Limits{MemoryBytes: 128 << 20, Wall: patience})
	req.Networks = []string{"packages"}
	return g.try(ctx, g.Run, id, trial{req: req, status: brig.OK, holds: func(r *brig.Result) bool {
		return r.Stdout == "/box/lib/six.py "+id+"\n" && len(r.Packages) == 1 && r.Packages[0].Name == "six"
	}})
}

// inSession closes the session unless use keeps it. One that a fault leaves open is closed when the servers rest.
func (g guest) inSession(ctx context.Context, req brig.SessionRequest, use func(brig.Session) (keep bool, err error)) error {
	req.Limits = modest
	session, err := g.OpenSession(ctx, req)
	if err != nil {
		return err
	}
	keep, err := use(session)
	if !keep || err != nil {
		_, closing := session.Close(ctx)
		err = cmp.Or(err, closing)
	}
	return err
}

// adds appends a line to a file, and expects it to hold nothing else but what was there before.
func adds(file, before, line string) trial {
	return trial{req: shell("echo "+line+" >>"+file+"; cat "+file, brig.Limits{}), status: brig.OK, stdout: before + line + "\n", inSession: true}
}

func (g guest) writable(ctx context.Context, id string) error {
	return g.inSession(ctx, brig.SessionRequest{Writable: true}, func(session brig.Session) (bool, error) {
		t := adds("/etc/mark", "", id)
		t.req.User = "root"
		err := g.try(ctx, session.Run, id, t)
		if err == nil && g.loopDevices() > 0 {
			g.count(countedLoops)
		}
		return false, err
	})
}

// fork leaves its snapshot in the ledger.
func (g guest) fork(ctx context.Context, id string) error {
	return g.inSession(ctx, brig.SessionRequest{}, func(parent brig.Session) (bool, error) {
		if err := g.try(ctx, parent.Run, id, adds("f", "", id)); err != nil {
			return false, err
		}
		made, err := parent.Snapshot(ctx, brig.SnapshotRequest{})
		if err != nil {
			return false, err
		}
		e := entry{id: made.ID, caller: g.caller, content: id + "\n"}
		defer g.at.ledger.add(e)
		if err := g.try(ctx, parent.Run, g.newID(), adds("f", e.content, "parent")); err != nil {
			return false, err
		}
		return false, g.restore(ctx, e)
	})
}

// pause leaves its session in the ledger.
func (g guest) pause(ctx context.Context, id string) error {
	return g.inSession(ctx, brig.SessionRequest{}, func(session brig.Session) (bool, error) {
		err := g.try(ctx, session.Run, id, adds("f", "", id))
		if err == nil {
			err = session.Pause(ctx)
		}
		if err == nil {
			g.at.ledger.add(entry{id: session.ID(), caller: g.caller, content: id + "\n", paused: true})
		}
		return true, err
	})
}

func (g guest) terminal(ctx context.Context, id string) error {
	return g.inSession(ctx, brig.SessionRequest{}, func(session brig.Session) (bool, error) {
		req := shell(`read -r typed; echo "$typed on $(stty size)"`, brig.Limits{})
		req.Terminal = &brig.Terminal{Cols: 91, Rows: 17}
		started, err := session.Start(ctx, req)
		if err != nil {
			return false, err
		}
		handle := session.Attach(ctx, started.ID)
		if _, err := io.WriteString(handle, id+"\n"); err != nil {
			return false, err
		}
		var screen bytes.Buffer
		ended, err := handle.Wait(&screen, nil)
		if err != nil {
			return false, err
		}
		if ended.ExitCode != 0 || screen.String() != id+"\r\n"+id+" on 17 91\r\n" {
			return false, fmt.Errorf("%w to %s: the terminal showed %q, and the exit code was %d", errWrong, id, &screen, ended.ExitCode)
		}
		g.answers.Add(1)
		return false, nil
	})
}

// judgement has one case that the solution passes, and one that it fails.
func (g guest) judgement(ctx context.Context, id string) error {
	problem, err := judge.New(judge.Inline{Cases: []judge.Case{{Input: id, Answer: id}, {Input: id, Answer: flipped(id)}}})
	if err != nil {
		return err
	}
	res, err := judge.Run(ctx, g.Client, problem, judge.Submission{Language: "bash", Code: "cat", Limits: brig.Limits{MemoryBytes: modestMemory, Wall: patience}, Nonce: id})
	if err != nil {
		return err
	}
	if len(res.Tests) != 2 || res.Tests[0].Verdict != judge.Accepted || res.Tests[1].Verdict != judge.WrongAnswer {
		return fmt.Errorf("%w to %s: the verdict is %s: %s %+v", errWrong, id, res.Verdict, res.Message, res.Tests)
	}
	g.answers.Add(1)
	return nil
}
