package fleet

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
)

// window is how many frames may be sent and not yet consumed. It bounds what a call holds in NATS and at
// its other end, and passes a slow reader's pace back to the program.
const window = 8

// A stream is one end of a call. One goroutine at a time may receive.
type stream struct {
	link *link
	self string
	// ctx ends when the call is cancelled or its other end is lost.
	ctx   context.Context
	fail  context.CancelCauseFunc
	inbox chan frame
	room  chan struct{}

	mu sync.Mutex
	// peer is unknown to a gateway until a worker has answered.
	peer string
	// Counts of ordered frames. They may wrap around.
	sent, acknowledged       uint32
	arrived, taken, reported uint32
	silence                  int
}

// publish needs mu. The reply subject tells the other end where we are, and NATS where to say that it is gone.
func (s *stream) publish(subject string, k kind, data []byte) error {
	s.reported = s.taken
	return s.link.conn.PublishRequest(subject, s.self, frame{k, s.sent, s.taken, data}.encode())
}

// open sends a call's first frame. After an error nothing was sent.
func (s *stream) open(subject string, data []byte) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	err := s.publish(subject, kindOpen, data)
	s.sent++
	return err
}

func (s *stream) arrive(from string, f frame) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if f.kind == kindCancel {
		s.fail(context.Canceled)
		return
	}
	// A worker must not be able to aim a gateway's frames, with the gateway's permissions, anywhere else.
	if s.peer == "" && strings.HasPrefix(from, s.link.peers) && keyIn(from) == keyIn(s.self) {
		s.peer = from
	}
	if from != s.peer || from == "" || s.ctx.Err() != nil {
		return
	}
	if f.sent != s.arrived || f.kind != kindBeat && len(s.inbox) == window {
		s.fail(errGap)
		return
	}
	if f.kind != kindBeat {
		s.arrived++
		s.inbox <- f
	}
	s.silence, s.acknowledged = 0, f.taken
	select {
	case s.room <- struct{}{}:
	default:
	}
}

// worker returns the id of the worker that has answered a gateway, if one has.
func (s *stream) worker() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	id, _, _ := strings.Cut(strings.TrimPrefix(s.peer, toWorker), ".")
	return id
}

func (s *stream) undelivered() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.peer == "" { // nothing but the first frame has been sent
		s.fail(errAbsent)
	} else {
		s.fail(errGone)
	}
}

func (s *stream) tick() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.silence++; s.silence > s.link.patience {
		s.fail(errSilent)
	} else if s.peer != "" && s.ctx.Err() == nil {
		_ = s.publish(s.peer, kindBeat, nil)
	}
}

// send sends one message, of any length.
func (s *stream) send(k kind, data []byte) error {
	for chunk := s.link.chunk(); len(data) > chunk; data = data[chunk:] {
		if err := s.sendFrame(kindPart, data[:chunk]); err != nil {
			return err
		}
	}
	return s.sendFrame(k, data)
}

func (s *stream) sendFrame(k kind, data []byte) error {
	for s.ctx.Err() == nil {
		s.mu.Lock()
		if s.sent-s.acknowledged < window {
			defer s.mu.Unlock()
			if s.publish(s.peer, k, data) != nil {
				s.fail(errDisconnected)
				break
			}
			s.sent++
			return nil
		}
		s.mu.Unlock()
		select {
		case <-s.room:
		case <-s.ctx.Done():
		}
	}
	return context.Cause(s.ctx)
}

// receiveFrame delivers what has arrived, even if its sender has gone since.
func (s *stream) receiveFrame() (f frame, err error) {
	select {
	case f = <-s.inbox:
	case <-s.ctx.Done():
		if len(s.inbox) == 0 {
			return f, context.Cause(s.ctx)
		}
		f = <-s.inbox
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.taken++; s.taken-s.reported >= window/2 {
		_ = s.publish(s.peer, kindBeat, nil)
	}
	return f, nil
}

// maxMessage is more than any problem takes. Bodies come in pieces.
const maxMessage = 16 << 20

// receive returns the next message.
func (s *stream) receive() (kind, []byte, error) {
	for whole := []byte(nil); len(whole) < maxMessage; {
		f, err := s.receiveFrame()
		if err != nil || whole == nil && f.kind != kindPart {
			return f.kind, f.data, err
		}
		if whole = append(whole, f.data...); f.kind != kindPart {
			return f.kind, whole, nil
		}
	}
	return 0, nil, errors.New("a message has no end")
}

// abandon tells the other end to stop, or every worker if none has answered yet.
func (s *stream) abandon() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.peer != "" {
		s.link.signal(s.peer, kindCancel)
	} else {
		s.link.signal(toWorker+everyone+"."+keyIn(s.self), kindCancel)
	}
}

func (s *stream) close() {
	s.fail(context.Canceled)
	s.link.mu.Lock()
	defer s.link.mu.Unlock()
	delete(s.link.streams, keyIn(s.self))
}

// Write sends p as data.
func (s *stream) Write(p []byte) (n int, err error) {
	for piece := range slices.Chunk(p, s.link.chunk()) {
		if err := s.sendFrame(kindData, piece); err != nil {
			return n, err
		}
		n += len(piece)
	}
	return n, nil
}
