package census

import "golang.org/x/sys/unix"

// olderCalls are the forms that newer architectures do without.
var olderCalls = []maker{
	{call: unix.SYS_PIPE, count: pipeMade},
	{call: unix.SYS_MKNOD, when: isFIFO(1), count: namedPipeMade},
	{call: unix.SYS_INOTIFY_INIT, count: inotifyMade},
}
