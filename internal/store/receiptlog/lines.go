package receiptlog

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"os"

	"github.com/brig-sandbox/brig"
)

// eachLine calls visit with each line that is not blank, and its number. r is nil if the line is no receipt.
func eachLine(log io.Reader, visit func(number int, line []byte, r *brig.Receipt) error) error {
	in := bufio.NewReaderSize(log, 64<<10)
	for number := 1; ; number++ {
		line, err := in.ReadBytes('\n')
		if line = bytes.TrimSpace(line); len(line) > 0 {
			r := new(brig.Receipt)
			if json.Unmarshal(line, r) != nil || len(r.Payload) == 0 {
				r = nil
			}
			if err := visit(number, line, r); err != nil {
				return err
			}
		}
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
	}
}

// A lineFile is the log itself.
type lineFile struct {
	*os.File
	identity os.FileInfo
	// end is where this process's last line ended.
	end int64
}

func openLines(name string) (*lineFile, error) {
	f, err := os.OpenFile(name, os.O_RDWR|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	identity, err := f.Stat()
	if err != nil {
		return nil, errors.Join(err, f.Close())
	}
	return &lineFile{File: f, identity: identity}, nil
}

// add appends a line to a file of this size. It first ends a line that a crash cut short, so that it does not spoil this one.
func (f *lineFile) add(line []byte, size int64) error {
	if last := []byte{'\n'}; size > 0 && size != f.end {
		if _, _ = f.ReadAt(last, size-1); last[0] != '\n' {
			line = append([]byte{'\n'}, line...)
		}
	}
	n, err := f.Write(line)
	if f.end = size + int64(n); err != nil {
		f.takeBack(size)
	}
	return err
}

// takeBack removes what add wrote, unless a rotation has come between. What stays is a torn line, which verifying skips.
func (f *lineFile) takeBack(size int64) {
	if now, err := f.Stat(); err == nil && now.Size() == f.end {
		_ = f.Truncate(size)
	}
	f.end = 0
}
