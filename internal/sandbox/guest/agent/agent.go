// Package agent is brig's hand inside a sandbox. It starts commands, moves files and carries connections
// to grants, all over its stdin and stdout, and exits when they close.
//
// A program that links this package becomes the agent when it is started with [Role] as argv[0].
package agent

import (
	"fmt"
	"os"
	"runtime"
)

// Role is the argv[0] that makes a program the agent.
const Role = "brig-agent"

// Resumable, as the first argument, says that stdin and stdout carry the frames of package link.
const Resumable = "resumable"

// What a provider adds to a box's limits for the agent.
const (
	// Tasks is the number of threads that the agent starts ahead, so that it needs no more when the code
	// has used up the process limit.
	Tasks = 12
	// MemoryBytes covers the agent at work, with the input that commands leave unread.
	MemoryBytes = 16 << 20
)

func init() {
	// A set-uid program must not hand its privileges to whoever chooses its argv[0].
	if len(os.Args) > 0 && os.Args[0] == Role && os.Geteuid() == os.Getuid() && os.Getegid() == os.Getgid() {
		Main()
	}
}

// Main is the agent. It does not return.
func Main() {
	// The main thread is kept idle. It cannot end as the others can, so startThreads would miscount it, and during
	// package initialisation every wake-up there would cost a thread switch.
	runtime.LockOSThread()
	go func() {
		if err := run(); err != nil {
			fmt.Fprintf(os.Stderr, "%s: %v\n", Role, err)
			os.Exit(1)
		}
		os.Exit(0)
	}()
	select {}
}
