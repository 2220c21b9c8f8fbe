package layer

import (
	"cmp"
	"errors"
	"os"
	"strconv"

	"golang.org/x/sys/unix"
)

const (
	// heldLevels is how many of a cursor's upper directories stay open. Deeper ones are found again by "..".
	heldLevels = 32
	dirFlags   = unix.O_RDONLY | unix.O_DIRECTORY | unix.O_CLOEXEC
	opaqueAttr = "user.overlay.opaque"
)

var errMoved = errors.New("a directory was moved meanwhile")

// A cursor is a place in a tree that is reached through no link, with a bounded number of descriptors.
type cursor struct {
	levels []level
	// need is the access that the owner is lent while the cursor is in a directory.
	need uint32
	open func(dir int, name string, flags int) (int, error)
}

type level struct {
	fd   int
	name string
	// stat is from before any access was lent.
	stat unix.Stat_t
	lent bool
	// entry is what Unpack gives the directory on leaving it.
	entry *Entry
	made  bool
}

func openAt(dir int, name string, flags int) (int, error) {
	return retry(func() (int, error) { return unix.Openat(dir, name, flags, 0o600) })
}

func retry(call func() (int, error)) (int, error) {
	for {
		if n, err := call(); !errors.Is(err, unix.EINTR) {
			return n, err
		}
	}
}

func (c *cursor) top() *level { return &c.levels[len(c.levels)-1] }
func (c *cursor) fd() int     { return c.top().fd }

// start puts the cursor in a directory, with a descriptor of its own.
func (c *cursor) start(dir int) error {
	l := level{}
	err := unix.Fstat(dir, &l.stat)
	if err != nil {
		return err
	}
	if l.fd, err = openAt(dir, ".", dirFlags); errors.Is(err, unix.EACCES) {
		l.fd, err = openLent(dir, &l.stat, c.need, dirFlags)
		l.lent = true
	}
	if err != nil {
		return err
	}
	c.push(l)
	return nil
}

// down gives ENOTDIR for a link. It does without O_DIRECTORY, with which gVisor follows a link in spite
// of O_NOFOLLOW.
func (c *cursor) down(name string) error {
	l := level{name: name}
	err := unix.Fstatat(c.fd(), name, &l.stat, unix.AT_SYMLINK_NOFOLLOW)
	if err != nil || l.stat.Mode&unix.S_IFMT != unix.S_IFDIR {
		return cmp.Or(err, error(unix.ENOTDIR))
	}
	if l.fd, l.lent, err = c.openOwn(name, c.need, &l.stat); err != nil {
		return err
	}
	if l.stat.Mode&unix.S_IFMT != unix.S_IFDIR {
		if l.lent {
			_ = unix.Fchmod(l.fd, l.stat.Mode&0o7777)
		}
		unix.Close(l.fd)
		return unix.ENOTDIR
	}
	c.push(l)
	return nil
}

func (c *cursor) push(l level) {
	if !l.lent && l.stat.Mode&c.need != c.need && int(l.stat.Uid) == os.Geteuid() && unix.Faccessat(l.fd, ".", c.need>>6, 0) != nil {
		l.lent = unix.Fchmod(l.fd, l.stat.Mode&0o7777|c.need) == nil
	}
	if len(c.levels) > heldLevels {
		unix.Close(c.fd())
		c.top().fd = -1
	}
	c.levels = append(c.levels, l)
}

// up leaves a directory. If set, last is called when nothing more needs access to it.
func (c *cursor) up(last func(*level) error) (err error) {
	l := c.top()
	c.levels = c.levels[:len(c.levels)-1]
	if l.fd < 0 {
		return errMoved
	}
	defer unix.Close(l.fd)
	if len(c.levels) > 0 && c.fd() < 0 {
		c.top().fd, err = openParent(l.fd, &c.top().stat)
	}
	if err == nil && last != nil {
		err = last(l)
	}
	if l.lent {
		err = errors.Join(err, unix.Fchmod(l.fd, l.stat.Mode&0o7777))
	}
	return err
}

func (c *cursor) close() (err error) {
	for len(c.levels) > 0 {
		if failed := c.up(nil); err == nil {
			err = failed
		}
	}
	return err
}

func openParent(dir int, want *unix.Stat_t) (int, error) {
	fd, err := openAt(dir, "..", dirFlags)
	if err != nil {
		return -1, err
	}
	var got unix.Stat_t
	if unix.Fstat(fd, &got) != nil || got.Dev != want.Dev || got.Ino != want.Ino {
		unix.Close(fd)
		return -1, errMoved
	}
	return fd, nil
}

// openOwn opens a name in the current directory. If only its own mode keeps the owner out, the owner is
// lent access, which the caller must take back.
func (c *cursor) openOwn(name string, need uint32, stat *unix.Stat_t) (fd int, lent bool, err error) {
	const flags = unix.O_RDONLY | unix.O_NOFOLLOW | unix.O_NONBLOCK | unix.O_NOCTTY | unix.O_CLOEXEC
	fd, err = c.open(c.fd(), name, flags)
	if lent = errors.Is(err, unix.EACCES); lent {
		fd, err = c.open(c.fd(), name, unix.O_PATH|unix.O_NOFOLLOW|unix.O_CLOEXEC)
	}
	if err != nil {
		return -1, false, err
	}
	if err = unix.Fstat(fd, stat); err == nil && !lent {
		return fd, false, nil
	}
	defer unix.Close(fd)
	if err != nil {
		return -1, false, err
	}
	opened, err := openLent(fd, stat, need, flags)
	return opened, true, err
}

// openLent goes through /proc, because a name could by now be a link and chmod would follow it.
func openLent(handle int, stat *unix.Stat_t, need uint32, flags int) (int, error) {
	self, kind := procPath(handle), stat.Mode&unix.S_IFMT
	if kind != unix.S_IFDIR && kind != unix.S_IFREG || unix.Chmod(self, stat.Mode&0o7777|need) != nil {
		return -1, unix.EACCES
	}
	fd, err := openAt(unix.AT_FDCWD, self, flags&^unix.O_NOFOLLOW)
	if err != nil {
		return -1, errors.Join(err, unix.Chmod(self, stat.Mode&0o7777))
	}
	return fd, nil
}

func procPath(fd int) string { return "/proc/self/fd/" + strconv.Itoa(fd) }

// eachName calls visit with the names in a directory, from its start, some at a time.
func eachName(dir int, buf []byte, visit func(names []string) (more bool)) error {
	if _, err := unix.Seek(dir, 0, 0); err != nil {
		return err
	}
	for {
		n, err := retry(func() (int, error) { return unix.Getdents(dir, buf) })
		if n == 0 || errors.Is(err, unix.ENOENT) {
			return nil
		}
		if err != nil {
			return err
		}
		if _, _, names := unix.ParseDirent(buf[:n], -1, nil); len(names) > 0 && !visit(names) {
			return nil
		}
	}
}
