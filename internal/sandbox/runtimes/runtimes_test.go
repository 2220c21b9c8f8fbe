package runtimes

import (
	"errors"
	"io"
	"os"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/brig-sandbox/brig/internal/testing/testenv"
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

func TestTheAgentIsAStaticProgramOfTheRightKind(t *testing.T) {
	built := testenv.Binary(t, "brig-guest")
	t.Setenv("BRIG_GUEST", built)
	if agent, err := FindAgent(runtime.GOARCH); err != nil || agent != built {
		t.Errorf("found %q, %v", agent, err)
	}
	for named, arch := range map[string]string{built: "riscv64", "": "riscv64", "/bin/sh": runtime.GOARCH} {
		t.Setenv("BRIG_GUEST", named)
		if _, err := FindAgent(arch); err == nil || !strings.Contains(err.Error(), "GOARCH="+arch+" go build") {
			t.Errorf("%q for %s: %v", named, arch, err)
		}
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

func TestMain(m *testing.M) { testenv.Main(m) }
