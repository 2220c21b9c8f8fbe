package engine

import (
	"context"
	"crypto/rand"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/caller"
	"github.com/brig-sandbox/brig/internal/fault"
)

// A Workspace is a session with what another API's front end needs of it. Its paths may be absolute, and
// errors about files also match fs.ErrExist, fs.ErrPermission, provider.ErrNotRegular and ErrNotDirectory.
type Workspace interface {
	brig.Session

	Describe() WorkspaceInfo
	// SetDeadline moves the end of the session's lifetime, within the operator's ceiling.
	SetDeadline(deadline time.Time) error
	// Done is closed when the session has ended.
	Done() <-chan struct{}

	// Stat does not follow a last link. MakeDir and Move make missing parents.
	Stat(ctx context.Context, path string) (brig.FileInfo, error)
	MakeDir(ctx context.Context, path string) error
	Move(ctx context.Context, from, to string) error

	// StartIn is Start with a directory for Argv, and with req.Live's streams, which last as long as the process.
	StartIn(ctx context.Context, dir string, req brig.Request) (*brig.Process, error)
	// WaitProcess returns when the process has ended and its output has been written.
	WaitProcess(ctx context.Context, id int) (*brig.Process, error)

	// NewContext names another interpreter, which starts with its first cell. The contexts that Run uses
	// have the ids "python" and "javascript".
	NewContext(ctx context.Context, language, dir string) (Context, error)
	Contexts() []Context
	// RunIn runs a cell in a context. Its language may be left out.
	RunIn(ctx context.Context, contextID string, req brig.Request) (*brig.Result, error)
	// RestartContext and RemoveContext kill the interpreter, even in the middle of a cell.
	RestartContext(id string) error
	RemoveContext(id string) error
}

var _ Workspace = handle{}

// WorkspaceInfo describes a session.
type WorkspaceInfo struct {
	Owner            string
	Labels           map[string]string
	Limits           brig.Limits
	Opened, Deadline time.Time
}

// A Context is a set of variables: one kept interpreter.
type Context struct{ ID, Language, Dir string }

// OpenWorkspace is OpenSession with labels, which are the front end's own.
func (e *Engine) OpenWorkspace(ctx context.Context, req brig.SessionRequest, labels map[string]string) (Workspace, error) {
	s, err := e.openSession(ctx, req, labels)
	if err != nil {
		return nil, fault.Before(err)
	}
	return handle{session: s, anywhere: true}, nil
}

// Workspace finds a live session of this caller and owner.
func (e *Engine) Workspace(ctx context.Context, id, owner string) (Workspace, error) {
	s, err := e.sessions.find(caller.From(ctx), owner, id)
	if err != nil {
		return nil, err
	}
	if s.life.Err() != nil {
		return nil, fault.Before(context.Cause(s.life))
	}
	return handle{session: s, anywhere: true}, nil
}

// Workspaces lists the live sessions of this caller and owner, oldest first.
func (e *Engine) Workspaces(ctx context.Context, owner string) []Workspace {
	own := slices.DeleteFunc(e.sessions.snapshot(), func(s *session) bool {
		return s.caller != caller.From(ctx) || s.owner != owner || !closed(s.settled) || s.life.Err() != nil
	})
	slices.SortFunc(own, func(a, b *session) int { return a.opened.Compare(b.opened) })
	list := make([]Workspace, len(own))
	for i, s := range own {
		list[i] = handle{session: s, anywhere: true}
	}
	return list
}

func (s *session) Describe() WorkspaceInfo {
	s.mu.Lock()
	defer s.mu.Unlock()
	return WorkspaceInfo{s.owner, maps.Clone(s.labels), s.limits, s.opened, s.deadline}
}

func (s *session) Done() <-chan struct{} { return s.done }

func (s *session) SetDeadline(deadline time.Time) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.life.Err() != nil:
		return fault.Before(context.Cause(s.life))
	case deadline.Sub(s.opened) > s.config.MaxLifetime:
		return fault.Refuse(brig.ErrInvalidRequest, "the operator lets a session live for at most %s", s.config.MaxLifetime)
	}
	s.deadline, s.lastUse = deadline, time.Now()
	s.alarm.Reset(0)
	return nil
}

const maxContexts = 64

// A cellContext is a Context and its interpreter, if that is running.
type cellContext struct {
	Context
	kind string

	mu      sync.Mutex
	running *interpreter
	removed bool
}

// stop kills the interpreter, so that the next cell starts another.
func (c *cellContext) stop(remove bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.running != nil {
		c.running.process.Kill()
	}
	c.running, c.removed = nil, c.removed || remove
}

func (s *session) defaultContext(kind string) *cellContext {
	s.mu.Lock()
	defer s.mu.Unlock()
	if i := slices.IndexFunc(s.contexts, func(c *cellContext) bool { return c.ID == kind }); i >= 0 {
		return s.contexts[i]
	}
	c := &cellContext{Context: Context{ID: kind, Language: kind}, kind: kind}
	s.contexts = append(s.contexts, c)
	return c
}

func (s *session) context(id string) (*cellContext, error) {
	if id == python || id == javascript {
		return s.defaultContext(id), nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if i := slices.IndexFunc(s.contexts, func(c *cellContext) bool { return c.ID == id }); i >= 0 {
		return s.contexts[i], nil
	}
	return nil, fault.Refuse(brig.ErrNotFound, "the session has no context %.80q", id)
}

func (s *session) NewContext(ctx context.Context, language, dir string) (Context, error) {
	ctx, leave, err := s.enter(ctx)
	if err != nil {
		return Context{}, err
	}
	defer leave()
	j, err := s.admit(ctx, brig.Request{Language: language})
	if err != nil {
		return Context{}, fault.Before(err)
	}
	c := &cellContext{Context: Context{strings.ToLower(rand.Text()), j.toolchain.Language.Name, dir}, kind: interpreterOf(j.toolchain)}
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case c.kind == "":
		return Context{}, fault.Refuse(brig.ErrUnsupported, "%s keeps no variables: python, javascript and typescript do", c.Language)
	case len(s.contexts) >= maxContexts:
		return Context{}, fault.Refuse(brig.ErrAtCapacity, "the session has %d contexts: remove one", maxContexts)
	}
	s.contexts = append(s.contexts, c)
	return c.Context, nil
}

func (s *session) Contexts() []Context {
	s.mu.Lock()
	defer s.mu.Unlock()
	list := make([]Context, len(s.contexts))
	for i, c := range s.contexts {
		list[i] = c.Context
	}
	return list
}

func (s *session) RestartContext(id string) error {
	c, err := s.context(id)
	if err == nil {
		c.stop(false)
	}
	return err
}

func (s *session) RemoveContext(id string) error {
	c, err := s.context(id)
	if err != nil {
		return err
	}
	c.stop(true)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.contexts = slices.DeleteFunc(s.contexts, func(other *cellContext) bool { return other == c })
	return nil
}
