//go:build amd64 || arm64

package isolate

import (
	"os"
	"os/signal"
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/brig-sandbox/brig/internal/jail"
	"golang.org/x/sys/unix"
)

// killOnSignal makes the signals that would end this process end the sandbox, so that the box is handed back
// and the meta file written. The result holds the first one's number.
func killOnSignal(s *jail.Sandbox) *atomic.Int32 {
	var caught atomic.Int32
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, unix.SIGHUP, unix.SIGINT, unix.SIGQUIT, unix.SIGTERM,
		unix.SIGABRT, unix.SIGILL, unix.SIGFPE, unix.SIGSEGV, unix.SIGBUS)
	go func() {
		caught.Store(int32((<-signals).(unix.Signal)))
		s.Kill()
	}()
	return &caught
}

// interrupts tells a request to stop from a signal that stands for a crash.
func interrupts(sig unix.Signal) bool {
	return sig == unix.SIGHUP || sig == unix.SIGINT || sig == unix.SIGQUIT || sig == unix.SIGTERM
}

// stayAwake has the kernel continue this process whenever it is stopped, for as long as it lives.
//
// The sandbox keeps the wall-time limit itself, but this process adds up the CPU time. It cannot be put out
// of the caller's reach, because judges signal it. So timers that send SIGCONT are pushed back for as long as
// it runs. The later ones are for a stop that comes when a busy machine has let the first expire.
func stayAwake() error {
	type event struct { // struct sigevent
		_              uint64
		signal, notify int32
		_              [48]byte
	}
	delays := [...]time.Duration{25 * time.Millisecond, 250 * time.Millisecond, 2500 * time.Millisecond}
	var timers [len(delays)]int32
	for i := range timers {
		resume := event{signal: int32(unix.SIGCONT)}
		if _, _, errno := unix.RawSyscall(unix.SYS_TIMER_CREATE, unix.CLOCK_MONOTONIC, uintptr(unsafe.Pointer(&resume)), uintptr(unsafe.Pointer(&timers[i]))); errno != 0 {
			return because(errno, "Cannot make a timer")
		}
	}
	pushBack := func() {
		for i, timer := range timers {
			when := unix.ItimerSpec{Value: unix.NsecToTimespec(int64(delays[i]))}
			_, _, _ = unix.RawSyscall6(unix.SYS_TIMER_SETTIME, uintptr(timer), 0, uintptr(unsafe.Pointer(&when)), 0, 0, 0) // valid, so it cannot fail
		}
	}
	pushBack()
	go func() {
		for range time.Tick(delays[0] / 2) {
			pushBack()
		}
	}()
	return nil
}

// lendTerminal puts the sandbox in the foreground, if this process is there, and returns how to undo that.
func lendTerminal(s *jail.Sandbox) (undo func(), err error) {
	us := unix.Getpgrp()
	for fd := range 3 {
		if foreground, err := unix.IoctlGetUint32(fd, unix.TIOCGPGRP); err != nil || int(foreground) != us {
			continue
		}
		if err := s.Ready(); err != nil { // it has its process group by then
			return nil, err
		}
		signal.Ignore(unix.SIGTTOU) // taking the terminal back from the background would stop this process
		if err := unix.IoctlSetPointerInt(fd, unix.TIOCSPGRP, s.Pid); err != nil {
			return nil, because(err, "Cannot hand over the terminal")
		}
		return func() { _ = unix.IoctlSetPointerInt(fd, unix.TIOCSPGRP, us) }, nil // it may have hung up
	}
	return func() {}, nil
}
