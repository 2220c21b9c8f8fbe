package subprocess

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/brig-sandbox/brig"
)

const testRole, supervisorRole = "brig-test-worker", "brig-test-supervisor"

// attempts says which of some things that a worker must not do succeed.
func attempts(canary string, stray, parent int) string {
	_, open := os.ReadFile(canary)
	_, read := unix.Read(stray, nil)
	socket, socketErr := unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM, 0)
	if socketErr == nil {
		unix.Close(socket)
	}
	child, spawn := os.StartProcess("/bin/true", []string{"true"}, &os.ProcAttr{})
	if spawn == nil {
		_, _ = child.Wait()
	}
	return fmt.Sprintln(open == nil, read == nil, socketErr == nil, spawn == nil, unix.Tgkill(parent, parent, 0) == nil)
}

func init() {
	Serve(testRole, func(args []string) (Main, error) {
		if args[0] == "unprepared" {
			return nil, os.ErrNotExist
		}
		parent := os.Getppid()
		return func(in io.Reader, out io.Writer) {
			_, _ = fmt.Fscanln(in)
			switch args[0] {
			case "attempt":
				stray, _ := strconv.Atoi(args[2])
				fmt.Fprint(out, attempts(args[1], stray, parent))
			case "spin":
				for {
					runtime.Gosched()
				}
			case "eat":
				for held := []string{}; ; {
					held = append(held, strings.Repeat("x", 1<<20))
				}
			case "crash":
				panic("on purpose")
			}
		}, nil
	})
}

func start(t *testing.T, limits Limits, args ...string) *Worker {
	t.Helper()
	w, err := Start(t.Context(), testRole, args, limits)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { w.Stop() })
	fmt.Fprintln(w)
	return w
}

func TestWorkerReachesNoFileSocketOrProcess(t *testing.T) {
	canary := filepath.Join(t.TempDir(), "canary")
	if err := os.WriteFile(canary, []byte("secret"), 0o644); err != nil {
		t.Fatal(err)
	}
	opened, err := unix.Open(canary, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		t.Fatal(err)
	}
	defer unix.Close(opened)
	stray, err := unix.FcntlInt(uintptr(opened), unix.F_DUPFD, 100) // inheritable
	if err != nil {
		t.Fatal(err)
	}
	defer unix.Close(stray)
	if got := attempts(canary, stray, os.Getpid()); got != "true true true true true\n" {
		t.Fatalf("unconfined, the attempts gave %s", got)
	}
	w := start(t, Limits{MemoryBytes: 1 << 30}, "attempt", canary, strconv.Itoa(stray))
	if got, err := bufio.NewReader(w).ReadString('\n'); got != "false false false false false\n" {
		t.Errorf("confined, the attempts gave %q, %v: %+v", got, err, w.Stop())
	}
	if !strings.HasPrefix(w.Confinement(), "seccomp") {
		t.Errorf("confinement is %q", w.Confinement())
	}
}

func TestExitSaysWhatEndedTheWorker(t *testing.T) {
	for job, c := range map[string]struct {
		limits Limits
		want   Exit
	}{
		"spin":  {Limits{CPU: 50 * time.Millisecond, MemoryBytes: 1 << 30}, Exit{Hit: brig.LimitCPU, Killed: true}},
		"idle":  {Limits{Wall: 50 * time.Millisecond, MemoryBytes: 1 << 30}, Exit{Hit: brig.LimitWall, Killed: true}},
		"eat":   {Limits{MemoryBytes: 16 << 20}, Exit{Hit: brig.LimitMemory, Killed: true}},
		"crash": {Limits{MemoryBytes: 1 << 30}, Exit{Crash: "panic: on purpose"}},
	} {
		w := start(t, c.limits, job)
		_, _ = io.Copy(io.Discard, w)
		got := w.Stop()
		if c.want.Usage = got.Usage; got != c.want || got.Usage.CPU < c.limits.CPU {
			t.Errorf("%s: got %+v, want %+v", job, got, c.want)
		}
	}
	if _, err := Start(t.Context(), testRole, []string{"unprepared"}, Limits{}); err == nil || !strings.Contains(err.Error(), os.ErrNotExist.Error()) {
		t.Errorf("a worker that cannot prepare: %v", err)
	}
}

func TestMain(m *testing.M) {
	if InRole(supervisorRole) {
		w, err := Start(context.Background(), testRole, []string{"spin"}, Limits{CPU: time.Minute, MemoryBytes: 1 << 30})
		if err == nil {
			fmt.Fprintln(w)
			fmt.Println(w.cmd.Process.Pid)
			_, _ = io.Copy(io.Discard, w)
		}
		return
	}
	os.Exit(m.Run())
}

func TestBusyWorkerDiesWithItsSupervisor(t *testing.T) {
	supervisor := &exec.Cmd{Path: "/proc/self/exe", Args: []string{supervisorRole}}
	out, err := supervisor.StdoutPipe()
	if err == nil {
		err = supervisor.Start()
	}
	var pid int
	if err == nil {
		_, err = fmt.Fscan(out, &pid)
	}
	if err != nil {
		t.Fatal(err)
	}
	handle, err := unix.PidfdOpen(pid, 0)
	_, _ = supervisor.Process.Kill(), supervisor.Wait()
	if err != nil {
		t.Fatal(err)
	}
	defer unix.Close(handle)
	ended := 0
	for err = unix.EINTR; errors.Is(err, unix.EINTR); {
		ended, err = unix.Poll([]unix.PollFd{{Fd: int32(handle), Events: unix.POLLIN}}, 60_000)
	}
	if ended != 1 {
		_ = unix.PidfdSendSignal(handle, unix.SIGKILL, nil, 0)
		t.Errorf("the worker outlived its supervisor: %v", err)
	}
}
