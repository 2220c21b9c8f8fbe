// Package boot is process 1 of a sandbox that runsc, Docker or QEMU has started. It finishes the sandbox
// from inside, and then becomes the agent. A program that links it takes over when started as [Program].
package boot

import "encoding/json"

const (
	// Program is where the agent's executable lies in a sandbox, and the argv[0] that makes it boot.
	Program = "/.brig/boot"
	// DiskDir is the tmpfs that /box, /tmp and /dev/shm are parts of.
	DiskDir = "/.brig/disk"
	// LateDir holds, each at its own path, what is to appear under /tmp once that has been mounted.
	LateDir = "/.brig/late"
	// CgroupDir is the group for commands in a virtual machine.
	CgroupDir = "/sys/fs/cgroup/code"
	// Ready is what a virtual machine says on its port when it is waiting for its Params. They follow as a
	// length, in four big-endian bytes, and JSON.
	Ready = "brig-boot 1\n"

	// VMArgument, in place of the Params, says that the kernel has only just started.
	VMArgument = "brig-vm"

	// ProbeRole prints a Report, with those of its arguments that are programs.
	ProbeRole = "brig-probe"
)

// Params say what is left to do. They are JSON, in argv[1] or on a virtual machine's port.
type Params struct {
	// ID lets the host look for this agent among its own processes.
	ID string `json:"id,omitempty"`
	// GVisor refuses to go on under any other kernel, and forbids new namespaces.
	GVisor bool `json:"gvisor,omitempty"`
	// Filter loads the system call filter of a native sandbox.
	Filter bool `json:"filter,omitempty"`
	// OneUser loads the filter for a root who is the only user.
	OneUser bool `json:"one_user,omitempty"`
	// DiskBytes, if set, is the room that /box, /tmp and /dev/shm share.
	DiskBytes int64 `json:"disk_bytes,omitempty"`
	// Late lists the paths in LateDir.
	Late []string `json:"late,omitempty"`

	// The rest is for a virtual machine, which may be one of many copies of a snapshot.
	Entropy     []byte `json:"entropy,omitempty"`
	UnixNano    int64  `json:"unix_nano,omitempty"`
	MemoryBytes int64  `json:"memory_bytes,omitempty"`
	Processes   int64  `json:"processes,omitempty"`
}

func (p Params) String() string {
	text, _ := json.Marshal(p) // nothing in it can fail
	return string(text)
}

// A Report is what a command sees of its sandbox.
type Report struct {
	Kernel string `json:"kernel"`
	// Log is the first line of the kernel's log, where that is gVisor's.
	Log          string   `json:"log"`
	UID          int      `json:"uid"`
	Capabilities uint64   `json:"capabilities"`
	NoNewPrivs   bool     `json:"no_new_privs"`
	Seccomp      bool     `json:"seccomp"`
	Interfaces   []string `json:"interfaces"`
	// UIDMap is the text of /proc/self/uid_map.
	UIDMap string `json:"uid_map"`
	// StatBroken is set where the kernel rejects a flag that ls and stat have passed since 2022.
	StatBroken bool `json:"stat_broken"`
	// Programs maps names to paths.
	Programs map[string]string `json:"programs"`
}
