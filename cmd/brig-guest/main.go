// Command brig-guest is brig's agent as a small static program, for sandboxes whose root or operating
// system is not the host's. It talks to brig on its stdin and stdout.
package main

import (
	"fmt"
	"os"
	"strings"

	"github.com/brig-sandbox/brig/internal/sandbox/guest/agent"
)

func main() {
	// Each role that this build has took over before main.
	if role := os.Args[0]; strings.HasPrefix(role, "brig-") && !strings.HasPrefix(role, "brig-guest") {
		fmt.Fprintf(os.Stderr, "brig-guest has no role %q, and belongs to another release of brig: run \"brig setup\" again\n", role)
		os.Exit(127)
	}
	agent.Main()
}
