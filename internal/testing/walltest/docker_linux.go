package walltest

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"time"
)

// An Engine is a Docker engine in mount and network namespaces of its own, with a cgroup beneath the caller's.
type Engine struct {
	// Host is its address.
	Host string
	Pid  int

	dir    string
	exited chan struct{}
}

// StartEngine starts an engine, with runtimes by their names and command lines. It needs root.
func StartEngine(runtimes map[string][]string) (_ *Engine, err error) {
	e := &Engine{exited: make(chan struct{})}
	if e.dir, err = os.MkdirTemp("", "brig-engine-"); err != nil {
		return nil, err
	}
	socket := filepath.Join(e.dir, "socket")
	e.Host = "unix://" + socket
	registered := map[string]any{}
	for name, argv := range runtimes {
		registered[name] = map[string]any{"path": argv[0], "runtimeArgs": argv[1:]}
	}
	config, _ := json.Marshal(map[string]any{
		"hosts": []string{e.Host}, "data-root": e.dir + "/data", "runtimes": registered,
		"bridge": "none", "iptables": false, "ip-forward": false, "ip-masq": false,
		"cgroup-parent": filepath.Base(e.dir), "exec-opts": []string{"native.cgroupdriver=cgroupfs"},
	})
	log, err := os.Create(e.dir + "/log")
	if err = errors.Join(err, os.WriteFile(e.dir+"/daemon.json", config, 0o600)); err != nil {
		return nil, err
	}
	defer log.Close()
	// What the engine writes outside its data root goes to file systems that end with it.
	const script = `for d in /run /opt /etc/docker; do [ ! -d $d ] || mount -t tmpfs tmpfs $d || exit; done; exec dockerd --config-file "$0"`
	cmd := exec.Command("sh", "-c", script, e.dir+"/daemon.json")
	cmd.Env = []string{"PATH=/usr/sbin:/usr/bin:/sbin:/bin"}
	cmd.Stdout, cmd.Stderr = log, log
	cmd.SysProcAttr = &syscall.SysProcAttr{Unshareflags: syscall.CLONE_NEWNS | syscall.CLONE_NEWNET, Pdeathsig: syscall.SIGTERM}
	started := make(chan error)
	go func() {
		runtime.LockOSThread() // the parent-death signal follows this thread
		defer close(e.exited)
		started <- cmd.Start()
		_ = cmd.Wait()
	}()
	if err := <-started; err != nil {
		return nil, errors.Join(err, os.RemoveAll(e.dir))
	}
	e.Pid = cmd.Process.Pid
	for deadline := time.Now().Add(2 * time.Minute); time.Now().Before(deadline) && e.running(); time.Sleep(50 * time.Millisecond) {
		if conn, err := net.Dial("unix", socket); err == nil {
			conn.Close()
			return e, nil
		}
	}
	said, _ := os.ReadFile(log.Name())
	return nil, errors.Join(fmt.Errorf("dockerd did not start: %s", said), e.Stop())
}

func (e *Engine) running() bool {
	select {
	case <-e.exited:
		return false
	default:
		return true
	}
}

// Command returns the docker command for this engine.
func (e *Engine) Command(args ...string) []string {
	return append([]string{"docker", "--config", e.dir, "--host", e.Host}, args...)
}

// Docker runs the docker command, and returns what it printed.
func (e *Engine) Docker(args ...string) (string, error) { return output(e.Command(args...)...) }

// Cgroups returns the engine's cgroups, and those of its containers, parents first.
func (e *Engine) Cgroups() (dirs []string) {
	_ = filepath.WalkDir("/sys/fs/cgroup", func(path string, d fs.DirEntry, err error) error {
		if err == nil && d.IsDir() && strings.Contains(path, filepath.Base(e.dir)) {
			dirs = append(dirs, path)
		}
		return nil
	})
	return dirs
}

// Stop ends the engine, and removes all that it made.
func (e *Engine) Stop() (err error) {
	if e.running() {
		err = syscall.Kill(e.Pid, syscall.SIGTERM)
	}
	<-e.exited
	for _, dir := range slices.Backward(e.Cgroups()) {
		err = errors.Join(err, os.Remove(dir))
	}
	return errors.Join(err, os.RemoveAll(e.dir))
}
