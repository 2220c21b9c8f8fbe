package engine

import (
	"context"
	"slices"
	"strings"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/fault"
	"github.com/brig-sandbox/brig/internal/sandbox/guest/drivers"
	"github.com/brig-sandbox/brig/internal/sandbox/provider"
)

func (s *session) Run(ctx context.Context, req brig.Request) (res *brig.Result, err error) {
	ctx, leave, err := s.enter(ctx)
	if err != nil {
		return nil, err
	}
	defer leave()
	j, cells, err := s.admitRun(ctx, req)
	if err == nil {
		err = take(ctx, s.turn)
	}
	if err != nil {
		return nil, fault.Before(err)
	}
	defer func() { <-s.turn }()
	if err := s.chain.room(); err != nil {
		return nil, err
	}
	if !namesNoProgram(req) {
		if err := s.tab.account.CheckCPU(); err != nil {
			return nil, fault.Before(err)
		}
		var stop func()
		ctx, stop = s.tab.within(ctx)
		defer func() { stop(); err = s.e.runs.end(ctx, j, s.id, res, err) }()
	}
	out, err := s.perform(ctx, j, cells)
	switch err = s.blame(err); {
	case err == nil:
		if err := s.e.seal(j, out, s.chain); err != nil {
			return nil, fault.After(err)
		}
		return out.result, nil
	case brig.NothingRan(err) && len(req.Files) == 0:
		return nil, err
	}
	// Even where no code ran, some of the request's files may have been written.
	return nil, s.e.sealUnanswered(s.chain, j, fault.From(err))
}

// admitRun also returns the slot where the request is a cell.
func (s *session) admitRun(ctx context.Context, req brig.Request) (j *job, cells *interpreterSlot, err error) {
	if j, err = s.admit(ctx, req); err != nil {
		return nil, nil, err
	}
	if req.Shell {
		if err := checkShell(j); err != nil {
			return nil, nil, err
		}
	}
	switch kind := interpreterOf(j); {
	case req.Interactive:
		err = fault.New(brig.ErrInvalidRequest, "interactive is for a background command")
	case kind == "" && req.Interpreter != "":
		err = fault.New(brig.ErrInvalidRequest, "only a cell has an interpreter: python, javascript, typescript or bash with shell, and not cold")
	case kind == "":
	case req.Live.Stdin != nil:
		err = fault.New(brig.ErrInvalidRequest, "a cell takes its input whole: use stdin, or set cold to run the code as a program")
	default:
		cells, err = s.slotFor(req.Interpreter, kind, req.User)
	}
	return j, cells, err
}

func checkShell(j *job) error {
	switch {
	case interpreterOf(j) != bash:
		return fault.New(brig.ErrInvalidRequest, "shell is for bash: leave it out for %s", j.toolchain.Language.Name)
	case j.req.Live.Stdin != nil:
		return fault.New(brig.ErrInvalidRequest, "a kept shell takes its input whole: use stdin, or leave out shell")
	case strings.ContainsRune(j.req.Code, 0):
		return fault.New(brig.ErrInvalidRequest, "a kept shell takes no code with a NUL byte: save it as UTF-8, and pass data in a file")
	}
	for name := range j.req.Env {
		if !drivers.IsShellName(name) {
			return fault.New(brig.ErrInvalidRequest, "a kept shell cannot set the variable %.80q: use env in the script, or leave out shell", name)
		}
	}
	return nil
}

