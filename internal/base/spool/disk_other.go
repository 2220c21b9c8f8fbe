//go:build !linux && !darwin && !windows

package spool

import "os"

// freeBytes knows of no disk, so content stays within the allowance of memory.
func freeBytes(*os.File) int64 { return 0 }
