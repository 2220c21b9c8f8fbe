package subprocess

import (
	"os"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/windows"
)

func executable() (string, error) { return os.Executable() }

func attributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{CreationFlags: windows.CREATE_NEW_PROCESS_GROUP | windows.DETACHED_PROCESS}
}

// A gauge also holds the job object, whose closing kills the worker when the supervisor dies.
type gauge struct{ process, job windows.Handle }

func newGauge(pid int) (g *gauge, err error) {
	g = &gauge{}
	const access = windows.PROCESS_QUERY_INFORMATION | windows.PROCESS_VM_READ | windows.PROCESS_SET_QUOTA | windows.PROCESS_TERMINATE
	if g.process, err = windows.OpenProcess(access, false, uint32(pid)); err != nil {
		return g, err
	}
	if g.job, err = windows.CreateJobObject(nil, nil); err != nil {
		return g, err
	}
	var job windows.JOBOBJECT_EXTENDED_LIMIT_INFORMATION
	job.BasicLimitInformation.LimitFlags = windows.JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE
	if _, err = windows.SetInformationJobObject(g.job, windows.JobObjectExtendedLimitInformation,
		uintptr(unsafe.Pointer(&job)), uint32(unsafe.Sizeof(job))); err != nil {
		return g, err
	}
	return g, windows.AssignProcessToJobObject(g.job, g.process)
}

var getProcessMemoryInfo = windows.NewLazySystemDLL("kernel32.dll").NewProc("K32GetProcessMemoryInfo")

func (g *gauge) sample() Sample {
	var created, exited, kernel, user windows.Filetime
	if windows.GetProcessTimes(g.process, &created, &exited, &kernel, &user) != nil {
		return Sample{}
	}
	span := func(t windows.Filetime) time.Duration {
		return time.Duration(int64(t.HighDateTime)<<32|int64(t.LowDateTime)) * 100
	}
	var counters struct { // PROCESS_MEMORY_COUNTERS
		size, _       uint32
		peak, current uintptr
		_             [6]uintptr
	}
	counters.size = uint32(unsafe.Sizeof(counters))
	_, _, _ = getProcessMemoryInfo.Call(uintptr(g.process), uintptr(unsafe.Pointer(&counters)), uintptr(counters.size))
	return Sample{span(kernel) + span(user), int64(counters.current), int64(counters.peak)}
}

func (g *gauge) close() {
	if g != nil {
		_, _ = windows.CloseHandle(g.job), windows.CloseHandle(g.process)
	}
}
