package e2bapi

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/caller"
	"github.com/brig-sandbox/brig/internal/base/fault"
	"github.com/brig-sandbox/brig/internal/sandbox/guest/drivers"
)

// A sandbox is a session, with what E2B's API keeps beside it.
type sandbox struct {
	brig.Session
	// own is a context in its caller's name that never ends, and forget takes it off the list.
	own    context.Context
	forget func()
	saving sync.Mutex
	names  names
	// sampling is held, with mu, to change samples.
	sampling sync.Mutex
	// waking is shared by the commands that are being started, so that none is also taken over.
	waking sync.RWMutex

	mu sync.Mutex
	notes
	// key is the API key that it was last used with.
	key              string
	processes, ended []*process
	watchers         map[string]*watcher
	samples          []sample
	// current is set while processes has all that the session runs.
	current bool
	// info is what the session last said of itself.
	info brig.SessionInfo
}

func (s *sandbox) remember(key string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.key = key
}

func (s *sandbox) pass() pass {
	s.mu.Lock()
	defer s.mu.Unlock()
	return pass{s.key, s.info.Owner}
}

// keep lists a sandbox until it is known to have ended or to be paused. A repeated creation finds the first.
func (a *api) keep(s *sandbox) *sandbox {
	a.mu.Lock()
	defer a.mu.Unlock()
	if first := a.sandboxes[s.ID()]; first != nil {
		return first
	}
	a.sandboxes[s.ID()], s.forget = s, func() {
		a.mu.Lock()
		defer a.mu.Unlock()
		if a.sandboxes[s.ID()] == s {
			delete(a.sandboxes, s.ID())
		}
	}
	var look func()
	look = func() {
		if s.alive() && (!s.paused() || s.Asked.AutoResume.Enabled) {
			time.AfterFunc(time.Minute, look)
		} else {
			s.forget()
		}
	}
	time.AfterFunc(time.Minute, look)
	return s
}

func (s *sandbox) belongsTo(ctx context.Context) bool { return caller.Who(ctx) == caller.Who(s.own) }

// alive asks the session. One that cannot be reached just now has not ended.
func (s *sandbox) alive() bool {
	info, err := s.Info(s.own)
	if errors.Is(err, brig.ErrNotFound) || err == nil && info.State == brig.Ended {
		s.forget()
		if err == nil {
			s.mu.Lock()
			defer s.mu.Unlock()
			s.info.Detail = info.Detail
		}
		return false
	}
	if err == nil {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.info, s.current = *info, s.current && info.State == brig.Running
	}
	return true
}

func (s *sandbox) described() brig.SessionInfo {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.info
}

func (s *sandbox) isCurrent() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.current
}

// paused is so in E2B's sense. A session that was saved for a daemon's restart is still running.
func (s *sandbox) paused() bool { return !s.described().RetainedUntil.IsZero() }

func notFound(id string) error {
	return fault.Refuse(brig.ErrNotFound, "the sandbox %.80q was not found", id)
}

// ended adds to an error why a sandbox has ended, where that is known.
func ended(err error, info brig.SessionInfo) error {
	if info.Detail == "" {
		return err
	}
	return fault.Hint(fault.From(err), "%s", info.Detail)
}

// met returns the caller's sandbox if this process has it.
func (a *api) met(ctx context.Context, id string) *sandbox {
	a.mu.Lock()
	defer a.mu.Unlock()
	if s := a.sandboxes[id]; s != nil && s.belongsTo(ctx) {
		return s
	}
	return nil
}

// find returns the caller's sandbox as it is now, and does not tell a stranger's from none.
func (a *api) find(ctx context.Context, id, owner string) (*sandbox, error) {
	if s := a.met(ctx, id); s != nil {
		if !s.alive() {
			return nil, ended(notFound(id), s.described())
		}
		return s, nil
	}
	session, err := a.runner.Session(ctx, id, owner)
	if errors.Is(err, brig.ErrNotFound) {
		return nil, notFound(id)
	} else if err != nil {
		return nil, err
	}
	return a.takeOver(ctx, session)
}

func (a *api) takeOver(ctx context.Context, session brig.Session) (*sandbox, error) {
	info, err := session.Info(ctx)
	if err != nil {
		return nil, err
	}
	n, ok := readNotes(info.Labels)
	if info.State == brig.Ended {
		return nil, ended(notFound(session.ID()), *info)
	} else if !ok {
		return nil, notFound(session.ID())
	}
	if err := a.sealer.openEnv(caller.Who(ctx), &n); err != nil {
		return nil, err
	}
	return a.keep(&sandbox{Session: session, own: context.WithoutCancel(ctx), notes: n, info: *info, watchers: map[string]*watcher{}}), nil
}

func (a *api) all() []*sandbox {
	a.mu.Lock()
	defer a.mu.Unlock()
	return slices.Collect(maps.Values(a.sandboxes))
}

// blame tells a sandbox that has ended or is paused from a file or a process that is missing.
func (s *sandbox) blame(err error) error {
	switch {
	case err == nil:
	case !s.alive():
		return ended(errGone(), s.described())
	case s.paused() && (errors.Is(err, brig.ErrDisabled) || errors.Is(err, brig.ErrNotFound)):
		return errPaused()
	}
	return err
}

// environment returns the variables of a command or a cell. The box knows those of a user who was named.
func (s *sandbox) environment(user string, own map[string]string) map[string]string {
	env := map[string]string{"E2B_SANDBOX": "true", "E2B_SANDBOX_ID": s.ID()}
	if user == "" {
		env["HOME"], env["USER"], env["LOGNAME"] = s.Place.home(), defaultUser, defaultUser
	}
	maps.Copy(env, s.Asked.EnvVars)
	maps.Copy(env, own)
	return env
}

// cellEnvironment is for a shell, which needs the sandbox's variables again if it starts after a pause. One that
// began with them is not given them again, so its own exports last.
func (s *sandbox) cellEnvironment(own map[string]string) map[string]string {
	env := map[string]string{"E2B_SANDBOX_ID": s.ID()}
	for name, value := range s.Asked.EnvVars {
		if drivers.IsShellName(name) && name != "PWD" {
			env[name] = value
		}
	}
	maps.Copy(env, own)
	return env
}
