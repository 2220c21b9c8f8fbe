package agent

import (
	"errors"
	"io"
	"os"
	"time"
)

// linger relays what the descendants of a command that has exited print, until the last of them has closed
// the command's stdout and stderr, or the command is signalled.
func (a *agent) linger(c *command, w io.Writer) error {
	a.mu.Lock()
	if !c.signalled {
		_ = c.relay.poller.SetReadDeadline(time.Time{})
	}
	a.mu.Unlock()
	for len(c.relay.sources) > 0 {
		ready, err := c.relay.wait()
		if errors.Is(err, os.ErrDeadlineExceeded) {
			return nil
		}
		if err == nil {
			err = c.relay.send(w, ready, false)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// stopLingering makes a command end with its first process, whoever holds its output. It needs mu.
func (a *agent) stopLingering(id uint32) {
	if c := a.commands[id]; c != nil {
		if c.signalled = true; c.exit != nil {
			c.relay.exited()
		}
	}
}
