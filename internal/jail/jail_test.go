//go:build linux && (amd64 || arm64)

package jail

import (
	"errors"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/brig-sandbox/brig/internal/jail/cgroup"
	"github.com/brig-sandbox/brig/internal/jail/rootfs"
	"github.com/brig-sandbox/brig/internal/jail/script"
	"github.com/brig-sandbox/brig/internal/testing/testenv"
	"github.com/brig-sandbox/brig/internal/testing/tinyelf"
)

func usual(t *testing.T, more ...Mount) Spec {
	root, err := rootfs.Host()
	if err != nil {
		t.Fatal(err)
	}
	groups := cgroup.Find("")
	t.Cleanup(groups.Close)
	return Spec{
		Mounts:  slices.Concat([]Mount{{Kind: Scratch, Target: "/box"}, Proc}, Dev(), Root(root), more),
		WorkDir: "/box", ScratchBytes: 1 << 20, InnerID: 1000, Cgroups: groups, Limits: cgroup.Limits{MemoryBytes: 256 << 20, Processes: 64},
	}
}

// shell runs a command, and returns what it printed.
func shell(t *testing.T, spec Spec, command string) (string, error) {
	t.Helper()
	s, err := Start(spec)
	if err != nil {
		return "", err
	}
	defer s.Close()
	return shellIn(t, s, command)
}

func shellIn(t *testing.T, s *Sandbox, command string) (string, error) {
	r, w, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer r.Close()
	err = s.Exec(Program{
		Argv: []string{"/bin/sh", "-c", command}, Dir: "/box", Wall: time.Minute,
		Files: map[int]int{1: int(w.Fd())}, Redirects: []Redirect{{FD: 0, Path: "/dev/null"}, {FD: 2, From: 1}},
	})
	if w.Close(); err == nil {
		_, err = s.Wait()
	}
	s.Kill()
	out, _ := io.ReadAll(r)
	return string(out), err
}

func prints(t *testing.T, spec Spec, command, want string) {
	t.Helper()
	if got, err := shell(t, spec, command); err != nil || got != want {
		t.Errorf("%s\nprinted %q (%v)\nwant    %q", command, got, err, want)
	}
}

func TestAStepThatFailsEndsTheSandbox(t *testing.T) {
	if broken := breakEachStep(t, usual(t)); broken < 150 {
		t.Errorf("only %d steps were broken", broken)
	}
}

func breakEachStep(t *testing.T, spec Spec) (broken int) {
	prints(t, spec, "echo marker", "marker\n")
	defer func() { tamper = nil }()
	for n := 0; ; n++ {
		left, done := n, false
		tamper = func(s *script.Script) {
			steps := s.Steps()
			for i, step := range steps {
				// Process 1's steps run beside the program, and those after execve only if it fails.
				if step.What() == "start the program's process" {
					end := slices.IndexFunc(steps, func(s *script.Step) bool { return s.What() == "exit" })
					steps = slices.Delete(slices.Clone(steps), i+1, end+1)
					break
				}
			}
			for _, step := range steps {
				if step.What() == "execute" || done {
					return
				}
				const beyondTheKernels = unix.CAP_LAST_CAP
				if step.What() == "empty the bounding set" && step.Arg(1) >= beyondTheKernels {
					continue
				}
				if left--; left < 0 {
					step.Break()
					done = true
				}
			}
		}
		out, err := shell(t, spec, "echo marker")
		if !done {
			break
		}
		if _, ok := errors.AsType[*SetupError](err); !ok || out != "" {
			t.Fatalf("with step %d broken: printed %q, error %v", n, out, err)
		}
		broken++
	}
	return broken
}

func TestMountTableIsAsListed(t *testing.T) {
	dir := t.TempDir()
	spec := usual(t, Mount{Kind: Bind, Target: "/data", Source: dir, NoExec: true})
	want := []string{"/ ro,nosuid", "/box rw,nosuid,nodev", "/proc rw,nosuid,nodev,noexec"}
	for _, m := range spec.Mounts {
		switch {
		case m.Kind == Bind && m.NoExec:
			want = append(want, m.Target+" ro,nosuid,nodev,noexec")
		case m.Kind == Bind:
			want = append(want, m.Target+" ro,nosuid,nodev")
		case m.Kind == Device && !Privileged():
			want = append(want, m.Target+" ro,nosuid,noexec")
		}
	}
	out, err := shell(t, spec, "cut -d' ' -f5,6 /proc/self/mountinfo | sed -E 's/,(no|rel)[a-z]*time//g'")
	got := strings.Split(strings.TrimSpace(out), "\n")
	// The host may have mounts of its own beneath /usr. They must be as restricted as it is.
	got = slices.DeleteFunc(got, func(line string) bool {
		return strings.HasPrefix(line, "/usr/") && strings.Contains(line, " ro,nosuid,nodev")
	})
	if err != nil || !slices.Equal(got, want) {
		t.Errorf("got %q (%v)\nwant %q", got, err, want)
	}
}

