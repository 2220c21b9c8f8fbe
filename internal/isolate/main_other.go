//go:build !linux || !(amd64 || arm64)

package isolate

import (
	"fmt"
	"os"
)

// Main refuses: boxes are made of Linux namespaces.
func Main([]string) int {
	fmt.Fprintln(os.Stderr, "isolate works only on Linux, on amd64 or arm64")
	return exitInternal
}
