package subprocess

import (
	"os"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

func executable() (string, error) { return os.Executable() }

func attributes() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setsid: true} }

type gauge struct {
	pid            int
	ticksPerSecond float64
}

func newGauge(pid int) (*gauge, error) {
	frequency, err := unix.SysctlUint64("hw.tbfrequency")
	if err != nil || frequency == 0 {
		frequency = 1e9
	}
	return &gauge{pid, float64(frequency)}, nil
}

// sample does what proc_pid_rusage(3) does, which only cgo could call.
func (g *gauge) sample() Sample {
	const sysProcInfo, callPidRusage, rusageInfoV0 = 336, 9, 0
	var info struct {
		_            [16]byte
		user, system uint64 // in ticks of the time base
		_            [5]uint64
		footprint    uint64
		_            [2]uint64
	}
	if _, _, errno := syscall.Syscall6(sysProcInfo, callPidRusage, uintptr(g.pid), rusageInfoV0, 0, uintptr(unsafe.Pointer(&info)), 0); errno != 0 {
		return Sample{}
	}
	cpu := float64(info.user+info.system) / g.ticksPerSecond * float64(time.Second)
	return Sample{CPU: time.Duration(cpu), MemoryBytes: int64(info.footprint)}
}

func (*gauge) close() {}
