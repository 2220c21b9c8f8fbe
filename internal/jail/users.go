//go:build linux && (amd64 || arm64)

package jail

import "golang.org/x/sys/unix"

// keptCapabilities hold only over the files and processes of the sandbox's own users. With one user, the program
// does not get the capability by which process 1 is more than its equal.
func (l *launch) keptCapabilities() uint32 {
	const files = 1<<unix.CAP_CHOWN | 1<<unix.CAP_DAC_OVERRIDE | 1<<unix.CAP_FOWNER | 1<<unix.CAP_FSETID
	switch {
	case l.spec.Root == nil:
		return 0
	case !l.privileged:
		return files
	}
	return files | 1<<unix.CAP_KILL | 1<<unix.CAP_SETGID | 1<<unix.CAP_SETUID | 1<<unix.CAP_SETPCAP
}

// becomeInnerRoot enters a user namespace that owns none of the other namespaces, and lacks all of the host's ids.
func (l *launch) becomeInnerRoot() {
	users := l.receive("receive the user namespace", 1)[0]
	l.Call("enter the namespace", "user", unix.SYS_SETNS, users, unix.CLONE_NEWUSER)
	l.close(users)
	l.Call("clear the groups", "", unix.SYS_SETGROUPS, 0, 0)
	l.Call("take the sandbox's group id", "", unix.SYS_SETRESGID, 0, 0, 0)
	l.Call("take the sandbox's user id", "", unix.SYS_SETRESUID, 0, 0, 0)
	l.prctl("forbid tracing", unix.PR_SET_DUMPABLE, 0)
}
