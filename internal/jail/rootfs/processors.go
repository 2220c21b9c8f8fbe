package rootfs

import (
	"os"
	"sync"
)

// Processors is the part of /sys that describes the CPUs, for a sandbox that has no /sys of its own.
// Like /proc/cpuinfo it tells of the hardware, and not of the host's users, files or network.
func Processors() []Entry { return processors() }

var processors = sync.OnceValue(func() []Entry {
	const dir = "/sys/devices/system/cpu"
	if _, err := os.Stat(dir + "/possible"); err != nil {
		return nil
	}
	return []Entry{{Path: dir, Source: dir, Dir: true}}
})
