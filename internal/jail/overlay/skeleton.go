//go:build linux && (amd64 || arm64)

package overlay

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"sync"

	"github.com/brig-sandbox/brig/internal/jail/rootfs"
)

const (
	// settingsLayer holds the entries that the code may change, and so lies beneath what it wrote earlier.
	settingsLayer = "settings"
	// pointsLayer holds the mount points, and lies above everything that anyone else wrote.
	pointsLayer = "points"
)

// SettingsDir is where brig keeps its own files in a sandbox. With something in /tmp, runsc mounts nothing there.
const SettingsDir = "/tmp/.brig"

func (b *builder) writeSkeleton() error {
	err := errors.Join(
		b.makeDir(settingsLayer, 0o755, 0), b.makeDir(pointsLayer+"/dev", 0o755, 0), b.makeDir(pointsLayer+"/proc", 0o755, 0),
		b.makeDir(pointsLayer+"/sys", 0o755, 0), b.makeDir(pointsLayer+"/box", 0o755, b.User),
		b.makeDir(pointsLayer+"/tmp", 0o777|fs.ModeSticky, 0), b.makeDir(pointsLayer+SettingsDir, 0o755, b.User),
	)
	for _, e := range b.Entries {
		err = errors.Join(err, b.place(e))
	}
	if b.hasLocal() {
		for _, dir := range localDirs() {
			err = errors.Join(err, b.makeDir(settingsLayer+dir, 0o755, b.User))
		}
	}
	return err
}

func (b *builder) place(e rootfs.Entry) error {
	if e.Source != "" {
		const small = 1 << 20
		info, err := os.Stat(e.Source)
		if err != nil {
			return err
		}
		if info.Mode() != 0o644 || info.Size() > small {
			b.root.Bound = append(b.root.Bound, e.Path)
			if info.IsDir() {
				return b.makeDir(pointsLayer+e.Path, 0o755, 0)
			}
			return b.makeFile(pointsLayer+e.Path, nil)
		}
		text, err := os.ReadFile(e.Source)
		return errors.Join(err, b.makeFile(settingsLayer+e.Path, text))
	}
	name := settingsLayer + e.Path
	if e.Link == "" {
		return b.makeFile(name, []byte(e.Text))
	}
	return errors.Join(b.makeDir(path.Dir(name), 0o755, 0), os.Symlink(e.Link, name), b.give(name, 0))
}

// makeDir leaves a directory that exists as it is, and gives the parents that it makes to root.
func (b *builder) makeDir(name string, mode fs.FileMode, owner int) error {
	if _, err := os.Lstat(name); err == nil {
		return nil
	}
	return errors.Join(b.makeDir(path.Dir(name), 0o755, 0), os.Mkdir(name, mode), b.give(name, owner))
}

func (b *builder) makeFile(name string, text []byte) error {
	return errors.Join(b.makeDir(path.Dir(name), 0o755, 0), os.WriteFile(name, text, 0o644), b.give(name, 0))
}

func (b *builder) give(name string, owner int) error {
	if !b.privileged {
		return nil
	}
	return os.Lchown(name, b.Base+owner, b.Base+owner)
}

// localDirs are the directories of /usr/local that take writes, parents first. The code owns copies of them, and
// none of the host's files. One that the host keeps from its other users stays as it is.
var localDirs = sync.OnceValue(func() []string {
	const deepest, most = 3, 1000
	all := []string{"/" + localPart}
	for level, depth := all, 0; depth < deepest; depth++ {
		first := len(all)
		for _, dir := range level {
			entries, _ := os.ReadDir(dir)
			for _, e := range entries {
				if !e.IsDir() || len(all) == most {
					continue
				}
				if info, err := e.Info(); err == nil && info.Mode()&0o005 == 0o005 {
					all = append(all, dir+"/"+e.Name())
				}
			}
		}
		level = all[first:]
	}
	return all
})
