package layer

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"runtime"
	"strings"

	"golang.org/x/sys/unix"
)

// originAttr tells overlayfs to look for whiteouts in a directory that no other layer has. It would list
// them there otherwise, and squashing layers leaves such whiteouts.
const originAttr = "user.overlay.origin"

// Unpack applies a stream to a directory, empty or not, through no link. Layers unpacked in turn with
// Overlay make one layer that has the effect of them all. It returns about what the entries take on a
// disk: their data in whole blocks of 4096 bytes, and at least one block each.
//
// Set-id bits are kept, so other users must not be able to reach dir. After a failure dir holds a part
// of the stream.
func Unpack(ctx context.Context, r *Reader, dir *os.File, o UnpackOptions) (bytes int64, err error) {
	defer runtime.KeepAlive(dir)
	u := &unpacker{ctx: ctx, r: r, o: o, cursor: cursor{need: 0o700, open: openAt}, isRoot: os.Geteuid() == 0}
	if err := u.start(int(dir.Fd())); err != nil {
		return 0, &fs.PathError{Op: "unpack", Path: dir.Name(), Err: err}
	}
	err = u.all()
	if closed := u.close(); err == nil {
		err = closed
	}
	return u.bytes, err
}

type unpacker struct {
	cursor
	ctx    context.Context
	r      *Reader
	o      UnpackOptions
	isRoot bool
	bytes  int64
	buf    []byte
}

func (u *unpacker) all() error {
	for {
		e, err := u.r.Next()
		if errors.Is(err, io.EOF) {
			return u.moveTo(nil)
		}
		if err != nil {
			return err
		}
		if err := u.add(&e); err != nil {
			return fmt.Errorf("unpacking %.200q: %w", e.Path, err)
		}
	}
}

func (u *unpacker) spend(bytes int64) error {
	u.bytes += (bytes + block - 1) / block * block
	if u.o.MaxBytes > 0 && u.bytes > u.o.MaxBytes {
		return fmt.Errorf("%w: it takes more than %d bytes", ErrTooLarge, u.o.MaxBytes)
	}
	return context.Cause(u.ctx)
}

func split(path string) (parents []string, name string) {
	names := strings.Split(path, "/")
	return names[:len(names)-1], names[len(names)-1]
}

