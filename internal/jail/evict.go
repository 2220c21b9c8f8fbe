//go:build linux && (amd64 || arm64)

package jail

import (
	"os"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/brig-sandbox/brig/internal/jail/cgroup"
)

// firstChoice is the oom_score_adj of a process that the kernel kills before any other.
const firstChoice = 1000

// beforeSupervisor lies between the supervisor's oom_score_adj and firstChoice.
var beforeSupervisor = sync.OnceValue(func() int {
	text, _ := os.ReadFile("/proc/self/oom_score_adj")
	own, _ := strconv.Atoi(strings.TrimSpace(string(text)))
	return (max(0, own) + firstChoice + 1) / 2
})

// offerToKiller has the kernel take the sandbox, and not its supervisor, when the machine is out of memory.
// Under root the program cannot take that back.
func (l *launch) offerToKiller() {
	score := firstChoice
	if l.spec.Agent {
		score = beforeSupervisor() // the agent raises its commands'
	}
	l.writeFile("/proc/self/oom_score_adj", strconv.Itoa(score), 0)
}

// evictions finds the kernel's kills in a sandbox that has no memory cgroup to count them: a process died
// of SIGKILL just as the kernel killed one in the supervisor's cgroup.
type evictions struct {
	count, deaths int64
	// The kernel's count at two earlier moments. It counts a kill before the victim has died.
	older, newer int64
	readAt       time.Time
}

// note takes the number of processes that have died of a SIGKILL that was not the supervisor's.
func (e *evictions) note(deaths int64) {
	const period = 2 * time.Second
	if deaths == e.deaths && time.Since(e.readAt) < period {
		return
	}
	now := cgroup.KillsAround()
	if e.readAt.IsZero() {
		e.older, e.newer = now, now
	}
	if deaths > e.deaths && now > e.older {
		e.count, e.older, e.newer = e.count+1, now, now
	}
	if e.deaths = deaths; time.Since(e.readAt) >= period {
		e.older, e.newer, e.readAt = e.newer, now, time.Now()
	}
}

func diedOfKill(status unix.WaitStatus) bool {
	return status.Signaled() && status.Signal() == unix.SIGKILL
}
