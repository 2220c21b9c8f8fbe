//go:build linux && (amd64 || arm64)

package jail

import "golang.org/x/sys/unix"

// sources remembers which of the host's files a parent has mounted. A mount keeps the file that it was made of,
// while the host goes on to replace its library cache, a toolchain or an image.
type sources struct {
	files map[string]identity
	// table is the host's list of mounts, which can be polled for a change.
	table int
}

type identity struct{ device, inode uint64 }

func identify(path string) identity {
	var stat unix.Stat_t
	if unix.Stat(path, &stat) != nil {
		return identity{}
	}
	return identity{stat.Dev, stat.Ino}
}

// watchSources must come before the mounts are made.
func watchSources(mounts []Mount) sources {
	s := sources{files: map[string]identity{}}
	s.table, _ = unix.Open("/proc/self/mountinfo", unix.O_RDONLY|unix.O_CLOEXEC, 0)
	for _, m := range mounts {
		if m.Kind == Bind {
			s.files[m.Source] = identify(m.Source)
		}
	}
	return s
}

// changed also says yes where it cannot tell.
func (s sources) changed() bool {
	for path, was := range s.files {
		if identify(path) != was {
			return true
		}
	}
	n, err := unix.Poll([]unix.PollFd{{Fd: int32(s.table), Events: unix.POLLPRI}}, 0)
	return s.table < 0 || n != 0 || err != nil
}

func (s sources) close() { closeAll(s.table) }
