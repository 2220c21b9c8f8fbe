package runtimes

import (
	"github.com/brig-sandbox/brig/internal/sandbox/guest"
	"github.com/brig-sandbox/brig/internal/sandbox/provider"
)

// GVisorCapabilities are the agent's under gVisor, where they mean nothing to the host. Only a command of root's gets some.
var GVisorCapabilities = []string{"CHOWN", "DAC_OVERRIDE", "FOWNER", "FSETID", "KILL", "NET_ADMIN", "NET_BIND_SERVICE", "SETGID", "SETPCAP", "SETUID", "SYS_ADMIN", "SYS_PTRACE"}

const (
	// gVisorBytes covers gVisor's kernel and file server when idle.
	gVisorBytes = 48 << 20
	// SamplingBytes is the room above the memory limit in which a sampler can pick one process to kill,
	// before the host's kernel would act.
	SamplingBytes = 96 << 20
	// OOMScore makes the kernel, when the host runs out of memory, take a sandbox before it takes brig.
	OOMScore = 500
	// GVisorRuntimeBytes is what a gVisor sandbox holds beside the code's memory.
	GVisorRuntimeBytes = guest.MemoryBytes + gVisorBytes
)

// GVisorLimits returns the host's limits on a gVisor sandbox, and the options for its agent.
//
// The host's kernel can only kill the whole sandbox for memory. That serves for one command, but a session
// has to survive, so there a sampler acts first. The host sees gVisor's threads and not the code's, so its
// limit on those is only a backstop to the one inside.
func GVisorLimits(spec provider.Spec) (memoryBytes, tasks int64, options guest.Options) {
	memoryBytes = spec.Limits.MemoryBytes + spec.StdinBytes + GVisorRuntimeBytes
	if spec.Kept {
		memoryBytes += SamplingBytes
	}
	return memoryBytes, 512 + 16*spec.Limits.Processes,
		guest.Options{Spec: spec, UID: provider.UID, LimitProcesses: true, ForksCountOnly: true, SampleMemory: spec.Kept, Patience: Patience}
}
