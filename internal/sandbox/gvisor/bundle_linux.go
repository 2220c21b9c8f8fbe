//go:build amd64 || arm64

package gvisor

import (
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/brig-sandbox/brig/internal/jail/rootfs"
	"github.com/brig-sandbox/brig/internal/sandbox/guest/boot"
	"github.com/brig-sandbox/brig/internal/sandbox/provider"
	"github.com/brig-sandbox/brig/internal/sandbox/runtimes"
)

type object = map[string]any

// agentEnv spares the agent threads and signals, which are dear under gVisor.
var agentEnv = []string{"HOME=/", "GOMAXPROCS=1", "GODEBUG=asyncpreemptoff=1,decoratemappings=0"}

// writeBundle writes an OCI bundle whose root holds only mount points, links and the made-up files.
func (s *sandbox) writeBundle(spec provider.Spec) error {
	if spec.Writable {
		return s.writeWritableBundle(spec)
	}
	entries, err := s.roots.Entries(spec.Root)
	if err == nil {
		entries, err = rootfs.With(entries, spec.Mounts.List())
	}
	if err != nil {
		return err
	}
	// An image's own /.brig gives way.
	entries = slices.DeleteFunc(slices.Clone(entries), func(e rootfs.Entry) bool { return e.Path == filepath.Dir(boot.Program) })
	entries = append(entries, rootfs.Entry{Path: boot.Program, Source: s.agent})
	params := boot.Params{ID: s.id(), GVisor: true, DiskBytes: spec.Limits.DiskBytes}
	mounts := []object{{"destination": "/proc", "type": "proc"}, {"destination": "/dev/shm", "type": "tmpfs"}}
	root := filepath.Join(s.dir, "root")
	err = os.Mkdir(s.dir, 0o700)
	for _, dir := range []string{"/dev", "/proc", "/sys", "/tmp", provider.WorkDir, boot.DiskDir} {
		err = errors.Join(err, makeDir(root+dir))
	}
	for _, e := range entries {
		if rootfs.Within(e.Path, "/tmp") {
			params.Late = append(params.Late, e.Path)
			e.Path = boot.LateDir + e.Path
		}
		if e.Source != "" {
			source, linkErr := filepath.EvalSymlinks(e.Source)
			mounts = append(mounts, object{"destination": e.Path, "source": source, "type": "bind", "options": []string{"rbind", "ro"}})
			s.bound, err = append(s.bound, e.Path), errors.Join(err, linkErr)
		}
		err = errors.Join(err, place(root+e.Path, e))
	}
	if err != nil {
		return err
	}
	return s.writeConfig(spec, mounts, params)
}

func (s *sandbox) writeConfig(spec provider.Spec, mounts []object, params boot.Params) error {
	var capabilities []string
	for _, c := range runtimes.GVisorCapabilities {
		capabilities = append(capabilities, "CAP_"+c)
	}
	config, err := json.Marshal(object{
		"ociVersion": "1.0.2", "hostname": rootfs.Hostname, "root": object{"path": filepath.Join(s.dir, "root"), "readonly": s.writable == nil}, "mounts": mounts,
		"process": object{
			"args": []string{boot.Program, params.String()}, "env": agentEnv, "cwd": "/", "noNewPrivileges": true,
			"oomScoreAdj":  runtimes.OOMScore,
			"user":         object{"uid": 0, "gid": 0},
			"capabilities": object{"bounding": capabilities, "effective": capabilities, "permitted": capabilities},
		},
		"linux": object{"namespaces": []object{{"type": "pid"}, {"type": "mount"}, {"type": "network"}, {"type": "ipc"}, {"type": "uts"}}},
	})
	if err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(s.dir, "config.json"), config, 0o600)
}

// inlineSmallFiles turns binds into copies where it can: each mount is a connection to gVisor's file server,
// which costs far more than writing a small file.
func inlineSmallFiles(entries []rootfs.Entry) {
	for i, e := range entries {
		if info, err := os.Stat(e.Source); err == nil && info.Mode() == 0o644 && info.Size() <= 256<<10 {
			if text, err := os.ReadFile(e.Source); err == nil {
				entries[i] = rootfs.Entry{Path: e.Path, Text: string(text)}
			}
		}
	}
}

// place makes an entry, or its mount point. No entry lies beneath another, so no link is followed.
func place(name string, e rootfs.Entry) error {
	if e.Dir {
		return makeDir(name)
	}
	if err := makeDir(filepath.Dir(name)); err != nil {
		return err
	}
	if e.Link != "" {
		return os.Symlink(e.Link, name)
	}
	fd, err := unix.Open(name, unix.O_WRONLY|unix.O_CREAT|unix.O_TRUNC|unix.O_CLOEXEC, 0o644)
	if err != nil {
		return &os.PathError{Op: "open", Path: name, Err: err}
	}
	f := os.NewFile(uintptr(fd), name) // unlike os.Create, this does not try the poller
	if e.Text != "" {
		_, err = f.WriteString(e.Text)
	}
	return errors.Join(err, f.Chmod(0o644), f.Close())
}

// makeDir is MkdirAll, whatever the umask.
func makeDir(dir string) error {
	if _, err := os.Lstat(dir); err == nil {
		return nil
	}
	return errors.Join(makeDir(filepath.Dir(dir)), os.Mkdir(dir, 0o755), os.Chmod(dir, 0o755))
}
