package cgroup

import (
	"errors"
	"os"
	"strconv"
	"strings"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"

	"github.com/brig-sandbox/brig/internal/jail/meter"
)

// A View meters a group that another program owns.
type View struct{ group Group }

// ViewOf opens the groups of a process whose paths hold mark, which guards against a pid from another
// namespace. It fails unless they count both CPU and memory.
func ViewOf(pid int, mark string) (*View, error) {
	membership, err := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/cgroup")
	if err != nil {
		return nil, err
	}
	mounts, err := mountinfo.GetMounts(mountinfo.FSTypeFilter("cgroup", "cgroup2"))
	if err != nil {
		return nil, err
	}
	v, seen := &View{}, &Host{}
	for _, tree := range locate(string(membership), mounts, "") {
		if !strings.Contains(tree.own, mark) {
			continue
		}
		fd, err := unix.Open(tree.own, unix.O_PATH|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
		if err != nil {
			continue
		}
		if has := func(file string) bool { return unix.Faccessat(fd, file, unix.R_OK, 0) == nil }; tree.v2 {
			tree.cpu, tree.memory, tree.pids = !seen.CPU(), has("memory.events"), has("pids.events")
		}
		seen.trees, v.group.dirs = append(seen.trees, tree), append(v.group.dirs, dir{tree, tree.own, fd})
	}
	if !seen.CPU() || !seen.Memory() {
		v.Close()
		return nil, errors.New("the process has no such cgroups here")
	}
	return v, nil
}

// Read is Group.Read.
func (v *View) Read() (meter.Reading, error) { return v.group.Read() }

// Close leaves the groups as they are.
func (v *View) Close() {
	for _, d := range v.group.detach() {
		unix.Close(d.fd)
	}
}
