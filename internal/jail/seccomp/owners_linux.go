//go:build amd64 || arm64

package seccomp

import "golang.org/x/sys/unix"

// OneUser is a second filter, for a root user who is the only one. Installers give files to other users, and
// would fail. Those calls succeed, and the files stay root's.
func OneUser() Filter {
	var exceptions []Exception
	for _, call := range append([]uint32{unix.SYS_FCHOWN, unix.SYS_FCHOWNAT, unix.SYS_SETGROUPS}, olderChowns...) {
		exceptions = append(exceptions, Exception{Call: call, Action: Ignore, Why: "there is no other user or group"})
	}
	return Except(exceptions...)
}
