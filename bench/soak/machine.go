//go:build linux

package main

import (
	"archive/tar"
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/brig-sandbox/brig/internal/testing/tinyelf"
)

// diskBytes has room for hours of one daemon's receipts. Its file is sparse.
const diskBytes = 2 << 30

// prepare sets up the soak's own namespaces: loopback, a disk that it can fill, and an image's archive.
func (s *soak) prepare() error {
	for _, own := range s.cgroups {
		// A cgroup competes for cores as one process does, and this one holds ten servers. Each tree has one of the files, or none.
		for name, weight := range map[string]string{"cpu.shares": "10240", "cpu.weight": "1000"} {
			_ = os.WriteFile(filepath.Join(own, name), []byte(weight), 0)
		}
	}
	var archive bytes.Buffer
	files := tar.NewWriter(&archive)
	err := files.WriteHeader(&tar.Header{Name: "flip", Mode: 0o755, Size: int64(len(tinyelf.Flip()))})
	_, writeErr := files.Write(tinyelf.Flip())
	return errors.Join(err, writeErr, files.Close(), os.WriteFile(s.path("image.tar"), archive.Bytes(), 0o644),
		raiseLoopback(),
		os.Mkdir(s.path("disk"), 0o755), os.WriteFile(s.path("disk.img"), nil, 0o600), os.Truncate(s.path("disk.img"), diskBytes),
		command(exec.Command("/sbin/mke2fs", "-qF", "-t", "ext4", "-m", "0", "-E", "lazy_journal_init=1", s.path("disk.img"))),
		command(exec.Command("mount", "-n", "-o", "loop,nobarrier,noinit_itable", s.path("disk.img"), s.path("disk"))),
		// A mount that a sandbox failed to keep to itself would now show.
		syscall.Mount("", "/", "", syscall.MS_REC|syscall.MS_SHARED, ""))
}

func (s *soak) path(elem ...string) string { return filepath.Join(s.dir, filepath.Join(elem...)) }

func command(cmd *exec.Cmd) error {
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", cmd, err, out)
	}
	return nil
}

func raiseLoopback() error {
	socket, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(socket)
	lo, err := unix.NewIfreq("lo")
	if err != nil {
		return err
	}
	lo.SetUint16(unix.IFF_UP)
	return unix.IoctlIfreq(socket, unix.SIOCSIFFLAGS, lo)
}
