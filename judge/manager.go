package judge

import (
	"bufio"
	"context"
	_ "embed"
	"errors"
	"io"
	"strconv"
	"sync"
	"time"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/boxpath"
	"github.com/brig-sandbox/brig/internal/base/budget"
	"github.com/brig-sandbox/brig/internal/base/dialogue"
	"github.com/brig-sandbox/brig/internal/grading/problem"
)

// relaySource gives a manager its FIFOs, which cannot reach into other sandboxes.
//
//go:embed relay/relay.c
var relaySource string

// A manager's files, and the size of the head of the relay's frames.
const (
	managerInput = "input.txt"
	relayFile    = ".test/relay"
	outcomeFile  = ".test/outcome"
	frameHead    = 3
)

func (j *judgement) addRelay(ctx context.Context, manager *validator) error {
	req := j.request()
	req.Language, req.Code, req.Limits, req.Collect = "c", relaySource, j.validatorLimits(), []string{"*"}
	res, err := j.run(ctx, req)
	if errors.Is(err, brig.ErrUnsupported) {
		return judgeErrorf("%s needs a C compiler, for the program that gives it its FIFOs: %v", manager.title, err)
	} else if err != nil {
		return err
	}
	if res.Status != brig.OK || len(res.Files) != 1 {
		return judgeErrorf("the program that gives %s its FIFOs does not build:\n%s", manager.title, excerpt(res.Stderr))
	}
	processes := max(j.problem.Task.Processes, 1)
	manager.req = withFiles(manager.req, brig.File{Path: relayFile, Bytes: res.Files[0].Bytes, Executable: true})
	manager.req.Live.Peer.Wrapper = []string{boxpath.Dir + "/" + relayFile, strconv.Itoa(processes), outcomeFile}
	return nil
}

// asProcess tells a solution how to reach the manager. In place of FIFOs it gets its own stdin and stdout under
// other names, so that what it prints for itself goes nowhere.
func asProcess(req brig.Request, task problem.Task, index int) brig.Request {
	if task.FIFOs {
		req = withArgs(req, "/proc/self/fd/3", "/proc/self/fd/4")
		req.Live.Peer.Wrapper = []string{"/bin/sh", "-c", `exec "$@" 3<&0 4>&1 </dev/null >/dev/null`, "sh"}
	}
	if task.Processes > 1 {
		req = withArgs(req, strconv.Itoa(index))
	}
	return req
}

// joined has a request talk through a side of a dialogue.
func joined(req brig.Request, side *dialogue.Side, party *budget.Pair) brig.Request {
	peer := side.Peer(party)
	peer.Source, peer.Linked, peer.Wrapper = req.Live.Peer.Source, req.Live.Peer.Linked, req.Live.Peer.Wrapper
	req.Live = brig.Live{Stdin: side, Stdout: side, Peer: peer}
	return req
}

// A process is one of the runs in a communication.
type process struct {
	// side is the program's end of its dialogue with brig, and ours is the other.
	side, ours *dialogue.Side
	res        *brig.Result
	err        error
}

