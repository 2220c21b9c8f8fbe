//go:build linux

package native_test

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/jail/cgroup"
	"github.com/brig-sandbox/brig/internal/testing/conformance"
	"github.com/brig-sandbox/brig/internal/testing/testenv"
	"github.com/brig-sandbox/brig/internal/testing/tinyelf"
)

func TestNothingIsLeftAfterAThousandRuns(t *testing.T) {
	parents := alone(t)
	if parents == nil {
		return
	}
	debug.SetGCPercent(-1)     // a finaliser would hide a forgotten descriptor
	mixedRuns(t, len(mixture)) // what a process sets up once is no leak
	before := survey(t, parents)
	mixedRuns(t, 1000)
	// Close has returned, so there is nothing to wait for.
	if after := survey(t, parents); !reflect.DeepEqual(before, after) {
		t.Errorf("before: %+v\nafter: %+v", before, after)
	}
}

func TestNothingIsLeftAfterSIGKILL(t *testing.T) {
	parents := alone(t)
	if parents == nil {
		return
	}
	command := testenv.Binary(t, "brig")
	newStart := func() { check(t, exec.Command(command, "run", "--provider", "native", "--", "true").Run()) }
	newStart()
	before := survey(t, parents)

	bystander := startBrig(t, command, `echo ready; read word; echo "$word"`)
	withBystander := survey(t, parents)
	victim := startBrig(t, command, "setsid sleep 999 & sleep 999 & echo ready; wait")
	if now := survey(t, parents); len(now.Processes) < len(withBystander.Processes)+4 || len(now.Cgroups) <= len(withBystander.Cgroups) {
		t.Fatalf("the survey does not see a live sandbox: %+v", now)
	}
	check(t, victim.Process.Kill())
	_ = victim.Wait()
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(20 * time.Millisecond) {
		now := survey(t, parents)
		if slices.Equal(now.Processes, withBystander.Processes) {
			break
		}
		if time.Now().After(deadline) {
			t.Fatalf("the sandbox outlived brig: %v", now.Processes)
		}
	}

	newStart()
	if now := survey(t, parents); !slices.Equal(now.Cgroups, withBystander.Cgroups) {
		t.Errorf("want only the bystander's cgroups %v, got %v", withBystander.Cgroups, now.Cgroups)
	}
	_, err := io.WriteString(bystander.stdin, "undisturbed\n")
	check(t, err)
	if line, _ := bystander.stdout.ReadString('\n'); line != "undisturbed\n" {
		t.Errorf("the bystander answered %q", line)
	}
	check(t, bystander.Wait())
	if after := survey(t, parents); !reflect.DeepEqual(before, after) {
		t.Errorf("before: %+v\nafter: %+v", before, after)
	}
}

type liveBrig struct {
	*exec.Cmd
	stdin  io.Writer
	stdout *bufio.Reader
}

func startBrig(t *testing.T, command, script string) liveBrig {
	cmd := exec.CommandContext(t.Context(), command, "run", "--provider", "native", "--wall", "10m", "--", "sh", "-c", script)
	stdin, err := cmd.StdinPipe()
	check(t, err)
	stdout, err := cmd.StdoutPipe()
	check(t, err)
	cmd.Stderr = os.Stderr
	check(t, cmd.Start())
	b := liveBrig{cmd, stdin, bufio.NewReader(stdout)}
	_, err = b.stdout.ReadString('\n')
	check(t, err)
	return b
}

// alone runs the calling test again with cgroups, mounts and a temporary directory of its own, so that
// whatever turns up there is its doing. There it returns the cgroups' directories, and here nil.
func alone(t *testing.T) []string {
	host := cgroup.Find("")
	defer host.Close()
	if inner() {
		// In this namespace alone. A mount that a sandbox failed to keep to itself would now show.
		check(t, unix.Mount("", "/", "", unix.MS_REC|unix.MS_SHARED, ""))
		return host.Parents()
	}
	testenv.Root(t)
	if !host.CPU() {
		testenv.Missing(t, "this test needs cgroups: %s", host.Obstacle)
	}
	group, err := host.New(cgroup.Limits{})
	check(t, err)
	defer func() { check(t, group.Remove()) }()
	cmd := again(t, "^"+t.Name()+"$", 0, "BRIG_TEST_BIN="+filepath.Dir(testenv.Binary(t, "brig")))
	cmd.SysProcAttr.Unshareflags = unix.CLONE_NEWNS // os/exec makes the new namespace private
	var out strings.Builder
	cmd.Stdout, cmd.Stderr = &out, &out
	check(t, group.Start(cmd))
	err = cmd.Wait()
	judge(t, out.String(), err, t.Name())
	return nil
}

// holdings are all that a sandbox could leave behind.
type holdings struct {
	Processes, Cgroups, Descriptors, Directories []string
	Mounts                                       string
}

