//go:build amd64 || arm64

package runtimes

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/home"
	"github.com/brig-sandbox/brig/internal/jail/overlay"
	"github.com/brig-sandbox/brig/internal/jail/rootfs"
	"github.com/brig-sandbox/brig/internal/sandbox/guest/boot"
	"github.com/brig-sandbox/brig/internal/sandbox/provider"
	"github.com/brig-sandbox/brig/internal/store/layer"
)

// A Writable is a box's writable root on this host, and so a guest.Layer.
type Writable struct {
	*overlay.Root
	base      int
	workspace bool
	// exporting keeps Close from taking the descriptors.
	exporting sync.RWMutex
}

// Writable builds a spec's root. Of o it takes Base, Served, and Entries to add.
func (r *Roots) Writable(h home.Home, spec provider.Spec, o overlay.Spec) (_ *Writable, err error) {
	entries := rootfs.OverImage()
	if spec.Root != nil {
		o.Image = spec.Root.Layers
	} else if entries, err = r.Entries(nil); err != nil {
		return nil, err
	}
	if entries, err = rootfs.With(entries, spec.Mounts.List()); err != nil {
		return nil, err
	}
	if o.DiskDir, err = h.Cache("disks"); err != nil {
		return nil, err
	}
	o.Entries, o.Layers, o.Workspace = slices.Concat(entries, o.Entries), spec.Layers.List(), spec.Workspace
	o.DiskBytes, o.User = spec.Limits.DiskBytes, provider.UID
	root, err := overlay.Build(o)
	if errors.Is(err, overlay.ErrWorkspace) {
		err = fmt.Errorf("%w: %w", provider.ErrCopyWorkspace, err)
	}
	if err != nil {
		return nil, err
	}
	return &Writable{Root: root, base: o.Base, workspace: spec.Workspace != ""}, nil
}

// User is the user that commands run as unless they name one. Zero says that there is only root.
func (*Writable) User() int {
	if os.Geteuid() != 0 {
		return 0
	}
	return provider.UID
}

// Export reads the private layer by descriptor, and follows none of the code's links.
func (r *Writable) Export(ctx context.Context, w *layer.Writer, which provider.Export) error {
	r.exporting.RLock()
	defer r.exporting.RUnlock()
	if err := r.Check(); err != nil {
		return err
	}
	wholeBox := which == provider.WholeBox || which == provider.Written && r.workspace
	for _, part := range r.Parts {
		o := layer.PackOptions{Prefix: part.Path, Overlay: true, Attrs: true, UIDBase: r.base, Skip: func(name string) bool {
			return "/"+name == provider.SettingsDir || which != provider.Written && !rootfs.Within(name, "box")
		}}
		if which == provider.WholeBox || part.Path == "box" && wholeBox || part.Path != "" && o.Skip(part.Path) {
			continue
		}
		if empty, err := isEmpty(part.Dir); err != nil {
			return err
		} else if empty {
			continue
		}
		if part.Path == "usr/local" {
			if err := w.Add(layer.Entry{Path: "usr", Type: layer.Dir, Mode: 0o755}, nil); err != nil {
				return err
			}
		}
		if err := w.Pack(ctx, part.Dir, o); err != nil {
			return err
		}
	}
	if !wholeBox {
		return nil
	}
	return w.Pack(ctx, r.Box, layer.PackOptions{Prefix: "box", Opaque: true, Attrs: true, UIDBase: r.base})
}

func isEmpty(dir *os.File) (bool, error) {
	fd, err := unix.Openat(int(dir.Fd()), ".", unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return false, err
	}
	again := os.NewFile(uintptr(fd), dir.Name())
	defer again.Close()
	names, _ := again.Readdirnames(1)
	return len(names) == 0, nil
}

// Close waits for an export.
func (r *Writable) Close() {
	if r != nil {
		r.exporting.Lock()
		defer r.exporting.Unlock()
		r.Root.Close()
	}
}

// rootCapabilities are CHOWN, DAC_OVERRIDE, FOWNER, FSETID, KILL, SETGID and SETUID.
const rootCapabilities = 0xfb

// Evidence runs the probe as root in the box around r, and adds what that shows to a plain box's evidence.
func (r *Writable) Evidence(ctx context.Context, box provider.Box, plain provider.Evidence) (provider.Evidence, boot.Report, error) {
	report, err := look(ctx, box, "root", nil, nil)
	if err == nil && (report.UID != 0 || report.Capabilities&^rootCapabilities != 0 || !report.NoNewPrivs || !report.Seccomp || len(report.Interfaces) > 0) {
		err = fmt.Errorf("root in a writable sandbox had uid %d, capabilities %#x, no_new_privs %t, seccomp %t and the interfaces %q",
			report.UID, report.Capabilities, report.NoNewPrivs, report.Seccomp, report.Interfaces)
	}
	e := provider.Evidence{Tier: plain.Tier, Facts: maps.Clone(plain.Facts), Enforced: maps.Clone(plain.Enforced)}
	e.Facts["capabilities"] = "none, but for root inside those over the sandbox's own files and processes"
	e.Facts["user"], e.Facts["layer"] = "1000, or the one that a call names; root inside is not the host's", "private, on a disk of its own"
	if r.User() == 0 {
		e.Facts["user"] = "root inside, who is the caller on the host; there is no other, and chown changes nothing"
	}
	if !r.OnDisk {
		e.Facts["layer"] = "private, in memory"
		e.Advice = []string{"a writable sandbox keeps its files in memory; for a disk, run brig as root, with loop devices and mke2fs"}
	}
	if e.Enforced[brig.LimitProcesses] == brig.ByRlimit {
		e.Enforced[brig.LimitProcesses] = brig.BySampling // that limit is for each user
	}
	return e, report, err
}
