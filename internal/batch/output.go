package batch

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"os"
	"runtime"
	"sync"
	"time"

	"github.com/gofrs/flock"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/fault"
)

// A record is one line of the output.
type record struct {
	ID     json.RawMessage `json:"id"`
	Result any             `json:"result,omitempty"`
	Error  *brig.Error     `json:"error,omitempty"`
}

const recordStart = `{"id":`

// An output is the file of results, which is also the only account of what is done.
type output struct {
	file *os.File
	lock *flock.Flock
	// failed has the ids that the file held when it was opened, and says which of them have an error.
	failed map[string]bool

	mu     sync.Mutex
	synced time.Time
	err    error
}

func openOutput(name string) (_ *output, err error) {
	if info, err := os.Stat(name); err == nil && !info.Mode().IsRegular() {
		return nil, fault.Refuse(brig.ErrInvalidRequest, "%s is not a regular file, so a batch could not resume from it", name)
	}
	o := &output{failed: map[string]bool{}, lock: flock.New(name), synced: time.Now()}
	if runtime.GOOS == "windows" { // where a lock would keep out our own reads
		o.lock = flock.New(name + ".lock")
	}
	if o.file, err = os.OpenFile(name, os.O_RDWR|os.O_CREATE, 0o666); err != nil {
		return nil, fault.Refuse(brig.ErrInvalidRequest, "%w", err)
	}
	locked, err := o.lock.TryLock()
	if err == nil && !locked {
		err = fault.New(brig.ErrInvalidRequest, "another batch is writing to %s", name)
	}
	if err == nil {
		err = o.resume()
	}
	if err != nil {
		_ = o.close()
		return nil, fault.Before(err)
	}
	return o, nil
}

// resume reads the ids, and leaves the file ready for the next line. It drops a last line that a crash
// cut short, and changes nothing in a file that holds anything else.
func (o *output) resume() error {
	in := bufio.NewReaderSize(o.file, 64<<10)
	for number, offset := 1, int64(0); ; number++ {
		raw, err := in.ReadBytes('\n')
		if err != nil && !errors.Is(err, io.EOF) {
			return err
		}
		last := err != nil
		switch line := trim(raw); {
		case len(line) == 0 || o.note(line):
		case last && isTorn(line):
			_, err := o.file.Seek(offset, io.SeekStart)
			return errors.Join(err, o.file.Truncate(offset))
		default:
			return fault.Hint(fault.New(brig.ErrInvalidRequest, "line %d of %s is not a batch's result", number, o.file.Name()),
				"name another file with --out, or remove that line")
		}
		if last {
			if err = nil; len(raw) > 0 {
				_, err = o.file.WriteString("\n")
			}
			return err
		}
		offset += int64(len(raw))
	}
}

func (o *output) note(line []byte) bool {
	var r struct {
		ID            json.RawMessage
		Result, Error *struct{}
	}
	if json.Unmarshal(line, &r) != nil || r.Result == nil && r.Error == nil {
		return false
	}
	key, err := keyOf(r.ID)
	o.failed[key] = r.Error != nil
	return err == nil
}

// isTorn allows for the zeros that some file systems leave after a loss of power.
func isTorn(line []byte) bool {
	line = bytes.TrimRight(line, "\x00")
	n := min(len(line), len(recordStart))
	return string(line[:n]) == recordStart[:n] && !json.Valid(line)
}

// write adds nothing after a failure, so that a partial line stays the last.
func (o *output) write(r record) error {
	var line bytes.Buffer
	encoder := json.NewEncoder(&line)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(r); err != nil {
		return err
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.err == nil {
		_, o.err = o.file.Write(line.Bytes())
	}
	if o.err == nil && time.Since(o.synced) > time.Second {
		o.err, o.synced = o.file.Sync(), time.Now()
	}
	return o.err
}

func (o *output) close() error { return errors.Join(o.file.Sync(), o.file.Close(), o.lock.Unlock()) }
