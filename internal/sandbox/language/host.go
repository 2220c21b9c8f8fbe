package language

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/fault"
	"github.com/brig-sandbox/brig/internal/base/home"
)

// trustFor is how long a process relies on what it found before it looks at the files again.
const trustFor = 2 * time.Second

type hostMemo struct {
	sync.Mutex
	toolchain *Toolchain
	err       error
	at        time.Time
}

// OnHost finds the language's toolchain on this machine, with those of the languages that it may call.
// It depends on the operator's environment and configuration, and never on the working directory.
func (l *Language) OnHost(ctx context.Context) (*Toolchain, error) {
	own, err := l.ownOnHost(ctx)
	if err != nil || len(l.With)+len(l.helpers) == 0 {
		return own, err
	}
	t := *own
	for _, name := range l.With {
		other, err := l.set.Lookup(name)
		if err != nil {
			return nil, err
		}
		if with, err := other.ownOnHost(ctx); err == nil {
			t.Mounts, t.Path = outermost(slices.Concat(t.Mounts, with.Mounts)), slices.Concat(t.Path, with.Path)
			if t.version != "" {
				t.version += with.version
			}
		} else if errors.Is(err, brig.ErrAtCapacity) {
			return nil, err
		}
	}
	if err := cmp.Or(context.Cause(ctx), t.checkHelpers()); err != nil {
		return nil, err
	}
	return &t, nil
}

// checkHelpers requires the other programs of the recipe to be where a box will look for them.
func (t *Toolchain) checkHelpers() error {
	l := t.Language
	for _, name := range l.helpers {
		if !slices.ContainsFunc(slices.Concat(t.Path, systemPath), func(dir string) bool { return stamp(dir+"/"+name) != "" }) {
			return fault.Hint(fault.Refuse(brig.ErrUnsupported, "cannot run %s: it needs %s, which is not installed", l.Name, name), "%s", l.install)
		}
	}
	return nil
}

func (l *Language) ownOnHost(ctx context.Context) (*Toolchain, error) {
	memo := &l.host
	memo.Lock()
	defer memo.Unlock()
	if time.Since(memo.at) > trustFor {
		t, err := l.search(ctx)
		if ctx.Err() != nil {
			return nil, context.Cause(ctx)
		} else if errors.Is(err, brig.ErrAtCapacity) {
			return nil, err
		}
		memo.toolchain, memo.err, memo.at = t, err, time.Now()
	}
	return memo.toolchain, memo.err
}

// search takes the first program that works: a shim may be in PATH with nothing installed behind it.
func (l *Language) search(ctx context.Context) (*Toolchain, error) {
	var broken error
	for _, name := range l.candidates() {
		for _, program := range places(name) {
			if info, err := os.Stat(program); err != nil || info.IsDir() || info.Mode()&0o111 == 0 {
				continue
			}
			found, err := l.cachedInspect(ctx, program)
			if err == nil {
				return l.hostToolchain(found)
			}
			// That says nothing of the program, and the next one, or a built-in engine, may give other results.
			// EBADF is from a child that moves its descriptors past the limit.
			for _, scarce := range []error{syscall.EBADF, syscall.EMFILE, syscall.ENFILE, syscall.EAGAIN, syscall.ENOMEM} {
				if errors.Is(err, scarce) {
					return nil, fault.Refuse(brig.ErrAtCapacity, "looking for %s: %w", l.Name, scarce)
				}
			}
			broken = cmp.Or(broken, err)
		}
	}
	if l.mayBeBuiltIn() {
		return l.BuiltIn()
	}
	if broken == nil {
		broken = fmt.Errorf("%s is not installed", l.wanted())
	}
	refusal := fault.Refuse(brig.ErrUnsupported, "cannot run %s: %w", l.Name, broken)
	if l.command() != "" {
		return nil, fault.Hint(refusal, "correct command in [languages.%s] of the configuration file", l.Name)
	}
	return nil, fault.Hint(refusal, "%s, or set command in [languages.%s] of the configuration file", l.install, l.Name)
}

// places lists where a program may be. Services and sudo have a short PATH, so the usual homes of Go and
// Rust come after it.
func places(name string) (paths []string) {
	if filepath.IsAbs(name) {
		return []string{filepath.Clean(name)}
	}
	usual := []string{"/usr/local/go/bin", filepath.Join(os.Getenv("HOME"), ".cargo/bin")}
	for _, dir := range slices.Concat(filepath.SplitList(os.Getenv("PATH")), systemPath, usual) {
		if program := filepath.Join(dir, name); filepath.IsAbs(dir) && !slices.Contains(paths, program) {
			paths = append(paths, program)
		}
	}
	return paths
}

func (l *Language) hostToolchain(found installation) (*Toolchain, error) {
	mounts := slices.Clone(found.Mounts)
	for _, mount := range l.Mounts {
		if err := l.set.checkMount(mount); err != nil {
			return nil, fault.Refuse(brig.ErrUnsupported, "mounts in [languages.%s]: %w", l.Name, err)
		}
		mounts = append(mounts, filepath.Clean(mount))
	}
	t := &Toolchain{Language: l, Command: found.Command, Mounts: outermost(mounts), version: found.Command + stamp(found.Command)}
	if dir := filepath.Dir(found.Command); !slices.Contains(systemPath, dir) {
		t.Path = []string{dir}
	}
	return t, nil
}

// cachedInstallation is a file in the cache. One with another Key is simply made again.
type cachedInstallation struct {
	Key string `json:"key"`
	installation
}

// cachedInspect spares a command the start of a shim or a JVM. Trouble with the cache only costs that time.
func (l *Language) cachedInspect(ctx context.Context, program string) (installation, error) {
	if l.locate == nil {
		return l.inspect(ctx, program)
	}
	name, homeErr := l.set.home.Cache("toolchains", digest(l.Name, program)+".json")
	var cached cachedInstallation
	if data, err := os.ReadFile(name); err == nil && json.Unmarshal(data, &cached) == nil && cached.Key == cacheKey(program, cached.installation) {
		return cached.installation, nil
	}
	found, err := l.inspect(ctx, program)
	if err != nil {
		return found, err
	}
	if data, err := json.Marshal(cachedInstallation{cacheKey(program, found), found}); err == nil && homeErr == nil {
		_ = home.WriteFile(name, data)
	}
	return found, nil
}

// cacheKey changes with anything that could change what a program says of itself.
func cacheKey(program string, found installation) string {
	const version = 1
	// A shim is in ROOT/shims or ROOT/bin, and a virtualenv's python in ROOT/bin.
	root, user := filepath.Dir(filepath.Dir(program)), os.Getenv("HOME")
	var stamps []string
	for _, file := range slices.Concat(found.Mounts, []string{
		program, found.Command, root + "/version", root + "/pyvenv.cfg", root + "/tools/user/platform.json",
		cmp.Or(os.Getenv("RUSTUP_HOME"), user+"/.rustup") + "/settings.toml", user + "/.tool-versions", user + "/.config/mise/config.toml",
	}) {
		stamps = append(stamps, file, stamp(file))
	}
	return digest(version, managerEnv(), stamps)
}

// stamp changes when a file does, and when a link on the way to it is pointed at another.
func stamp(name string) string {
	info, err := os.Stat(name)
	if err != nil {
		return ""
	}
	return fmt.Sprint(" ", info.Size(), info.ModTime().UnixNano(), inode(info))
}

func digest(parts ...any) string {
	sum := sha256.Sum256(fmt.Appendln(nil, parts...))
	return fmt.Sprintf("%x", sum[:12])
}
