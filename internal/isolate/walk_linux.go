//go:build amd64 || arm64

package isolate

import (
	"errors"

	"golang.org/x/sys/unix"
)

// An entry is one name in a tree, held open so that what is checked is what is changed.
type entry struct {
	parent int
	name   string
	fd     int // O_PATH
	stat   unix.Stat_t
	depth  int // 0 directly under the top
}

func (e *entry) is(kind uint32) bool { return e.stat.Mode&unix.S_IFMT == kind }

// A walker goes through a tree that a hostile program made, and that a hostile caller may be changing.
// It follows no link and enters no mount. It needs three descriptors however deep the tree is.
type walker struct {
	// visit says whether to enter a directory.
	visit func(*entry) (enter bool, err error)
	// leave, if set, is called after a directory that was entered.
	leave func(parent int, name string) error
	// passMounts says that a mount point is passed over, and is not a failure.
	passMounts bool
}

type level struct {
	name     string
	dev, ino uint64
	pending  []string
}

// walk visits what is below top, which may be an O_PATH descriptor. It goes on past an entry that fails,
// so that as much as possible is done, and returns the first failure.
func (w walker) walk(top int) (first error) {
	note := func(err error, name string) {
		if first == nil && err != nil && !errors.Is(err, unix.ENOENT) {
			first = because(err, "%q", name)
		}
	}
	buffer := make([]byte, 4096)
	dir, here, err := list(top, buffer)
	if err != nil {
		return err
	}
	defer func() { unix.Close(dir) }()
	for stack := []level{here}; ; {
		here := &stack[len(stack)-1]
		if len(here.pending) > 0 {
			e := entry{parent: dir, name: here.pending[0], depth: len(stack) - 1}
			here.pending = here.pending[1:]
			below, next, err := w.step(&e, buffer)
			note(err, e.name)
			if below >= 0 {
				unix.Close(dir)
				dir, next.name = below, e.name
				stack = append(stack, next)
			}
			continue
		}
		if stack = stack[:len(stack)-1]; len(stack) == 0 {
			return first
		}
		above, err := climb(dir, stack[len(stack)-1])
		if err != nil {
			return because(err, "%q", here.name)
		}
		unix.Close(dir)
		if dir = above; w.leave != nil {
			note(w.leave(dir, here.name), here.name)
		}
	}
}

// step visits an entry, and opens it if it is to be entered.
func (w walker) step(e *entry, buffer []byte) (dir int, next level, err error) {
	e.fd, err = unix.Openat2(e.parent, e.name, &unix.OpenHow{
		Flags:   unix.O_PATH | unix.O_NOFOLLOW | unix.O_CLOEXEC,
		Resolve: unix.RESOLVE_NO_XDEV | unix.RESOLVE_NO_SYMLINKS,
	})
	if errors.Is(err, unix.EXDEV) {
		if w.passMounts {
			return -1, next, nil
		}
		err = errors.New("something is mounted there: unmount it")
	}
	if err != nil {
		return -1, next, err
	}
	defer unix.Close(e.fd)
	if err := unix.Fstat(e.fd, &e.stat); err != nil {
		return -1, next, err
	}
	if enter, err := w.visit(e); err != nil || !enter || !e.is(unix.S_IFDIR) {
		return -1, next, err
	}
	return list(e.fd, buffer)
}

func list(fd int, buffer []byte) (dir int, l level, err error) {
	if dir, err = unix.Openat(fd, ".", directory, 0); err != nil {
		return -1, l, err
	}
	var st unix.Stat_t
	err = unix.Fstat(dir, &st)
	l.dev, l.ino = st.Dev, st.Ino
	for n := 1; err == nil && n > 0; {
		if n, err = unix.Getdents(dir, buffer); err == nil {
			_, _, l.pending = unix.ParseDirent(buffer[:n], -1, l.pending)
		}
	}
	if err != nil {
		unix.Close(dir)
		return -1, l, err
	}
	return dir, l, nil
}

// climb opens the parent of dir, provided that it is still the directory from which the walk came.
func climb(dir int, from level) (int, error) {
	above, err := unix.Openat(dir, "..", directory, 0)
	if err != nil {
		return -1, err
	}
	var st unix.Stat_t
	if err := unix.Fstat(above, &st); err != nil || st.Dev != from.dev || st.Ino != from.ino {
		unix.Close(above)
		return -1, errors.New("it was moved while isolate was working in it")
	}
	return above, nil
}
