// Package runtimes holds what the providers share whose wall another program builds: gvisor, docker and qemu.
package runtimes

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"

	"github.com/brig-sandbox/brig/internal/sandbox/provider"
)

// Everything is what a box with the agent in it can carry.
var Everything = provider.Capabilities{Commands: true, Linux: true, Sessions: true, Grants: true}

// Around is Everything, for a runtime that holds up to so much of this host's memory for itself.
func Around(runtimeBytes int64) provider.Capabilities {
	can := Everything
	can.RuntimeBytes = runtimeBytes
	return can
}

// A Tail keeps the end of what a runtime prints, for the error if it fails.
type Tail struct {
	mu   sync.Mutex
	text []byte
}

func (t *Tail) Write(p []byte) (int, error) {
	const kept = 4 << 10
	t.mu.Lock()
	defer t.mu.Unlock()
	t.text = append(t.text, p[max(0, len(p)-kept):]...)
	t.text = t.text[max(0, len(t.text)-kept):]
	return len(p), nil
}

// Err describes the end of a runtime by its last words.
func (t *Tail) Err(runtime string) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if text := bytes.TrimSpace(t.text); len(text) > 0 {
		return fmt.Errorf("%s said %q", runtime, text)
	}
	return fmt.Errorf("%s ended without a word", runtime)
}

// Locate returns the absolute path of a program.
func Locate(program string) (string, error) {
	path, err := exec.LookPath(program)
	if err != nil {
		return "", err
	}
	return filepath.Abs(path)
}

// Stamp changes when one of the files is replaced.
func Stamp(files ...string) string {
	var b strings.Builder
	for _, name := range files {
		if info, err := os.Stat(name); err == nil {
			fmt.Fprintln(&b, name, info.Size(), info.ModTime().UnixNano())
		}
	}
	return b.String()
}

// A Cleaner tears sandboxes down off the path of requests.
type Cleaner struct {
	running sync.WaitGroup
	mu      sync.Mutex
	first   error
}

// Go starts a tear-down.
func (c *Cleaner) Go(clean func() error) {
	c.running.Go(func() {
		err := clean()
		c.mu.Lock()
		defer c.mu.Unlock()
		if c.first == nil {
			c.first = err
		}
	})
}

// Wait returns when all have ended, with the first failure.
func (c *Cleaner) Wait() error {
	c.running.Wait()
	return c.first
}

// A Once remembers the first success of something costly. A failure is tried again.
type Once[T any] struct {
	mu    sync.Mutex
	value *T
}

// Get returns the value, which it makes if there is none.
func (o *Once[T]) Get(build func() (*T, error)) (*T, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.value == nil {
		value, err := build()
		if err != nil {
			return nil, err
		}
		o.value = value
	}
	return o.value, nil
}

// Made returns the value, or nil if there is none yet.
func (o *Once[T]) Made() *T {
	value, _ := o.Get(func() (*T, error) { return nil, errors.ErrUnsupported })
	return value
}
