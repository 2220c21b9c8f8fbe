package cgroup

import (
	"os"
	"path/filepath"
	"sync"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"
)

// killsFile is the file that counts the kernel's kills among this process's neighbours, as narrowly as any does.
var killsFile = sync.OnceValue(func() string {
	membership, _ := os.ReadFile("/proc/self/cgroup")
	mounts, _ := mountinfo.GetMounts(mountinfo.FSTypeFilter("cgroup", "cgroup2"))
	for _, tree := range locate(string(membership), mounts, "") {
		name := "memory.oom_control"
		if tree.v2 {
			name = "memory.events.local"
		}
		for dir := tree.own; (tree.v2 || tree.memory) && dir != "/"; dir = filepath.Dir(dir) {
			if file := filepath.Join(dir, name); unix.Access(file, unix.R_OK) == nil {
				return file
			}
		}
	}
	return "/proc/vmstat"
})

// KillsAround counts the kernel's kills for memory in this process's own cgroup, which is where a sandbox
// without a group lives.
func KillsAround() int64 {
	text, _ := ReadAt(unix.AT_FDCWD, killsFile())
	return field(text, "oom_kill")
}
