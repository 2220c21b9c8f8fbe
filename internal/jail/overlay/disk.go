//go:build linux && (amd64 || arm64)

package overlay

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"sync"

	"golang.org/x/sys/unix"
)

const block = 4096

// room is DiskBytes in whole blocks, so that no byte past it fits.
func (b *builder) room() int64 { return max(block, b.DiskBytes/block*block) }

func (b *builder) inodes() int64 { return 1024 + b.DiskBytes/block }

// errNoDisk is in the errors that leave the private layer in memory.
var errNoDisk = errors.New("this machine gives brig no disks")

func (b *builder) mountDisk() error {
	if err := os.Mkdir("disk", 0o700); err != nil {
		return err
	}
	if b.privileged {
		if err := b.mountLoop(); !errors.Is(err, errNoDisk) {
			b.root.OnDisk = err == nil
			return err
		}
	}
	if err := unix.Mount("tmpfs", "disk", "tmpfs", 0, fmt.Sprintf("mode=700,size=%d,nr_inodes=%d", b.room(), b.inodes())); err != nil {
		return fmt.Errorf("mounting a tmpfs: %w", err)
	}
	return nil
}

// mountLoop mounts a new ext4. Only the host's kernel ever writes to its file.
func (b *builder) mountLoop() error {
	control, err := os.OpenFile("/dev/loop-control", os.O_RDWR, 0)
	if err != nil {
		return errNoDisk
	}
	defer control.Close()
	if err := b.makeDiskFile(); err != nil {
		return err
	}
	for {
		number, err := unix.IoctlRetInt(int(control.Fd()), unix.LOOP_CTL_GET_FREE)
		if err != nil {
			return errNoDisk
		}
		if err := b.mountThrough("loop" + strconv.Itoa(number)); !errors.Is(err, errTaken) {
			return err
		}
	}
}

var errTaken = errors.New("another process took the loop device")

// mountThrough makes its own node, since a container's /dev does not gain the new ones. Direct I/O keeps the
// pages from being cached twice.
func (b *builder) mountThrough(loop string) error {
	var major, minor uint32
	numbers, _ := os.ReadFile("/sys/block/" + loop + "/dev")
	if _, err := fmt.Sscanf(string(numbers), "%d:%d", &major, &minor); err != nil || unix.Mknod(loop, unix.S_IFBLK|0o600, int(unix.Mkdev(major, minor))) != nil {
		return errNoDisk
	}
	defer os.Remove(loop)
	device, err := os.OpenFile(loop, os.O_RDWR, 0)
	if errors.Is(err, unix.ENXIO) { // it is being taken apart
		return errTaken
	} else if err != nil {
		return errNoDisk
	}
	defer device.Close()
	err = unix.IoctlLoopConfigure(int(device.Fd()), &unix.LoopConfig{
		Fd: uint32(b.root.host.Fd()), Size: block, Info: unix.LoopInfo64{Flags: unix.LO_FLAGS_AUTOCLEAR | unix.LO_FLAGS_DIRECT_IO},
	})
	if errors.Is(err, unix.EBUSY) {
		return errTaken
	}
	if err == nil {
		err = unix.Mount(loop, "disk", "ext4", unix.MS_NOATIME, "noinit_itable,nobarrier,noauto_da_alloc,errors=continue")
	}
	if err != nil {
		return fmt.Errorf("mounting the sandbox's disk: %w", err)
	}
	return nil
}

