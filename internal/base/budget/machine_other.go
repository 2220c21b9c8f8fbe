//go:build !linux

package budget

// Go raises its limit on open files to what the system allows, which on macOS is at least this.
func machine() (Amount, func() Amount) { return unseen(10240) }
