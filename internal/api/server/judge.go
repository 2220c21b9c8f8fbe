package server

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"sync"
	"time"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/api/wire"
	"github.com/brig-sandbox/brig/internal/base/cores"
	"github.com/brig-sandbox/brig/internal/base/fault"
	"github.com/brig-sandbox/brig/internal/base/units"
	"github.com/brig-sandbox/brig/internal/config"
	"github.com/brig-sandbox/brig/internal/grading"
	"github.com/brig-sandbox/brig/internal/grading/problem"
	"github.com/brig-sandbox/brig/judge"
)

type judgeRoutes struct {
	*Server
	store   *problem.Store
	jobs    int
	slots   sync.Map // caller → chan struct{}
	uploads sync.Map // likewise
}

type judgementRequest struct {
	Problem string `json:"problem,omitempty"`
	judge.Inline
	judge.Submission
}

type problemReceived struct {
	Name   string   `json:"name"`
	SHA256 string   `json:"sha256"`
	Tests  int      `json:"tests"`
	Notes  []string `json:"notes,omitempty"`
}

type problemList struct {
	Problems []problem.Stored `json:"problems"`
}

// judgeSettings reads the [judge] table: a store in dir, and how many of one caller's tests run at once.
func judgeSettings(f *config.File, dir string) (store *problem.Store, jobs int, err error) {
	settings := f.Judge
	if settings.Stored < 0 {
		return nil, 0, fault.New(brig.ErrInvalidRequest, "%s: judge.max_stored is negative: write it like 1GiB", f.Path)
	}
	store = &problem.Store{Dir: dir, MaxProblems: int(cmp.Or(settings.Problems, 1000)), MaxBytes: int64(cmp.Or(settings.Stored, 1<<30))}
	return store, cmp.Or(int(settings.Jobs), cores.Spare()), nil
}

// HandleJudge adds the routes for judgements, and for problems, which it keeps in dir.
func (s *Server) HandleJudge(f *config.File, dir string) (err error) {
	j := &judgeRoutes{Server: s}
	if j.store, j.jobs, err = judgeSettings(f, dir); err != nil {
		return err
	}
	for _, route := range []Route{{
		Method: "PUT", Path: "/v1/problems/{name}", ID: "putProblem", Summary: "Store a problem, from a zip, tar or tar.gz of its folder.",
		In: OneOf{Media("application/zip"), Media("application/x-tar"), Media("application/gzip")}, Out: problemReceived{}, Handler: j.put,
	}, {
		Method: "GET", Path: "/v1/problems", ID: "listProblems", Summary: "List the caller's problems.",
		Out: problemList{}, Handler: func(c *Call) (any, error) {
			list, err := j.store.List(c.Caller)
			return problemList{list}, err
		},
	}, {
		Method: "DELETE", Path: "/v1/problems/{name}", ID: "deleteProblem", Summary: "Remove a problem.",
		Out: struct{}{}, Handler: func(c *Call) (any, error) { return struct{}{}, j.store.Remove(c.Caller, c.Request.PathValue("name")) },
	}, {
		Method: "POST", Path: "/v1/judgements", ID: "judge",
		Summary: "Judge code against a stored problem, or tests given in place. With Accept: text/event-stream, the reply is test events, then one result or error.",
		In:      judgementRequest{}, Out: OneOf{judge.Result{}, Media(wire.Events)}, Handler: j.judge,
	}} {
		s.Handle(route)
	}
	return nil
}

func (j *judgeRoutes) put(c *Call) (any, error) {
	if most := j.store.MaxBytes; c.Request.ContentLength > most {
		return nil, fault.Hint(fault.Refuse(brig.ErrTooLarge, "the archive is larger than the %s that a caller may store", units.Size(most)),
			"raise max_stored under [judge]")
	}
	leave, err := j.admitUpload(c)
	if err != nil {
		return nil, err
	}
	defer leave()
	name := c.Request.PathValue("name")
	p, err := j.store.Put(c.Caller, name, c.Request.Body)
	if err != nil {
		return nil, fault.Before(err)
	}
	return problemReceived{name, string(p.Digest), len(p.Tests), p.Notes}, nil
}

// admitUpload bounds the disk that a caller's unfinished uploads take. They hold no place for a run: they go at
// their sender's pace, and the store unpacks one at a time.
func (j *judgeRoutes) admitUpload(c *Call) (leave func(), err error) {
	const most = 8
	found, _ := j.uploads.LoadOrStore(c.Caller, make(chan struct{}, most))
	turns := found.(chan struct{})
	select {
	case turns <- struct{}{}:
		return func() { <-turns }, nil
	case <-c.Context().Done():
		return nil, fault.Before(context.Cause(c.Context()))
	case <-time.After(j.settings.QueueWait.Duration):
		return nil, busy("this caller is uploading %d problems already", most)
	}
}

func (j *judgeRoutes) judge(c *Call) (any, error) {
	var req judgementRequest
	if err := c.Decode(&req); err != nil {
		return nil, err
	}
	leave, err := j.Admit(c.Context())
	if err != nil {
		return nil, err
	}
	defer leave()
	p, err := j.problemOf(c.Caller, &req)
	if err != nil {
		return nil, fault.Before(err)
	}
	defer p.Close()

	// A gateway's workers have cores of their own.
	if j.fleet == nil {
		req.Jobs = min(cmp.Or(req.Jobs, j.jobs), j.jobs)
	}
	slots, _ := j.slots.LoadOrStore(c.Caller, make(chan struct{}, j.jobs))
	ctx, runner := c.Context(), grading.Share{Slots: slots.(chan struct{}), Spools: j.spools}.On(j.runner)
	req.MinimumIsolation = max(req.MinimumIsolation, c.floor())
	if !c.WantsEvents() {
		return judge.Run(ctx, runner, p, req.Submission)
	}
	return nil, c.Stream(func(send func(string, any) error) (any, error) {
		req.Progress = func(t judge.Test) { _ = send("test", t) } // a failed write cancels ctx
		return judge.Run(ctx, runner, p, req.Submission)
	})
}

func (j *judgeRoutes) problemOf(caller string, req *judgementRequest) (*judge.Problem, error) {
	if err := grading.OneProblem(req.Problem != "", !req.IsZero()); err != nil {
		return nil, err
	}
	if req.Problem == "" {
		return judge.New(req.Inline)
	}
	return j.load(caller, req.Problem)
}

func (j *judgeRoutes) load(caller, name string) (*judge.Problem, error) {
	file, err := j.store.Path(caller, name)
	if err != nil {
		return nil, err
	}
	p, err := judge.Load(file, judge.Settings{})
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, fault.New(brig.ErrNotFound, "problem %q has just been removed", name)
	case err != nil:
		return nil, fault.Hint(fault.New(brig.ErrInternal, "a stored problem cannot be read: %s", fault.From(err).Detail), "store it again")
	}
	return p, nil
}