func TestNestedTargetFollowsNoLink(t *testing.T) {
	outer, inner := t.TempDir(), t.TempDir()
	for _, err := range []error{
		os.Chmod(outer, 0o755), os.Chmod(inner, 0o755), os.WriteFile(filepath.Join(inner, "f"), []byte("inner"), 0o644),
		os.Mkdir(filepath.Join(outer, "real"), 0o755), os.Symlink("real", filepath.Join(outer, "link")),
	} {
		if err != nil {
			t.Fatal(err)
		}
	}
	at := func(target string) Spec {
		return usual(t, Mount{Kind: Bind, Target: "/o", Source: outer, Writable: true}, Mount{Kind: Bind, Target: target, Source: inner})
	}
	prints(t, at("/o/real"), "cat /o/real/f", "inner")
	for target, want := range map[string]error{"/o/link": unix.ELOOP, "/o/absent": unix.ENOENT} {
		if _, err := shell(t, at(target), "true"); !errors.Is(err, want) {
			t.Errorf("%s: got %v, want %v", target, err, want)
		}
	}
	if entries, _ := os.ReadDir(outer); len(entries) != 2 {
		t.Errorf("something was made on the host: %v", entries)
	}
}

func TestInitIsOutOfReach(t *testing.T) {
	prints(t, usual(t), `ls /proc/1 2>/dev/null; kill -9 1 2>/dev/null; kill -STOP 1 2>/dev/null
		prlimit --pid 1 --cpu=0 2>/dev/null || echo refused; prlimit --pid $$ --cpu=9 && echo $$`, "refused\n2\n")
}

func TestOrphansAreReaped(t *testing.T) {
	// Far more than the process limit, which their remains would fill.
	prints(t, usual(t), "for i in $(seq 200); do (true &); sleep 0.001; done; echo done", "done\n")
}

func TestIgnoredSignalsAreNotInherited(t *testing.T) {
	signal.Ignore(unix.SIGHUP)
	defer signal.Reset(unix.SIGHUP)
	prints(t, usual(t), "exec grep -E 'Sig(Ign|Blk)' /proc/self/status", "SigBlk:\t0000000000000000\nSigIgn:\t0000000000000000\n")
}

func TestLiveSandboxesHaveDifferentUIDs(t *testing.T) {
	testenv.Root(t)
	seen := map[int]bool{}
	for range 600 { // enough for the random starts to collide
		uid, release, err := LeaseUID(0)
		if err != nil || seen[uid] || uid < DefaultUIDBase || uid >= DefaultUIDBase+UIDCount {
			t.Fatalf("uid %d: %v", uid, err)
		}
		defer release()
		seen[uid] = true
	}
}

func TestWallLimitNeedsNoSupervisor(t *testing.T) {
	s, err := Start(usual(t))
	if err != nil {
		t.Fatal(err)
	}
	defer s.Close()
	if err := s.Exec(Program{Argv: []string{"/bin/sleep", "600"}, Wall: 20 * time.Millisecond}); err != nil {
		t.Fatal(err)
	}
	for unix.Waitid(unix.P_PIDFD, s.pidfd, new(unix.Siginfo), unix.WEXITED|unix.WNOWAIT, nil) == unix.EINTR {
	}
	if exit, err := s.Wait(); err != nil || !exit.OutOfWall || !exit.Killed {
		t.Errorf("%+v, %v", exit, err)
	}
}

func TestDirFollowsNothingThatTheProgramLeft(t *testing.T) {
	canary := filepath.Join(t.TempDir(), "canary")
	if err := os.WriteFile(canary, []byte("secret"), 0o600); err != nil {
		t.Fatal(err)
	}
	s, err := Start(usual(t))
	if err != nil {
		t.Fatal(err)
	}
	defer s.Close()
	if out, err := shellIn(t, s, "echo ok >plain; mkfifo fifo; ln -s "+canary+" link; ln -s "+filepath.Dir(canary)+" up"); err != nil || out != "" {
		t.Fatal(out, err)
	}
	dir, err := s.Dir()
	if err != nil {
		t.Fatal(err)
	}
	defer dir.Close()
	for name, opens := range map[string]bool{"plain": true, "fifo": false, "link": false, "up/canary": false, "../etc/passwd": false} {
		f, err := dir.Open(name, 0)
		if f.Close(); opens != (err == nil) {
			t.Errorf("opening %s: %v", name, err)
		}
	}
	for _, name := range []string{"link", "up/canary"} {
		f, _ := dir.Create(name, 0o644)
		f.Close()
	}
	if data, _ := os.ReadFile(canary); string(data) != "secret" {
		t.Errorf("the canary holds %q", data)
	}
}

func TestProgramStillOpenForWritingIsWaitedFor(t *testing.T) {
	s, err := Start(usual(t))
	if err != nil {
		t.Fatal(err)
	}
	defer s.Close()
	dir, err := s.Dir()
	if err != nil {
		t.Fatal(err)
	}
	defer dir.Close()
	f, err := dir.Create("a", 0o755)
	if err == nil {
		_, err = f.Write(tinyelf.Empty())
	}
	if err = errors.Join(err, s.Ready(), s.Exec(Program{Argv: []string{"/box/a"}})); err != nil {
		t.Fatal(err)
	}
	var closing sync.WaitGroup
	closing.Go(func() { time.Sleep(50 * time.Millisecond); f.Close() })
	defer closing.Wait()
	if exit, err := s.Wait(); err != nil || exit.Status != 0 {
		t.Errorf("status %#x, %v", exit.Status, err)
	}
}

func FuzzParseStat(f *testing.F) {
	f.Add("a) 1 2 3 (")
	f.Fuzz(func(t *testing.T, name string) {
		own, children, threads := parseStat("7 (" + name + ") S 1 1 1 0 -1 0 0 0 0 0 3 4 5 6 20 0 9 0")
		if own != 70*time.Millisecond || children != 110*time.Millisecond || threads != 9 {
			t.Errorf("a process named %q read as %v %v %d", name, own, children, threads)
		}
		parseStat(name)
	})
}
