// Package quick makes system calls that cannot block, without announcing them to Go's runtime.
//
// An ordinary system call wakes the runtime's monitor thread, in case it blocks, and that thread then looks again
// every 20 microseconds. A process that is idle between any two messages would pay for this in each.
package quick
