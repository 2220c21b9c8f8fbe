//go:build linux

package native_test

import (
	_ "embed"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/testing/conformance"
	"github.com/brig-sandbox/brig/internal/testing/testenv"
	"github.com/brig-sandbox/brig/internal/testing/tinyelf"
)

// programsVariable names the directory of the compiled test programs, for a test that starts again.
const programsVariable = "BRIG_TEST_PROGRAMS"

// bothWays runs the calling test with root's cgroups, and again as a user who has none.
func bothWays(t *testing.T, programs ...string) (runner brig.Runner, dir string) {
	if dir = os.Getenv(programsVariable); !inner() {
		testenv.Root(t)
		cmd := again(t, "^"+t.Name()+"$", ordinaryUser, enforcedVariable+"=memory=sampled cpu=sampled")
		dir = cmd.Dir
		for _, name := range programs {
			gcc := testenv.Tool(t, "gcc", "apt-get install gcc")
			if out, err := exec.Command(gcc, "-pthread", "-o", filepath.Join(dir, name), "testdata/"+name+".c").CombinedOutput(); err != nil {
				t.Fatalf("%v\n%s", err, out)
			}
		}
		cmd.Env = append(cmd.Env, programsVariable+"="+dir)
		name := t.Name()
		t.Run("without cgroups", func(t *testing.T) { wantPass(t, cmd, name) })
	}
	runner = conformance.Local(t, `providers = ["native"]`)
	t.Cleanup(func() { runner.Close() })
	wantEnforced(t, runner)
	return runner, dir
}

// A place runs a request under limits.
type place func(t *testing.T, limits brig.Limits, req brig.Request) *brig.Result

func places(runner brig.Runner) map[string]place {
	return map[string]place{
		"run": func(t *testing.T, limits brig.Limits, req brig.Request) *brig.Result {
			req.Limits = limits
			res, err := runner.Run(t.Context(), req)
			check(t, err)
			return res
		},
		"session": func(t *testing.T, limits brig.Limits, req brig.Request) *brig.Result {
			session, err := runner.OpenSession(t.Context(), brig.SessionRequest{Limits: limits})
			check(t, err)
			defer session.Close(t.Context())
			res, err := session.Run(t.Context(), req)
			check(t, err)
			return res
		},
	}
}

func compiled(t *testing.T, dir, name, way string, amount int) brig.Request {
	req := program([]byte(read(t, filepath.Join(dir, name))), brig.Limits{})
	req.Argv = append(req.Argv, way, strconv.Itoa(amount))
	return req
}

func TestNoWayOfHoldingMemoryPassesTheLimit(t *testing.T) {
	runner, dir := bothWays(t, "hoard")
	const limit, slack = 16, 64
	limits := brig.Limits{MemoryBytes: limit << 20, DiskBytes: 1 << 30, CPU: time.Minute, Wall: 2 * time.Minute}
	ways := map[string]string{"run": "memfd pipes connections orphans"}
	if inner() {
		ways["session"] = "anonymous spike leaderless memfd shared zero trimmed segments messages unlinked pipes hidden pairs connections nested"
		ways["run"] = ways["session"] + " semaphores queues inodes tables events areas orphans epolls posted unread pinned spliced locks lineage"
	}
	for where, run := range places(runner) {
		for way := range strings.FieldsSeq(ways[where]) {
			t.Run(where+"/"+way, func(t *testing.T) {
				refused := way == "queues" || way == "spliced" || way == "locks" || way == "memfd" && inner()
				if where == "run" && !refused {
					if res := run(t, limits, compiled(t, dir, "hoard", way, 1)); res.Status != brig.OK || len(res.LimitsHit) > 0 {
						t.Errorf("holding 1 MiB: %s", conformance.Describe(res))
					}
				}
				req := compiled(t, dir, "hoard", way, limit+slack+1)
				if !inner() { // cgroup v1 leaves connections to a sampler
					req.Argv = append(req.Argv, "stay")
				}
				if res := run(t, limits, req); refused && res.ExitCode != 3 || !refused && res.Status != brig.MemoryLimit {
					t.Errorf("holding too much: %s", conformance.Describe(res))
				}
			})
		}
	}
}

