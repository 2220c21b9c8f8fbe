//go:build amd64 || arm64

package isolate

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/brig-sandbox/brig/internal/base/home"
	"golang.org/x/sys/unix"
)

// Files are bare descriptors here: the first os.File would start the runtime's poller, which nothing needs.

const directory = unix.O_RDONLY | unix.O_DIRECTORY | unix.O_CLOEXEC

func readFile(name string) ([]byte, error) {
	fd, err := unix.Open(name, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, &fs.PathError{Op: "open", Path: name, Err: err}
	}
	defer unix.Close(fd)
	var text []byte
	for len(text) <= maxConfigBytes {
		text = slices.Grow(text, 2048)
		n, err := unix.Read(fd, text[len(text):cap(text)])
		if err != nil {
			return nil, &fs.PathError{Op: "read", Path: name, Err: err}
		}
		if n == 0 {
			return text, nil
		}
		text = text[:len(text)+n]
	}
	return nil, fmt.Errorf("%s is longer than %d bytes", name, maxConfigBytes)
}

// loadConfig reads the configuration that applies to the caller.
func loadConfig(c caller) (*config, error) {
	cfg, err := findConfig(c)
	if err != nil || c.privileged {
		return cfg, err
	}
	// The configured places are root's.
	dir, err := home.Home("").Cache("isolate")
	cfg.boxRoot, cfg.lockRoot = dir, filepath.Join(dir, "locks")
	return cfg, err
}

func findConfig(c caller) (*config, error) {
	names, chosen := strings.Split(configPaths, ":"), os.Getenv("BRIG_ISOLATE_CONFIG")
	if c.setuid {
		chosen = ""
	} else if chosen != "" {
		names = []string{chosen}
	}
	for _, name := range names {
		if chosen == "" && unix.Stat(name, new(unix.Stat_t)) == unix.ENOENT {
			continue
		}
		if c.setuid {
			if err := c.cannotChange(name, mustExist); err != nil {
				return nil, err
			}
		}
		text, err := readFile(name)
		if err != nil {
			return nil, because(err, "Cannot read the configuration %s", name)
		}
		cfg, err := parseConfig(string(text))
		if err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
		cfg.file = name
		return cfg, nil
	}
	return defaultConfig(), nil
}

// ifMissing says what cannotChange does at a part of a path that does not exist. A path that is then used
// must exist in full: in a sticky directory the caller could supply the rest after the check.
type ifMissing int

const (
	mustExist ifMissing = iota
	makeDirectory
	lookNoFurther
)

// cannotChange checks that a path is root's, and that the caller cannot redirect it.
// On the way may lie a sticky directory, where only root replaces what is root's, and one that a group
// without the caller can write, as Debian's /var/local is.
func (c caller) cannotChange(name string, missing ifMissing) error {
	for end := 1; end <= len(name); end++ {
		if end != 1 && end != len(name) && name[end] != '/' {
			continue
		}
		var st unix.Stat_t
		err := unix.Lstat(name[:end], &st)
		if err == unix.ENOENT && missing == makeDirectory {
			if err := unix.Mkdir(name[:end], 0o755); err != nil && err != unix.EEXIST {
				return because(err, "Cannot create %s", name[:end])
			}
			err = unix.Lstat(name[:end], &st)
		}
		if err == nil && st.Uid == 0 && st.Mode&unix.S_IFMT == unix.S_IFLNK {
			err = unix.Stat(name[:end], &st)
		}
		if err == unix.ENOENT && missing == lookNoFurther {
			return nil
		}
		if err != nil {
			return because(err, "Cannot examine %s", name[:end])
		}
		writable := st.Mode&0o022 != 0
		if writable && end != len(name) {
			err := c.act(func() error { return unix.Faccessat2(unix.AT_FDCWD, name[:end], unix.W_OK, unix.AT_EACCESS) })
			writable = st.Mode&unix.S_ISVTX == 0 && (st.Mode&0o002 != 0 || !errors.Is(err, unix.EACCES))
		}
		if st.Uid != 0 || writable {
			return fmt.Errorf("%s must belong to root, and be writable by nobody else", name[:end])
		}
	}
	return nil
}

// openRoot opens the directory of all boxes, or of all locks, and makes it if need be.
func openRoot(c caller, name string) (int, error) {
	mode := fs.FileMode(0o755)
	if !c.privileged {
		mode = 0o700
	}
	if c.restrained() {
		if err := c.cannotChange(name, makeDirectory); err != nil {
			return -1, err
		}
	} else if err := os.MkdirAll(name, mode); err != nil {
		return -1, because(err, "Cannot create %s", name)
	}
	fd, err := unix.Open(name, directory, 0)
	if err != nil {
		return -1, because(err, "Cannot open %s", name)
	}
	return fd, nil
}
