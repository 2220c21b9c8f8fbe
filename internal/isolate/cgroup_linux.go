//go:build amd64 || arm64

package isolate

import (
	"strings"

	"github.com/brig-sandbox/brig/internal/jail/cgroup"
	"golang.org/x/sys/unix"
)

// findCgroups chooses where each run gets its control group.
func findCgroups(c caller, cfg *config) *cgroup.Host {
	if !c.privileged {
		return cgroup.Find("")
	}
	if !isCgroup2("/sys/fs/cgroup") {
		return cgroup.Find(cfg.cgParent)
	}
	dir := cfg.cgRoot
	if file, ok := strings.CutPrefix(dir, "auto:"); ok {
		text, _ := readFile(file) // the keeper that writes it need not be running
		dir = strings.TrimSpace(string(text))
	}
	if isCgroup2(dir) {
		return cgroup.Find(dir + "/") // which may be the top itself
	}
	// The caller's own group holds the caller, so on v2 it cannot hand controllers down. The top always can.
	return cgroup.Find("/")
}

func isCgroup2(dir string) bool {
	var fs unix.Statfs_t
	return unix.Statfs(dir, &fs) == nil && fs.Type == unix.CGROUP2_SUPER_MAGIC
}

// warnOfSampling speaks at --init, because the stderr of --run is often shown to the contestant.
func warnOfSampling(c caller, cfg *config) {
	groups := findCgroups(c, cfg)
	defer groups.Close()
	if !groups.Memory() {
		_ = c.write(unix.Stderr, "Warning: --cg-mem will be enforced by sampling: "+oneLine(groups.Obstacle)+"\n")
	}
}

// sweepCgroups removes the groups of runs whose isolate was killed.
func sweepCgroups(c caller, cfg *config) {
	groups := findCgroups(c, cfg)
	defer groups.Close()
	groups.Sweep()
}
