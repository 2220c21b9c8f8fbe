// Command brig runs untrusted code, and says how strong the wall around it was.
package main

import (
	"os"

	"github.com/brig-sandbox/brig/internal/cli"
	_ "github.com/brig-sandbox/brig/internal/cli/ahead" // gives "brig run" a head start
)

func main() { os.Exit(cli.Main(os.Args[1:])) }
