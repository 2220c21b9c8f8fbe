package exam

import (
	"bytes"
	"io"
	"sync"
	"time"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/dialogue"
)

// lastWord is how long a controller has to end by itself once its input is closed.
const lastWord = time.Second

// A sitting is the controller's stdin and stdout. A tick is played on the goroutine that delivers its
// answer, and where the provider allows, the next line is sent from there too.
type sitting struct {
	patience time.Duration
	abort    func(error)

	mu      sync.Mutex
	changed sync.Cond
	episode *episode
	// ended means that the controller's input ends after unread, and that no answer counts any more.
	ended bool

	unread  []byte // lines for Read
	reading bool   // Read is waiting, so all that it returned before has been delivered
	partial []byte // the start of an answer
	direct  dialogue.TryWrite
	kill    func()

	asked   time.Time
	timer   *time.Timer
	stalled bool
	late    bool // output came after the stall
}

func newSitting(patience time.Duration, abort func(error)) *sitting {
	d := &sitting{patience: patience, abort: abort}
	d.changed.L = &d.mu
	return d
}

// open begins the episode while the sandbox starts. The other methods wait for it at the lock.
func (d *sitting) open(begin func() (*episode, error)) {
	d.mu.Lock()
	go func() {
		defer d.mu.Unlock()
		var err error
		if d.episode, err = begin(); err != nil {
			d.ended = true
			d.abort(err)
			return
		}
		d.unread = d.episode.observe(nil)
	}()
}

func (d *sitting) useKill(kill func()) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.kill = kill
}

func (d *sitting) useShortcut(write dialogue.TryWrite) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.direct = write
}

func (d *sitting) Read(p []byte) (int, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.timer == nil && !d.ended { // the controller has been compiled and started
		d.asked, d.timer = time.Now(), time.AfterFunc(d.patience, d.watch)
	}
	for len(d.unread) == 0 {
		if d.ended {
			return 0, io.EOF
		}
		d.reading = true
		d.changed.Wait()
		d.reading = false
	}
	n := copy(p, d.unread)
	d.unread = d.unread[n:]
	return n, nil
}

// Write takes the nth line as the answer to the nth tick, whenever it comes and however it is cut.
func (d *sitting) Write(p []byte) (int, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.late = d.stalled
	for piece := range bytes.Lines(p) {
		if d.ended {
			break
		}
		d.partial = append(d.partial, piece...)
		if piece[len(piece)-1] != '\n' && len(d.partial) <= maxAnswerBytes {
			break
		}
		if err := d.episode.answer(d.partial); err != nil {
			d.abort(err)
		}
		if d.episode.over {
			d.end()
			break
		}
		line := d.episode.observe(d.partial[:0])
		d.send(line)
		d.partial, d.asked = line[:0], time.Now()
	}
	return len(p), nil
}

// send never waits, because a controller may answer without reading.
func (d *sitting) send(line []byte) {
	if d.direct != nil && d.reading && len(d.unread) == 0 {
		line = line[d.direct(line):]
	}
	if len(line) > 0 {
		d.unread = append(d.unread, line...)
		d.changed.Signal()
	}
}

func (d *sitting) watch() {
	d.mu.Lock()
	defer d.mu.Unlock()
	if left := d.patience - time.Since(d.asked); !d.ended && left > 0 {
		d.timer.Reset(left)
	} else if !d.ended {
		d.stalled = true
		d.end()
	}
}

func (d *sitting) end() {
	d.ended = true
	d.changed.Signal()
	if d.timer != nil {
		d.timer.Stop()
	}
	d.timer = time.AfterFunc(lastWord, func() {
		d.mu.Lock()
		kill := d.kill
		d.mu.Unlock()
		if kill != nil { // otherwise the wall limit ends it
			kill()
		}
	})
}

// close may be called twice.
func (d *sitting) close() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.ended, d.unread, d.kill = true, nil, nil
	d.changed.Signal()
	if d.timer != nil {
		d.timer.Stop()
	}
	if d.episode != nil && d.episode.world != nil {
		d.episode.world.Close()
		d.episode.world = nil
	}
}

// blame explains an episode that the controller left unfinished. How it ends after its last answer does
// not count: many end by failing to read.
func (d *sitting) blame(run *brig.Result) {
	e, patience := d.episode, d.patience.Round(time.Millisecond)
	switch {
	case e.over:
	case run.Status == brig.CompileError:
		e.fail(CompileError, "the controller does not compile")
	case d.stalled && len(d.partial) > 0:
		e.fail(Unflushed, "the controller wrote %.60q and then nothing for %v: end each answer with a newline", d.partial, patience)
	case d.late:
		e.fail(Unflushed, "the controller gave no answer in %v, and then wrote once its input was closed: flush stdout after each answer, and read one line at a time", patience)
	case run.Status == brig.CPULimit || run.Status == brig.WallLimit || run.Status == brig.MemoryLimit || run.Status == brig.OutputLimit || run.Status == brig.DiskLimit:
		e.fail(ReachedLimit, "the controller reached its %s limit", run.Status[:len(run.Status)-len("_limit")])
	case d.stalled:
		e.fail(Stalled, "the controller gave no answer in %v", patience)
	case run.Status == brig.OK:
		e.fail(Exited, "the controller exited before the exam was over: answer every line, with a newline, until the input ends")
	case run.Signal != 0:
		e.fail(Crashed, "the controller was killed by signal %d", run.Signal)
	default:
		e.fail(Crashed, "the controller exited with code %d", run.ExitCode)
	}
}
