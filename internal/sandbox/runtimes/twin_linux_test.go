package runtimes

import (
	"bytes"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/brig-sandbox/brig/internal/testing/testenv"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestOnlyAnAgentOfTheSameBuildStandsIn(t *testing.T) {
	// A test's binary has no version, so its copies differ only in what is changed here.
	program, dir := must(os.ReadFile("/proc/self/exe")), t.TempDir()
	write := func(name string, content []byte, age time.Duration) string {
		name = filepath.Join(dir, name)
		if err := os.WriteFile(name, content, 0o755); err != nil {
			t.Fatal(err)
		}
		when := time.Unix(1e9, 0).Add(-age)
		if err := os.Chtimes(name, when, when); err != nil {
			t.Fatal(err)
		}
		return name
	}
	versioned := func(version string) []byte {
		const line = "mod\tgithub.com/brig-sandbox/brig\t"
		return bytes.ReplaceAll(program, []byte(line+"(devel)"), []byte(line+version))
	}
	devel, release := write("devel", program, 0), write("release", versioned("v1.0.10"), 0)
	for _, c := range []struct {
		what, self string
		content    []byte
		age        time.Duration
		want       bool
	}{
		{"built together", devel, program, time.Second, true},
		{"left from an earlier build", devel, program, time.Hour, false},
		{"one release, installed apart", release, versioned("v1.0.10"), time.Hour, true},
		{"another release", release, versioned("v1.0.11"), 0, false},
		{"no Go program", devel, must(os.ReadFile("/bin/sh")), 0, false},
	} {
		if got := areTwins(c.self, write("agent", c.content, c.age)); got != c.want {
			t.Errorf("%s: %t", c.what, got)
		}
	}
	if other := write("agent", program, 0); os.Chown(other, os.Getuid()+1, -1) == nil && areTwins(devel, other) {
		t.Error("another user's program stands in")
	}
}

func TestTheHostsAgentIsTheNamedOneOrThisProgram(t *testing.T) {
	const self = "/proc/self/exe"
	built := testenv.Binary(t, "brig-guest")
	for named, want := range map[string]string{built: built, "": self, "/missing": self} {
		if t.Setenv("BRIG_GUEST", named); HostAgent() != want {
			t.Errorf("with %q it is %s", named, HostAgent())
		}
	}
}

func TestTheLoadedPartOfAProgramRuns(t *testing.T) {
	whole := must(os.Open(testenv.Binary(t, "brig-guest")))
	defer whole.Close()
	loaded, name := must(io.ReadAll(must(Loaded(whole)))), filepath.Join(t.TempDir(), "agent")
	if err := os.WriteFile(name, loaded, 0o755); err != nil || int64(len(loaded)) >= must(whole.Stat()).Size() {
		t.Fatalf("%d bytes, %v", len(loaded), err)
	}
	if said, _ := exec.Command(name).CombinedOutput(); !strings.Contains(string(said), "waiting for brig") {
		t.Errorf("it said %q", said)
	}
}
