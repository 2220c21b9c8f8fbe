package cgroup

import (
	"os"
	"os/exec"
	"slices"
	"testing"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"

	"github.com/brig-sandbox/brig/internal/testing/testenv"
)

var someMounts = []*mountinfo.Info{
	{FSType: "cgroup", Root: "/", Mountpoint: "/cg/cpu,cpuacct", VFSOptions: "rw,cpu,cpuacct"},
	{FSType: "cgroup", Root: "/docker/1", Mountpoint: "/cg/memory", VFSOptions: "rw,memory"},
	{FSType: "cgroup", Root: "/", Mountpoint: "/cg/blkio", VFSOptions: "rw,blkio"},
	{FSType: "cgroup2", Root: "/", Mountpoint: "/cg/unified"},
}

func TestLocate(t *testing.T) {
	for _, c := range []struct {
		membership, parent string
		want               []string
	}{
		{"0::/a\n3:cpu,cpuacct:/b\n2:blkio:/\n1:memory:/docker/1/c\n", "", []string{"/cg/cpu,cpuacct/b", "/cg/memory/c", "/cg/unified/a"}},
		{"1:memory:/elsewhere\n", "", nil},
		{"0::/a:b/brig.supervisor", "", []string{"/cg/unified/a:b"}},
		{"0::/a\n", "judges", []string{"/cg/unified/judges"}},
		{"0::/a\n", "/cg/unified/judges", []string{"/cg/unified/judges"}},
		{"0::/../outside\n", "", nil},
	} {
		if got := (&Host{trees: locate(c.membership, someMounts, c.parent)}).Parents(); !slices.Equal(got, c.want) {
			t.Errorf("%q beneath %q: got %q, want %q", c.membership, c.parent, got, c.want)
		}
	}
}

func FuzzLocate(f *testing.F) {
	f.Add("0::/a\n3:cpu,cpuacct:/b\n")
	f.Fuzz(func(t *testing.T, membership string) {
		for _, tree := range locate(membership, someMounts, "") {
			if len(tree.own) < 4 || tree.own[:4] != "/cg/" {
				t.Errorf("%q is outside the mounts", tree.own)
			}
		}
	})
}

func TestSweepTakesOnlyWhatTheDeadLeft(t *testing.T) {
	testenv.Root(t)
	h := Find("")
	defer h.Close()
	if !h.CPU() {
		testenv.Missing(t, "no cgroups: %s", h.Obstacle)
	}
	start := func() (*Group, *exec.Cmd) {
		g, err := h.New(Limits{MemoryBytes: 64 << 20, Processes: 8})
		if err != nil {
			t.Fatal(err)
		}
		cmd := exec.Command("sleep", "600")
		if err := g.Start(cmd); err != nil {
			t.Fatal(err)
		}
		return g, cmd
	}
	live, kept := start()
	dead, orphan := start()
	dirs := dead.detach()
	for _, d := range dirs {
		unix.Close(d.fd) // as its owner's death would
	}
	go h.Sweep()
	if err := orphan.Wait(); err == nil {
		t.Error("the orphan was not killed")
	}
	for _, d := range dirs {
		for _, err := os.Stat(d.path); err == nil; _, err = os.Stat(d.path) {
			h.Sweep()
		}
	}
	if !slices.Contains(live.dirs[0].ids("cgroup.procs"), kept.Process.Pid) {
		t.Error("a live owner's process is gone")
	}
	if err := live.Remove(); err != nil || kept.Wait() == nil {
		t.Errorf("Remove: %v", err)
	}
	if isOurs("brig-worker") || isOurs("brig-worker-1.service") {
		t.Error("a service's cgroup would be swept")
	}
}
