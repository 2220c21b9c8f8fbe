package subprocess

import (
	"bytes"
	"os"
	"strconv"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// executable is this very program, even if its file has been replaced.
func executable() (string, error) { return "/proc/self/exe", nil }

func attributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setsid: true, Pdeathsig: syscall.SIGKILL}
}

type gauge struct {
	clock  int32
	status *os.File
}

func newGauge(pid int) (*gauge, error) {
	const cpuClockSched = 2 // with the pid's complement, as clock_getcpuclockid(3) makes it
	status, err := os.Open("/proc/" + strconv.Itoa(pid) + "/status")
	return &gauge{int32(^pid<<3 | cpuClockSched), status}, err
}

func (g *gauge) sample() Sample {
	var cpu unix.Timespec
	var buffer [4096]byte
	err := unix.ClockGettime(g.clock, &cpu)
	// The open file stays with this process, so a pid that was used again shows as an empty read.
	n, _ := g.status.ReadAt(buffer[:], 0)
	if err != nil || n == 0 {
		return Sample{}
	}
	field := func(name string) int64 {
		_, rest, _ := bytes.Cut(buffer[:n], []byte("\n"+name+":"))
		number, _, _ := bytes.Cut(rest, []byte("kB"))
		kib, _ := strconv.ParseInt(string(bytes.TrimSpace(number)), 10, 64)
		return kib << 10
	}
	files := field("RssFile")
	return Sample{time.Duration(cpu.Nano()), field("VmRSS") - files, field("VmHWM") - files}
}

func (g *gauge) close() {
	if g != nil {
		g.status.Close()
	}
}
