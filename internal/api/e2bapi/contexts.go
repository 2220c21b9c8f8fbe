package e2bapi

import (
	"cmp"
	"context"
	"crypto/rand"
	"maps"
	"slices"
	"strings"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/api/server"
	"github.com/brig-sandbox/brig/internal/base/fault"
)

// A codeContext is one of the session's interpreters, by its name.
type codeContext struct {
	ID       string `json:"id"`
	Language string `json:"language"`
	Dir      string `json:"dir,omitempty"`
	Cells    int    `json:"cells,omitempty"`
}

func defaultContexts() []*codeContext {
	return []*codeContext{{ID: "python", Language: "python"}, {ID: "javascript", Language: "javascript"}}
}

var keptLanguages = map[string]string{
	"python": "python", "python3": "python", "py": "python", "javascript": "javascript", "js": "javascript", "node": "javascript",
	"typescript": "typescript", "ts": "typescript", "bash": "bash",
}

// kindOf names the default context of a language.
func kindOf(language string) string {
	return strings.Replace(keptLanguages[strings.ToLower(language)], "typescript", "javascript", 1)
}

func (s *sandbox) context(id string) (*codeContext, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if i := slices.IndexFunc(s.Contexts, func(c *codeContext) bool { return c.ID == id }); i >= 0 {
		return s.Contexts[i], nil
	}
	return nil, fault.Refuse(brig.ErrNotFound, "the sandbox has no context %.80q", id)
}

// defaultContext returns that of a language, or nil if it keeps no variables. Bash's is made at its first cell,
// which needs the session's turn.
func (s *sandbox) defaultContext(ctx context.Context, language string) (*codeContext, error) {
	kind := kindOf(language)
	if found, _ := s.context(kind); found != nil || kind == "" {
		return found, nil
	}
	made := &codeContext{ID: kind, Language: kind}
	if err := s.restart(ctx, made); err != nil {
		return nil, err
	}
	s.mu.Lock()
	s.Contexts = append(s.Contexts, made)
	s.mu.Unlock()
	return made, s.save(ctx, nil)
}

// count numbers a cell. Code that keeps no variables is always the first.
func (s *sandbox) count(c *codeContext) int {
	if c == nil {
		return 1
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	c.Cells++
	return c.Cells
}

// interpreter names a context's. The session's default ones are its ordinary user's.
func (s *sandbox) interpreter(c *codeContext) string {
	if s.Place.Account != "" && c.ID == c.Language {
		return c.ID + "-" + s.Place.Account
	}
	return c.ID
}

// restart has a context's next cell start anew, with the sandbox's variables.
func (s *sandbox) restart(ctx context.Context, c *codeContext) error {
	env := s.environment("", nil)
	env["PWD"] = s.Place.shown(c.Dir)
	delete(env, "PATH") // an interpreter is found through it, so it is set for each cell
	s.mu.Lock()
	c.Cells = 0
	s.mu.Unlock()
	secrets := slices.DeleteFunc(slices.Collect(maps.Keys(s.Asked.EnvVars)), func(name string) bool { return name == "PATH" || name == "PWD" })
	_, err := s.Reset(ctx, brig.Interpreter{Name: s.interpreter(c), Cwd: cmp.Or(c.Dir, s.Place.actual("")), Env: env, Secrets: secrets})
	return err
}

// presetDefaults needs the session's turn.
func (s *sandbox) presetDefaults(ctx context.Context) error {
	if s.Preset {
		return nil
	}
	for _, c := range s.noted().Contexts {
		if c.ID != c.Language {
			continue
		}
		if err := s.restart(ctx, c); err != nil {
			return err
		}
	}
	s.mu.Lock()
	s.Preset = true
	s.mu.Unlock()
	return s.save(ctx, nil)
}

func (s *sandbox) describeContext(c *codeContext) object {
	return object{"id": c.ID, "language": c.Language, "cwd": cmp.Or(c.Dir, s.Place.actual(""))}
}

func listContexts(_ *server.Call, s *sandbox) (any, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	list := []object{}
	for _, c := range s.Contexts {
		list = append(list, s.describeContext(c))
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
	made := &codeContext{ID: strings.ToLower(rand.Text()), Language: keptLanguages[strings.ToLower(cmp.Or(in.Language, "python"))], Dir: s.Place.actual(in.Cwd)}
	if made.Language == "" {
		return nil, fault.Refuse(brig.ErrUnsupported, "%.40s keeps no variables: python, javascript, typescript and bash do", in.Language)
	}
	if _, err := s.Stat(c.Context(), made.Dir); err != nil {
		return nil, fault.Refuse(brig.ErrInvalidRequest, "cwd: %s", fault.From(err).Detail)
	}
	if err := s.restart(c.Context(), made); err != nil {
		return nil, err
	}
	s.mu.Lock()
	s.Contexts = append(s.Contexts, made)
	s.mu.Unlock()
	return s.describeContext(made), s.save(c.Context(), nil)
}

// removeContext only restarts a default one.
func removeContext(c *server.Call, s *sandbox) (any, error) {
	found, err := s.context(c.Request.PathValue("id"))
	if err != nil || found.ID == found.Language {
		return restartContext(c, s)
	}
	s.mu.Lock()
	s.Contexts = slices.DeleteFunc(s.Contexts, func(other *codeContext) bool { return other == found })
	s.mu.Unlock()
	_, err = s.Reset(c.Context(), brig.Interpreter{Name: found.ID})
	return object{}, cmp.Or(err, s.save(c.Context(), nil))
}

func restartContext(c *server.Call, s *sandbox) (any, error) {
	found, err := s.context(c.Request.PathValue("id"))
	if err != nil {
		return nil, err
	}
	return object{}, s.restart(c.Context(), found)
}
