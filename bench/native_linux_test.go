package main

import (
	"testing"
	"time"

	"github.com/brig-sandbox/brig/internal/testing/testenv"
)

// TestLaunchScenariosRun asserts on memory, which does not depend on the machine's load, and on no time.
func TestLaunchScenariosRun(t *testing.T) {
	testenv.Tool(t, "bwrap", "apt install bubblewrap")
	testenv.Tool(t, "cc", "apt install gcc")
	t.Setenv("BRIG_HOME", t.TempDir())
	*durationFlag = 60 * time.Millisecond
	chosen, err := choose([]string{"launch", "throughput", "command", "overshoot", "memory"})
	if err != nil {
		t.Fatal(err)
	}
	work := t.TempDir()
	for _, s := range chosen {
		b := &bench{ctx: t.Context(), n: 3, work: work}
		if err := b.play(s); err != nil || len(b.outcome.Tables) == 0 || s.name == "memory" && b.outcome.missed() {
			t.Errorf("%s gave %v and %+v", s.name, err, b.outcome)
		}
	}
}
