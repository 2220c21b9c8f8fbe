package fleet

import (
	"bytes"
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/brig-sandbox/brig"
)

func TestAStreamFailsRatherThanSkipsOrRepeats(t *testing.T) {
	const peer = toWorker + "w.g.1"
	for name, c := range map[string]struct {
		from  string
		next  frame
		want  error
		inbox int
	}{
		"in order":                {peer, frame{kind: kindData, sent: 1}, nil, 2},
		"a frame is missing":      {peer, frame{kind: kindData, sent: 2}, errGap, 1},
		"a beat shows a gap":      {peer, frame{kind: kindBeat, sent: 2}, errGap, 1},
		"a frame comes twice":     {peer, frame{kind: kindData}, errGap, 1},
		"another worker joins in": {toWorker + "other.g.1", frame{kind: kindData, sent: 1}, nil, 1},
	} {
		s := (&link{peers: toWorker, streams: map[string]*stream{}}).newStream(t.Context(), toGateway+"g.1")
		s.arrive(toQueue+"g.1", frame{kind: kindData}) // not a worker's subject, so not the peer
		s.arrive(peer, frame{kind: kindData})
		s.arrive(c.from, c.next)
		if err := context.Cause(s.ctx); !errors.Is(err, c.want) || len(s.inbox) != c.inbox || s.peer != peer {
			t.Errorf("%s: got %v, with %d frames from %s", name, err, len(s.inbox), s.peer)
		}
	}
}

func FuzzFrame(f *testing.F) {
	f.Add(frame{kindOpen, 1, 2, []byte("{}\n")}.encode())
	f.Fuzz(func(t *testing.T, data []byte) {
		if got, ok := decodeFrame(data); ok && !bytes.Equal(got.encode(), data) {
			t.Errorf("%q became %+v", data, got)
		}
		subject := queueSubject(brig.TierNone, "x"+string(data))
		if strings.Count(subject, ".") != 4 || strings.ContainsAny(subject, " \t\r\n*>") || !strings.HasSuffix(string(data), keyIn(string(data))) {
			t.Errorf("the language %q has the subject %q", data, subject)
		}
	})
}
