// Command isolate runs a contestant's program in a box, with the command line of ioi/isolate.
//
// It may be installed setuid root, so it imports nothing that can take over the process at start-up.
// The settings below spare the runtime work that a process of a few milliseconds never gains from.
//
//go:debug updatemaxprocs=0
//go:debug decoratemappings=0
package main

import (
	"os"

	"github.com/brig-sandbox/brig/internal/isolate"
)

func main() {
	os.Exit(isolate.Main(os.Args[1:]))
}
