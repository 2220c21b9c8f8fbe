package batch

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"sync"
	"time"

	"github.com/gofrs/flock"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/fault"
	"github.com/brig-sandbox/brig/judge"
)

// A record is one line of the output.
type record struct {
	ID     json.RawMessage `json:"id"`
	Task   string          `json:"task,omitempty"`
	Result any             `json:"result,omitempty"`
	Error  *brig.Error     `json:"error,omitempty"`
}

const recordStart = `{"id":`

// An output is the file of results, which is also the only account of what is done.
type output struct {
	file *os.File
	lock *flock.Flock
	// failed has the ids that were done when the file was opened, and says which of them have an error.
	failed map[string]bool
	// judged has those of them that are judgements.
	judged map[string]sample

	mu sync.Mutex
	// again has the number of each line whose error was not its own fault, until its id has a later line.
	again map[string]int
	// stale has those numbers from then on. Removing them only at the end means that no crash loses a line.
	stale  map[int]bool
	synced time.Time
	err    error
}

func openOutput(name string) (_ *output, err error) {
	if info, err := os.Stat(name); err == nil && !info.Mode().IsRegular() {
		return nil, fault.Refuse(brig.ErrInvalidRequest, "%s is not a regular file, so a batch could not resume from it", name)
	}
	o := &output{failed: map[string]bool{}, judged: map[string]sample{}, again: map[string]int{}, stale: map[int]bool{}, lock: flock.New(name), synced: time.Now()}
	if runtime.GOOS == "windows" { // where a lock would keep out our own reads
		o.lock = flock.New(name + ".lock")
	}
	if o.file, err = os.OpenFile(name, os.O_RDWR|os.O_CREATE, 0o666); err != nil {
		return nil, fault.Refuse(brig.ErrInvalidRequest, "%w", err)
	}
	locked, err := o.lock.TryLock()
	if err == nil && (!locked || o.wasReplaced()) {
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

// wasReplaced reports whether another batch finished between the opening of the file and its locking.
func (o *output) wasReplaced() bool {
	held, _ := o.file.Stat()
	named, _ := os.Stat(o.file.Name())
	return !os.SameFile(held, named)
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
		case len(line) == 0 || o.note(line, number):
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

func (o *output) note(line []byte, number int) bool {
	var r struct {
		ID     json.RawMessage
		Task   string
		Result *struct {
			Verdict judge.Verdict
			Problem string `json:"problem_sha256"`
		}
		Error *brig.Error
	}
	if json.Unmarshal(line, &r) != nil || r.Result == nil && r.Error == nil {
		return false
	}
	key, err := keyOf(r.ID)
	o.supersede(key)
	if r.Result != nil && r.Result.Verdict != "" {
		o.judged[key] = sample{cmp.Or(r.Task, r.Result.Problem), r.Result.Verdict}
	}
	if r.Error == nil || isFinal(r.Error) {
		o.failed[key] = r.Error != nil
	} else {
		o.again[key] = number
	}
	return err == nil
}

func (o *output) supersede(key string) {
	if number, ok := o.again[key]; ok {
		o.stale[number] = true
		delete(o.again, key)
	}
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
	if key, _ := keyOf(r.ID); o.err == nil {
		o.supersede(key)
	}
	if o.err == nil && time.Since(o.synced) > time.Second {
		o.err, o.synced = o.file.Sync(), time.Now()
	}
	return o.err
}

// finish leaves one line for each id, and closes the file.
func (o *output) finish() error {
	if o.err != nil || len(o.stale) == 0 {
		return o.close()
	}
	name, err := filepath.EvalSymlinks(o.file.Name())
	var copied string
	if err == nil {
		copied, err = o.copyFresh(name)
		defer os.Remove(copied)
	}
	// Windows replaces no file that is open. The lock has a descriptor of its own.
	if err = errors.Join(err, o.file.Sync(), o.file.Close()); err == nil {
		err = os.Rename(copied, name)
	}
	if err != nil {
		err = fault.Hint(fault.New(brig.ErrInternal, "removing the errors of lines that have run again: %w", err),
			"no result is lost: where an id has two lines, the later one holds")
	}
	return errors.Join(err, o.lock.Unlock())
}

// copyFresh writes the lines that are not stale to a new file beside name.
func (o *output) copyFresh(name string) (copied string, err error) {
	info, err := o.file.Stat()
	if err != nil {
		return "", err
	}
	file, err := os.CreateTemp(filepath.Dir(name), filepath.Base(name)+".*")
	if err != nil {
		return "", err
	}
	in, out := bufio.NewReader(io.NewSectionReader(o.file, 0, info.Size())), bufio.NewWriter(file)
	for number := 1; err == nil; number++ {
		var line []byte
		if line, err = in.ReadBytes('\n'); !o.stale[number] {
			_, _ = out.Write(line) // Flush reports it
		}
	}
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return file.Name(), errors.Join(err, out.Flush(), file.Chmod(info.Mode().Perm()), file.Sync(), file.Close())
}

func (o *output) close() error { return errors.Join(o.file.Sync(), o.file.Close(), o.lock.Unlock()) }
