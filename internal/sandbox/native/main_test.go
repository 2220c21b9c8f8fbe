//go:build linux

package native_test

import (
	"cmp"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/testing/conformance"
	"github.com/brig-sandbox/brig/internal/testing/testenv"
	"github.com/brig-sandbox/brig/internal/testing/tinyelf"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// Tests start this binary again as another user, in another cgroup or on another kernel. These variables
// tell it about its situation.
const (
	innerVariable    = "BRIG_TEST_INNER"    // set in every such start
	extrasVariable   = "BRIG_TEST_EXTRAS"   // the conformance extras to run there
	slowdownVariable = "BRIG_TEST_SLOWDOWN" // of an emulated machine
	enforcedVariable = "BRIG_TEST_ENFORCED" // such as "memory=cgroup processes=rlimit"
)

// ordinaryUser has no account, and so owns nothing on the machine.
const ordinaryUser = 54321

func inner() bool { return os.Getenv(innerVariable) != "" }

func TestConformance(t *testing.T) {
	target := conformance.Target{Provider: "native", Extras: strings.Fields(os.Getenv(extrasVariable))}
	target.Slowdown, _ = strconv.Atoi(os.Getenv(slowdownVariable))
	if !inner() {
		target.Extras = installedExtras(t)
	}
	target.New = func(t *testing.T, config string) brig.Runner {
		runner := conformance.Local(t, config)
		wantEnforced(t, runner)
		return runner
	}
	conformance.Run(t, target)
}

func installedExtras(t *testing.T) (extras []string) {
	for _, extra := range conformance.AllExtras {
		probe := map[string][]string{
			"c": {"gcc", "--version"}, "cpp": {"g++", "--version"}, "go": {"go", "version"}, "java": {"javac", "-version"},
			"node": {"node", "--version"}, "rust": {"rustc", "--version"}, "pandas": {"/usr/bin/python3", "-c", "import pandas"},
		}[extra]
		if err := exec.Command(probe[0], probe[1:]...).Run(); err != nil {
			t.Run(extra, func(t *testing.T) { testenv.Missing(t, "install %s, so that %q works: %v", extra, probe, err) })
		} else {
			extras = append(extras, extra)
		}
	}
	return extras
}

// wantEnforced keeps a situation from passing by quietly falling back to weaker means.
func wantEnforced(t *testing.T, runner brig.Runner) {
	info, err := runner.Info(t.Context())
	check(t, err)
	for _, p := range info.Providers {
		for pair := range strings.FieldsSeq(os.Getenv(enforcedVariable)) {
			if limit, want, _ := strings.Cut(pair, "="); string(p.Enforced[brig.Limit(limit)]) != want {
				t.Errorf("want %s, got %v with the evidence %v", pair, p.Enforced, p.Evidence)
			}
		}
	}
}

func TestConformanceAsAnOrdinaryUser(t *testing.T) {
	testenv.Root(t)
	t.Parallel()
	cmd := again(t, "^TestConformance$", ordinaryUser, extrasVariable+"=c", enforcedVariable+"=memory=sampled processes=rlimit")
	wantPass(t, cmd, "TestConformance/native/limits/memory")
}

func TestUsageIsTheProgramsHoweverLargeTheCaller(t *testing.T) {
	held, err := syscall.Mmap(-1, 0, 500<<20, syscall.PROT_READ|syscall.PROT_WRITE, syscall.MAP_PRIVATE|syscall.MAP_ANON|syscall.MAP_POPULATE)
	check(t, err)
	defer func() { check(t, syscall.Munmap(held)) }()
	runner := conformance.Local(t, `providers = ["native"]`)
	defer runner.Close()
	for _, c := range []struct {
		program     []byte
		least, most int64
	}{{tinyelf.Empty(), 0, 2e6}, {tinyelf.Touch(100e6), 97e6, 103e6}} {
		res, err := runner.Run(t.Context(), program(c.program, brig.Limits{}))
		check(t, err)
		if res.Status != brig.OK || res.Usage.MemoryBytes < c.least || res.Usage.MemoryBytes > c.most {
			t.Errorf("want from %d to %d bytes, got %s", c.least, c.most, conformance.Describe(res))
		}
	}
}

func TestAColdRunsInputIsAFileThatItCannotChange(t *testing.T) {
	runner := conformance.Local(t, `providers = ["native"]`)
	defer runner.Close()
	res, err := runner.Run(t.Context(), brig.Request{
		Argv:  []string{"sh", "-c", "echo x >&0; echo x >/dev/stdin; stat -Lc %s /dev/stdin; cat; cat /dev/stdin"},
		Stdin: "1 2\n", Cold: true,
	})
	check(t, err)
	if res.Stdout != "4\n1 2\n1 2\n" {
		t.Errorf("got %s", conformance.Describe(res))
	}
}

// again returns a command that runs some of this binary's tests as a user, with directories of its own.
func again(t *testing.T, tests string, uid int, env ...string) *exec.Cmd {
	t.Helper()
	dir, err := os.MkdirTemp("", "brig-again-")
	check(t, err)
	t.Cleanup(func() { os.RemoveAll(dir) })
	check(t, os.Chown(dir, uid, uid))
	check(t, os.Chmod(dir, 0o755))
	self, err := os.Executable()
	check(t, err)
	if !inner() { // go test keeps the binary where only its own user can reach it
		content, err := os.ReadFile(self)
		check(t, err)
		self = filepath.Join(dir, "tests")
		syscall.ForkLock.RLock() // a fork that held the file open for writing would make it busy
		err = os.WriteFile(self, content, 0o755)
		syscall.ForkLock.RUnlock()
		check(t, err)
	}
	cmd := exec.CommandContext(t.Context(), self, "-test.v", "-test.run", tests, "-test.parallel", "3")
	cmd.Dir = dir
	cmd.Env = append([]string{
		innerVariable + "=1", "PATH=/usr/bin:/bin", "HOME=" + dir, "TMPDIR=" + dir, "CI=" + os.Getenv("CI"),
		slowdownVariable + "=" + cmp.Or(os.Getenv(slowdownVariable), "1"),
	}, env...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: uint32(uid), Gid: uint32(uid)}}
	return cmd
}

// wantPass runs a test binary, and requires that the named test was among those that passed.
func wantPass(t *testing.T, cmd *exec.Cmd, test string) {
	t.Helper()
	out, err := cmd.CombinedOutput()
	judge(t, string(out), err, test)
}

func judge(t *testing.T, out string, err error, test string) {
	t.Helper()
	var lines []string
	for line := range strings.Lines(out) {
		if !strings.HasPrefix(strings.TrimSpace(line), "=== ") || strings.Contains(line, "=== NAME") {
			lines = append(lines, line)
		}
	}
	t.Log("\n" + strings.Join(lines, ""))
	if err != nil || !strings.Contains(out, "--- PASS: "+test+" (") {
		t.Fatalf("%s did not pass, or another test failed: %v", test, err)
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
