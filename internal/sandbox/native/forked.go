//go:build linux && (amd64 || arm64)

package native

import (
	"context"
	"errors"
	"io"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/brig-sandbox/brig/internal/jail/script"
	"github.com/brig-sandbox/brig/internal/sandbox/provider"
)

// A forkedBox is a jail in which a template's child waits for its program.
type forkedBox struct {
	box
	ends pipes
	// channel goes to the child. outcome comes from the template, which is the child's parent.
	channel, outcome *os.File
}

func (b *forkedBox) Close() error {
	b.ends.close()
	b.channel.Close()
	b.outcome.Close()
	return b.box.Close()
}

func (b *forkedBox) Start(_ context.Context, cmd provider.Command) (provider.Process, error) {
	if err := b.sandbox.Hold(cmd.CPU, cmd.Wall); err != nil {
		return nil, refusal(err)
	}
	if _, err := b.channel.WriteString(cmd.Resume); err != nil {
		return nil, refusal(err)
	}
	p := &forkedProcess{process: newProcess(b.sandbox, b.ends, cmd), outcome: b.outcome, reported: make(chan error, 1)}
	go func() {
		_, err := io.ReadFull(b.outcome, script.Memory(&p.report))
		b.sandbox.Kill()
		p.reported <- err
	}()
	return p, nil
}

type forkedProcess struct {
	*process
	outcome  *os.File
	report   struct{ status, peakKiB int64 }
	reported chan error
}

func (p *forkedProcess) Wait() (provider.Exit, error) {
	ended, err := p.sandbox.Wait()
	_ = p.outcome.SetReadDeadline(time.Now().Add(time.Minute)) // everything is dead or dying
	if lost := <-p.reported; lost != nil {
		err = errors.Join(err, errors.New("the template did not say how the program ended"))
	}
	p.stdin.Close()
	p.copying.Wait()
	ended.Status, ended.MemoryBytes = unix.WaitStatus(p.report.status), max(ended.MemoryBytes, p.report.peakKiB<<10)
	return exitOf(ended), err
}
