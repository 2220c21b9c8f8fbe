//go:build amd64 || arm64

package boot

import (
	"encoding/json"
	"errors"
	"net"
	"os"
	"os/exec"
	"strings"

	"golang.org/x/sys/unix"
)

// gVisorLog returns the line with which gVisor's made-up kernel log begins, or else the empty string.
func gVisorLog() string {
	log := make([]byte, 4096)
	n, err := unix.Klogctl(unix.SYSLOG_ACTION_READ_ALL, log)
	if err != nil {
		return ""
	}
	line, _, _ := strings.Cut(string(log[:n]), "\n")
	if _, text, _ := strings.Cut(line, "] "); strings.HasPrefix(text, "Starting gVisor") {
		return text
	}
	return ""
}

func probe(programs []string) error {
	r := Report{Log: gVisorLog(), UID: os.Geteuid(), Programs: map[string]string{}}
	var system unix.Utsname
	var held [2]unix.CapUserData
	interfaces, err := net.Interfaces()
	if err = errors.Join(err, unix.Uname(&system), unix.Capget(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &held[0])); err != nil {
		return err
	}
	r.Kernel = unix.ByteSliceToString(system.Release[:])
	r.Capabilities = uint64(held[1].Permitted)<<32 | uint64(held[0].Permitted)
	for _, i := range interfaces {
		// Some kernels give every namespace tunnel devices, which stay down.
		if i.Flags&net.FlagUp != 0 && i.Flags&net.FlagLoopback == 0 {
			r.Interfaces = append(r.Interfaces, i.Name)
		}
	}
	uids, _ := os.ReadFile("/proc/self/uid_map")
	r.UIDMap = string(uids)
	set, _ := unix.PrctlRetInt(unix.PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0)
	mode, _ := unix.PrctlRetInt(unix.PR_GET_SECCOMP, 0, 0, 0, 0)
	r.NoNewPrivs, r.Seccomp = set == 1, mode == unix.SECCOMP_MODE_FILTER
	r.StatBroken = errors.Is(unix.Fstatat(unix.AT_FDCWD, "/", new(unix.Stat_t), unix.AT_NO_AUTOMOUNT), unix.EINVAL)
	for _, name := range programs {
		if path, err := exec.LookPath(name); err == nil {
			r.Programs[name] = path
		}
	}
	return json.NewEncoder(os.Stdout).Encode(r)
}
