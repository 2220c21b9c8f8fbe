// Package spool bounds the memory that a daemon spends on the requests and replies in flight.
//
// Content that can be streamed goes into a [Buffer], which moves to a disk as it grows. For what has to be in
// memory, a call first waits for its share of an allowance.
package spool

import (
	"context"
	"errors"
	"os"
	"runtime"
	"sync"
	"time"

	"github.com/brig-sandbox/brig/internal/base/home"
)

// The ways in which a call finds no room.
var (
	ErrFull     = errors.New("other requests hold the daemon's room for large content")
	ErrTooLarge = errors.New("the daemon has too little memory or disk for this much content")
)

// Config is what a Store is made of.
type Config struct {
	// Memory is shared by all calls. One call at a time may go beyond it, up to Most.
	Memory, Most int64
	// Patience is how long a call waits for memory that others may hold for the whole of a run.
	Patience time.Duration
	// Dirs are tried in order. One that is in memory, such as a tmpfs, is passed over.
	Dirs []string
}

// Dirs puts brig's own cache first, since the temporary directories are often in memory.
func Dirs(h home.Home) (dirs []string) {
	if dir, err := h.Cache("spool"); err == nil {
		dirs = append(dirs, dir)
	}
	if dirs = append(dirs, os.TempDir()); runtime.GOOS != "windows" {
		dirs = append(dirs, "/var/tmp")
	}
	return dirs
}

// A Store is the memory and the disk that all of a process's calls share.
type Store struct {
	config Config
	// These are apart so that a call which has some of one never waits for itself in another.
	buffers, long, brief, steps *allowance

	mu     sync.Mutex
	onDisk map[string]int64 // by caller
}

// NewStore touches no disk.
func NewStore(c Config) *Store {
	eighths := func(n int64) *allowance { return newAllowance(n*c.Memory/8, c.Most) }
	return &Store{
		config: c, onDisk: map[string]int64{},
		buffers: eighths(1), long: eighths(3), brief: eighths(2), steps: eighths(2),
	}
}

// Open returns the spool of one call, which stops waiting when ctx ends. Close it.
func (s *Store) Open(ctx context.Context, caller string) *Spool {
	return &Spool{
		store: s, ctx: ctx, caller: caller, users: 1,
		buffers: lease{from: s.buffers, caller: caller}, long: lease{from: s.long, caller: caller}, brief: lease{from: s.brief, caller: caller},
	}
}

// Step waits, for as long as it takes, for the memory of one step of a call, such as a test of a judgement.
// It returns a spool for that step alone, whose Close gives the memory back. The nil Store returns the nil Spool.
func (s *Store) Step(ctx context.Context, caller string, size int64) (*Spool, error) {
	if s == nil {
		return nil, nil
	}
	step := s.Open(ctx, caller)
	step.brief.from = s.steps
	if err := step.Borrow(size); err != nil {
		return nil, err
	}
	return step, nil
}

// create returns a file that has no name, or nil if there is no disk to put one on.
func (s *Store) create() *os.File {
	for _, dir := range s.config.Dirs {
		if os.MkdirAll(dir, 0o700) != nil {
			continue
		}
		if f, err := createUnnamed(dir); err == nil {
			if freeBytes(f) > diskReserve {
				return f
			}
			f.Close()
		}
	}
	return nil
}

// diskReserve is left for keys, tokens and whatever else shares the disk.
const diskReserve = 128 << 20

// takeDisk lets no caller hold more than remains for the others.
func (s *Store) takeDisk(caller string, f *os.File, size int64) bool {
	free := freeBytes(f) - diskReserve
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.onDisk[caller]+size > free {
		return false
	}
	s.onDisk[caller] += size
	return true
}

func (s *Store) returnDisk(caller string, size int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.onDisk[caller] -= size; s.onDisk[caller] == 0 {
		delete(s.onDisk, caller)
	}
}
