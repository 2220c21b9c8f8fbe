// Package dialogue joins two programs, so that each reads what the other prints.
//
// Where both run on this kernel they share two pipes, and nothing of brig's stands between them. Otherwise
// brig carries the bytes. Either way a program that ends does not by itself end the other's input: the caller
// does, once it knows who ended first.
package dialogue

import (
	"io"
	"os"
	"sync"
	"time"

	"github.com/brig-sandbox/brig/internal/base/budget"
	"github.com/brig-sandbox/brig/internal/base/spool"
)

// A Side is one program's part. It is both the Live.Stdin and the Live.Stdout of the program's request.
type Side struct {
	*shared
	Terms
	other  *Side
	cpu    func() (time.Duration, error)
	kill   func()
	killed bool

	// queue holds what the program has printed, of which the other has read so much. It never makes the program
	// wait, because a run cannot end during a write. The program's output limit bounds it.
	queue *spool.Buffer
	read  int64
	// r and w are brig's ends of the pipe that the program prints to, where the two are joined.
	r, w *os.File

	state   State
	willing bool
	probed  time.Time
}

// Terms are what a program is held to.
type Terms struct {
	// Patience is how long the program may have closed its stdout before the other sees the end.
	Patience time.Duration
	// OutputBytes is the limit of the program's request.
	OutputBytes int64
}

type shared struct {
	mu      sync.Mutex
	changed sync.Cond
	// carried is set once it is certain that the two will not be joined.
	carried bool
}

// New returns the two sides. Only with mayJoin can the bytes go around brig,
// and so be missing from the runs' results and receipts. Close either side when both runs have returned.
func New(mayJoin bool, spool *spool.Spool, first, second Terms) (*Side, *Side) {
	both := &shared{carried: !mayJoin}
	both.changed.L = &both.mu
	a, b := &Side{shared: both, Terms: first, queue: spool.NewBuffer()}, &Side{shared: both, Terms: second, queue: spool.NewBuffer()}
	a.other, b.other = b, a
	return a, b
}

// change applies an update, and wakes whoever waits.
func (s *shared) change(update func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	update()
	s.changed.Broadcast()
}

// Read returns what the other program has printed.
func (s *Side) Read(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.carried {
		s.carried = true
		s.changed.Broadcast()
	}
	from := s.other
	for from.read == from.queue.Size() {
		if !from.state.Closed.IsZero() {
			return 0, io.EOF
		}
		s.changed.Wait()
	}
	n, err := from.queue.ReadAt(p[:min(int64(len(p)), from.queue.Size()-from.read)], from.read)
	from.read += int64(n)
	return n, err
}

// Write takes what the program prints.
func (s *Side) Write(p []byte) (_ int, err error) {
	s.change(func() {
		if s.other.running() {
			_, err = s.queue.Write(p)
		}
		s.count(s.state.Writes+1, s.state.Bytes+int64(len(p)))
	})
	return len(p), err
}

func (s *Side) count(writes, bytes int64) {
	if bytes > s.state.Bytes {
		s.state.Writes, s.state.Bytes, s.state.Printed = writes, bytes, time.Now()
	}
}

// Started is for a provider to call with the means to read the program's CPU time.
func (s *Side) Started(cpu func() (time.Duration, error)) { s.change(func() { s.cpu = cpu }) }

// Peer is what the program's request carries.
func (s *Side) Peer(pair *budget.Pair) Peer { return Peer{Started: s.useKill, Side: s, Pair: pair} }

func (s *Side) useKill(kill func()) {
	s.mu.Lock()
	s.kill = kill
	killed := s.killed
	s.mu.Unlock()
	if killed {
		kill()
	}
}

// Kill ends the program, now or as soon as it has started.
func (s *Side) Kill() {
	s.mu.Lock()
	s.killed = true
	kill, running := s.kill, s.running()
	s.mu.Unlock()
	if kill != nil && running {
		kill()
	}
}

// HangUp is for a provider that carries the bytes, to call when the program's stdout has been closed.
func (s *Side) HangUp() {
	time.AfterFunc(s.Patience, func() {
		s.change(func() {
			if s.running() {
				s.endOutput()
			}
		})
	})
}

// Exited says that the program has ended, or will never start. What the other prints is dropped from then on.
// It may be called twice.
func (s *Side) Exited() {
	s.change(func() {
		if !s.running() {
			return
		}
		s.state.Exited, s.carried = time.Now(), true
		if r := s.other.r; r != nil {
			go func() { _, _ = io.Copy(io.Discard, r) }()
		}
	})
}

func (s *Side) running() bool { return s.state.Exited.IsZero() }

// EndOutput lets the other program see the end of its input.
func (s *Side) EndOutput() { s.change(s.endOutput) }

func (s *Side) endOutput() {
	if s.state.Closed.IsZero() {
		s.state.Closed = time.Now()
		s.w.Close()
	}
}

// Close releases both sides.
func (s *Side) Close() {
	s.change(func() {
		for _, side := range []*Side{s, s.other} {
			side.endOutput()
			side.r.Close()
			side.read = side.queue.Size() // an abandoned Read must not touch the spool
		}
	})
}

// Joined reports whether the program's stdin and stdout went around brig.
func (s *Side) Joined() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.r != nil
}

// A State is what is known of a program's output. A zero time stands for never.
type State struct {
	Writes, Bytes int64
	// Printed is when it last printed, Closed is when the other was shown the end, and Exited is when it ended.
	Printed, Closed, Exited time.Time
}

// State returns what is known so far.
func (s *Side) State() State {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.state
}

// CPU returns the time that the running program's box has used, or 0 where that is not known.
func (s *Side) CPU() time.Duration {
	s.mu.Lock()
	read := s.cpu
	s.mu.Unlock()
	if read == nil {
		return 0
	}
	used, _ := read()
	return used
}
