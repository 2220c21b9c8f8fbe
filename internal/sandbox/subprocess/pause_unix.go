//go:build unix

package subprocess

import (
	"errors"
	"os"
	"syscall"
)

// Pause stops the worker, or lets it go on.
func (w *Worker) Pause(paused bool) error {
	signal := syscall.SIGCONT
	if paused {
		signal = syscall.SIGSTOP
	}
	if err := w.cmd.Process.Signal(signal); !errors.Is(err, os.ErrProcessDone) {
		return err
	}
	return nil
}
