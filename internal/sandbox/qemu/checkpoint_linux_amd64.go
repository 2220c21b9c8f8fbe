package qemu

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/klauspost/compress/zstd"

	"github.com/brig-sandbox/brig/internal/sandbox/guest"
	"github.com/brig-sandbox/brig/internal/sandbox/provider"
	"github.com/brig-sandbox/brig/internal/sandbox/runtimes"
)

const (
	// stateFile is what QEMU sends when it migrates a machine, compressed with zstd.
	stateFile   = "machine.img"
	stateWindow = 1 << 20
)

// A saver checkpoints one machine, or restores it.
type saver struct {
	*host
	ram                   int64
	options               guest.Options
	qemuBuild, agentBuild runtimes.Build
	// disk names the very file, because the guest's kernel remembers where in it everything lies.
	disk string
}

func (h *host) saver(options guest.Options) *saver {
	return &saver{
		host: h, ram: ramFor(options.Spec), options: options,
		qemuBuild: runtimes.BuildOf(h.Command), agentBuild: runtimes.BuildOf(h.agent), disk: runtimes.Stamp(filepath.Join(h.dir, diskFile)),
	}
}

func (s *saver) runtime() runtimes.Runtime {
	processor := "" // an emulated one is in the arguments
	if s.Accel == KVM {
		processor = runtimes.Processor()
	}
	return runtimes.NewRuntime(name).With("qemu", s.qemuBuild).With("brig", s.agentBuild).With("root", s.disk).
		With("set-of-limits-and-grants", s.options.Shape()).With("machine", s.arguments(s.ram), processor)
}

// save stops the machine first, so that each page is sent once.
func (s *saver) save(ctx context.Context, m *machine, above *runtimes.Above, dir string) (runtime string, err error) {
	levels, resume := above.Pause()
	defer resume()
	f, err := os.OpenFile(filepath.Join(dir, stateFile), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return "", err
	}
	defer f.Close()
	packed, err := zstd.NewWriter(f, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1), zstd.WithWindowSize(stateWindow))
	if err != nil {
		return "", err
	}
	// The code may have taken QEMU over, which then need not answer.
	_ = m.monitor.conn.SetDeadline(time.Now().Add(runtimes.SaveTime + runtimes.Patience))
	if err = m.monitor.call("stop", nil, nil); err == nil {
		ctx, cancel := context.WithTimeout(ctx, runtimes.SaveTime)
		defer cancel()
		err = m.migrate(ctx, packed, s.ram)
	}
	if err = cmp.Or(err, m.monitor.resume(), packed.Close(), f.Close()); err != nil {
		return "", fmt.Errorf("saving the machine's memory: %w", err)
	}
	return s.runtime().String(), runtimes.Note{Levels: levels}.Write(dir)
}

// restore returns a machine whose agent is waiting for its next host.
func (s *saver) restore(ctx context.Context, from provider.Restore) (m *machine, note runtimes.Note, err error) {
	if note, err = s.runtime().Open(from); err != nil {
		return nil, note, err
	}
	f, err := os.Open(filepath.Join(from.Dir, stateFile))
	if err != nil {
		return nil, note, err
	}
	defer f.Close()
	// On one goroutine it starts no others, and needs no closing.
	state, err := zstd.NewReader(f, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(stateWindow))
	if err != nil {
		return nil, note, err
	}
	initramfs := filepath.Join(s.savedDir(), "initramfs")
	if err := s.ensure(ctx, initramfs, s.writeInitramfs); err != nil {
		return nil, note, err
	}
	if m, err = s.launch(ctx, s.ram, initramfs, state); err != nil {
		return nil, note, err
	}
	defer context.AfterFunc(ctx, m.sandbox.Kill)()
	if err := m.monitor.resume(); err != nil {
		return nil, note, errors.Join(err, m.remove())
	}
	return m, note, nil
}
