package problem

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/boxpath"
)

// Work says how to grade what an agent left in a snapshot. It takes the place of a problem's Tests.
type Work struct {
	Command []string `json:"command"`
	Cwd     string   `json:"cwd,omitempty"`
	// Paths are taken from the snapshot, and Files laid over them. Both are absolute and clean.
	Paths    []string `json:"paths"`
	Files    []File   `json:"files,omitempty"`
	Image    string   `json:"image,omitempty"`
	Writable bool     `json:"writable,omitempty"`
}

// OfWork makes a problem of w and its files. Their paths may be relative to /box.
func OfWork(w Work, files []brig.File) (*Problem, error) {
	return inMemory(func(l *loader) (err error) {
		if slices.Contains(w.Paths, "") {
			return errors.New(`one of paths is empty: write "." for all of /box`)
		}
		w.Paths = slices.Clone(w.Paths)
		for i, name := range w.Paths {
			w.Paths[i] = absolute(name)
		}
		for _, f := range files {
			file := File{Path: absolute(f.Path), Executable: f.Executable}
			if file.Content, err = l.add(literal(f.Path, f.Content()), asIs); err != nil {
				return err
			}
			w.Files = append(w.Files, file)
		}
		l.Work = &w
		return nil
	})
}

func absolute(name string) string {
	if path.IsAbs(name) {
		return path.Clean(name)
	}
	return path.Join(boxpath.Dir, name)
}

// Within reports whether a clean path is dir, or beneath it.
func Within(name, dir string) bool { return name == dir || strings.HasPrefix(name, dir+"/") }

func (w *Work) validate() error {
	if len(w.Command) == 0 || len(w.Paths) == 0 || len(w.Paths)+len(w.Files) > maxEntries {
		return errors.New(`grading work needs a "command", and the "paths" to take from the snapshot`)
	}
	names := slices.Clone(w.Paths)
	for _, f := range w.Files {
		names = append(names, f.Path)
	}
	for _, name := range names {
		switch {
		case name != absolute(name) || name == "/":
			return fmt.Errorf("%.200q is not a clean path beneath the root", name)
		case !w.Writable && !Within(name, boxpath.Dir):
			return fmt.Errorf("%.200q is outside %s: set writable", name, boxpath.Dir)
		}
	}
	return brig.Request{Argv: w.Command, Cwd: w.Cwd, Image: w.Image}.Validate()
}
