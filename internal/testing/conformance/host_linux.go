package conformance

import (
	"io/fs"
	"os"
	"syscall"
)

func owner(info fs.FileInfo) any {
	stat := info.Sys().(*syscall.Stat_t)
	return [2]uint32{stat.Uid, stat.Gid}
}

// leakDescriptor keeps a file open without close-on-exec until the case ends, as a careless host program would.
func (t *T) leakDescriptor(name string) {
	fd, err := syscall.Open(name, os.O_RDONLY, 0)
	t.Check(err)
	t.Cleanup(func() { syscall.Close(fd) })
}
