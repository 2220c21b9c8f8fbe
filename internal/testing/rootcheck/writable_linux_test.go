package rootcheck

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/testing/conformance"
	"github.com/brig-sandbox/brig/internal/testing/testenv"
	"github.com/brig-sandbox/brig/internal/testing/walltest"
	"github.com/brig-sandbox/brig/receipt"
)

func keysOf(t *testing.T, runner brig.Runner) *receipt.Keys {
	t.Helper()
	info, err := runner.Info(t.Context())
	testenv.Check(t, err)
	keys, err := receipt.ParseKeys([]byte(info.PublicKey))
	testenv.Check(t, err)
	return keys
}

func evidenceOf(t *testing.T, runner brig.Runner, res *brig.Result) *receipt.Sandbox {
	t.Helper()
	record, err := keysOf(t, runner).VerifyResult(res)
	testenv.Check(t, err)
	return record.Sandbox
}

func TestTheHostsRootTakesWritesAndHasUsers(t *testing.T) {
	onEach(t, func(t *testing.T, config string) {
		// A toolchain's folder stands for any of the host's that a sandbox is shown.
		shown := t.TempDir()
		testenv.Check(t, os.Chmod(shown, 0o755))
		write(t, shown+"/open", "open\n", 0o644)
		write(t, shown+"/canary", "canary\n", 0o600)
		runner := localRunner(t, config+fmt.Sprintf("[languages.bash]\nmounts = [%q]\n", shown))
		s := open(t, runner, brig.SessionRequest{Writable: true})
		s.prints("", "id -u; mkdir /data; echo a >/data/a; echo b >/usr/local/bin/brig-test-b; grep CapEff /proc/self/status; ! touch /etc/x /usr/bin/x 2>/dev/null",
			"1000\nCapEff:\t0000000000000000\n")
		s.prints("root", `echo $HOME; grep -E 'Cap(Eff|Bnd)' /proc/self/status; echo 'web:x:33:33::/srv:/bin/sh' >>/etc/passwd; mkdir -m 700 /srv; chown 33:34 /srv
			echo r >/etc/secret; chmod 600 /etc/secret; touch /usr/bin/x 2>/dev/null && exit 1; ! unshare -U true 2>/dev/null`,
			"/\nCapEff:\t00000000000000fb\nCapBnd:\t00000000000000fb\n")
		s.prints("web", "id -u; echo $USER $HOME; touch /srv/mine; ! cat /etc/secret 2>/dev/null", "33\nweb /srv\n")
		for _, user := range []string{"root", "65533", "65534", ""} {
			s.prints(user, fmt.Sprintf("cat %s/open; ! cat %[1]s/canary 2>/dev/null", shown), "open\n")
		}
		if _, err := s.ReadFile(t.Context(), shown+"/canary"); err == nil {
			t.Error("the agent read the canary")
		}
		if res := s.run(brig.Request{Language: "bash", Code: "true", User: "stranger"}); res.ExitCode != 126 || !strings.Contains(res.Stderr, "no such user") {
			t.Errorf("an unknown user: %s", conformance.Describe(res))
		}
		testenv.Check(t, s.WriteFile(t.Context(), "/etc/app.conf", strings.NewReader("c\n")))
		s.gives("import os; x = os.getuid(); x", "1000")
		res := s.run(brig.Request{Language: "python", Code: "import os; os.getuid(), 'x' in dir()", User: "root"})
		if box := evidenceOf(t, runner, res); res.Value != "(0, False)" || !box.Writable || box.Evidence["layer"] != "private, on a disk of its own" || !strings.Contains(box.Evidence["user"], "root") {
			t.Errorf("root's cell gave %q in %+v", res.Value, box)
		}

		const state = "cat /data/a /usr/local/bin/brig-test-b /etc/app.conf; stat -c '%u:%g %a' /srv /etc/secret"
		fork := open(t, runner, brig.SessionRequest{Snapshot: s.snapshot().ID})
		fork.prints("", state, "a\nb\nc\n33:34 700\n0:0 600\n")
		fork.prints("root", "rm -r /data /usr/local/bin/brig-test-b; mkdir /data; touch /data/new", "")
		open(t, runner, brig.SessionRequest{Snapshot: fork.snapshot().ID}).prints("", "ls /data; ! ls /usr/local/bin/brig-test-b 2>/dev/null", "new\n")
		s.prints("", "ls /data", "a\n")
		open(t, runner, brig.SessionRequest{Writable: true}).prints("", "! ls /data /usr/local/bin/brig-test-b 2>/dev/null", "")
		if _, err := os.Lstat("/usr/local/bin/brig-test-b"); err == nil {
			t.Error("the write reached the host")
		}
		if _, err := runner.Run(t.Context(), brig.Request{Argv: []string{"true"}, User: "root"}); !errors.Is(err, brig.ErrInvalidRequest) {
			t.Errorf("root without writable: %v", err)
		}
	})
}

