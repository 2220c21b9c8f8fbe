package engine

import (
	"bytes"
	"testing"

	"github.com/brig-sandbox/brig"
)

// FuzzEvents requires that what the code writes to its channel means the same however it is cut up, and
// stays within the output limit.
func FuzzEvents(f *testing.F) {
	f.Add([]byte(`{"ready":true}`+"\n\n"+`{"display":{"mime":"a","base64":"AA=="}}`+"\n"+`{"done":{"id":1}}`+"\n"), uint8(7))
	f.Add(bytes.Repeat([]byte(`{"display":{"text":"0123456789"},"done":{"id":1}}`+"\n"), 9), uint8(0))
	f.Fuzz(func(t *testing.T, said []byte, step uint8) {
		const limit = 50
		hear := func(step int) *runningCell {
			in := &interpreter{ready: make(chan struct{})}
			in.channel.onLine = in.hear
			c := &runningCell{id: 1, streams: newStreams(&job{limits: brig.Limits{OutputBytes: limit}}), finished: make(chan struct{})}
			in.attach(c)
			for rest := said; len(rest) > 0; rest = rest[min(step, len(rest)):] {
				_, _ = in.channel.Write(rest[:min(step, len(rest))])
			}
			return c
		}
		whole, pieces := hear(len(said)), hear(1+int(step))
		size := 0
		for _, d := range pieces.displays {
			size += len(d.MIME) + len(d.Text) + len(d.Bytes)
		}
		if len(whole.displays) != len(pieces.displays) || closed(whole.finished) != closed(pieces.finished) || size > limit {
			t.Errorf("whole: %+v\nin pieces: %+v", whole, pieces)
		}
	})
}

func TestOnlyACellMayHaveALongLineKept(t *testing.T) {
	in := &interpreter{ready: make(chan struct{})}
	in.channel.onLine = in.hear
	write := func() int {
		_, _ = in.channel.Write(append([]byte("\n"), make([]byte, 1<<20)...))
		return len(in.channel.line)
	}
	in.attach(&runningCell{id: 1, streams: newStreams(&job{})})
	during := write()
	in.detach()
	if left, between := len(in.channel.line), write(); during != 1<<20 || left != 0 || between != 0 {
		t.Errorf("it kept %d bytes in a cell, %d after it and %d between cells", during, left, between)
	}
}
