//go:build amd64 || arm64

package gvisor

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/brig-sandbox/brig/internal/jail/rootfs"
	"github.com/brig-sandbox/brig/internal/sandbox/guest"
	"github.com/brig-sandbox/brig/internal/sandbox/guest/boot"
	"github.com/brig-sandbox/brig/internal/sandbox/provider"
	"github.com/brig-sandbox/brig/internal/sandbox/runtimes"
)

// canRestore is false for an ordinary user: "runsc restore" refuses --rootless.
func canRestore() bool { return os.Geteuid() == 0 }

// A saver checkpoints one sandbox, and checks one that has been restored.
type saver struct {
	*sandbox
	options                guest.Options
	runscBuild, agentBuild runtimes.Build
	above                  *runtimes.Above
}

func (s *sandbox) saver(options guest.Options) *saver {
	return &saver{sandbox: s, options: options, runscBuild: runtimes.BuildOf(s.runsc), agentBuild: runtimes.BuildOf(s.agent)}
}

func (s *saver) runtime() runtimes.Runtime {
	root := ""
	if image := s.options.Spec.Root; image != nil {
		root = image.String()
	}
	return runtimes.NewRuntime(name).With("runsc", s.runscBuild, s.flags).With("brig", s.agentBuild).
		With("processor", runtimes.Processor()).With("root", root).With("set-of-limits-and-grants", s.options.Shape())
}

// save has gVisor's kernel write to a directory of its own, and then copies the files. So no sandbox ever holds
// a file of a checkpoint open, or is charged for its pages. A write that fails leaves the sandbox running.
func (s *saver) save(ctx context.Context, dir string) (runtime string, err error) {
	levels, resume := s.above.Pause()
	defer resume()
	scratch, err := os.MkdirTemp(dir, "runsc-")
	if err != nil {
		return "", err
	}
	restore, err := s.makeRoom()
	if err == nil {
		err = s.checkpoint(ctx, scratch)
	}
	note := runtimes.Note{Levels: levels}
	if err == nil {
		note.Files, err = s.openFiles()
	}
	if err == nil {
		err = moveFiles(ctx, scratch, dir)
	}
	if err = errors.Join(err, os.RemoveAll(scratch)); err == nil {
		err = note.Write(dir)
	}
	restore()
	return s.runtime().String(), err
}

// makeRoom raises the memory limit by as much as the sandbox may hold. gVisor's kernel needs memory to encode its
// state, and the files may be on a file system in memory.
func (s *saver) makeRoom() (undo func(), err error) {
	memory, _, _ := runtimes.GVisorLimits(s.options.Spec)
	return func() { _ = s.stretch(&s.room.saving, 0) }, s.stretch(&s.room.saving, 2*memory)
}

// checkpoint is not given up with ctx, since gVisor's kernel would go on writing.
func (s *saver) checkpoint(ctx context.Context, dir string) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), runtimes.SaveTime)
	defer cancel()
	// Pages that are not compressed are kept apart, and read on all cores while the kernel's state is decoded.
	cmd := exec.CommandContext(ctx, s.runsc, s.arguments("checkpoint", "--leave-running", "--compression=none", "--image-path="+dir)...)
	cmd.Env, cmd.WaitDelay = []string{"PATH=" + provider.Path}, time.Second
	_, err := cmd.Output()
	failed, ok := errors.AsType[*exec.ExitError](err)
	if !ok {
		return err
	}
	// A stack trace follows the first line. Of a full disk, that may say only that a pointer was nil.
	if err := os.WriteFile(filepath.Join(dir, "trial"), make([]byte, 1<<20), 0o600); err != nil {
		return fmt.Errorf("saving the sandbox's memory: %w", err)
	}
	said, _, _ := strings.Cut(string(failed.Stderr), "\n")
	return fmt.Errorf("runsc could not save the sandbox's memory (%w): %.500q", err, said)
}

func moveFiles(ctx context.Context, from, to string) error {
	entries, err := os.ReadDir(from)
	for _, e := range entries {
		if err == nil {
			err = context.Cause(ctx)
		}
		if err == nil {
			err = moveFile(filepath.Join(from, e.Name()), filepath.Join(to, e.Name()))
		}
	}
	return err
}

func moveFile(from, to string) error {
	in, err := os.Open(from)
	if err != nil {
		return err
	}
	defer in.Close()
	out, err := os.OpenFile(to, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = io.Copy(out, in)
	return errors.Join(err, out.Close(), in.Close(), os.Truncate(from, 0))
}

// openFiles describes the host's files that gVisor's kernel holds open for the code, by their paths inside.
func (s *saver) openFiles() (map[string]string, error) {
	pid, err := os.ReadFile(filepath.Join(s.dir, pidFile))
	if err != nil {
		return nil, err
	}
	fds := "/proc/" + strings.TrimSpace(string(pid)) + "/fd/"
	entries, err := os.ReadDir(fds)
	if err != nil {
		return nil, err
	}
	// The paths begin with where runsc has put the root, which the agent's file gives away.
	all, top, found := map[string]string{}, "", false
	for _, e := range entries {
		var file unix.Stat_t
		if path, err := os.Readlink(fds + e.Name()); err == nil && unix.Stat(fds+e.Name(), &file) == nil && file.Mode&unix.S_IFMT == unix.S_IFREG {
			path = strings.TrimSuffix(path, " (deleted)")
			all[path] = fmt.Sprint(file.Size, " ", file.Mtim.Sec)
			if dir, agent := strings.CutSuffix(path, boot.Program); agent && (!found || len(dir) < len(top)) {
				top, found = dir, true
			}
		}
	}
	if !found {
		return nil, fmt.Errorf("%s does not show the sandbox's open files", fds)
	}
	files := map[string]string{}
	for path, description := range all {
		if path = strings.TrimPrefix(path, top); path != boot.Program && slices.ContainsFunc(s.bound, func(dir string) bool { return rootfs.Within(path, dir) }) {
			files[strings.TrimPrefix(path, boot.LateDir)] = description
		}
	}
	return files, nil
}

// check refuses a restored sandbox whose files have changed. gVisor opens them again by name, and would run a
// process on the pages of an upgraded library.
func (s *saver) check(note runtimes.Note) error {
	files, err := s.openFiles()
	for path, was := range note.Files {
		if now, open := files[path]; open && now != was {
			return fmt.Errorf("%w: %q has changed", provider.ErrCannotRestore, path)
		}
	}
	return err
}