func TestAnOrdinaryUserGetsBoundedMemoryAndIsTold(t *testing.T) {
	onEach(t, func(t *testing.T, config string) {
		runner := walltest.Serve(t, config, nobody)
		defer runner.Close()
		s := open(t, runner, brig.SessionRequest{Writable: true, Limits: brig.Limits{DiskBytes: 8 << 20}})
		s.prints("root", "mkdir /data; echo a >/data/a; chown 33:33 /data/a; echo b >/usr/local/bin/brig-test-b; stat -c %u /data/a; ! sh -c 'echo 1 >/proc/sys/kernel/shmmni' 2>/dev/null", "0\n")
		res := s.run(conformance.Bash("head -c 8388609 /dev/zero >/data/big"))
		if box := evidenceOf(t, runner, res); res.Status != brig.DiskLimit || box.Evidence["layer"] != "private, in memory" || !strings.Contains(box.Evidence["user"], "no other") {
			t.Errorf("%s in %+v", conformance.Describe(res), box)
		}
		if res := s.run(brig.Request{Argv: []string{"true"}, User: "33"}); res.ExitCode != 126 || !strings.Contains(res.Stderr, "only root") {
			t.Errorf("another user: %s", conformance.Describe(res))
		}
		s.prints("", "rm /data/big; chmod 0 /data/a", "")
		open(t, runner, brig.SessionRequest{Snapshot: s.snapshot().ID}).prints("", "cat /data/a /usr/local/bin/brig-test-b", "a\nb\n")
	})
}

func TestFilesOnDiskAreNotMemoryAndStopAtTheLimit(t *testing.T) {
	onEach(t, func(t *testing.T, config string) {
		runner := localRunner(t, config)
		s := open(t, runner, brig.SessionRequest{Writable: true, Limits: brig.Limits{MemoryBytes: 128 << 20, DiskBytes: 3 << 30}})
		if res := s.run(conformance.Bash("dd if=/dev/zero of=big bs=1M count=2048 status=none && stat -c %s big")); res.Stdout != "2147483648\n" || len(res.LimitsHit) > 0 {
			t.Errorf("writing 2 GiB: %s", conformance.Describe(res))
		}
		const limit = 16 << 20
		s = open(t, runner, brig.SessionRequest{Writable: true, Limits: brig.Limits{DiskBytes: limit}})
		s.prints("", fmt.Sprintf("head -c %d /dev/zero >/tmp/most; rm /tmp/most", limit-64<<10), "")
		if res := s.run(conformance.Bash(fmt.Sprintf("head -c %d /dev/zero >/half && head -c %d /dev/zero >/usr/local/rest", limit/2, limit/2+1))); res.Status != brig.DiskLimit {
			t.Errorf("one byte past the limit: %s", conformance.Describe(res))
		}
	})
}

// loopsOn counts the loop devices whose files are beneath a directory.
func loopsOn(dir string) (n int) {
	names, _ := filepath.Glob("/sys/block/loop*/loop/backing_file")
	for _, name := range names {
		if file, _ := os.ReadFile(name); strings.Contains(string(file), filepath.Base(filepath.Dir(dir))) {
			n++
		}
	}
	return n
}

func TestNoLayerMountOrLoopDeviceOutlastsSIGKILL(t *testing.T) {
	onEach(t, func(t *testing.T, config string) {
		home := t.TempDir()
		brigRun := func(script string) *exec.Cmd {
			cmd := exec.Command(testenv.Binary(t, "brig"), "run", "--writable", "--wall", "5m", "--", "sh", "-c", script)
			cmd.Env = append(os.Environ(), "BRIG_HOME="+home, "BRIG_CONFIG="+conformance.ConfigFile(t, config))
			return cmd
		}
		cmd := brigRun("head -c 9999999 /dev/zero >/big; echo; sleep 300")
		said, err := cmd.StdoutPipe()
		testenv.Check(t, errors.Join(err, cmd.Start()))
		_, err = said.Read(make([]byte, 1))
		if testenv.Check(t, err); loopsOn(home) == 0 {
			t.Error("the sandbox has no loop device")
		}
		testenv.Check(t, cmd.Process.Kill())
		_ = cmd.Wait()
		testenv.Check(t, brigRun("true").Run())
		testenv.Eventually(t, "the loop devices' end", func() bool { return loopsOn(home) == 0 })
		mounts, _ := os.ReadFile("/proc/self/mountinfo")
		if left, _ := filepath.Glob(home + "/cache/[dg][iv]*/[^.]*"); left != nil || strings.Contains(string(mounts), home) {
			t.Errorf("left: %q, with the mounts\n%s", left, mounts)
		}
	})
}
