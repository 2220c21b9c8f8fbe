package replica

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/brig-sandbox/brig/internal/jail/script"
)

const (
	// stopped is the byte that the child writes once it will change nothing more.
	stopped = 'S'

	longestDescription = 16 << 20
	// mostRead bounds the memory that is looked through, most of which may be zero.
	mostRead = 16 << 30
	// poolBytes is the size and alignment of the pools of Python's own allocator, from 3.10 on.
	poolBytes = 16 << 10
	readBytes = 16 * poolBytes
	// largestChunk keeps out of the image the blocks that are large enough to be mostly zero.
	largestChunk = 8 << 20
)

// An Image is a captured process.
type Image struct {
	// Memory is a sealed file.
	Memory *os.File
	// Bytes is what the image takes.
	Bytes int64

	program []byte
	script  *script.Script
}

// A piece is a stretch of memory in the image.
type piece struct {
	address, size, offset uintptr
	// mapped pieces share their pages until they write to them. The others are copied.
	mapped bool
}

// A capture talks to capture.py.
type capture struct {
	channel      io.ReadWriter
	stored, most int64
	read         uintptr
}

// Capture copies the Python at the other end of the channel, once that has called Source's fork(). The image
// takes no more than most bytes.
func Capture(channel io.ReadWriter, most int64) (*Image, error) {
	c := &capture{channel: channel, most: most}
	d, err := c.describe()
	if err != nil {
		return nil, fmt.Errorf("the template's description of itself: %w", err)
	}
	var st state
	var robust [8]byte
	if err := errors.Join(c.readAt(script.Memory(&st), stateAt), c.readAt(robust[:], d.threadID+robustListAfterID)); err != nil {
		return nil, err
	}
	from, to := io.Pipe()
	copied := make(chan struct{})
	go func() {
		defer close(copied)
		to.CloseWithError(c.copyMemory(to, d.regions))
	}()
	fd, err := script.Seal("brig-template", from, 0o444)
	from.Close()
	if <-copied; err != nil {
		return nil, err
	}
	// An empty list points to itself.
	s, program := restore(d, st, binary.NativeEndian.Uint64(robust[:]) == uint64(d.threadID+robustListAfterID))
	return &Image{Memory: os.NewFile(uintptr(fd), "template"), Bytes: c.stored + 4*int64(len(program)), program: program, script: s}, nil
}

func (c *capture) describe() (*description, error) {
	var said [1]byte
	if _, err := io.ReadFull(c.channel, said[:]); err != nil || said[0] != stopped {
		return nil, errors.Join(errors.New("it did not get as far as its fork"), err)
	}
	if _, err := c.channel.Write(said[:]); err != nil {
		return nil, err
	}
	var size uint64
	if err := binary.Read(c.channel, binary.NativeEndian, &size); err != nil || size > longestDescription {
		return nil, errors.Join(errors.New("there is none, or it is too long"), err)
	}
	text := make([]byte, size)
	if _, err := io.ReadFull(c.channel, text); err != nil {
		return nil, err
	}
	return parseDescription(string(text))
}

func (c *capture) readAt(data []byte, address uintptr) error {
	if c.read += uintptr(len(data)); c.read > mostRead {
		return errors.New("the template has too much memory")
	}
	_, err := c.channel.Write(script.Memory(&[2]uintptr{address, uintptr(len(data))}))
	if err == nil {
		_, err = io.ReadFull(c.channel, data)
	}
	if err != nil {
		return fmt.Errorf("reading the template's memory at %#x: %w", address, err)
	}
	return nil
}

func (c *capture) copyMemory(to io.Writer, regions []region) error {
	buffer, pieces := make([]byte, readBytes), 0
	for i := range regions {
		r := &regions[i]
		if !r.written || r.isKernels() || r.has("wf") { // MADV_WIPEONFORK
			continue
		}
		for at, chunkEnd := r.start, r.start; at < r.end; {
			data := buffer[:min(r.end-at, readBytes-at%poolBytes)]
			if err := c.readAt(data, at); err != nil {
				return err
			}
			for len(data) > 0 {
				size, keep, mapped := r.next(at, data, &chunkEnd)
				if keep {
					if _, err := to.Write(data[:size]); err != nil {
						return err
					}
					r.add(piece{at, size, uintptr(c.stored), mapped})
					if c.stored += int64(size); c.stored > c.most || pieces+len(r.pieces) > mostRegions {
						return errors.New("the template has too much memory")
					}
				}
				at, data = at+size, data[size:]
			}
		}
		pieces += len(r.pieces)
	}
	return nil
}

// next says what becomes of the first pages of data. A file's pages are not quite anonymous ones: MADV_DONTNEED
// does not zero them, and mremap(2) would grow into the next piece. So only memory whose owner does neither is mapped.
func (r *region) next(at uintptr, data []byte, chunkEnd *uintptr) (size uintptr, keep, mapped bool) {
	switch {
	case r.isFile() || r.name == "[heap]" || r.isBSS:
		return uintptr(len(data)), true, true
	case r.name == "[stack]":
	case at < *chunkEnd:
		return min(uintptr(len(data)), *chunkEnd-at), true, true
	case at%poolBytes == 0 && len(data) >= poolBytes && isPool(data, poolBytes):
		return poolBytes, true, true
	case isPool(data, page): // before Python 3.10
		return page, true, true
	default:
		// With its first page copied, a chunk is two mappings, so mremap fails and realloc copies.
		*chunkEnd = at + chunkSize(data, min(r.end-at, largestChunk))
	}
	return page, bytes.Count(data[:page], []byte{0}) < page, false
}

// chunkSize is zero unless data starts with the header of a block that glibc's malloc has mapped.
func chunkSize(data []byte, most uintptr) uintptr {
	const isMapped = 2
	before, size := binary.NativeEndian.Uint64(data), uintptr(binary.NativeEndian.Uint64(data[8:]))
	if before != 0 || size%page != isMapped || size-isMapped > most {
		return 0
	}
	return size - isMapped
}

// isPool knows a pool of Python's by its header, whose last word follows from the size of its blocks.
func isPool(data []byte, size uint32) bool {
	const classes, step = 32, 16
	class, last := binary.NativeEndian.Uint32(data[36:]), binary.NativeEndian.Uint32(data[44:])
	return class < classes && last == size-step*(class+1)
}

func (r *region) add(p piece) {
	if n := len(r.pieces); n > 0 {
		if last := &r.pieces[n-1]; last.mapped == p.mapped && last.address+last.size == p.address {
			last.size += p.size
			return
		}
	}
	r.pieces = append(r.pieces, p)
}

// Executable returns the descriptor of a new copy of the program. Each sandbox needs its own: code can reach its
// executable, and without root it owns it.
func (i *Image) Executable() (int, error) {
	return script.Seal("brig-replica", bytes.NewReader(i.program), 0o555)
}

// Explain returns the error in what a replica that did not start wrote to its channel.
func (i *Image) Explain(written []byte) error {
	var r script.Report
	copy(script.Memory(&r), written)
	if what, object, err := i.script.Explain(r); err != nil {
		return fmt.Errorf("a replica could not %s %s: %w", what, object, err)
	}
	return errors.New("a replica ended as it started: a file that it maps may have changed")
}
