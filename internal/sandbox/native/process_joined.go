//go:build linux && (amd64 || arm64)

package native

import (
	"context"
	"os"
	"time"

	"github.com/brig-sandbox/brig/internal/base/dialogue"
	"github.com/brig-sandbox/brig/internal/jail/meter"
)

// join returns the stdin and stdout that the program shares with the other side of its dialogue, or nil if
// brig is to carry the bytes. It carries them where it could not count them otherwise.
func (b *box) join(ctx context.Context, side *dialogue.Side) (files []int, setup int64, err error) {
	if err := b.sandbox.Ready(); err != nil {
		return nil, 0, err
	}
	side.Started(meter.CPUOf(b))
	_, setup, counted := b.sandbox.Written()
	if os.Geteuid() != 0 { // an ordinary user can count the program's writes, though not process 1's
		_, err := os.Stat("/proc/self/io")
		counted = err == nil
	}
	if counted {
		files, err = side.Join(ctx)
	}
	return files, setup, err
}

// watchOutput holds a joined program to its output limit, given the bytes that building its sandbox took.
// Call stop when it has ended.
func (p *process) watchOutput(side *dialogue.Side, setup int64) (stop func() (overflowed bool)) {
	look := func() bool {
		writes, bytes, _ := p.sandbox.Written()
		return side.Observe(writes, bytes-setup)
	}
	ended := make(chan struct{})
	go func() {
		ticker := time.NewTicker(20 * time.Millisecond)
		defer ticker.Stop()
		for {
			select {
			case <-ended:
				return
			case <-ticker.C:
				if look() {
					p.Kill()
				}
			}
		}
	}()
	return func() bool {
		close(ended)
		side.Exited()
		return look()
	}
}
