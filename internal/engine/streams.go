package engine

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"hash"
	"io"
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/provider"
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
	fixed  []byte
	source io.Reader
	inErr  error

	mu       sync.Mutex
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
	s := &streams{room: j.limits.OutputBytes, input: hasher{hash: sha256.New()}, source: j.req.Live.Stdin}
	s.stdout = output{s, hasher{hash: sha256.New()}, ends{size: int(j.limits.KeepBytes)}, j.req.Live.Stdout}
	s.stderr = output{s, hasher{hash: sha256.New()}, ends{size: int(j.limits.KeepBytes)}, j.req.Live.Stderr}
	s.fixed = brig.File{Text: j.req.Stdin, Bytes: j.req.StdinBytes}.Content()
	s.input.add(s.fixed)
	return s
}

// stdin returns the program's input, or nil if it has none.
func (s *streams) stdin() io.Reader {
	switch {
	case s.source != nil:
		return liveInput{s}
	case len(s.fixed) > 0:
		return bytes.NewReader(s.fixed)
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

// UseShortcut passes a provider's offer on, and keeps what goes that way in the digest.
func (in liveInput) UseShortcut(write provider.TryWrite) {
	if source, ok := in.source.(provider.Shortcutter); ok {
		source.UseShortcut(func(p []byte) int {
			n := write(p)
			in.inMu.Lock()
			defer in.inMu.Unlock()
			in.input.add(p[:n])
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
	o.kept.add(p)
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
	stdout, stderr := s.stdout.kept.bytes(), s.stderr.kept.bytes()
	res.Stdout, res.StdoutBytes = asText(stdout)
	res.Stderr, res.StderrBytes = asText(stderr)
	res.DroppedBytes = s.stdout.whole.size + s.stderr.whole.size - int64(len(stdout)+len(stderr))
	return &outcome{res, s.input.digest(), s.stdout.whole.digest(), s.stderr.whole.digest()}, errors.Join(s.err, s.inErr)
}

// asText returns a stream as text, and also as it was if that lost anything.
func asText(b []byte) (text string, exact []byte) {
	if utf8.Valid(b) {
		return string(b), nil
	}
	return strings.ToValidUTF8(string(b), "\uFFFD"), b
}