// makeDiskFile makes a sparse file with no name.
func (b *builder) makeDiskFile() (err error) {
	if err := os.MkdirAll(b.DiskDir, 0o700); err != nil {
		return err
	}
	if b.root.host, err = os.CreateTemp(b.DiskDir, "disk"); err != nil {
		return err
	}
	var system unix.Statfs_t
	if err := errors.Join(os.Remove(b.root.host.Name()), unix.Fstatfs(int(b.root.host.Fd()), &system)); err != nil {
		return err
	}
	if free := int64(system.Bavail) * system.Bsize; system.Type == unix.TMPFS_MAGIC {
		return errNoDisk
	} else if free < min(b.DiskBytes, 1<<30) {
		return fmt.Errorf("%s has only %d MiB free: %w", b.DiskDir, free>>20, unix.ENOSPC)
	}
	// Beside the files there are the inodes, the bitmaps, and what ext4 holds back.
	size := (b.room() + b.room()/32 + b.inodes()*256 + 24<<20) / block * block
	if err := b.root.host.Truncate(size); err != nil {
		return err
	}
	return format(b.root.host, b.inodes())
}

// formatted holds what mke2fs wrote, by the number of inodes, which decides the size.
var formatted struct {
	sync.Mutex
	blocks map[int64]map[int64][]byte
}

// format runs mke2fs once for each size, since copying its few blocks is ten times as fast.
func format(file *os.File, inodes int64) (err error) {
	formatted.Lock()
	defer formatted.Unlock()
	if blocks := formatted.blocks[inodes]; blocks != nil {
		for at, data := range blocks {
			if _, err := file.WriteAt(data, at); err != nil {
				return err
			}
		}
		return nil
	}
	var program string
	for _, name := range []string{"/sbin/mke2fs", "/usr/sbin/mke2fs", "mke2fs"} {
		if program, err = exec.LookPath(name); err == nil {
			break
		}
	}
	if err != nil {
		return errNoDisk
	}
	cmd := exec.Command(program, "-qF", "-b", strconv.Itoa(block), "-I", "256", "-m", "0", "-N", strconv.FormatInt(inodes, 10),
		"-O", "none,ext_attr,filetype,dir_index,dir_nlink,extent,extra_isize,flex_bg,huge_file,large_file,sparse_super,sparse_super2,uninit_bg",
		"-E", "lazy_itable_init=1,nodiscard,num_backup_sb=0", "/proc/self/fd/3")
	cmd.ExtraFiles, cmd.Dir = []*os.File{file}, "/"
	if said, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("formatting the sandbox's disk: %w: %.300q", err, said)
	}
	const mostSizes = 16
	if formatted.blocks == nil || len(formatted.blocks) == mostSizes {
		formatted.blocks = map[int64]map[int64][]byte{}
	}
	formatted.blocks[inodes], err = written(file)
	return err
}

// written returns the blocks of a sparse file that are not all zeros.
func written(file *os.File) (map[int64][]byte, error) {
	blocks, zeros := map[int64][]byte{}, make([]byte, block)
	for at := int64(0); ; at += block {
		var err error
		if at, err = file.Seek(at, unix.SEEK_DATA); errors.Is(err, unix.ENXIO) {
			return blocks, nil
		}
		data := make([]byte, block)
		if err == nil {
			_, err = file.ReadAt(data, at)
		}
		if err != nil {
			return nil, err
		}
		if !bytes.Equal(data, zeros) {
			blocks[at] = data
		}
	}
}

// limitDisk fills all of the disk but its room with a file that the sandbox cannot see.
func (b *builder) limitDisk() error {
	if !b.root.OnDisk {
		return nil
	}
	ballast, err := os.Create("disk/ballast")
	if err != nil {
		return err
	}
	defer ballast.Close()
	var system unix.Statfs_t
	if err := unix.Fstatfs(int(ballast.Fd()), &system); err != nil {
		return err
	}
	if err := unix.Fallocate(int(ballast.Fd()), 0, 0, int64(system.Bavail)*block-b.room()); err != nil {
		return fmt.Errorf("sizing the sandbox's disk: %w", err)
	}
	return nil
}

// abandon stops an ext4 without writing anything more.
func abandon(fd int) error {
	const shutDown, withoutFlushing = 0x8004587d, 2 // EXT4_IOC_SHUTDOWN, EXT4_GOING_FLAGS_NOLOGFLUSH
	return unix.IoctlSetPointerInt(fd, shutDown, withoutFlushing)
}
