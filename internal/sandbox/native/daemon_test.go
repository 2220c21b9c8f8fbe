//go:build linux

package native_test

import (
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/client"
	"github.com/brig-sandbox/brig/internal/jail/tracer"
	"github.com/brig-sandbox/brig/internal/testing/conformance"
	"github.com/brig-sandbox/brig/internal/testing/daemontest"
	"github.com/brig-sandbox/brig/internal/testing/testenv"
)

// The measure is CPU time against CPU time, which other load on the machine takes from both alike.
func TestAnIdleSessionLeavesTheCPUToAnotherCaller(t *testing.T) {
	testenv.Root(t)
	daemon, token := ordinaryDaemon(t)
	owner, err := daemon.Client()
	check(t, err)
	defer owner.Close()
	other, err := daemon.Client(client.WithToken(token))
	check(t, err)
	defer other.Close()

	session, err := owner.OpenSession(t.Context(), brig.SessionRequest{})
	check(t, err)
	defer session.Close(t.Context())
	res, err := session.Run(t.Context(), brig.Request{
		Argv: []string{"sh", "-c", `mkfifo go ready; exec 3<>go 4<>ready
			for i in $(seq 40); do setsid sh -c 'echo >&4; read a <&3; while :; do :; done' & read a <&4; done`},
		Limits: brig.Limits{CPU: time.Minute, Wall: 2 * time.Minute},
	})
	check(t, err)
	if res.Status != brig.OK || res.Enforced[brig.LimitCPU] != brig.BySampling {
		t.Fatalf("with limits held by %v: %s", res.Enforced, conformance.Describe(res))
	}

	req := conformance.Python("import time\nwhile time.process_time() < 0.2: pass")
	req.Limits.Wall = time.Minute
	// They begin only now, so that they cannot hold up the call that started them.
	spinners := shells(daemon.Process.Pid)
	if len(spinners) != 40 {
		t.Fatalf("the session left %d processes", len(spinners))
	}
	spent := func() (total time.Duration) {
		for _, pid := range spinners {
			cpu, _ := tracer.ProcessCPU(pid)
			total += cpu
		}
		return total
	}
	before := spent()
	check(t, os.WriteFile("/proc/"+strconv.Itoa(spinners[0])+"/fd/3", []byte(strings.Repeat("\n", 40)), 0))
	res, err = other.Run(t.Context(), req)
	check(t, err)
	// Without yielding they would have 40 times the run's share. They may have the cores that it leaves.
	left := time.Duration(runtime.NumCPU()-1) * res.Usage.CPU
	if took := spent() - before; res.Status != brig.OK || took > 15*res.Usage.CPU+2*left {
		t.Errorf("the session spent %v beside %s", took, conformance.Describe(res))
	}
}

// shells finds those among a process's descendants.
func shells(pid int) (pids []int) {
	dir := "/proc/" + strconv.Itoa(pid)
	if name, _ := os.ReadFile(dir + "/comm"); string(name) == "sh\n" {
		pids = append(pids, pid)
	}
	lists, _ := filepath.Glob(dir + "/task/*/children")
	for _, list := range lists {
		text, _ := os.ReadFile(list)
		for word := range strings.FieldsSeq(string(text)) {
			child, _ := strconv.Atoi(word)
			pids = append(pids, shells(child)...)
		}
	}
	return pids
}

// ordinaryDaemon runs as a user who has no cgroup. It also returns a second caller's token.
func ordinaryDaemon(t *testing.T) (daemon *daemontest.Daemon, token string) {
	daemon = daemontest.Start(t, daemontest.Options{Args: []string{"--provider", "native"}, Start: func(cmd *exec.Cmd) error {
		dir := filepath.Dir(cmd.Args[3]) // that of its configuration and its home
		binary := cmd.Path
		cmd.Path, cmd.Dir = filepath.Join(dir, "brig"), dir
		check(t, exec.Command("cp", binary, cmd.Path).Run())
		var err error
		token, err = (&daemontest.Daemon{Home: filepath.Join(dir, "home")}).AddToken("other")
		check(t, err)
		check(t, filepath.WalkDir(dir, func(path string, _ fs.DirEntry, _ error) error { return os.Chown(path, ordinaryUser, ordinaryUser) }))
		cmd.Env = append(cmd.Env, "PATH=/usr/bin:/bin", "HOME="+dir, "TMPDIR="+dir)
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: ordinaryUser, Gid: ordinaryUser}}
		return cmd.Start()
	}})
	return daemon, token
}
