//go:build unix

package cli

import (
	"context"
	"os"
	"os/signal"
	"syscall"
)

// onResize calls resized whenever the user's terminal may have another size, until ctx ends.
func onResize(ctx context.Context, resized func()) {
	changes := make(chan os.Signal, 1)
	signal.Notify(changes, syscall.SIGWINCH)
	defer signal.Stop(changes)
	for ctx.Err() == nil {
		resized()
		select {
		case <-changes:
		case <-ctx.Done():
		}
	}
}
