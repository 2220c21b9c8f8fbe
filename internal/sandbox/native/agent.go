//go:build linux && (amd64 || arm64)

package native

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"time"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/quick"
	"github.com/brig-sandbox/brig/internal/jail"
	"github.com/brig-sandbox/brig/internal/jail/meter"
	"github.com/brig-sandbox/brig/internal/sandbox/guest"
	"github.com/brig-sandbox/brig/internal/sandbox/provider"
	"github.com/brig-sandbox/brig/internal/sandbox/runtimes"
)

// startAgent starts a jail whose program is the guest agent. It calls release when the jail has ended, or failed.
// Its commands keep the descriptors in passOn.
func (p *Provider) startAgent(ctx context.Context, js jail.Spec, options guest.Options, passOn map[int]int, release func()) (provider.Box, error) {
	spec := options.Spec
	executable, err := p.executable(spec.Root)
	if err != nil {
		release()
		return nil, refusal(err)
	}
	js.Agent = true
	js.Limits.MemoryBytes += guest.MemoryBytes + spec.StdinBytes
	js.Limits.Processes += guest.Tasks
	sandbox, err := jail.Start(js)
	if err != nil {
		release()
		return nil, refusal(err)
	}
	ends, err := withPipes(sandbox, true, func(files map[int]int) error {
		maps.Copy(files, passOn)
		return sandbox.Exec(jail.Program{Argv: []string{guest.Role}, Executable: executable, Dir: provider.WorkDir, Files: files, Agent: true})
	})
	if err != nil {
		sandbox.Close()
		release()
		return nil, refusal(err)
	}

	var exit jail.Exit
	var waitErr error
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		exit, waitErr = sandbox.Wait()
	}()
	if spec.Network != nil {
		runtimes.Widen(ends[0], ends[1])
	}
	options.Meter, options.Yield, options.Room = sandbox, sandbox.Yield, sandbox.Stretch
	options.PassOn = slices.Collect(maps.Keys(passOn))
	options.Destroy = func() error {
		p.discard(sandbox, func() { <-ended; ends[2].Close(); release() })
		return nil
	}
	options.Died = func() (brig.Limit, error) {
		sandbox.Kill()
		<-ended
		if errors.Is(waitErr, meter.ErrEvicted) {
			return "", waitErr
		}
		if exit.OutOfMemory {
			return brig.LimitMemory, nil
		}
		if waitErr == nil && exit.Status.Signaled() {
			return "", guest.ErrSlain
		}
		_ = ends[2].SetReadDeadline(time.Now().Add(time.Second))
		said, _ := io.ReadAll(io.LimitReader(ends[2], 512))
		return "", errors.Join(waitErr, fmt.Errorf("the agent ended, saying %q", said))
	}
	box, err := guest.Connect(ctx, guest.Join(quick.On(ends[1]), quick.On(ends[0])), options)
	if err != nil {
		if <-ended; waitErr != nil && ctx.Err() == nil {
			return nil, refusal(waitErr)
		}
		return nil, err
	}
	return box, nil
}
