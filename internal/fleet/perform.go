package fleet

import (
	"errors"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/exam"
	"github.com/brig-sandbox/brig/internal/examining"
	"github.com/brig-sandbox/brig/internal/fault"
	"github.com/brig-sandbox/brig/internal/httpapi"
	"github.com/brig-sandbox/brig/internal/judging"
	"github.com/brig-sandbox/brig/internal/tap"
	"github.com/brig-sandbox/brig/judge"
)

func (w *Worker) perform(t *task) (any, error) {
	switch t.Op {
	case opInfo:
		return w.Engine.Info(t.ctx)
	case opRun:
		req, err := t.request()
		if err != nil {
			return nil, err
		}
		return w.Engine.Run(t.ctx, req)
	case opJudge:
		return w.judge(t)
	case opExam:
		return w.exam(t)
	case opOpen, opFind:
		return w.open(t)
	}
	if t.Session == "" {
		return nil, t.unknown()
	}
	session, err := w.Engine.Session(t.ctx, t.Session, string(t.Owner))
	if err != nil {
		return nil, fault.Before(err)
	}
	if session.Tier() < t.Floor {
		return nil, fault.Refuse(brig.ErrInsufficientIsolation, "the gateway's floor is %q and the session's tier is %q", t.Floor, session.Tier())
	}
	return t.inSession(session)
}

func (t *task) unknown() error {
	return &decline{problem: fault.Refuse(brig.ErrUnsupported, "the worker has no operation %.40q: upgrade it to the gateway's release", t.Op)}
}

func (t *task) request() (req brig.Request, err error) {
	err = decodeStrictly(t.body, &req)
	req.MinimumIsolation = max(req.MinimumIsolation, t.Floor)
	if t.Live {
		req.Live = brig.Live{Stdout: sender{t.stream, kindStdout}, Stderr: sender{t.stream, kindStderr}, Display: func(d brig.Display) { t.event(d) }}
	}
	return req, err
}

// event has no error of its own: a send that fails has ended the task's context.
func (t *task) event(v any) {
	if data, err := marshal(v); err == nil {
		_ = t.stream.send(kindEvent, data)
	}
}

func (w *Worker) open(t *task) (any, error) {
	var req brig.SessionRequest
	if err := decodeStrictly(t.body, &req); err != nil {
		return nil, err
	}
	if t.Op == opFind {
		return w.Engine.HasSessionKey(t.ctx, req.Owner, req.Key), nil
	}
	req.MinimumIsolation = max(req.MinimumIsolation, t.Floor)
	session, err := w.Engine.OpenSession(t.ctx, req)
	if err != nil {
		return nil, err
	}
	return describe(session), nil
}

func describe(s brig.Session) httpapi.SessionInfo {
	return httpapi.SessionInfo{ID: s.ID(), Tier: s.Tier()}
}

func (t *task) inSession(s brig.Session) (any, error) {
	signed, path := &httpapi.Signed{}, string(t.Path)
	ctx := tap.Receipt(t.ctx, &signed.Receipt)
	switch t.Op {
	case opDescribe:
		return describe(s), nil
	case opCell, opStart:
		req, err := t.request()
		if err != nil {
			return nil, err
		}
		if t.Op == opCell {
			return s.Run(t.ctx, req)
		}
		process, err := s.Start(ctx, req)
		if err != nil {
			return nil, err
		}
		return httpapi.StartedProcess{Process: *process, Signed: *signed}, nil
	case opWrite:
		return signed, s.WriteFile(ctx, path, &upload{stream: t.stream})
	case opRead:
		file, err := s.ReadFile(ctx, path)
		if err != nil {
			return nil, err
		}
		defer file.Close()
		return nil, pour(sender{t.stream, kindData}, file)
	case opList:
		return s.List(ctx, path)
	case opRemove:
		return signed, s.Remove(ctx, path)
	case opProcesses:
		return s.Processes(ctx)
	case opReadProcess:
		return s.ReadProcess(ctx, t.Process)
	case opSignal:
		return signed, s.Signal(ctx, t.Process, t.Signal)
	case opReceipts:
		return s.Receipts(ctx)
	case opClose:
		return s.Close(ctx)
	}
	return nil, t.unknown()
}

func (w *Worker) judge(t *task) (any, error) {
	var s judge.Submission
	if err := decodeStrictly(t.body, &s); err != nil {
		return nil, err
	}
	p, err := w.problem(t)
	if err != nil {
		return nil, fault.Before(err)
	}
	defer p.Close()
	if s.Jobs == 0 || s.Jobs > w.Jobs {
		s.Jobs = w.Jobs
	}
	s.MinimumIsolation = max(s.MinimumIsolation, t.Floor)
	if t.Live {
		s.Progress = func(test judge.Test) { t.event(test) }
	}
	slots, _ := w.slots.LoadOrStore(t.Caller, make(chan struct{}, w.Jobs))
	return judge.Run(judging.WithSlots(t.ctx, slots.(chan struct{})), w.Engine, p, s)
}

// problem keeps each caller's problems apart, so that knowing a digest gives nobody another's tests.
func (w *Worker) problem(t *task) (*judge.Problem, error) {
	name := judging.NameOf(t.Problem)
	file, err := w.Problems.Path(t.Caller, name)
	if errors.Is(err, brig.ErrNotFound) {
		if _, err = w.Problems.Put(t.Caller, name, &upload{stream: t.stream}); err == nil {
			file, err = w.Problems.Path(t.Caller, name)
		}
	}
	if err != nil {
		return nil, err
	}
	return judge.Load(file, judge.Settings{})
}

func (w *Worker) exam(t *task) (any, error) {
	var sitting examining.Sitting
	var s exam.Submission
	err := decodeStrictly(t.body, &sitting)
	if err == nil {
		err = decodeStrictly(sitting.Submission, &s)
	}
	e := exam.Named(sitting.Name)
	if err == nil && sitting.Simulator != nil {
		e, err = exam.New(sitting.Name, sitting.Simulator, "")
	}
	if err != nil {
		return nil, err
	}
	s.MinimumIsolation = max(s.MinimumIsolation, t.Floor)
	return exam.Run(t.ctx, w.Engine, e, s)
}
