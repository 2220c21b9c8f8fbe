// Package cgroup limits and meters process trees, on cgroup v1, v2 and hybrid machines.
//
// Groups are made only beneath this process's own cgroup, or beneath a parent that the operator names.
package cgroup

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"
)

// A hierarchy is one tree in which this process may make groups.
type hierarchy struct {
	v2 bool
	// parent is the directory in which groups are made, and own is this process's.
	parent, own string
	// What the tree does for a group: count CPU time, limit memory, limit processes. A tree that does none
	// of these shares the CPU fairly among groups.
	cpu, memory, pids bool
}

// A Host is the trees in which this process may make groups. The nil Host has none.
type Host struct {
	// trees ends with the v2 tree, if it is used.
	trees []hierarchy
	// Obstacle says why a controller is missing.
	Obstacle string
	release  func()
}

// Find looks for the trees. It cannot fail: CPU, Memory and Processes tell what it found.
//
// parent, if not empty, is the cgroup to make groups in, as a path from the top of each tree or as a
// directory of the v2 tree.
func Find(parent string) *Host {
	h := &Host{}
	membership, err := os.ReadFile("/proc/self/cgroup")
	if err != nil {
		h.Obstacle = "this kernel shows no cgroups"
		return h
	}
	mounts, _ := mountinfo.GetMounts(mountinfo.FSTypeFilter("cgroup", "cgroup2"))
	trees := locate(string(membership), mounts, parent)
	for _, tree := range trees {
		switch {
		case tree.v2 && h.CPU() && h.Memory() && h.Processes():
		case !writable(tree.parent) || !writable(filepath.Join(tree.parent, "cgroup.procs")):
			h.Obstacle = fmt.Sprintf("this user cannot make cgroups in %s", tree.parent)
		case tree.v2:
			tree.cpu = !h.CPU()
			if h.delegate(&tree); tree.cpu || tree.memory || tree.pids {
				h.trees = append(h.trees, tree)
			}
		default:
			h.trees = append(h.trees, tree)
		}
	}
	switch {
	case h.CPU() && h.Memory() && h.Processes():
		h.Obstacle = ""
	case h.Obstacle == "":
		h.Obstacle = "the memory or pids controller is not available to this process's cgroup"
	}
	return h
}

// locate joins /proc/self/cgroup with the mount table. The v2 tree comes last.
func locate(membership string, mounts []*mountinfo.Info, parent string) []hierarchy {
	var v1, v2 []hierarchy
	for line := range strings.Lines(membership) {
		fields := strings.SplitN(strings.TrimSuffix(line, "\n"), ":", 3)
		if len(fields) != 3 {
			continue
		}
		names := strings.Split(fields[1], ",")
		has := func(name string) bool { return slices.Contains(names, name) }
		tree := hierarchy{v2: fields[1] == "", cpu: has("cpuacct"), memory: has("memory"), pids: has("pids")}
		if !tree.v2 && !tree.cpu && !tree.memory && !tree.pids && !has("cpu") {
			continue
		}
		for _, m := range mounts {
			below, err := filepath.Rel(m.Root, fields[2])
			// A cgroup outside this process's cgroup namespace reads as /../NAME.
			if err != nil || !filepath.IsLocal(below) || slices.Contains(strings.Split(fields[2], "/"), "..") || tree.v2 != (m.FSType == "cgroup2") ||
				!tree.v2 && !slices.Contains(strings.Split(m.VFSOptions, ","), names[0]) {
				continue
			}
			tree.own = filepath.Join(m.Mountpoint, below)
			switch {
			case parent != "":
				tree.parent = filepath.Join(m.Mountpoint, strings.TrimPrefix(parent, m.Mountpoint+"/"))
			case tree.v2 && filepath.Base(tree.own) == supervisorGroup:
				tree.parent = filepath.Dir(tree.own)
			default:
				tree.parent = tree.own
			}
			if tree.v2 {
				v2 = append(v2, tree)
			} else {
				v1 = append(v1, tree)
			}
			break
		}
	}
	return append(v1, v2...)
}

func writable(path string) bool {
	return unix.Faccessat(unix.AT_FDCWD, path, unix.W_OK, unix.AT_EACCESS) == nil
}

func (h *Host) any(test func(hierarchy) bool) bool {
	return h != nil && slices.ContainsFunc(h.trees, test)
}

// CPU reports whether groups count CPU time.
func (h *Host) CPU() bool { return h.any(func(t hierarchy) bool { return t.cpu }) }

// Memory reports whether groups limit memory.
func (h *Host) Memory() bool { return h.any(func(t hierarchy) bool { return t.memory }) }

// Processes reports whether groups limit processes.
func (h *Host) Processes() bool { return h.any(func(t hierarchy) bool { return t.pids }) }

// Shape tells how many descriptors Group.Doors returns: one for each v1 tree, and then one for v2.
func (h *Host) Shape() (v1 int, v2 bool) {
	if h == nil {
		return 0, false
	}
	if h.any(func(t hierarchy) bool { return t.v2 }) {
		return len(h.trees) - 1, true
	}
	return len(h.trees), false
}

// Version is "v1", "v2", "hybrid" or "none", by the trees that are used.
func (h *Host) Version() string {
	switch v1, v2 := h.Shape(); {
	case v1 > 0 && v2:
		return "hybrid"
	case v1 > 0:
		return "v1"
	case v2:
		return "v2"
	}
	return "none"
}

// Parents returns the directories in which groups are made.
func (h *Host) Parents() (dirs []string) {
	for _, tree := range h.trees {
		dirs = append(dirs, tree.parent)
	}
	return dirs
}

// Close undoes what Find changed. Remove the groups first.
func (h *Host) Close() {
	if h != nil && h.release != nil {
		h.release()
	}
}
