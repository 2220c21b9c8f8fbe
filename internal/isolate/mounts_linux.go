//go:build amd64 || arm64

package isolate

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/brig-sandbox/brig/internal/jail"
	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"
)

// mounts turns the directory rules into the sandbox's root.
func (w *workspace) mounts(o *options) ([]jail.Mount, error) {
	var mounts []jail.Mount
	for _, r := range o.mounted() {
		if what := r.needsRoot(); what != "" && w.caller.restrained() {
			return nil, fmt.Errorf("only root may use %s, as the rule for %s does", what, r.in)
		}
		m := jail.Mount{Kind: jail.Bind, Target: r.in, Writable: r.rw, Devices: r.dev, NoExec: r.noexec, NotRecursive: r.norec}
		var err error
		switch r.kind {
		case dirDevices:
			mounts = append(mounts, jail.Dev()...)
			if o.ttyHack {
				mounts = append(mounts, jail.Mount{Kind: jail.Device, Target: "/dev/tty", Source: "/dev/tty"})
			}
			continue
		case dirFS:
			m.Kind, m.Source = jail.FileSystem, r.out
			if r.out == "proc" {
				m.Options = jail.Proc.Options
			}
		case dirBox:
			// Only root can change this path, and the next.
			m.Source, m.NotRecursive = w.path()+"/box", r.norec && !w.caller.restrained()
		case dirTmp:
			m.Source, err = w.temporary(r.in)
		case dirBind:
			err = w.source(r, &m)
		}
		if r.maybe && (errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ENOTDIR)) {
			continue
		}
		if err == nil && w.caller.restrained() {
			err = w.canReach(r.in, mounts)
		}
		if err != nil {
			return nil, r.failed(err)
		}
		mounts = append(mounts, m)
	}
	return mounts, nil
}

func (r dirRule) failed(err error) error {
	source := r.out
	if r.kind == dirTmp {
		source = "a temporary directory"
	}
	return because(err, "Cannot mount %s on %s", source, r.in[1:])
}

// source finds the directory to bind. For a caller who is not root it is opened with their rights, and the
// sandbox gets that very directory, whatever becomes of its path.
func (w *workspace) source(r dirRule, m *jail.Mount) error {
	if m.Source = r.out; strings.HasPrefix(r.out, "./") {
		m.Source = w.path() + r.out[1:]
	}
	if r.builtin && !r.maybe {
		return nil
	}
	// The last dot asks for the right to enter the directory itself.
	if r.builtin || !w.caller.restrained() {
		return unix.Stat(m.Source+"/.", new(unix.Stat_t))
	}
	var dir int
	err := w.caller.act(func() (err error) {
		// A process may always follow its own /proc/self/fd, and this one's descriptors are root's.
		how := unix.OpenHow{Flags: unix.O_PATH | unix.O_DIRECTORY | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_MAGICLINKS}
		dir, err = unix.Openat2(unix.AT_FDCWD, m.Source+"/.", &how)
		return err
	})
	if err != nil {
		return err
	}
	defer unix.Close(dir)
	if r.norec {
		if err := holdsNoMount(dir); err != nil {
			return err
		}
	}
	// Recursive even then: if a mount has come since, it still covers what is beneath it.
	m.Tree, err = unix.OpenTree(dir, "", unix.AT_EMPTY_PATH|unix.AT_RECURSIVE|unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC)
	return err
}

// canReach looks, as the caller, for a target that lies in an earlier bind. The sandbox looks as root, and
// its success would tell what exists where the caller cannot see.
func (w *workspace) canReach(target string, earlier []jail.Mount) error {
	for _, m := range slices.Backward(earlier) {
		below, inside := strings.CutPrefix(target, m.Target+"/")
		if !inside {
			continue
		}
		if m.Kind != jail.Bind || m.Tree == 0 && strings.HasPrefix(m.Source, w.path()+"/tmp/") {
			return nil // the program's own
		}
		return w.caller.act(func() (err error) {
			top := m.Tree
			if top == 0 {
				if top, err = unix.Open(m.Source, directory|unix.O_PATH, 0); err != nil {
					return err
				}
				defer unix.Close(top)
			}
			fd, err := unix.Openat2(top, below, &unix.OpenHow{Flags: directory | unix.O_PATH, Resolve: unix.RESOLVE_NO_SYMLINKS})
			if err == nil {
				unix.Close(fd)
			}
			return err
		})
	}
	return nil
}

func holdsNoMount(dir int) error {
	path, err := os.Readlink("/proc/self/fd/" + strconv.Itoa(dir))
	if err != nil {
		return err
	}
	mounts, err := mountinfo.GetMounts(nil)
	below := strings.TrimSuffix(path, "/") + "/"
	if slices.ContainsFunc(mounts, func(m *mountinfo.Info) bool { return strings.HasPrefix(m.Mountpoint, below) }) {
		return errors.New("norec would uncover what lies beneath a mount there, which only root may do")
	}
	return err
}