func survey(t *testing.T, parents []string) holdings {
	h := holdings{Mounts: read(t, "/proc/self/mountinfo"), Directories: subdirectories(os.Getenv("TMPDIR"))}
	for _, parent := range parents {
		h.Cgroups = append(h.Cgroups, subdirectories(parent)...)
	}
	lists, _ := filepath.Glob("/proc/self/task/*/children") // a zombie is in no cgroup's list
	for _, dir := range slices.Concat(parents, h.Cgroups) {
		lists = append(lists, dir+"/cgroup.procs")
	}
	for _, list := range lists {
		pids, _ := os.ReadFile(list)
		h.Processes = append(h.Processes, strings.Fields(string(pids))...)
	}
	slices.Sort(h.Processes)
	h.Processes = slices.Compact(h.Processes)
	fds, _ := filepath.Glob("/proc/self/fd/*")
	for _, fd := range fds {
		if target, err := os.Readlink(fd); err == nil {
			h.Descriptors = append(h.Descriptors, target)
		}
	}
	slices.Sort(h.Descriptors)
	return h
}

func subdirectories(top string) (dirs []string) {
	_ = filepath.WalkDir(top, func(name string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && name != top {
			dirs = append(dirs, name)
		}
		return nil
	})
	return dirs
}

func shell(script string, limits brig.Limits) brig.Request {
	return brig.Request{Argv: []string{"sh", "-c", script}, Limits: limits, Collect: []string{"**"}}
}

func program(content []byte, limits brig.Limits) brig.Request {
	return brig.Request{Argv: []string{"./a"}, Files: []brig.File{{Path: "a", Bytes: content, Executable: true}}, Limits: limits}
}

// mixture has every way for a run to end.
var mixture = []struct {
	req  brig.Request
	want string // a status or an error's code
}{
	{program(tinyelf.Empty(), brig.Limits{}), "ok"},
	{program(tinyelf.Spin(), brig.Limits{CPU: 2 * time.Millisecond}), "cpu_limit"},
	{program(tinyelf.Touch(1<<30), brig.Limits{MemoryBytes: 8 << 20}), "memory_limit"},
	{program(make([]byte, 2<<20), brig.Limits{DiskBytes: 1 << 20}), "too_large"},
	{brig.Request{Argv: []string{"absent"}}, "error"},
	{brig.Request{Argv: []string{"true"}, Stdin: strings.Repeat("unread", 20_000)}, "ok"},
	{shell("mkdir -p a/b; echo 1 >a/b/c; mkfifo f; chmod 0 a; setsid sleep 999 &", brig.Limits{}), "ok"},
	{shell("sleep 999 & wait", brig.Limits{Wall: 10 * time.Millisecond}), "wall_limit"},
	{shell("yes", brig.Limits{OutputBytes: 1000}), "output_limit"},
	{shell("yes >/tmp/f", brig.Limits{DiskBytes: 1 << 20}), "disk_limit"},
	{shell("kill -SEGV $$", brig.Limits{}), "signal"},
	{shell("while :; do sleep 999 & done", brig.Limits{Processes: 4}), "error"},
	{shell("sleep 999 & wait", brig.Limits{}), "cancelled"},
}

// mixedRuns goes through the mixture on a Runner of its own. Cancellations fall at any stage of a run.
func mixedRuns(t *testing.T, n int) {
	t.Run(strconv.Itoa(n), func(t *testing.T) {
		runner := conformance.Local(t, `providers = ["native"]`)
		const workers = 4
		var group sync.WaitGroup
		for worker := range workers {
			random := rand.New(rand.NewPCG(1, uint64(worker)))
			group.Go(func() {
				for i := worker; i < n; i += workers {
					kind := mixture[i%len(mixture)]
					delay := time.Hour
					if kind.want == "cancelled" || random.IntN(10) == 0 {
						delay = time.Duration(random.ExpFloat64() * float64(2*time.Millisecond))
					}
					if got := ending(runner, kind.req, delay); got != kind.want && (got != "cancelled" || delay == time.Hour) {
						t.Errorf("run %d, of %q: got %s, want %s", i, kind.req.Argv, got, kind.want)
					}
				}
			})
		}
		group.Wait()
		check(t, runner.Close())
	})
}

func ending(runner brig.Runner, req brig.Request, cancelAfter time.Duration) string {
	ctx, cancel := context.WithTimeout(context.Background(), cancelAfter)
	defer cancel()
	res, err := runner.Run(ctx, req)
	switch {
	case err == nil:
		return string(res.Status)
	case errors.Is(err, context.DeadlineExceeded):
		return "cancelled"
	case errors.Is(err, brig.ErrTooLarge):
		return brig.ErrTooLarge.Code
	}
	return fmt.Sprint(err)
}
