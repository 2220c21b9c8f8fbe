// Package subprocess runs part of brig in a process of its own, under limits, away from the signing key.
//
// A worker is brig's executable again, started under a role's name. It talks to its supervisor on stdin and
// stdout, and dies with it. On Linux it can do little else: see policy.
package subprocess

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"sync"
	"time"

	"github.com/brig-sandbox/brig"
)

// RuntimeBytes is the memory that a worker may hold beyond its limit, for Go's runtime and buffers.
const RuntimeBytes = 48 << 20

// A Worker is a started process. Read and Write are its stdout and stdin; trust nothing that is read.
type Worker struct {
	io.Reader
	io.Writer

	cmd       *exec.Cmd
	complaint head
	ended     chan struct{}
	watch     *Watch
	stop      func() Exit
}

// An Exit is how a worker ended.
type Exit struct {
	Usage brig.Usage
	// Hit is the limit that ended it, if one did.
	Hit brig.Limit
	// Killed is set where a limit or Kill ended it.
	Killed bool
	// Crash describes the end of a worker that died by itself, and is otherwise empty.
	Crash string
}

// Start returns once the worker is prepared and confined; its time counts from then. Call Stop afterwards.
func Start(ctx context.Context, role string, args []string, limits Limits) (*Worker, error) {
	exe, err := executable()
	if err != nil {
		return nil, fmt.Errorf("starting a worker: %w", err)
	}
	theirIn, in, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	out, theirOut, err := os.Pipe()
	if err != nil {
		return nil, errors.Join(err, in.Close(), theirIn.Close())
	}
	w := &Worker{Reader: out, Writer: in, ended: make(chan struct{})}
	w.cmd = &exec.Cmd{
		Path: exe, Args: append([]string{role}, args...), Env: []string{"GOMAXPROCS=2", "GOTRACEBACK=none", "TZ=UTC0"},
		Stdin: theirIn, Stdout: theirOut, Stderr: &w.complaint, SysProcAttr: attributes(),
	}
	started := make(chan error)
	go w.parent(started)
	err = <-started
	theirIn.Close()
	theirOut.Close()
	if err != nil {
		return nil, errors.Join(fmt.Errorf("starting a worker: %w", err), in.Close(), out.Close())
	}
	gauge, err := w.ready(ctx)
	release := func() {
		_ = w.cmd.Process.Kill()
		<-w.ended
		in.Close()
		out.Close()
		gauge.close()
	}
	if err != nil {
		release()
		return nil, errors.Join(context.Cause(ctx), fmt.Errorf("starting a worker: %s", w.describe(err.Error())))
	}
	limits.MemoryBytes += RuntimeBytes
	w.watch = NewWatch(limits, gauge.sample, func() { _ = w.cmd.Process.Kill() })
	w.stop = sync.OnceValue(func() Exit {
		exit := w.watch.Stop()
		release()
		state := w.cmd.ProcessState
		exit.Usage.CPU = max(exit.Usage.CPU, state.UserTime()+state.SystemTime()-w.watch.startCPU)
		if !exit.Killed {
			exit.Crash = w.describe(state.String())
		}
		return exit
	})
	return w, nil
}

// parent keeps its thread until the worker has ended, because Linux kills the worker when that thread ends.
func (w *Worker) parent(started chan<- error) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	defer close(w.ended)
	err := w.cmd.Start()
	if started <- err; err == nil {
		_ = w.cmd.Wait() // Stop reads ProcessState
	}
}

func (w *Worker) ready(ctx context.Context) (*gauge, error) {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Minute)
	defer cancel()
	defer context.AfterFunc(ctx, func() { _ = w.cmd.Process.Kill() })()
	greeting := make([]byte, len(hello))
	if _, err := io.ReadFull(w, greeting); err != nil || string(greeting) != hello {
		return nil, errors.New("it did not answer; a program that embeds brig must not print or exit while its packages initialise")
	}
	return newGauge(w.cmd.Process.Pid)
}

// describe prefers what an ended worker said on stderr.
func (w *Worker) describe(otherwise string) string {
	if first, _, _ := strings.Cut(strings.TrimSpace(string(w.complaint)), "\n"); first != "" {
		return first
	}
	return otherwise
}

// Sample returns the CPU time used so far, and the memory held now.
func (w *Worker) Sample() Sample { return w.watch.Sample() }

// Kill ends the worker without waiting. What it wrote before can still be read.
func (w *Worker) Kill() { w.watch.Kill() }

// Stop ends the worker, and says what it used. Call Kill first unless reading from it has failed, or the
// worker will be taken to have crashed. It may be called twice.
func (w *Worker) Stop() Exit { return w.stop() }

// head keeps the start of a stream.
type head []byte

func (h *head) Write(p []byte) (int, error) {
	*h = append(*h, p[:min(len(p), 1024-len(*h))]...)
	return len(p), nil
}
