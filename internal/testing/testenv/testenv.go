// Package testenv gives tests the tools that they need, or skips them.
package testenv

import (
	"os"
	"os/exec"
	"testing"
)

// Missing skips the test, saying what it lacks and how to get it. In CI it fails the test.
func Missing(t testing.TB, format string, args ...any) {
	t.Helper()
	if os.Getenv("CI") != "" {
		t.Fatalf(format, args...)
	}
	t.Skipf(format, args...)
}

// Tool returns the path of a program, which `install` tells how to get.
func Tool(t testing.TB, name, install string) string {
	t.Helper()
	path, err := exec.LookPath(name)
	if err != nil {
		Missing(t, "%s is missing: %s", name, install)
	}
	return path
}

// Root requires the test to run as root.
func Root(t testing.TB) {
	t.Helper()
	if os.Geteuid() != 0 {
		Missing(t, "this test needs root: run it with sudo")
	}
}
