package builder

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/brig-sandbox/brig/internal/builder/dockerfile"
	"github.com/brig-sandbox/brig/internal/store/image"
	"github.com/brig-sandbox/brig/internal/store/layer"
)

// A step is an instruction with the state that it changes.
type step struct {
	*build
	*state
	in     dockerfile.Instruction
	within *stage
}

func (s *state) variable(name string) (string, bool) {
	for _, variable := range slices.Backward(s.image.Env) {
		if value, ok := strings.CutPrefix(variable, name+"="); ok {
			return value, true
		}
	}
	return "", false
}

func (s *state) setEnv(name, value string) {
	others := slices.DeleteFunc(slices.Clone(s.image.Env), func(v string) bool { return strings.HasPrefix(v, name+"=") })
	s.image.Env = append(others, name+"="+value)
}

// lookup lets ENV win over ARG, whichever came first.
func (s *state) lookup(name string) (string, bool) {
	if value, set := s.variable(name); set {
		return value, true
	}
	value, set := s.args[name]
	return value, set
}

func (s *step) expand(word string) (string, error) { return s.in.Expand(word, s.lookup) }

// flag returns a flag's value, or "" if it is absent.
func (s *step) flag(name string) (string, error) {
	for _, flag := range s.in.Flags {
		if flag.Name == name {
			return s.expand(flag.Value)
		}
	}
	return "", nil
}

// key identifies a step by the image that it starts from and by all else that decides its result.
func (s *step) key(parts ...any) string {
	return fmt.Sprintf("%s %s %q", s.in.Name, s.image.Identity(), parts)
}

// reuse takes the step's result from the cache, if it is there.
func (s *step) reuse(key string) bool {
	img := s.cached(key)
	if img != nil {
		fmt.Fprintln(s.Progress, "  cached")
		s.image = *img
	}
	return img != nil
}

func (s *step) keep(key string, img *image.Image) error {
	s.image = *img
	return s.work.Remember(key, img)
}

func (s *step) arg() error {
	for _, word := range s.in.Split(s.in.Text) {
		name, fallback, hasFallback := strings.Cut(word, "=")
		if name == "" {
			return errors.New("write ARG NAME, or ARG NAME=DEFAULT")
		}
		value, set := s.Args[name]
		if !set && hasFallback {
			var err error
			if value, err = s.expand(fallback); err != nil {
				return err
			}
			set = true
		}
		if !set {
			value, set = s.globals[name]
		}
		if set {
			s.args[name] = value
		}
	}
	return nil
}

// pairs reads ENV A=1 B=2, and the older ENV A some text.
func pairs(in dockerfile.Instruction, vars dockerfile.Variables) (list [][2]string, err error) {
	words := in.Split(in.Text)
	if first, rest := in.Cut(in.Text); !strings.Contains(first, "=") && rest != "" {
		words = []string{first + "=" + rest}
	}
	for _, word := range words {
		name, value, ok := strings.Cut(word, "=")
		if name, err = in.Expand(name, vars); err == nil {
			value, err = in.Expand(value, vars)
		}
		if err != nil {
			return nil, err
		}
		if !ok || name == "" || strings.Contains(name, "=") {
			return nil, fmt.Errorf("%q is not NAME=VALUE: put a value that has spaces in quotes", word)
		}
		list = append(list, [2]string{name, value})
	}
	return list, nil
}

func checkEnv(in dockerfile.Instruction) error {
	_, err := pairs(in, anyValue)
	return err
}

func (s *step) env() error {
	list, err := pairs(s.in, s.lookup)
	for _, pair := range list {
		s.setEnv(pair[0], pair[1])
	}
	return err
}

func (s *step) user() (err error) {
	s.image.User, err = s.expand(s.in.Text)
	return err
}

func checkShell(in dockerfile.Instruction) error {
	if len(in.List) == 0 {
		return errors.New(`write a JSON list, as in SHELL ["/bin/bash", "-c"]`)
	}
	return nil
}

func (s *step) shell() error {
	s.image.Shell = s.in.List
	return nil
}

// absolute takes a path from the working directory.
func (s *state) absolute(name string) string {
	if path.IsAbs(name) {
		return path.Clean(name)
	}
	return path.Join("/", s.image.WorkDir, name)
}

func (s *step) workDir() error {
	dir, err := s.expand(s.in.Text)
	if err != nil {
		return err
	}
	s.image.WorkDir = s.absolute(dir)
	view := s.image.View()
	if e, err := follow(view, s.image.WorkDir); err == nil && e.Type == layer.Dir {
		return nil
	}
	// Making the directory again would give it another time, and the steps after it other keys.
	key := s.key()
	if s.reuse(key) {
		return nil
	}
	owner, err := findOwner(view, s.image.User)
	if err != nil {
		return err
	}
	img, err := s.work.Edit(s.ctx, &s.image, func(ed *image.Editor) error {
		return ed.MakeDirs(s.image.WorkDir, layer.Entry{UID: owner.uid, GID: owner.gid, Modified: time.Now()})
	})
	if err != nil {
		return err
	}
	return s.keep(key, img)
}
