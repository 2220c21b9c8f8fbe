package judge

import (
	"bufio"
	"context"
	_ "embed"
	"errors"
	"io"
	"slices"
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

// A meeting is one try at a communication.
type meeting struct {
	*doubt
	manager *process
	// order has all the processes, as they ended.
	order []*process
}

// communicate joins several copies of a solution to the manager. Only the manager passes anything between them.
func (j *judgement) communicate(ctx context.Context, p *pass, d *doubt, limits brig.Limits) (*brig.Result, finding, error) {
	task, solution, v := j.problem.Task, p.solution, *j.interactor
	solution.Limits = limits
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
		start(one, p.run, asProcess(solution, task, i))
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
	return (&meeting{d, manager, order}).blame(&v, p, limits)
}

// blame gives the finding of whoever went wrong first. Each copy had the limits given, and is judged by the problem's.
func (m *meeting) blame(v *validator, p *pass, given brig.Limits) (*brig.Result, finding, error) {
	var results []*brig.Result
	var trips int64
	for _, one := range m.order {
		if one != m.manager {
			results, trips = append(results, one.res), trips+min(one.side.State().Writes, one.ours.State().Writes)
		}
	}
	res := together(results[0], results[1:]...)
	overCPU := func() (*brig.Result, finding, error) {
		found, err := m.overCPU(res, p.solution.Limits, trips, cpuOf(m.manager.res))
		return res, found, err
	}
	found, err := v.finding(p.Test, m.manager.res, m.manager.err)
	for _, one := range m.order {
		if one == m.manager && (err != nil || found.verdict != Accepted) {
			return res, found, err
		} else if one == m.manager || one.res.Status == brig.OK {
			continue
		}
		ended := one.side.State().Exited
		switch res.Stderr, res.Status = one.res.Stderr, one.res.Status; {
		case res.Status == brig.CPULimit:
			return overCPU()
		case res.Status != brig.WallLimit:
			return res, failure(one.res, given), nil
		case trips > int64(len(results)) && slices.ContainsFunc(m.order, func(other *process) bool { return ended.Sub(other.ours.State().Printed) < given.Wall/4 }):
			m.doubted = true
			return res, finding{}, judgeErrorf("the dialogue was still going after %v by the clock and %d round trips, and brig carried the bytes: raise the wall limit", given.Wall, trips)
		case m.manager.err != nil || cpuOf(m.manager.res) > given.Wall/2 || m.manager.res.Signal == sigkill:
			return res, finding{}, judgeErrorf("%s was busy or stuck when the solution had waited out its %v by the clock", v.title, given.Wall)
		}
		return res, failure(one.res, given).adding(": does it flush its output before it reads?"), nil
	}
	if res.Usage.CPU > p.solution.Limits.CPU {
		return overCPU()
	}
	return res, found, nil
}

func cpuOf(res *brig.Result) time.Duration {
	if res == nil {
		return 0
	}
	return res.Usage.CPU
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
