// Command brig-guest is brig's agent as a small static program, for sandboxes whose root or operating
// system is not the host's. It talks to brig on its stdin and stdout.
package main

import "github.com/brig-sandbox/brig/internal/guest/agent"

func main() { agent.Main() }
