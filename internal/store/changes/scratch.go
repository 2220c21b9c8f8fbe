package changes

import (
	"bytes"
	"io"
	"os"
)

// A scratch has the bytes that may yet turn out to be needed, since a stream is read only once.
type scratch struct {
	memory    []byte
	file      *os.File
	end, room int64
}

const scratchMemory = 1 << 20

func (s *scratch) close() {
	if s.file != nil {
		s.file.Close()
		os.Remove(s.file.Name())
	}
}

// hold copies a file to the end, where the next call overwrites it.
func (s *scratch) hold(c *comparison, r io.Reader, size int64) (_ io.Reader, sum string, err error) {
	if size <= scratchMemory {
		data := bytes.NewBuffer(s.memory[:0])
		sum, err = c.copy(data, r, size)
		s.memory = data.Bytes()
		return data, sum, err
	}
	sum, err = s.write(c, r, size)
	return io.NewSectionReader(s.file, s.end, size), sum, err
}

func (s *scratch) write(c *comparison, r io.Reader, size int64) (sum string, err error) {
	if s.file == nil {
		if s.file, err = os.CreateTemp("", "brig-changes-"); err != nil {
			return "", err
		}
		os.Remove(s.file.Name()) // Windows refuses, until close
	}
	return c.copy(io.NewOffsetWriter(s.file, s.end), r, size)
}

// keep copies a file for open. If the disk does not take it, its sum stays unknown.
func (s *scratch) keep(c *comparison, file *content, r io.Reader) {
	if file.size > s.room {
		return
	}
	var err error
	if file.sum, err = s.write(c, r, file.size); err != nil {
		s.room = -1
	}
	file.offset, s.end, s.room = s.end, s.end+file.size, s.room-file.size
}

func (s *scratch) open(file *content) io.Reader {
	return io.NewSectionReader(s.file, file.offset, file.size)
}
