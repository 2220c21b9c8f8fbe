package qemu

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/brig-sandbox/brig/internal/sandbox/guest/boot"
)

// savedPrefix starts the names of the directories that hold an initramfs and its snapshots.
const savedPrefix = "saved-"

// savedDir changes with the host's boot too: the processor may have, and the guest's kernel then gets a new layout.
func (h *host) savedDir() string {
	bootID, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	return filepath.Join(h.dir, fmt.Sprintf("%s%.8x", savedPrefix, sha256.Sum256(append(bootID, h.stamp()...))))
}

// waitingMachine returns a machine that has booted, and has seen neither code nor entropy of its own.
func (h *host) waitingMachine(ctx context.Context, ram int64) (*machine, error) {
	dir := h.savedDir()
	initramfs, name := filepath.Join(dir, "initramfs"), filepath.Join(dir, fmt.Sprintf("snapshot-%d", ram>>20))
	if err := h.ensure(ctx, initramfs, h.writeInitramfs); err != nil {
		return nil, err
	}
	if h.NoSnapshots {
		return h.launch(ctx, ram, initramfs, nil)
	}
	if err := h.ensure(ctx, name, func(w io.Writer) error { return h.writeSnapshot(ctx, ram, initramfs, w) }); err != nil {
		return nil, err
	}
	snapshot, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	defer snapshot.Close()
	m, err := h.launch(ctx, ram, initramfs, snapshot)
	if err != nil && ctx.Err() == nil {
		_ = os.Remove(name) // it may be damaged, and the next start makes another
	}
	return m, err
}

// ensure writes a file, in one step, unless it is there.
func (h *host) ensure(ctx context.Context, name string, write func(io.Writer) error) (err error) {
	if _, err := os.Stat(name); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	select {
	case h.saving <- struct{}{}:
		defer func() { <-h.saving }()
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	if _, err := os.Stat(name); err == nil {
		return nil
	}
	h.prune(filepath.Dir(name))
	work, err := takeLease(h.Home)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, work.Release()) }()
	f, err := os.Create(filepath.Join(work.Dir, "new"))
	if err != nil {
		return err
	}
	if err := errors.Join(write(f), f.Chmod(0o644), f.Close(), os.MkdirAll(filepath.Dir(name), 0o700)); err != nil {
		return err
	}
	return os.Rename(f.Name(), name)
}

// prune removes what was saved for other boots and binaries. A brig that still wants it makes it again.
func (h *host) prune(keep string) {
	entries, _ := os.ReadDir(h.dir)
	for _, e := range entries {
		info, err := e.Info()
		if err == nil && strings.HasPrefix(e.Name(), savedPrefix) && e.Name() != filepath.Base(keep) && time.Since(info.ModTime()) > time.Hour {
			_ = os.RemoveAll(filepath.Join(h.dir, e.Name()))
		}
	}
}

func (h *host) writeInitramfs(w io.Writer) error {
	modules, err := os.ReadFile(filepath.Join(h.dir, modulesFile))
	if err != nil {
		return err
	}
	agent, err := os.ReadFile(h.agent)
	if err != nil {
		return err
	}
	_, err = w.Write(append(modules, cpio(path.Dir(boot.Program)[1:], []string{boot.Program[1:]}, [][]byte{agent})...))
	return err
}

// writeSnapshot boots a machine only to save it.
func (h *host) writeSnapshot(ctx context.Context, ram int64, initramfs string, w io.Writer) (err error) {
	m, err := h.launch(ctx, ram, initramfs, nil)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, m.remove()) }()
	defer context.AfterFunc(ctx, m.sandbox.Kill)()
	if err := m.migrate(ctx, w, ram); err != nil {
		return fmt.Errorf("saving a snapshot (`snapshots = false` under [qemu] does without): %w", err)
	}
	return nil
}

// migrate writes the machine's state. QEMU has stopped sending it when this returns, also with an error.
func (m *machine) migrate(ctx context.Context, w io.Writer, ram int64) error {
	state, theirs, err := socketPair()
	if err != nil {
		return err
	}
	defer state.Close()
	defer context.AfterFunc(ctx, func() { state.Close() })()
	err = m.monitor.call("getfd", object{"fdname": "snapshot"}, nil, theirs)
	unix.Close(theirs)
	if err == nil {
		err = m.monitor.call("migrate-set-parameters", object{"max-bandwidth": 1 << 40}, nil)
	}
	if err == nil {
		err = m.monitor.call("migrate", object{"uri": "fd:snapshot"}, nil)
	}
	if err != nil {
		return err
	}
	_, err = io.Copy(w, io.LimitReader(state, 2*ram))
	state.Close() // which fails a migration that has more to send
	return cmp.Or(context.Cause(ctx), err, m.monitor.awaitMigration())
}
