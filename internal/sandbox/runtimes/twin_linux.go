package runtimes

import (
	"debug/buildinfo"
	"debug/elf"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"syscall"
	"time"

	"github.com/brig-sandbox/brig/internal/base/version"
)

// HostAgent returns the smallest program that is this brig's agent in the host's root. This program always is
// one, so unless BRIG_GUEST names it, brig-guest is taken only where it is of the same build.
func HostAgent() string {
	const self = "/proc/self/exe"
	agent, err := FindAgent(runtime.GOARCH)
	if err != nil || os.Getenv("BRIG_GUEST") == "" && (filepath.Base(agent) != "brig-guest" || !areTwins(self, agent)) {
		return self
	}
	return agent
}

// areTwins reports whether two programs have one owner and one version of brig. Where the version does not say
// which source they were built from, they must have been written together.
func areTwins(a, b string) bool {
	var files [2]os.FileInfo
	var builds [2]*debug.BuildInfo
	for i, name := range []string{a, b} {
		var statErr, readErr error
		files[i], statErr = os.Stat(name)
		if builds[i], readErr = buildinfo.ReadFile(name); statErr != nil || readErr != nil {
			return false
		}
	}
	owner := func(f os.FileInfo) uint32 { return f.Sys().(*syscall.Stat_t).Uid }
	own, exact := version.In(builds[0])
	other, _ := version.In(builds[1])
	return owner(files[0]) == owner(files[1]) && own == other && (exact || files[0].ModTime().Sub(files[1].ModTime()).Abs() < time.Minute)
}

// Loaded returns as much of a program as the kernel loads, which leaves out its symbols and its debugging data.
func Loaded(program *os.File) (io.Reader, error) {
	f, err := elf.NewFile(program)
	if err != nil {
		return nil, err
	}
	var end uint64
	for _, p := range f.Progs {
		end = max(end, p.Off+p.Filesz)
	}
	return io.LimitReader(program, int64(end)), nil
}
