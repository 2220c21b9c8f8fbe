package engine

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"hash"
	"io"
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/dialogue"
	"github.com/brig-sandbox/brig/internal/base/spool"
	"github.com/brig-sandbox/brig/internal/sandbox/provider"
)

var errStopped = errors.New("the run's output is closed")

// A digest describes a whole stream.
type digest struct {
	sum  [sha256.Size]byte
	size int64
}

type hasher struct {
	hash hash.Hash
	size int64
}

func (h *hasher) add(p []byte) {
	h.hash.Write(p)
	h.size += int64(len(p))
}

func (h *hasher) digest() digest { return digest{[sha256.Size]byte(h.hash.Sum(nil)), h.size} }

// streams are a job's stdin, stdout and stderr: hashed, limited, kept and passed on live.
type streams struct {
	stdout, stderr output

	inMu   sync.Mutex // apart from mu, so that a blocked Live.Stdout does not hold up input
	input  hasher
	whole  brig.File // the input, unless it comes from source
	source io.Reader
	inErr  error

	mu       sync.Mutex
	spool    *spool.Spool
	room     int64
	stop     func()
	stopped  bool
	overflow bool
	err      error
}

// An output is one of the two output streams.
type output struct {
	streams *streams
	whole   hasher
	kept    ends
	live    io.Writer
}

func newStreams(j *job) *streams {
	s := &streams{room: j.limits.OutputBytes, input: hasher{hash: sha256.New()}, whole: stdinOf(j.req), source: j.req.Live.Stdin, spool: j.req.Live.Spool}
	s.stdout = output{s, hasher{hash: sha256.New()}, newEnds(s.spool, j.limits.KeepBytes), j.req.Live.Stdout}
	s.stderr = output{s, hasher{hash: sha256.New()}, newEnds(s.spool, j.limits.KeepBytes), j.req.Live.Stderr}
	return s
}

// stdin returns the program's input, or nil if it has none.
func (s *streams) stdin() io.Reader {
	switch content, size := open(s.whole); {
	case s.source != nil:
		return liveInput{s}
	case size > 0:
		return content
	}
	return nil
}

type liveInput struct{ *streams }

func (in liveInput) Read(p []byte) (int, error) {
	n, err := in.source.Read(p)
	in.inMu.Lock()
	defer in.inMu.Unlock()
	in.input.add(p[:n])
	if err != nil && err != io.EOF {
		in.inErr = fmt.Errorf("reading the program's input: %w", err)
	}
	return n, err
}

// shortcut passes a provider's offer on to use, and keeps what goes that way in the digest.
func (s *streams) shortcut(use func(dialogue.TryWrite)) func(dialogue.TryWrite) {
	if use == nil {
		return nil
	}
	return func(write dialogue.TryWrite) {
		use(func(p []byte) int {
			n := write(p)
			s.inMu.Lock()
			defer s.inMu.Unlock()
			s.input.add(p[:n])
			return n
		})
	}
}

// onStop sets what ends the program when its output passes the limit or cannot be delivered.
func (s *streams) onStop(stop func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.stop = stop; s.stopped {
		stop()
	}
}

func (o *output) Write(p []byte) (int, error) {
	s := o.streams
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.stopped {
		return 0, errStopped
	}
	if int64(len(p)) > s.room {
		p, s.overflow = p[:s.room], true
	}
	s.room -= int64(len(p))
	o.whole.add(p)
	if err := o.kept.add(p); err != nil {
		s.err = fmt.Errorf("keeping the program's output: %w", err)
	}
	if o.live != nil && len(p) > 0 {
		if _, err := o.live.Write(p); err != nil {
			s.err = fmt.Errorf("passing on the program's output: %w", err)
		}
	}
	if !s.overflow && s.err == nil {
		return len(p), nil
	}
	if s.stopped = true; s.stop != nil {
		s.stop()
	}
	return len(p), errStopped
}

// hold waits until the daemon has memory for something that the result keeps, such as a display. If it has
// none, the streams stop. It needs mu.
func (s *streams) hold(size int64) bool {
	if err := s.spool.Hold(2 * size); err != nil {
		s.err, s.stopped = fmt.Errorf("keeping the program's output: %w", err), true
	}
	return !s.stopped
}

// finish closes the streams, and joins them with the exit into an outcome.
func (s *streams) finish(j *job, exit provider.Exit) (*outcome, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.inMu.Lock()
	defer s.inMu.Unlock()
	s.stopped = true
	if s.overflow {
		exit.Hit = append(exit.Hit, brig.LimitOutput)
	}
	res := newResult(j, exit)
	stdoutErr := s.stdout.put(&res.Stdout, &res.StdoutBytes, &res.SpooledStdout, &res.DroppedBytes)
	stderrErr := s.stderr.put(&res.Stderr, &res.StderrBytes, &res.SpooledStderr, &res.DroppedBytes)
	out := &outcome{result: res, stdin: s.input.digest(), stdout: s.stdout.whole.digest(), stderr: s.stderr.whole.digest()}
	if s.source == nil {
		out.stdin = digestOfFile(s.whole)
	}
	return out, errors.Join(s.err, s.inErr, stdoutErr, stderrErr)
}

// put fills in a result's fields for the stream. A large one stays in the spool, if there is one.
func (o *output) put(text *string, exact *[]byte, spooled **spool.Blob, dropped *int64) error {
	const large = 64 << 10
	kept := o.kept.buffer
	spans, err := o.kept.spans()
	if err != nil {
		return err
	}
	*dropped += o.whole.size - spool.SizeOf(spans)
	if o.streams.spool != nil && kept.Size() > large {
		*spooled, err = kept.Blob(spans...)
		return err
	}
	data, err := kept.Bytes(spans...)
	*text, *exact = asText(data)
	return err
}

// asText returns a stream as text, and also as it was if that lost anything.
func asText(b []byte) (text string, exact []byte) {
	if utf8.Valid(b) {
		return string(b), nil
	}
	return strings.ToValidUTF8(string(b), "\uFFFD"), b
}
