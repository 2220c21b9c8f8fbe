package mirror

import (
	"bufio"
	"crypto/sha256"
	"encoding/hex"
	"hash"
	"os"
)

// A draft is a file on its way into the cache. Room is made for its bytes before they are written.
// After an error it takes no more, and commit returns that error.
type draft struct {
	*bufio.Writer
	cache          *cache
	file           *os.File
	sum            hash.Hash
	size, reserved int64
}

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(p []byte) (int, error) { return f(p) }

func (c *cache) draft() (*draft, error) {
	f, err := os.CreateTemp(c.path("tmp"), "")
	if err != nil {
		return nil, cacheError(err)
	}
	d := &draft{cache: c, file: f, sum: sha256.New()}
	d.Writer = bufio.NewWriterSize(writerFunc(d.write), 64<<10)
	return d, nil
}

func (d *draft) write(p []byte) (int, error) {
	if need := d.size + int64(len(p)); need > d.reserved {
		if err := d.reserve(min(need+d.size/8, max(need, d.cache.max/2))); err != nil {
			return 0, err
		}
	}
	n, err := d.file.Write(p)
	d.sum.Write(p[:n])
	d.size += int64(n)
	return n, cacheError(err)
}

// reserve makes room for the draft to grow to a size. The file takes that size at once, for other processes to see.
func (d *draft) reserve(size int64) error {
	if size > d.cache.max {
		return errFull
	}
	err := d.cache.makeRoom(onDisk(size)-onDisk(d.reserved), func() error { return d.file.Truncate(size) })
	if err == nil {
		d.reserved = size
	}
	return cacheError(err)
}

// commit moves the draft to the name of its digest.
func (d *draft) commit() (blob, error) {
	if err := d.Flush(); err != nil {
		return blob{}, err
	}
	// After a crash, that name must not stand for other bytes.
	if err := d.file.Sync(); err != nil {
		return blob{}, cacheError(err)
	}
	b := blob{hex.EncodeToString(d.sum.Sum(nil)), d.size}
	return b, d.rename(d.cache.path("blobs", b.SHA256))
}

func (d *draft) rename(name string) error {
	if err := d.Flush(); err != nil {
		return err
	}
	if err := d.file.Truncate(d.size); err != nil {
		return cacheError(err)
	}
	if err := d.file.Close(); err != nil {
		return cacheError(err)
	}
	// Under the lock, so that a count of the cache sees the file once.
	return cacheError(d.cache.locked(func() error { return os.Rename(d.file.Name(), name) }))
}

// discard does nothing to a draft that was renamed.
func (d *draft) discard() {
	_ = d.file.Close()
	_ = os.Remove(d.file.Name())
}