// Each of the program's shared mappings makes brig list all the others. By its own clock it keeps the limit.
func TestTimeSpentOnCountingIsCharged(t *testing.T) {
	runner, _ := bothWays(t)
	if !inner() {
		return
	}
	req := conformance.Python(`import mmap, time
areas = [mmap.mmap(-1, 4096, mmap.MAP_PRIVATE, 1 + i % 2 * 2) for i in range(20000)]
while time.process_time() < 0.5: mmap.mmap(-1, 4096).close()`)
	req.Cold = true
	// On a host so busy that counting gets no more than its free share of a core, the wall limit comes first.
	res := places(runner)["run"](t, brig.Limits{CPU: 600 * time.Millisecond, Wall: time.Minute}, req)
	if res.Status != brig.CPULimit && res.Status != brig.WallLimit {
		t.Error(conformance.Describe(res))
	}
}

func TestTimeThatNobodyWaitsForCounts(t *testing.T) {
	runner, dir := bothWays(t, "burn")
	limits := brig.Limits{CPU: 150 * time.Millisecond, Wall: 2 * time.Minute}
	for where, run := range places(runner) {
		for _, way := range []string{"ignored", "nocldwait", "killed", "untraced"} {
			t.Run(where+"/"+way, func(t *testing.T) {
				refused := way == "untraced" && inner()
				if res := run(t, limits, compiled(t, dir, "burn", way, 10)); !refused && (res.Status != brig.OK || res.Usage.CPU < 10*time.Millisecond) {
					t.Errorf("spending 10 ms: %s", conformance.Describe(res))
				}
				res := run(t, limits, compiled(t, dir, "burn", way, 170))
				if refused && res.ExitCode != 3 || !refused && res.Status != brig.CPULimit {
					t.Errorf("spending too much: %s", conformance.Describe(res))
				}
			})
		}
	}
}

//go:embed testdata/ordinary.py
var ordinary string

func TestOrdinaryProgramsKeepTheirLimits(t *testing.T) {
	runner, _ := bothWays(t)
	req := conformance.Python(ordinary)
	for where, run := range places(runner) {
		req.Cold = true
		if res := run(t, brig.Limits{MemoryBytes: 128 << 20, Wall: 2 * time.Minute}, req); res.Stdout != "done\n" || len(res.LimitsHit) > 0 {
			t.Errorf("in a %s: %s", where, conformance.Describe(res))
		}
	}
}

func TestTheStackMayGrowAsFarAsMemory(t *testing.T) {
	runner, _ := bothWays(t)
	const deep = `#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
int down(int n) { volatile char frame[4096]; frame[0] = 1; return n ? down(n - 1) + frame[0] : 0; }
int main(int argc, char **argv) {
	if (setrlimit(RLIMIT_STACK, &(struct rlimit){1 << 27, -1}) || setrlimit(RLIMIT_STACK, &(struct rlimit){-1, -1})) return 3;
	printf("%d\n", down(atoi(argv[1])));
}`
	run, limits := places(runner)["run"], brig.Limits{MemoryBytes: 64 << 20}
	for frames, want := range map[string]brig.Status{"8000": brig.OK, "30000": brig.MemoryLimit} {
		if res := run(t, limits, brig.Request{Language: "c", Code: deep, Args: []string{frames}}); res.Status != want {
			t.Errorf("%s frames of 4 KiB: %s", frames, conformance.Describe(res))
		}
	}
}

func TestSanitizersWork(t *testing.T) {
	runner, _ := bothWays(t)
	res := places(runner)["run"](t, brig.Limits{CPU: time.Minute, Wall: 2 * time.Minute}, conformance.Bash(`
		echo 'int puts(const char *); int main(int n) { int a[2] = {0}; puts("hi"); return a[n]; }' >a.c
		for kind in thread address,undefined; do gcc -fsanitize=$kind a.c && ./a.out; echo $?; done
		./a.out past 2>&1 | grep -c 'ERROR: AddressSanitizer'`))
	if res.Stdout != "hi\n0\nhi\n0\n1\n" {
		t.Error(conformance.Describe(res))
	}
}

func TestATinyProgramHasSomeMemory(t *testing.T) {
	runner, _ := bothWays(t)
	for where, run := range places(runner) {
		if res := run(t, brig.Limits{}, program(tinyelf.Empty(), brig.Limits{})); res.Usage.MemoryBytes == 0 || slices.Contains(res.LimitsHit, brig.LimitMemory) {
			t.Errorf("in a %s: %s", where, conformance.Describe(res))
		}
	}
}
