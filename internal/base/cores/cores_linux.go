package cores

import (
	"fmt"
	"io/fs"
	"os"
	"runtime"

	"golang.org/x/sys/unix"
)

func physical() int {
	var allowed unix.CPUSet
	if unix.SchedGetaffinity(0, &allowed) != nil {
		return runtime.NumCPU()
	}
	return count(os.DirFS("/sys/devices/system/cpu"), &allowed)
}

// count counts the groups of hardware threads that the allowed CPUs belong to.
func count(sysfs fs.FS, allowed *unix.CPUSet) int {
	groups := map[string]bool{}
	for cpu, left := 0, allowed.Count(); left > 0; cpu++ {
		if !allowed.IsSet(cpu) {
			continue
		}
		siblings, err := fs.ReadFile(sysfs, fmt.Sprintf("cpu%d/topology/thread_siblings_list", cpu))
		if err != nil {
			return allowed.Count()
		}
		groups[string(siblings)] = true
		left--
	}
	return len(groups)
}
