package e2bapi

import (
	"cmp"
	"context"
	"crypto/rand"
	"slices"
	"strings"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/api/server"
	"github.com/brig-sandbox/brig/internal/base/fault"
	"github.com/brig-sandbox/brig/internal/sandbox/provider"
)

// A codeContext is one of the session's interpreters, by its name.
type codeContext struct {
	id, language, dir string
	cells             int
}

func defaultContexts() []*codeContext {
	return []*codeContext{{id: "python", language: "python"}, {id: "javascript", language: "javascript"}}
}

var keptLanguages = map[string]string{
	"python": "python", "python3": "python", "py": "python", "javascript": "javascript", "js": "javascript", "node": "javascript",
	"typescript": "typescript", "ts": "typescript",
}

// kindOf names the default context of a language.
func kindOf(language string) string {
	return strings.Replace(keptLanguages[strings.ToLower(language)], "typescript", "javascript", 1)
}

func (s *sandbox) context(id string) (*codeContext, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if i := slices.IndexFunc(s.contexts, func(c *codeContext) bool { return c.id == id }); i >= 0 {
		return s.contexts[i], nil
	}
	return nil, fault.Refuse(brig.ErrNotFound, "the sandbox has no context %.80q", id)
}

// count numbers a cell. Code that keeps no variables is always the first.
func (s *sandbox) count(c *codeContext) int {
	if c == nil {
		return 1
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	c.cells++
	return c.cells
}

// restart has a context's next cell start anew, with the sandbox's variables.
func (s *sandbox) restart(ctx context.Context, c *codeContext) error {
	env := s.environment(nil)
	delete(env, "PATH") // an interpreter is found through it, so it is set for each cell
	s.mu.Lock()
	c.cells = 0
	s.mu.Unlock()
	_, err := s.Reset(ctx, brig.Interpreter{Name: c.id, Cwd: c.dir, Env: env})
	return err
}

// presetDefaults needs the session's turn.
func (s *sandbox) presetDefaults(ctx context.Context) error {
	if s.preset {
		return nil
	}
	for _, c := range defaultContexts() {
		if err := s.restart(ctx, c); err != nil {
			return err
		}
	}
	s.preset = true
	return nil
}

func (c *codeContext) describe() object {
	return object{"id": c.id, "language": c.language, "cwd": cmp.Or(c.dir, provider.WorkDir)}
}

func listContexts(_ *server.Call, s *sandbox) (any, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	list := []object{}
	for _, c := range s.contexts {
		list = append(list, c.describe())
	}
	return list, nil
}

func createContext(c *server.Call, s *sandbox) (any, error) {
	var in struct {
		Language string `json:"language"`
		Cwd      string `json:"cwd"`
	}
	if err := decode(c, &in); err != nil {
		return nil, err
	}
	made := &codeContext{id: strings.ToLower(rand.Text()), language: keptLanguages[strings.ToLower(cmp.Or(in.Language, "python"))], dir: actual(in.Cwd)}
	if made.language == "" {
		return nil, fault.Refuse(brig.ErrUnsupported, "%.40s keeps no variables: python, javascript and typescript do", in.Language)
	}
	if _, err := s.Stat(c.Context(), made.dir); err != nil {
		return nil, fault.Refuse(brig.ErrInvalidRequest, "cwd: %s", fault.From(err).Detail)
	}
	if err := s.restart(c.Context(), made); err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.contexts = append(s.contexts, made)
	return made.describe(), nil
}

// removeContext only restarts a default one.
func removeContext(c *server.Call, s *sandbox) (any, error) {
	found, err := s.context(c.Request.PathValue("id"))
	if err != nil || found.id == found.language {
		return restartContext(c, s)
	}
	s.mu.Lock()
	s.contexts = slices.DeleteFunc(s.contexts, func(other *codeContext) bool { return other == found })
	s.mu.Unlock()
	_, err = s.Reset(c.Context(), brig.Interpreter{Name: found.id})
	return object{}, err
}

func restartContext(c *server.Call, s *sandbox) (any, error) {
	found, err := s.context(c.Request.PathValue("id"))
	if err != nil {
		return nil, err
	}
	return object{}, s.restart(c.Context(), found)
}
