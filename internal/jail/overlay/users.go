//go:build linux && (amd64 || arm64)

package overlay

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/brig-sandbox/brig/internal/jail/script"
)

// newUsers returns a user namespace with these maps. The process that makes it exits at once, and keeps the
// namespace until it has been waited for.
func newUsers(uids, gids string) (*os.File, error) {
	pid, pidfd, _, err := script.Spawn(unix.CLONE_NEWUSER, func(s *script.Script) { s.Call("exit", "", unix.SYS_EXIT_GROUP, 0) })
	if err != nil {
		return nil, fmt.Errorf("making a user namespace: %w", err)
	}
	defer func() {
		for unix.Waitid(unix.P_PIDFD, pidfd, new(unix.Siginfo), unix.WEXITED, nil) == unix.EINTR {
		}
		unix.Close(pidfd)
	}()
	proc := "/proc/" + strconv.Itoa(pid)
	if err := errors.Join(os.WriteFile(proc+"/uid_map", []byte(uids), 0), os.WriteFile(proc+"/gid_map", []byte(gids), 0)); err != nil {
		return nil, fmt.Errorf("mapping a sandbox's users, for which brig needs spare ids: %w", err)
	}
	return os.Open(proc + "/ns/user")
}

// swapped maps a file system's ids onto those from base on, with owner and user changing places.
func swapped(owner, user, base int) string {
	var text strings.Builder
	span := func(from, to, count int) {
		if count > 0 {
			fmt.Fprintln(&text, from, base+to, count)
		}
	}
	span(owner, user, 1)
	low, high := min(owner, user), min(max(owner, user), IDs)
	span(0, 0, low)
	span(low+1, low+1, high-low-1)
	span(high+1, high+1, IDs-high-1)
	if owner != user && owner < IDs {
		span(user, owner, 1)
	}
	return text.String()
}
