package agent

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/brig-sandbox/brig/internal/sandbox/guest/wire"
)

// A tether takes a command's output to the host. In a restored sandbox it waits to be told where that is.
type tether struct {
	mu      sync.Mutex
	changed sync.Cond
	// to is nil while the command is an orphan.
	to io.Writer
	// ended is closed when the command has nothing more to say.
	ended chan struct{}
}

func newTether(to io.Writer) *tether {
	t := &tether{to: to, ended: make(chan struct{})}
	t.changed.L = &t.mu
	return t
}

// Write takes whole frames. Those that a checkpoint cut short go to the next host from their beginning.
func (t *tether) Write(frames []byte) (int, error) {
	for lost := io.Writer(nil); ; {
		t.mu.Lock()
		for t.to == nil || t.to == lost {
			t.changed.Wait()
		}
		to := t.to
		t.mu.Unlock()
		if n, err := to.Write(frames); !errors.Is(err, errRestored) {
			return n, err
		}
		lost = to
	}
}

func (t *tether) tie(to io.Writer) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.to = to
	t.changed.Broadcast()
}

// An ending is remembered, because a command may end just before a checkpoint and its host learn of that just after.
type ending struct {
	id   uint32
	exit wire.Exit
}

// remember needs mu.
func (a *agent) remember(id uint32, exit wire.Exit) {
	const most = 64
	a.endings = append(a.endings[max(0, len(a.endings)-most+1):], ending{id, exit})
}

// rejoin readies a restored agent for its new host, to which nothing that it has counted so far applies.
func (a *agent) rejoin(req wire.Request) wire.Reply {
	var err error
	if req.Machine != nil {
		err = Refresh(*req.Machine)
	}
	a.restoreAddresses()
	answer := reply(err)
	counted := a.cgroupEvents()
	a.mu.Lock()
	defer a.mu.Unlock()
	a.fullTables, a.inherited, answer.LastID = 0, counted, a.lastID
	for _, c := range a.commands {
		c.orphan = true
		c.host.tie(nil)
	}
	return answer
}

// adopt serves an orphan's stream, as runCommand did for the host that started it.
func (a *agent) adopt(s io.ReadWriteCloser, in *wire.Reader, id uint32) {
	a.mu.Lock()
	c := a.commands[id]
	orphan := c != nil && c.orphan
	if orphan {
		c.orphan = false
	}
	a.mu.Unlock()
	exit := a.endingOf(id)
	if !orphan && (c != nil || exit == nil) {
		_ = wire.Send(s, reply(fmt.Errorf("command %d is not waiting to be adopted: %w", id, unix.ENOENT)))
		return
	}
	_ = wire.Send(s, wire.Reply{}) // if this fails, so does the command's next write
	if orphan {
		c.host.tie(s)
		go c.listen(s, in)
		<-c.host.ended
		exit = a.endingOf(id)
	}
	// The command may have sent this to its last host. One that gets it twice reads only the first.
	_ = wire.Send(s, wire.Reply{Exit: exit})
}

func (a *agent) endingOf(id uint32) *wire.Exit {
	a.mu.Lock()
	defer a.mu.Unlock()
	if i := slices.IndexFunc(a.endings, func(e ending) bool { return e.id == id }); i >= 0 {
		return new(a.endings[i].exit)
	}
	return nil
}

// abandon lets the orphans go on without a host. It needs mu.
func (a *agent) abandon() {
	for _, c := range a.commands {
		if c.orphan {
			c.orphan = false
			c.host.tie(io.Discard)
			go c.endInput()
			go c.passChannel(nil)
		}
	}
}

func (c *command) endInput() {
	c.feeding.Lock()
	defer c.feeding.Unlock()
	c.stdin.Close()
}
