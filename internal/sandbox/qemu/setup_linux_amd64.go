package qemu

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/brig-sandbox/brig/internal/base/home"
	"github.com/brig-sandbox/brig/internal/jail/rootfs"
	"github.com/brig-sandbox/brig/internal/sandbox/guest/boot"
	"github.com/brig-sandbox/brig/internal/sandbox/language"
	"github.com/brig-sandbox/brig/internal/sandbox/provider"
	"github.com/brig-sandbox/brig/internal/sandbox/runtimes"
)

// The files that Setup leaves. The agent is not among them, so that a new brig needs no new disk.
const (
	recordFile  = "machine.json"
	kernelFile  = "kernel"
	modulesFile = "modules.cpio"
	diskFile    = "root.erofs"

	recordVersion = 1
)

// A record describes what Setup prepared.
type record struct {
	Version int    `json:"version"`
	Root    string `json:"root"`
	// Toolchains, in a copy of the host, has the languages that were copied.
	Toolchains map[string]toolchain `json:"toolchains,omitempty"`
	// Late lists what lies under /tmp.
	Late []string `json:"late,omitempty"`
}

type toolchain struct {
	Command string   `json:"command"`
	Path    []string `json:"path,omitempty"`
}

// leftOut is the part of the host's /usr that is large, and of no use to a program.
var leftOut = []string{
	"/usr/share/doc", "/usr/share/man", "/usr/share/info", "/usr/share/locale", "/usr/share/icons", "/usr/share/help",
	"/usr/src", "/usr/lib/modules", "/usr/lib/firmware", "/usr/lib/debug",
}

// dir is where the machine for a root and a kernel is kept.
func (c Config) dir() (string, error) {
	root := ""
	if c.Root != nil {
		if root = c.Root.Dir; len(c.Root.Chain) > 0 { // its directory changes when it is replaced
			root = c.Root.Name
		}
	}
	return c.Home.Cache(name, fmt.Sprintf("%.8x", sha256.Sum256(fmt.Appendf(nil, "%q", []string{root, c.Kernel, c.Modules}))))
}

func (c Config) readRecord(dir string) (r record, err error) {
	data, err := os.ReadFile(filepath.Join(dir, recordFile))
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return r, errors.New(`it has no kernel and disk for this root yet: run "brig setup qemu"`)
	case err != nil:
		return r, err
	case json.Unmarshal(data, &r) != nil || r.Version != recordVersion:
		return r, errors.New(`its disk was made by another release: run "brig setup qemu" again`)
	case c.Root != nil && r.Root != c.Root.String():
		return r, fmt.Errorf(`its disk holds %s, and the root is now %s: run "brig setup qemu" again`, r.Root, c.Root)
	}
	return r, nil
}

// Setup prepares the kernel and the root disk. Without a root, the disk is a copy of the host's /usr and of
// the languages' toolchains. What was there before stays in use until the new one is whole.
func Setup(ctx context.Context, c Config, languages []*language.Language, progress io.Writer) (err error) {
	if _, err := c.command(); err != nil {
		return err
	}
	if _, err := runtimes.FindAgent("amd64"); err != nil {
		return err
	}
	dir, err := c.dir()
	if err != nil {
		return err
	}
	work, err := takeLease(c.Home)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, work.Release()) }()
	staged := filepath.Join(work.Dir, "new")
	if err := os.Mkdir(staged, 0o700); err != nil {
		return err
	}
	if err := prepareKernel(ctx, c, work.Dir, staged, progress); err != nil {
		return err
	}
	if err := prepareDisk(ctx, c, languages, staged, progress); err != nil {
		return err
	}
	if err := os.Rename(dir, filepath.Join(work.Dir, "old")); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return os.Rename(staged, dir)
}

// takeLease returns a directory for files that are not whole yet.
func takeLease(h home.Home) (*runtimes.Lease, error) {
	dir, err := h.Cache(name, "work")
	if err != nil {
		return nil, err
	}
	return runtimes.TakeLease(dir, func(string) error { return nil })
}

// share writes a file for QEMU, which has a uid of its own. The directory keeps other users out.
func share(name string, data []byte) error {
	return errors.Join(home.WriteFile(name, data), os.Chmod(name, 0o644))
}

func prepareKernel(ctx context.Context, c Config, scratch, dir string, progress io.Writer) error {
	k, err := findKernel(ctx, c, scratch, progress)
	if err != nil {
		return err
	}
	fmt.Fprintln(progress, "using the kernel", filepath.Base(k.image))
	image, err := os.ReadFile(k.image)
	if err != nil {
		return err
	}
	modules, err := k.readModules(ctx)
	if err != nil {
		return err
	}
	var names []string
	for i := range modules {
		names = append(names, fmt.Sprintf("modules/%03d.ko", i))
	}
	return errors.Join(share(filepath.Join(dir, kernelFile), image), share(filepath.Join(dir, modulesFile), cpio("modules", names, modules)))
}

func prepareDisk(ctx context.Context, c Config, languages []*language.Language, dir string, progress io.Writer) error {
	r := record{Version: recordVersion}
	entries, description, err := runtimes.Root(c.Root)
	if err != nil {
		return err
	}
	var skip []string
	if r.Root = description; c.Root == nil {
		r.Root, r.Toolchains, skip = "a copy of "+description, map[string]toolchain{}, leftOut
		var mounts []string
		for _, l := range languages {
			if t, err := l.OnHost(ctx); err == nil && !t.Builtin {
				r.Toolchains[l.Name], mounts = toolchain{t.Command, t.Path}, append(mounts, t.Mounts...)
			}
		}
		if entries, err = rootfs.With(entries, mounts); err != nil {
			return err
		}
	}
	fmt.Fprintln(progress, "reading", description)
	d := newDisk()
	for _, e := range entries {
		if rootfs.Within(e.Path, "/tmp") {
			r.Late, e.Path = append(r.Late, e.Path), boot.LateDir+e.Path
		}
		if err := d.add(e, skip); err != nil {
			return err
		}
	}
	for _, point := range []string{"/dev", "/proc", "/sys", "/tmp", provider.WorkDir, boot.DiskDir} {
		if err := d.put(point, newDir("")); err != nil {
			return err
		}
	}
	disk := filepath.Join(dir, diskFile)
	if err := d.write(ctx, disk, progress); err != nil {
		return err
	}
	data, err := json.MarshalIndent(r, "", "  ")
	return errors.Join(err, os.Chmod(disk, 0o644), share(filepath.Join(dir, recordFile), data))
}
