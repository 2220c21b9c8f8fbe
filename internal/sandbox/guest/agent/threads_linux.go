package agent

import (
	"runtime"
	"runtime/metrics"
	"sync"
)

// startThreads leaves the runtime with Tasks threads, so that the rest of a process limit is the code's. The
// runtime never ends an idle thread, and dies if it cannot start one that it wants.
func startThreads() {
	// Only the runtime's own count holds still: reading /proc is a system call, which can add a thread.
	count := []metrics.Sample{{Name: "/sched/threads/total:threads"}}
	missing := func() int {
		metrics.Read(count)
		return Tasks - int(count[0].Value.Uint64())
	}
	release := make(chan struct{})
	var holders sync.WaitGroup
	for missing() > 0 {
		held := make(chan struct{})
		holders.Go(func() {
			runtime.LockOSThread()
			defer runtime.UnlockOSThread()
			close(held)
			<-release
		})
		<-held
	}
	close(release)
	holders.Wait()
	// A round may have added two. A goroutine that ends while locked takes its thread with it.
	for range -missing() {
		holders.Go(runtime.LockOSThread)
		holders.Wait()
	}
}
