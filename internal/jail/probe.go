//go:build linux && (amd64 || arm64)

package jail

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/brig-sandbox/brig/internal/jail/script"
)

var namespaces = []string{"user", "pid", "mnt", "net", "ipc", "uts", "cgroup"}

// Probe runs a program in a sandbox, checks that it finds itself confined, and returns what it saw.
// The program is the stub, so the root needs nothing but /proc.
func Probe(spec Spec) (facts map[string]string, err error) {
	const linkSize, statusSize = 64, 8 << 10
	p := newPlan(script.New(script.Base))
	p.ReportFD, p.open[1] = 1, true
	size := uintptr(linkSize*len(namespaces) + statusSize)
	seen := p.Space(size)
	for i, ns := range namespaces {
		p.Call("look at the namespace", ns, unix.SYS_READLINKAT, cwd, p.String("/proc/self/ns/"+ns), seen+uintptr(linkSize*i), linkSize)
	}
	p.Call("read the status", "", unix.SYS_READ, p.openFile("/proc/self/status", unix.O_RDONLY, 0), seen+size-statusSize, statusSize)
	p.Call("be refused a user namespace", "", unix.SYS_UNSHARE, unix.CLONE_NEWUSER).Expect(-int(unix.EPERM))
	p.Call("be refused writing to the root", "", unix.SYS_MKDIRAT, cwd, p.String("/probe"), 0).Expect(-int(unix.EROFS))
	p.Call("write", "", unix.SYS_WRITE, 1, seen, size)
	p.Call("exit", "", unix.SYS_EXIT_GROUP, 0)

	out, err := runScript(spec, p.Link())
	if err != nil {
		return nil, err
	}
	if len(out) != int(size) {
		var r script.Report
		copy(script.Memory(&r), out)
		what, object, err := p.Explain(r)
		return nil, fmt.Errorf("the probe did not finish: %s %s: %w", what, object, errors.Join(err, io.ErrUnexpectedEOF))
	}
	for i, ns := range namespaces {
		inside := string(bytes.TrimRight(out[linkSize*i:linkSize*(i+1)], "\x00"))
		if outside, err := os.Readlink("/proc/self/ns/" + ns); err != nil || inside == outside {
			return nil, errors.Join(fmt.Errorf("the probe was not in a %s namespace of its own", ns), err)
		}
	}
	status := string(out[size-statusSize:])
	const none = "0000000000000000"
	for _, want := range []string{"CapInh:\t" + none, "CapPrm:\t" + none, "CapEff:\t" + none, "CapBnd:\t" + none, "CapAmb:\t" + none, "NoNewPrivs:\t1", "Seccomp:\t2"} {
		if !strings.Contains(status, "\n"+want+"\n") {
			return nil, fmt.Errorf("the probe's status lacks %q", want)
		}
	}
	facts = map[string]string{
		"namespaces": strings.Join(namespaces, " "), "capabilities": "none", "no_new_privs": "set", "seccomp": "allow-list",
		"cgroups": spec.Cgroups.Version(), "uid": "shared with the caller",
	}
	if Privileged() {
		facts["uid"] = "its own"
	}
	return facts, nil
}

// runScript gives a script to the stub, as a sandbox's program, and returns what it wrote.
func runScript(spec Spec, code []byte) ([]byte, error) {
	stub, err := script.Stub()
	if err != nil {
		return nil, err
	}
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	defer closeAll(pair[:]...)
	if _, err := unix.Write(pair[0], code); err != nil {
		return nil, err
	}
	s, err := Start(spec)
	if err != nil {
		return nil, err
	}
	defer s.Close()
	if err := s.Exec(Program{Argv: []string{"probe"}, Executable: stub, Files: map[int]int{0: pair[1], 1: pair[1]}, Wall: time.Minute}); err != nil {
		return nil, err
	}
	if _, err := s.Wait(); err != nil {
		return nil, err
	}
	out := make([]byte, script.MaxSize)
	n, _, _ := unix.Recvfrom(pair[0], out, unix.MSG_DONTWAIT)
	return out[:max(n, 0)], nil
}
