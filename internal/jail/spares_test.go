//go:build linux && (amd64 || arm64)

package jail

import (
	"io"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/brig-sandbox/brig/internal/jail/cgroup"
	"github.com/brig-sandbox/brig/internal/testing/testenv"
	"github.com/brig-sandbox/brig/internal/testing/tinyelf"
)

func sparing(t *testing.T) Spec {
	testenv.Root(t)
	spec := usual(t, Mount{Kind: Scratch, Target: "/tmp"})
	if !spec.Cgroups.Memory() || !spec.Cgroups.Processes() {
		testenv.Missing(t, "this test needs cgroups: %s", spec.Cgroups.Obstacle)
	}
	spec.Spares = new(Spares)
	t.Cleanup(func() {
		if err := spec.Spares.Clear(); err != nil {
			t.Error(err)
		}
	})
	return spec
}

// used is what one sandbox was given, and what came of it.
type used struct {
	network *network
	group   *cgroup.Group
	out     string
	Exit
}

func use(t *testing.T, spec Spec, program []byte, argv ...string) (u used) {
	t.Helper()
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	s, err := Start(spec)
	must(err)
	defer s.Close()
	u.network, u.group = s.launch.network, s.group
	dir, err := s.Dir()
	must(err)
	defer dir.Close()
	f, err := dir.Create("a", 0o755)
	must(err)
	_, err = f.Write(program)
	f.Close()
	must(err)
	r, w, err := os.Pipe()
	must(err)
	defer r.Close()
	err = s.Exec(Program{
		Argv: argv, Dir: "/box", Env: []string{"HOME=/box"}, Wall: time.Minute, CPU: time.Second,
		Files: map[int]int{0: int(r.Fd()), 1: int(w.Fd()), 2: int(w.Fd())},
	})
	w.Close()
	must(err)
	out, _ := io.ReadAll(r)
	u.out = string(out)
	u.Exit, err = s.Wait()
	must(err)
	return u
}

// surveyNetwork prints all of /proc/net but the files that describe the whole host, and takes the name and
// ports that earlier runs had.
const surveyNetwork = `
for top, _, names in sorted(os.walk('/proc/net/')):
    for name in sorted(names):
        path = os.path.join(top, name)
        if name in ('protocols', 'softnet_stat', 'rt_cache', 'rt_acct', 'ptype') or not os.access(path, os.R_OK):
            continue
        try:
            text = open(path).read()
        except OSError:
            continue
        if name == 'netlink':  # without the addresses and inodes of the kernel's own sockets
            text = ' '.join(w for line in text.splitlines() for w in line.split()[1:-1])
        print(path, ' '.join(w for before, w in zip(['']+text.split(), text.split()) if before not in ('orphan', 'alloc', 'mem')))
socket(AF_UNIX).bind('\0name')
socket().bind(('127.0.0.1', 4000))
udp().bind(('127.0.0.1', 4000))
`

func TestNothingCarriesOverInANetworkNamespace(t *testing.T) {
	spec := sparing(t)
	if _, err := os.Stat("/usr/bin/python3"); err != nil {
		testenv.Missing(t, "install python3: %v", err)
	}
	python := func(spec Spec, code string) used {
		t.Helper()
		const prelude = "import os, array\nfrom socket import *\nudp = lambda family=AF_INET: socket(family, SOCK_DGRAM)\n"
		u := use(t, spec, nil, "/usr/bin/python3", "-IS", "-c", prelude+code)
		if u.Status != 0 {
			t.Fatalf("%s\nended with %#x: %s", code, u.Status, u.out)
		}
		return u
	}
	fresh := spec
	fresh.Spares = nil
	want := python(fresh, surveyNetwork).out

	const refused = "try:\n    %s\nexcept OSError as e:\n    assert e.errno == 92, e\nelse:\n    assert False"
	reused := 0
	for _, c := range []struct {
		code  string
		taint bool
	}{
		{"pass", false},
		{"socket(AF_UNIX).bind('\\0name'); socketpair()", false},
		{"s = socket(); s.bind(('127.0.0.1', 4000)); s.listen()", false},
		{"import socket as s; s.if_nameindex()", false},
		{"s = create_server(('127.0.0.1', 4000)); c = create_connection(('127.0.0.1', 4000)); s.accept()[0].close()", true},
		{"udp().sendto(b'x', ('127.0.0.1', 4000))", true},
		{"s = udp(); s.connect(('127.0.0.1', 4000)); s.send(b'x', MSG_MORE)", false},
		{"if os.path.exists('/proc/net/if_inet6'): udp(AF_INET6).connect(('::1', 4000))", false},
		// A socket that holds itself lasts until the kernel collects it.
		{"s = udp(AF_UNIX); s.bind('\\0name'); s.sendmsg([b'x'], [(SOL_SOCKET, SCM_RIGHTS, array.array('i', [s.fileno()]))], 0, '\\0name')", false},
		{strings.Replace(refused, "%s", "udp().setsockopt(SOL_IP, IP_ADD_MEMBERSHIP, inet_aton('239.1.2.3') + inet_aton('127.0.0.1'))", 1), false},
	} {
		first := python(spec, c.code)
		next := python(spec, surveyNetwork)
		if next.network == first.network {
			if reused++; c.taint {
				t.Errorf("the namespace was kept after\n%s", c.code)
			}
		}
		for line := range strings.Lines(next.out) {
			if !slices.Contains(slices.Collect(strings.Lines(want)), line) {
				t.Errorf("after\n%s\nthe next run saw %s", c.code, line)
			}
		}
	}
	if reused == 0 {
		t.Error("no namespace was kept")
	}
}

func TestNothingCarriesOverInACgroup(t *testing.T) {
	spec := sparing(t)
	spec.Limits, spec.ScratchBytes = cgroup.Limits{MemoryBytes: 32 << 20, Processes: 4}, 16<<20
	reused := 0
	for name, c := range map[string]struct {
		program []byte
		taint   bool
	}{
		"CPU time":      {[]byte("#!/bin/sh\nulimit -t 1; timeout 0.2 sh -c 'while :; do :; done'"), false},
		"memory":        {tinyelf.Touch(24 << 20), false},
		"files":         {[]byte("#!/bin/sh\nhead -c 15000000 /dev/zero >/tmp/f"), false},
		"out of memory": {tinyelf.Touch(64 << 20), true},
		"processes":     {[]byte("#!/bin/sh\nwhile :; do sleep 99 & done"), true},
	} {
		first := use(t, spec, c.program, "./a")
		if c.taint != (first.OutOfMemory || first.OutOfProcesses) {
			t.Fatalf("%s: %+v", name, first)
		}
		next := use(t, spec, tinyelf.Empty(), "./a")
		if next.group == first.group {
			if reused++; c.taint {
				t.Errorf("%s: the group was kept", name)
			}
		}
		if next.CPU > next.Wall+5*time.Millisecond || next.MemoryBytes > 2e6 || next.OutOfMemory || next.OutOfProcesses {
			t.Errorf("%s: the next run got %+v", name, next.Exit)
		}
		if full := use(t, spec, tinyelf.Touch(31<<20), "./a"); full.Status != 0 || full.CPU <= 0 {
			t.Errorf("%s: a run within the limit then got %+v", name, full.Exit)
		}
	}
	if reused == 0 {
		t.Error("no group was kept")
	}
	spec.Limits.MemoryBytes = 16 << 20
	if u := use(t, spec, tinyelf.Touch(24<<20), "./a"); !u.OutOfMemory || u.Status.Signal() != unix.SIGKILL {
		t.Errorf("a lower limit did not hold: %+v", u.Exit)
	}
}
