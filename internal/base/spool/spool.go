package spool

import (
	"context"
	"os"
	"sync"
	"sync/atomic"
	"time"
)

// What each call may have without asking, so that small ones never wait, and the most that its buffers keep
// in memory while there is a disk.
const (
	freeHold    = 1 << 20
	freeBuffers = 128 << 10
	mostBuffers = 4 << 20
)

// A Spool is one call's part of a Store. It is safe for concurrent use. The nil Spool keeps everything in
// memory, without a bound.
type Spool struct {
	store  *Store
	ctx    context.Context
	caller string

	buffers, long, brief lease
	closed               atomic.Bool
	asked                atomic.Int64

	mu       sync.Mutex
	users    int
	inMemory int64
	file     *os.File
	fileSize int64
}

// Hold waits for memory that the call may keep while its code runs.
func (s *Spool) Hold(size int64) error {
	if s == nil || s.asked.Add(size) <= freeHold {
		return nil
	}
	return s.take(&s.long, size, s.store.config.Patience)
}

// Borrow waits for memory in which to make the reply. No code may run, and no Hold follow, before Release.
func (s *Spool) Borrow(size int64) error {
	if s == nil || size == 0 || s.asked.Add(size) <= freeHold {
		return nil
	}
	return s.take(&s.brief, min(size, s.store.config.Most), 0)
}

// take keeps nothing for a goroutine that has outlived its call.
func (s *Spool) take(l *lease, size int64, patience time.Duration) error {
	err := l.take(s.ctx, size, patience)
	if s.closed.Load() {
		l.release()
		return os.ErrClosed
	}
	return err
}

// Release gives back what was held and borrowed. Buffers stay.
func (s *Spool) Release() {
	if s != nil && s.asked.Swap(0) > freeHold {
		s.long.release()
		s.brief.release()
	}
}

// HoldsUp reports whether other calls are waiting for memory of which this one has some.
func (s *Spool) HoldsUp() bool {
	return s != nil && (s.long.holdsUp() || s.brief.holdsUp() || s.buffers.holdsUp())
}

// Close ends the call. Its buffers go with the last reader that Blob.Open returned.
func (s *Spool) Close() {
	if s != nil {
		s.closed.Store(true)
		s.Release()
		s.use(-1)
	}
}

func (s *Spool) use(change int) {
	if s == nil {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.users += change; s.users > 0 {
		return
	}
	if s.inMemory > freeBuffers {
		s.buffers.release()
	}
	if s.file != nil {
		s.file.Close()
		s.store.returnDisk(s.caller, s.fileSize)
		s.file = nil
	}
}

// allocate prefers memory that is free, then the disk, and only then waits for memory.
func (s *Spool) allocate(size int64) (extent, error) {
	if s == nil {
		return extent{size: size, memory: make([]byte, size)}, nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	switch total := s.inMemory + size; {
	case s.users == 0:
		return extent{}, os.ErrClosed
	case total <= freeBuffers || total <= mostBuffers && s.buffers.try(size):
	case s.growFile(size):
		return extent{size: size, file: s.file, offset: s.fileSize - size}, nil
	default:
		if err := s.buffers.take(s.ctx, size, s.store.config.Patience); err != nil {
			return extent{}, err
		}
	}
	s.inMemory += size
	return extent{size: size, memory: make([]byte, size)}, nil
}

func (s *Spool) growFile(size int64) bool {
	if s.file == nil {
		s.file = s.store.create()
	}
	if s.file == nil || !s.store.takeDisk(s.caller, s.file, size) {
		return false
	}
	s.fileSize += size
	return true
}
