package guest

import (
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/brig-sandbox/brig/internal/sandbox/provider"
)

// Here a box that yields gets no CPU at all, as on a busy host.
func TestYieldingAgentIsGivenTheTimeToAnswer(t *testing.T) {
	var l *local
	var yielding atomic.Bool
	l = startLocal(t, Options{Spec: provider.Spec{Kept: true}, Meter: idle{}, Patience: 20 * time.Second, Yield: func(yield bool) {
		yielding.Store(yield)
		_ = l.agent.Signal(map[bool]syscall.Signal{true: syscall.SIGSTOP, false: syscall.SIGCONT}[yield])
	}}, nil)
	l.Yield(true)
	must(t, l.MakeDir(t.Context(), "made"))
	p, err := l.Start(t.Context(), shell("sleep 999"))
	must(t, err)
	p.Kill()
	if exit, err := p.Wait(); err != nil || exit.Signal != sigKill {
		t.Errorf("after a kill: %+v, %v", exit, err)
	}
	eventually(t, "the box to yield again", yielding.Load)
	must(t, l.MakeDir(t.Context(), "still alive"))
}
