//go:build !linux || !(amd64 || arm64)

// Package overlay builds a writable root, on Linux.
package overlay