// admit checks a request against what was fixed when the session was opened.
func (s *session) admit(ctx context.Context, req brig.Request) (j *job, err error) {
	if err := req.Validate(); err != nil {
		return nil, err
	}
	if req.Owner != "" && req.Owner != s.owner {
		return nil, noSession(s.id)
	}
	for _, name := range req.Grants {
		if !slices.Contains(s.grantNames, name) {
			return nil, fault.New(brig.ErrInvalidRequest, "the session was opened without the grant %.80q: name it when you open one", name)
		}
	}
	for _, name := range req.Networks {
		if !slices.Contains(s.networkNames, name) {
			return nil, fault.New(brig.ErrInvalidRequest, "the session was opened without the network %.80q: name it when you open one", name)
		}
	}
	switch g := s.ground; {
	case req.User != "" && !s.writable:
		return nil, userNeedsWritable()
	case req.Writable && !s.writable, req.Image != "" && (g.image == nil || req.Image != g.image.Name), req.Snapshot != "", req.Workspace != "":
		return nil, fault.New(brig.ErrInvalidRequest, "image, writable, snapshot and workspace are fixed when a session is opened: leave them out, or open another")
	}
	req.Owner, req.Grants, req.Networks = s.owner, s.grantNames, s.networkNames
	j = newJob(ctx, req)
	j.tab.account = s.tab.account
	j.caller, j.choice, j.networks, j.ground = s.caller, s.choice, s.networks, s.ground
	if j.limits, err = s.e.resolve(req.Limits, s.limits); err != nil {
		return nil, err
	}
	fixed := j.limits
	fixed.CPU, fixed.ExtraCPU, fixed.Wall = s.limits.CPU, s.limits.ExtraCPU, s.limits.Wall
	fixed.OutputBytes, fixed.KeepBytes = s.limits.OutputBytes, s.limits.KeepBytes
	if fixed != s.limits {
		atOpening := fields(&s.limits)
		for i, f := range fields(&fixed) {
			if *f.value != *atOpening[i].value {
				return nil, fault.New(brig.ErrInvalidRequest, "%s was fixed at %d when the session was opened: leave it out, or open another", f.name, *atOpening[i].value)
			}
		}
	}
	n := needs{floor: req.MinimumIsolation, strict: req.Strict, commands: len(req.Argv) > 0, terminal: req.Terminal != nil}
	if req.Language != "" {
		if n.language, err = s.e.config.Languages.Lookup(req.Language); err != nil {
			return nil, err
		}
	}
	j.toolchain, err = s.meets(ctx, n)
	return j, err
}

// perform runs a cell or a program, with the grants live for no longer than that.
func (s *session) perform(ctx context.Context, j *job, cells *interpreterSlot) (out *outcome, err error) {
	prog := &program{}
	if cells == nil && !namesNoProgram(j.req) {
		if prog, err = s.program(ctx, j); err != nil {
			return nil, fault.Before(err)
		}
	}
	ctx, box, hold, err := s.boxToRunIn(ctx)
	if err != nil {
		return nil, err
	}
	defer hold.Release()
	if namesNoProgram(j.req) {
		return s.listChanges(ctx, box, j)
	}
	if prog.failed != nil {
		prog.failed.result.Fresh, prog.failed.result.CompileOutput = !box.used.Load(), prog.compileOutput
		return prog.failed, nil
	}
	endGrants, err := s.grants.begin(ctx, j)
	if err != nil {
		return nil, fault.Before(err)
	}
	between := s.keeper.runBegins()
	defer s.keeper.runEnds()
	fresh := !box.used.Swap(true)
	before, _ := s.tab.spent()
	if cells != nil {
		if out, err = s.runCell(ctx, box, j, cells); err == nil && out.result.Status == brig.CompileError {
			out.result.Fresh = fresh // it reached no interpreter
		}
	} else if out, err = execute(ctx, box, j, prog); err == nil {
		out.result.Fresh, out.result.CompileOutput = fresh, prog.compileOutput
	}
	s.tab.settle(before, out)
	if calls := endGrants(); err == nil {
		out.result.Calls = calls
		between.report(out.result)
		if err = s.e.takeFiles(ctx, box, j, prog, out.result); err != nil {
			err = fault.After(err)
		} else {
			s.networks.report(out.result)
			s.tellNews(out.result)
		}
	}
	s.tidy(box, prog)
	return out, err
}

// listChanges is the outcome of a request that runs nothing.
func (s *session) listChanges(ctx context.Context, box *sessionBox, j *job) (*outcome, error) {
	if len(j.req.Files)+len(j.req.Collect) > 0 {
		return nil, fault.Refuse(brig.ErrInvalidRequest, "there is nothing to run: give language and code, or argv")
	}
	out := &outcome{result: newResult(j, provider.Exit{Usage: brig.Usage{Source: box.Source()}})}
	out.result.Fresh = !box.used.Load()
	if err := s.e.takeFiles(ctx, box, j, &program{}, out.result); err != nil {
		return nil, fault.Before(err)
	}
	return out, nil
}

func (s *session) tellNews(res *brig.Result) {
	s.mu.Lock()
	defer s.mu.Unlock()
	res.Hint, s.news = strings.TrimSpace(s.news+" "+res.Hint), ""
}
