//go:build !linux

package subprocess

// Confinement says what the kernel shows of the worker's wall.
func (*Worker) Confinement() string { return "none" }

func confine() error { return nil }
