package layer

import (
	"errors"
	"io"
	"os"

	"golang.org/x/sys/unix"
)

// A descriptor is a regular file without the system calls that an os.File spends on its poller.
type descriptor int

func (d descriptor) Read(p []byte) (int, error) {
	n, err := retry(func() (int, error) { return unix.Read(int(d), p) })
	if n == 0 && len(p) > 0 {
		err = io.EOF
	}
	return max(n, 0), err
}

func (d descriptor) WriteAt(p []byte, at int64) (done int, err error) {
	for done < len(p) {
		n, err := retry(func() (int, error) { return unix.Pwrite(int(d), p[done:], at+int64(done)) })
		if err != nil {
			return done, err
		}
		done += n
	}
	return done, nil
}

func (d descriptor) Truncate(size int64) error { return unix.Ftruncate(int(d), size) }

func (d descriptor) seekData(at, size int64) (int64, error) {
	data, err := unix.Seek(int(d), at, unix.SEEK_DATA)
	switch {
	case errors.Is(err, unix.ENXIO):
		return size, nil
	case err != nil: // the file system does not tell where its holes are
		return at, nil
	case data%block == 0:
		return data, nil
	}
	return unix.Seek(int(d), max(at, data-data%block), io.SeekStart)
}

func seekData(f *os.File, at, size int64) (int64, error) {
	if info, err := f.Stat(); err != nil || !info.Mode().IsRegular() || info.Size() < size {
		return at, err
	}
	return descriptor(f.Fd()).seekData(at, size)
}
