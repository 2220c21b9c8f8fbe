//go:build linux && (amd64 || arm64)

package jail

import (
	"bytes"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/brig-sandbox/brig/internal/jail/rootfs"
	"github.com/brig-sandbox/brig/internal/testing/testenv"
)

// inheriting returns a Spec whose parent is running.
func inheriting(t *testing.T, common []Mount, own ...Mount) Spec {
	spec := usual(t)
	spec.Spares = new(Spares)
	t.Cleanup(func() { testenv.Check(t, spec.Spares.Clear()) })
	root, err := rootfs.Host()
	testenv.Check(t, err)
	spec.Mounts = slices.Concat(Root(root), common, []Mount{
		{Kind: Store, Target: "/dev"},
		{Kind: Scratch, Target: "/box", Source: "/dev/pts/box"},
		{Kind: Scratch, Target: "/tmp", Source: "/dev/pts/tmp"},
		{Kind: Scratch, Target: "/dev/shm"},
		Proc,
	}, Dev(), Terminals(), []Mount{{Kind: Device, Target: "/proc/cmdline", Source: "/dev/null"}}, own)
	spec.Spares.expiry = time.AfterFunc(time.Hour, func() {}) // on a slow machine the parent would expire
	prints(t, spec, "true", "")
	inherited(t, spec, "true")
	return spec
}

// inherited runs a command in a copy of the parent.
func inherited(t *testing.T, spec Spec, command string) string {
	t.Helper()
	s, err := Start(spec)
	testenv.Check(t, err)
	defer s.Close()
	if s.launch.parent == nil {
		t.Fatal("the sandbox was built whole")
	}
	out, err := shellIn(t, s, command)
	testenv.Check(t, err)
	return out
}

func TestACopyCannotBeToldFromASandboxBuiltWhole(t *testing.T) {
	dir := t.TempDir()
	testenv.Check(t, errors.Join(os.Chmod(dir, 0o755), os.WriteFile(dir+"/f", []byte("marker\n"), 0o644)))
	spec := inheriting(t, nil, Mount{Kind: Bind, Target: "/tmp/tool", Source: dir})
	const describe = `cut -d' ' -f4- /proc/self/mountinfo | sort; cat /tmp/tool/f /proc/cmdline /proc/self/limits /proc/self/oom_score_adj
		cut -d: -f3 /proc/self/cgroup
		ls -Ap / /dev /dev/pts /etc /proc/$$/fd; stat -c '%n %a %u' /box /tmp /dev /dev/*; uname -n; stat -f -c '%b %c' / /box
		for d in / /dev /dev/shm /tmp /box /etc; do touch $d/x 2>&1; done; unshare -m true; echo /proc/[0-9]*
		exec grep -E '^(Uid|Gid|Groups|Cap|NoNewPrivs|Seccomp|Umask|Sig(Blk|Ign)|NSpid|PPid|NSsid)' /proc/self/status`
	copied := inherited(t, spec, describe)
	spec.Spares = nil
	prints(t, spec, describe, copied)
	if !strings.Contains(copied, "marker\nLimit") || !strings.Contains(copied, "'/dev/x': Read-only") {
		t.Errorf("it printed %s", copied)
	}
}

func TestCopiesShareNothingThatTheyCanChange(t *testing.T) {
	testenv.Root(t)
	spec := inheriting(t, nil)
	first, err := Start(spec)
	testenv.Check(t, err)
	defer first.Close()
	const names = `for n in pid mnt ipc uts net user cgroup; do readlink /proc/self/ns/$n; done; awk '{print "uid", $2}' /proc/self/uid_map
		stat -c 'device %d' /box /proc /dev/pts; stat -c 'null %d' /dev/null /dev/tty`
	const look = "ls /box/m /tmp/m /dev/shm/m 2>/dev/null; ipcs -m | grep -c 4096; "
	// The first stays open, since the kernel gives the numbers of ended namespaces to new ones.
	testenv.Check(t, first.Ready())
	var held []int
	for _, name := range namespaces {
		fd, err := unix.Openat(first.proc, "2/ns/"+name, unix.O_RDONLY|unix.O_CLOEXEC, 0)
		testenv.Check(t, err)
		held = append(held, fd)
	}
	defer closeAll(held...)
	marked, err := shellIn(t, first, "touch /box/m /tmp/m /dev/shm/m; ipcmk -M 4096 >/dev/null; "+look+names)
	if err != nil || !strings.HasPrefix(marked, "/box/m\n/dev/shm/m\n/tmp/m\n1\n") {
		t.Fatalf("%q, %v", marked, err)
	}
	for line := range strings.Lines(inherited(t, spec, look+names)) {
		if slices.Contains(slices.Collect(strings.Lines(marked)), line) {
			t.Errorf("both have %s", line)
		}
	}
}

func TestAParentThatDiesIsReplacedAndNoSandboxIsLost(t *testing.T) {
	spec := inheriting(t, nil)
	p := spec.Spares.parents[0]
	kill := func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		if p.process != nil {
			testenv.Check(t, unix.PidfdSendSignal(p.process.pidfd, unix.SIGKILL, nil, 0))
		}
	}
	parked, err := Start(spec)
	testenv.Check(t, err)
	defer parked.Close()
	var runs sync.WaitGroup
	for range 4 {
		runs.Go(func() {
			for range 20 {
				kill()
				prints(t, spec, "echo ran", "ran\n")
			}
		})
	}
	runs.Wait()
	if out, err := shellIn(t, parked, "echo ran"); out != "ran\n" {
		t.Errorf("a sandbox that outlived its parent printed %q, %v", out, err)
	}
	prints(t, spec, "true", "")
	inherited(t, spec, "true")
}

func TestACopySeesWhatTheHostHasReplaced(t *testing.T) {
	file := filepath.Join(t.TempDir(), "file")
	testenv.Check(t, os.WriteFile(file, []byte("old"), 0o644))
	spec := inheriting(t, []Mount{{Kind: Bind, Target: "/file", Source: file, IsFile: true}})
	testenv.Check(t, errors.Join(os.WriteFile(file+".new", []byte("new"), 0o644), os.Rename(file+".new", file)))
	if got := inherited(t, spec, "cat /file"); got != "new" {
		t.Errorf("it read %q", got)
	}
}

func TestAStepThatFailsEndsACopy(t *testing.T) {
	if broken := breakEachStep(t, inheriting(t, nil)); broken < 100 {
		t.Errorf("only %d steps were broken", broken)
	}
}

func TestAnOrdinaryUserHasParentsToo(t *testing.T) {
	testenv.Root(t)
	const nobody = 54321
	self, err := os.Open("/proc/self/exe") // its folder may be root's alone
	testenv.Check(t, err)
	defer self.Close()
	cmd := exec.Command("/proc/self/fd/3", "-test.v", "-test.run=ACopy|AParent")
	cmd.Dir, cmd.Env, cmd.ExtraFiles = "/", []string{"CI=true"}, []*os.File{self}
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody + 1}}
	if out, err := cmd.CombinedOutput(); err != nil || bytes.Count(out, []byte("--- PASS")) < 4 {
		t.Errorf("%v\n%s", err, out)
	}
}
