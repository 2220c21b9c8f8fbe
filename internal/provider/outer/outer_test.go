package outer

import (
	"errors"
	"io"
	"os"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/brig-sandbox/brig/internal/home"
)

func TestOnlyDeadLeasesAreSwept(t *testing.T) {
	parent := t.TempDir()
	var swept []string
	take := func(outcome error) *Lease {
		l, err := TakeLease(parent, func(id string) error { swept = append(swept, id); return outcome })
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(l.Abandon)
		return l
	}
	living, dead := take(nil), take(nil)
	dead.Abandon()
	take(errors.New("the engine is down"))
	take(nil)
	take(nil)
	_, livingErr := os.Stat(living.Dir)
	_, deadErr := os.Stat(dead.Dir)
	if !slices.Equal(swept, []string{dead.ID(), dead.ID()}) || livingErr != nil || deadErr == nil {
		t.Errorf("want two sweeps of %s alone, got %q; the directories: %v, %v", dead.ID(), swept, livingErr, deadErr)
	}
}

// With cgo, as under the race detector, this test's own binary will not do, and the agent is really built.
func TestAgentIsFoundOrBuilt(t *testing.T) {
	h := home.Home(t.TempDir())
	t.Setenv("BRIG_GUEST", "")
	if _, err := FindAgent(h, "riscv64", "docker"); err == nil || !strings.Contains(err.Error(), "brig setup docker") {
		t.Errorf("for another architecture: %v", err)
	}
	if err := BuildAgent(t.Context(), h, runtime.GOARCH, io.Discard); err != nil {
		t.Fatal(err)
	}
	agent, err := FindAgent(h, runtime.GOARCH, "docker")
	if err != nil || !runsAnywhere(agent, runtime.GOARCH) {
		t.Errorf("found %q, %v", agent, err)
	}
	t.Setenv("BRIG_GUEST", "/bin/sh")
	if _, err := FindAgent(h, runtime.GOARCH, "docker"); err == nil || !strings.Contains(err.Error(), "not a static program") {
		t.Errorf("for a program that needs a C library: %v", err)
	}
}

func TestTailKeepsTheEndAndQuotesIt(t *testing.T) {
	var tail Tail
	for _, text := range []string{"first", strings.Repeat("x", 1<<20), "\x1b[31mlast\n"} {
		_, _ = io.WriteString(&tail, text)
	}
	if said := tail.Err("it").Error(); len(said) > 5000 || !strings.HasSuffix(said, `x\x1b[31mlast"`) {
		t.Errorf("%d bytes, ending in %q", len(said), said[len(said)-30:])
	}
}
