//go:build linux && (amd64 || arm64)

package jail

import (
	"errors"
	"io/fs"
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

// A Dir is a sandbox's working directory, seen from outside. Whatever the program has put there, a Dir
// follows no link and stays on the one file system.
type Dir struct {
	fd       int
	uid, gid int
}

// Dir opens the Spec's WorkDir. It can be used from now until the Dir is closed, also after the program.
func (s *Sandbox) Dir() (*Dir, error) {
	s.inUse.Lock()
	defer s.inUse.Unlock()
	if err := s.until(func() bool { return s.mounted }); err != nil {
		return nil, err
	}
	fd, err := unix.FcntlInt(uintptr(s.dir), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	return &Dir{fd, s.launch.uid, s.launch.gid}, nil
}

// Outside opens a directory of the sandbox by its absolute path, from a Dir that lies just under the root. It
// follows links, so use it only after Ready and before the program starts.
func (d *Dir) Outside(name string) (*Dir, error) {
	fd, err := unix.Openat(d.fd, ".."+name, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, &fs.PathError{Op: "open", Path: name, Err: err}
	}
	return &Dir{fd, d.uid, d.gid}, nil
}

// Close releases the directory.
func (d *Dir) Close() error { return unix.Close(d.fd) }

// ErrWrongKind means that a path is a link, or is not the kind of file that was asked for.
var ErrWrongKind = errors.New("not that kind of file")

func openBeneath(dir int, name string, flags, mode uint64) (int, error) {
	fd, err := unix.Openat2(dir, name, &unix.OpenHow{
		Flags: flags | unix.O_CLOEXEC | unix.O_NOFOLLOW, Mode: mode,
		Resolve: unix.RESOLVE_BENEATH | unix.RESOLVE_NO_SYMLINKS | unix.RESOLVE_NO_XDEV,
	})
	if err == unix.ELOOP || err == unix.ENOTDIR || err == unix.ENXIO || err == unix.EISDIR {
		err = ErrWrongKind
	}
	if err != nil {
		return -1, &fs.PathError{Op: "open", Path: name, Err: err}
	}
	return fd, nil
}

// Open opens a regular file, or with unix.O_DIRECTORY a directory. A FIFO cannot make it wait.
func (d *Dir) Open(name string, flags uint64) (*os.File, error) {
	fd, err := openBeneath(d.fd, name, flags|unix.O_RDONLY|unix.O_NONBLOCK|unix.O_NOCTTY, 0)
	if err != nil {
		return nil, err
	}
	var stat unix.Stat_t
	if flags&unix.O_DIRECTORY == 0 && (unix.Fstat(fd, &stat) != nil || stat.Mode&unix.S_IFMT != unix.S_IFREG) {
		unix.Close(fd)
		return nil, &fs.PathError{Op: "open", Path: name, Err: ErrWrongKind}
	}
	return os.NewFile(uintptr(fd), name), nil
}

// Create makes a new file, in place of any old one, and its directories. They belong to the program.
func (d *Dir) Create(name string, mode fs.FileMode) (*os.File, error) {
	parts := strings.Split(name, "/")
	dir, base := d.fd, parts[len(parts)-1]
	for _, part := range parts[:len(parts)-1] {
		made := unix.Mkdirat(dir, part, 0o700)
		if made != nil && made != unix.EEXIST {
			return nil, &fs.PathError{Op: "mkdir", Path: name, Err: made}
		}
		next, err := openBeneath(dir, part, unix.O_RDONLY|unix.O_DIRECTORY, 0)
		if err != nil {
			return nil, err
		}
		defer unix.Close(next)
		if dir = next; made == nil {
			if err := d.giveAway(dir, 0o755); err != nil {
				return nil, err
			}
		}
	}
	_ = unix.Unlinkat(dir, base, 0)
	fd, err := openBeneath(dir, base, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL, 0o600)
	if err != nil {
		return nil, err
	}
	if err := d.giveAway(fd, mode); err != nil {
		unix.Close(fd)
		return nil, err
	}
	return os.NewFile(uintptr(fd), name), nil
}

func (d *Dir) giveAway(fd int, mode fs.FileMode) error {
	return errors.Join(unix.Fchmod(fd, uint32(mode.Perm())), unix.Fchown(fd, d.uid, d.gid))
}