// communicate joins several copies of a solution to the manager. Only the manager passes anything between them.
func (j *judgement) communicate(ctx context.Context, p *pass) (*brig.Result, finding, error) {
	task, limits, v := j.problem.Task, p.solution.Limits, *j.interactor
	v.req = v.interacting(p)
	v.req.Limits.Wall = min(v.req.Limits.CPU+limits.Wall+farewell, j.bench.Ceilings.Wall)
	party := budget.NewParty(task.Processes+1, int64(task.Processes)*limits.MemoryBytes+v.req.Limits.MemoryBytes)
	ctx, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	all, ended := make([]*process, task.Processes+1), make(chan *process, task.Processes+1)
	for i := range all {
		all[i] = &process{}
		all[i].side, all[i].ours = dialogue.New(false, p.spool, dialogue.Terms{Patience: lastWord}, dialogue.Terms{})
	}
	defer func() {
		cancel()
		for _, one := range all {
			one.side.Close()
		}
		running.Wait()
	}()
	start := func(one *process, run runFunc, req brig.Request) {
		running.Go(func() {
			one.res, one.err = run(ctx, joined(req, one.side, party))
			one.side.Exited()
			ended <- one // before the others can learn of it, so that the order is that of cause and effect
			one.side.EndOutput()
		})
	}
	manager, copies := all[task.Processes], all[:task.Processes]
	start(manager, j.run, v.req)
	running.Go(func() { deal(manager.ours, copies) })
	for i, one := range copies {
		start(one, p.run, asProcess(p.solution, task, i))
		running.Go(func() { frame(manager.ours, one.ours, i) })
	}

	var order []*process
	var overdue <-chan time.Time
	for len(order) < len(all) {
		select {
		case <-overdue:
			for _, one := range all {
				one.side.Kill()
			}
		case one := <-ended:
			if order = append(order, one); one.err != nil && one != manager {
				return nil, finding{}, one.err
			}
			// After a failure or a rejection, nothing that the rest do can change the verdict.
			failed := one != manager && one.res.Status != brig.OK
			if one == manager {
				found, _ := v.finding(p.Test, one.res, one.err)
				failed = found.verdict != Accepted
			}
			if failed && overdue == nil {
				overdue = time.After(farewell)
			}
		}
	}
	return blameAmong(&v, p, manager, order)
}

// blameAmong gives the finding of whoever went wrong first, of processes in the order in which they ended.
func blameAmong(v *validator, p *pass, manager *process, order []*process) (*brig.Result, finding, error) {
	limits := p.solution.Limits
	var results []*brig.Result
	for _, one := range order {
		if one != manager {
			results = append(results, one.res)
		}
	}
	res := together(results[0], results[1:]...)
	found, err := v.finding(p.Test, manager.res, manager.err)
	for _, one := range order {
		switch {
		case one == manager && (err != nil || found.verdict != Accepted):
			return res, found, err
		case one == manager || one.res.Status == brig.OK:
		case one.res.Status != brig.WallLimit || res.Usage.CPU > limits.CPU:
			if res.Stderr = one.res.Stderr; one.res.Status == brig.WallLimit {
				return res, failure(&brig.Result{Status: brig.CPULimit}, limits), nil
			}
			return res, failure(one.res, limits), nil
		case manager.err != nil || manager.res.Usage.CPU > limits.Wall/2 || manager.res.Status == brig.Signaled && manager.res.Signal == sigkill:
			return res, finding{}, judgeErrorf("%s was busy or stuck when the solution had waited out its %v by the clock", v.title, limits.Wall)
		default:
			return res, failure(one.res, limits).adding(": does it flush its output before it reads?"), nil
		}
	}
	if res.Usage.CPU > limits.CPU {
		found = failure(&brig.Result{Status: brig.CPULimit}, limits)
	}
	return res, found, nil
}

const sigkill = 9

// frame sends the manager what one process prints, and then the end of it.
func frame(manager io.Writer, from io.Reader, index int) {
	buffer := make([]byte, frameHead+1<<15)
	for n := 1; n > 0; {
		n, _ = from.Read(buffer[frameHead:])
		buffer[0], buffer[1], buffer[2] = byte(index), byte(n>>8), byte(n)
		_, _ = manager.Write(buffer[:frameHead+n])
	}
}

// deal hands each of the manager's frames to its process.
func deal(manager io.Reader, copies []*process) {
	in, buffer := bufio.NewReader(manager), make([]byte, 1<<16)
	for {
		if _, err := io.ReadFull(in, buffer[:frameHead]); err != nil || int(buffer[0]) >= len(copies) {
			break
		}
		to, size := copies[buffer[0]].ours, int(buffer[1])<<8|int(buffer[2])
		if n, _ := io.ReadFull(in, buffer[:size]); n > 0 {
			_, _ = to.Write(buffer[:n])
		} else {
			to.EndOutput()
		}
	}
	for _, one := range copies {
		one.ours.EndOutput()
	}
}
