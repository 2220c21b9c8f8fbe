package daemontest

import (
	"fmt"
	"os"
	"strings"
)

// PeakBytes returns the most resident memory that the daemon has had, on Linux.
func (d *Daemon) PeakBytes() (int64, error) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", d.Process.Pid))
	if err != nil {
		return 0, err
	}
	var kibibytes int64
	_, rest, _ := strings.Cut(string(status), "VmHWM:")
	_, err = fmt.Sscan(rest, &kibibytes)
	return kibibytes << 10, err
}