// moveTo puts the cursor in a directory, and makes those on the way that are missing.
func (u *unpacker) moveTo(names []string) error {
	shared := 0
	for shared < len(names) && shared+1 < len(u.levels) && u.levels[shared+1].name == names[shared] {
		shared++
	}
	for len(u.levels) > shared+1 {
		if err := u.up(u.finishDir); err != nil {
			return err
		}
	}
	for _, name := range names[shared:] {
		err := u.down(name)
		if errors.Is(err, unix.ENOENT) || err != nil && u.isWhiteout(name) {
			if err = u.spend(block); err == nil {
				err = u.enter(name, &Entry{Type: Dir, Mode: 0o755})
			}
		}
		if errors.Is(err, unix.ENOTDIR) || errors.Is(err, unix.ELOOP) {
			return fmt.Errorf("%w: its parent %q is a link or a file", ErrInvalid, name)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (u *unpacker) isWhiteout(name string) bool {
	var stat unix.Stat_t
	return unix.Fstatat(u.fd(), name, &stat, unix.AT_SYMLINK_NOFOLLOW) == nil && stat.Mode&unix.S_IFMT == unix.S_IFCHR && stat.Rdev == 0
}

func (u *unpacker) add(e *Entry) error {
	parents, name := split(e.Path)
	if err := u.moveTo(parents); err != nil {
		return err
	}
	if e.Type == File {
		return u.file(name, e)
	}
	if err := u.spend(block); err != nil {
		return err
	}
	switch e.Type {
	case Dir:
		return u.enter(name, e)
	case HardLink:
		return u.hardLink(name, e.Target)
	case Whiteout:
		return u.whiteout(name)
	case FIFO:
		return u.fifo(name, e)
	}
	if err := u.replace(name, func() error { return unix.Symlinkat(e.Target, u.fd(), name) }); err != nil {
		return err
	}
	if u.o.Owners {
		if err := unix.Fchownat(u.fd(), name, e.UID, e.GID, unix.AT_SYMLINK_NOFOLLOW); err != nil {
			return err
		}
	}
	return setTime(u.fd(), name, timeOf(e))
}

// replace creates a name, after removing whatever has it. An old file is never written to: it may have
// other names.
func (u *unpacker) replace(name string, create func() error) error {
	err := create()
	if errors.Is(err, unix.EEXIST) {
		if err = u.remove(name); err == nil {
			err = create()
		}
	}
	return err
}

// enter makes a directory and moves into it. Its mode and time wait until the cursor leaves.
func (u *unpacker) enter(name string, e *Entry) error {
	mkdir := func() error { return unix.Mkdirat(u.fd(), name, 0o700) }
	err := mkdir()
	existed, opaque := errors.Is(err, unix.EEXIST), e.Opaque
	if err == nil || existed {
		err = u.down(name)
	}
	if existed && (errors.Is(err, unix.ENOTDIR) || errors.Is(err, unix.ELOOP)) {
		// What was here hid the lower layers' directory, which must stay hidden.
		existed, opaque = false, true
		if err = u.replace(name, mkdir); err == nil {
			err = u.down(name)
		}
	}
	if err != nil {
		return err
	}
	u.top().entry, u.top().made = e, !existed
	if existed && opaque {
		err = u.empty()
	}
	if err == nil && opaque && u.o.Overlay {
		err = u.mark(opaqueAttr, "y")
	}
	return err
}

func (u *unpacker) mark(attr, value string) error {
	if err := unix.Fsetxattr(u.fd(), attr, []byte(value), 0); err != nil {
		return fmt.Errorf("setting %s, for which the file system needs extended attributes: %w", attr, err)
	}
	return nil
}

// finishDir gives a directory its entry's attributes, or else the time that it had.
func (u *unpacker) finishDir(l *level) error {
	modified := l.stat.Mtim
	if l.entry != nil {
		modified = timeOf(l.entry)
	}
	err := setTime(l.fd, ".", modified)
	if l.entry != nil {
		err, l.lent = errors.Join(err, u.setAttrs(l.fd, l.entry, !l.made), u.own(l.fd, l.entry)), false
	}
	if !l.made { // it may be a mount point, or another user's
		return nil
	}
	return err
}

func (u *unpacker) mode(e *Entry) uint32 {
	mode := unixMode(e.Mode)
	switch keep := (u.o.Overlay || u.o.KeepAccess) && !u.isRoot; {
	case keep && e.Type == Dir:
		mode |= 0o700
	case keep:
		mode |= 0o600
	case u.isRoot && !u.o.Owners && e.Type == File && (e.UID != 0 || e.GID != 0):
		mode &^= unix.S_ISUID | unix.S_ISGID // they would now be root's
	}
	return mode
}

// own sets the owner and then the mode, since a change of owner clears set-id bits.
func (u *unpacker) own(fd int, e *Entry) (err error) {
	if u.o.Owners {
		err = unix.Fchown(fd, e.UID, e.GID)
	}
	return errors.Join(err, unix.Fchmod(fd, u.mode(e)))
}

func timeOf(e *Entry) unix.Timespec {
	if e.Modified.IsZero() {
		return unix.Timespec{Nsec: unix.UTIME_OMIT}
	}
	t, _ := unix.TimeToTimespec(e.Modified)
	return t
}

func setTime(dir int, name string, t unix.Timespec) error {
	return unix.UtimesNanoAt(dir, name, []unix.Timespec{t, t}, unix.AT_SYMLINK_NOFOLLOW)
}

func (u *unpacker) file(name string, e *Entry) error {
	var fd int
	err := u.replace(name, func() (err error) {
		fd, err = openAt(u.fd(), name, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC)
		return err
	})
	if err != nil {
		return err
	}
	before := u.bytes
	if err = u.r.writeTo(descriptor(fd), u.spend); err == nil && u.bytes == before {
		err = u.spend(block)
	}
	if err == nil {
		err = errors.Join(u.setAttrs(fd, e, false), u.own(fd, e))
	}
	if err = errors.Join(err, unix.Close(fd)); err != nil {
		return err
	}
	return setTime(u.fd(), name, timeOf(e))
}

func (u *unpacker) fifo(name string, e *Entry) error {
	if err := u.replace(name, func() error { return unix.Mknodat(u.fd(), name, unix.S_IFIFO|0o600, 0) }); err != nil {
		return err
	}
	fd, err := openAt(u.fd(), name, unix.O_RDONLY|unix.O_NONBLOCK|unix.O_NOFOLLOW|unix.O_CLOEXEC)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	return errors.Join(u.own(fd, e), setTime(u.fd(), name, timeOf(e)))
}

func (u *unpacker) whiteout(name string) error {
	if !u.o.Overlay {
		return u.remove(name)
	}
	if err := u.replace(name, func() error { return unix.Mknodat(u.fd(), name, unix.S_IFCHR, 0) }); err != nil || len(u.levels) == 1 {
		return err
	}
	return u.mark(originAttr, "")
}

func (u *unpacker) hardLink(name, target string) error {
	parents, old := split(target)
	from := cursor{need: 0o500, open: openAt}
	err := from.start(u.levels[0].fd)
	for i := 0; err == nil && i < len(parents); i++ {
		err = from.down(parents[i])
	}
	var stat unix.Stat_t
	if err == nil {
		err = unix.Fstatat(from.fd(), old, &stat, unix.AT_SYMLINK_NOFOLLOW)
	}
	if unlessGone(err) == nil && stat.Mode&unix.S_IFMT != unix.S_IFREG {
		err = fmt.Errorf("%w: the hard link's target %.200q is not a file", ErrInvalid, target)
	}
	if err == nil {
		err = u.replace(name, func() error { return unix.Linkat(from.fd(), old, u.fd(), name, 0) })
	}
	return errors.Join(err, from.close())
}

// remove deletes a name with all that is beneath it. A mount point is an error, before anything in it goes.
func (u *unpacker) remove(name string) error {
	err := unix.Unlinkat(u.fd(), name, 0)
	if errors.Is(err, unix.EISDIR) {
		err = unix.Unlinkat(u.fd(), name, unix.AT_REMOVEDIR)
	}
	if errors.Is(err, unix.ENOTEMPTY) {
		if err := u.down(name); err != nil {
			return err
		}
		if err := u.empty(); err != nil {
			return err
		}
		if err = u.up(nil); err == nil {
			err = unix.Unlinkat(u.fd(), name, unix.AT_REMOVEDIR)
		}
	}
	if errors.Is(err, unix.ENOENT) {
		return nil
	}
	return err
}

// empty deletes what is in the current directory.
func (u *unpacker) empty() error {
	if u.buf == nil {
		u.buf = make([]byte, 8<<10)
	}
	for {
		var some []string
		err := eachName(u.fd(), u.buf, func(names []string) bool { some = names; return false })
		if err = errors.Join(err, context.Cause(u.ctx)); err != nil || len(some) == 0 {
			return err
		}
		for _, name := range some {
			if err := u.remove(name); err != nil {
				return err
			}
		}
	}
}
