// Package home locates what brig stores.
package home

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
)

// A Home is the directory that holds keys, tokens and caches. The empty Home stands for BRIG_HOME, or
// without it for the user's standard directories.
type Home string

// State returns the path of something that must not be lost, such as a key. It creates nothing.
func (h Home) State(elem ...string) (string, error) { return h.path(os.UserConfigDir, "", elem) }

// Cache returns the path of something that brig can make again. It creates nothing.
func (h Home) Cache(elem ...string) (string, error) { return h.path(os.UserCacheDir, "cache", elem) }

func (h Home) path(standard func() (string, error), sub string, elem []string) (string, error) {
	if h == "" {
		h = Home(os.Getenv("BRIG_HOME"))
	}
	if h != "" {
		return filepath.Abs(filepath.Join(string(h), sub, filepath.Join(elem...)))
	}
	dir, err := standard()
	if err != nil {
		return "", fmt.Errorf("%w: set BRIG_HOME to a directory for brig's keys and caches", err)
	}
	return filepath.Join(dir, "brig", filepath.Join(elem...)), nil
}

// WriteFile replaces a file in one step, readable by its owner alone, and makes its directories.
func WriteFile(name string, data []byte) error {
	if err := os.MkdirAll(filepath.Dir(name), 0o700); err != nil {
		return err
	}
	f, err := os.CreateTemp(filepath.Dir(name), ".new-*")
	if err != nil {
		return err
	}
	defer os.Remove(f.Name())
	_, err = f.Write(data)
	if err = errors.Join(err, f.Sync(), f.Close()); err != nil {
		return err
	}
	return os.Rename(f.Name(), name)
}
