package guest

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/brig-sandbox/brig/internal/sandbox/guest/wire"
)

// Input that a command has not read waits in the agent. Each command may leave ownPieces there, and all of
// them together sharedPieces more, so that 64 commands stay within the agent's allowance.
const (
	ownPieces    = 2
	sharedPieces = 128
	mostPieces   = wire.Window / wire.Piece
)

// A throttle holds one command's input back until the agent has room for it.
type throttle struct {
	call *call
	// taken has a value for each piece that the agent has passed on, and is closed when it will take no more.
	taken chan struct{}
	// unread is the cost of what the agent has not reported as passed on.
	unread, borrowed int
}

// feed sends a command's input through a pipe.
func (p *process) feed(stdin io.Reader) {
	c, err := p.box.call(context.Background(), wire.Request{Op: wire.Stdin, ID: p.id}, 0)
	if err != nil {
		return
	}
	t := &throttle{call: c, taken: make(chan struct{}, mostPieces)}
	go t.listen()
	go func() {
		<-p.done
		c.close()
	}()
	_, _ = wire.SendPieces(t, stdin) // a program need not read its input
	if t.borrowed == 0 {
		c.close()
		return
	}
	for range t.taken {
	}
	t.repay(t.borrowed)
}

func (t *throttle) listen() {
	defer close(t.taken)
	defer t.call.close()
	for {
		if _, _, err := t.call.in.Next(); err != nil {
			return
		}
		select {
		case t.taken <- struct{}{}:
		default:
			return // more than it was sent
		}
	}
}

func (t *throttle) repay(pieces int) {
	for range pieces {
		t.borrowed--
		<-t.call.box.lent
	}
}

// Write takes one frame.
func (t *throttle) Write(frame []byte) (int, error) {
	for t.unread += len(frame); t.unread > (ownPieces+t.borrowed)*wire.Piece; {
		lent := t.call.box.lent
		if len(t.taken) > 0 || ownPieces+t.borrowed == mostPieces {
			lent = nil
		}
		select {
		case lent <- struct{}{}:
			t.borrowed++
		case _, open := <-t.taken:
			if !open {
				return 0, io.ErrClosedPipe
			}
			t.unread -= wire.Piece
		}
	}
	return t.call.Write(frame)
}

// freeInput is how large a file of input fits in the agent's allowance.
const freeInput = 1 << 20

// A spool is a command's input on its way into a file in the sandbox's memory. That memory is not the code's:
// the sandbox gets as much more, and the readings leave it out.
type spool struct {
	box  *Box
	from io.Reader
	size int64
	// room is what the sandbox has been given, and unseen what the readings leave out.
	room, unseen int64
	// before is the memory in use before the input came.
	before int64
}

// extraRoom is the sum of the spools' room.
type extraRoom struct {
	sync.Mutex
	bytes int64
}

func (s *spool) Read(p []byte) (int, error) {
	n, err := s.from.Read(p)
	if s.size += int64(n); s.size > max(s.room, freeInput) {
		if s.room == 0 {
			s.before = s.box.resident()
		}
		ahead := s.size + min(s.size, 16<<20)
		if known := s.box.options.Spec.StdinBytes; s.size <= known {
			ahead = known
		}
		err = cmp.Or(s.resize(ahead, ahead), err)
	}
	return n, err
}

func (s *spool) resize(room, unseen int64) error {
	b := s.box
	b.gauge.mu.Lock()
	b.gauge.unseen += unseen - s.unseen
	b.gauge.mu.Unlock()
	b.room.Lock()
	defer b.room.Unlock()
	unforeseen := func() int64 { return max(0, b.room.bytes-b.options.Spec.StdinBytes) }
	before := unforeseen()
	b.room.bytes += room - s.room
	if s.room, s.unseen = room, unseen; b.options.Room == nil || unforeseen() == before {
		return nil
	}
	return b.options.Room(unforeseen())
}

// send writes all of the input but its End.
func (s *spool) send(c *call) error {
	readErr, writeErr := wire.SendUnended(c, s)
	switch {
	case readErr != nil:
		return fmt.Errorf("passing on stdin: %w", readErr)
	case writeErr != nil:
		return c.explain(writeErr)
	case s.room == 0:
		return nil
	}
	// Not every meter counts such a file.
	return s.resize(s.size, min(max(0, s.box.resident()-s.before), s.size))
}

// release takes the room back once the command has ended.
func (s *spool) release() {
	if s.room == 0 {
		return
	}
	// gVisor frees memory a moment after its last use, and a session must not be blamed for it.
	for wait := 0; wait < 20 && s.box.options.Spec.Kept && s.box.resident() > s.before+s.unseen/2+freeInput; wait++ {
		time.Sleep(10 * time.Millisecond)
	}
	_ = s.resize(0, 0) // it fails where the sandbox has ended
}
