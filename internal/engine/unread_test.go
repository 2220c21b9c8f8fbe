package engine

import (
	"bytes"
	"testing"
)

func TestUnreadOutputIsBoundedOverAllCommands(t *testing.T) {
	const size = 1 << 20
	shared := &backlog{size: 4 * size, byCaller: map[string]int64{}}
	fill := func(caller string) *unread {
		u := &unread{size: size, shared: shared, caller: caller}
		for range 16 {
			_, _ = u.Write(make([]byte, size/16))
		}
		return u
	}
	var streams []*unread
	held := 0
	for range 64 {
		u := fill("a")
		streams, held = append(streams, u), held+cap(u.data)
	}
	if held > 4*size {
		t.Errorf("one caller's streams hold %d bytes", held)
	}
	if data, dropped := fill("b").take(false); len(data) != size || dropped != 0 {
		t.Errorf("another caller lost %d bytes", dropped)
	}
	last := streams[63]
	_, _ = last.Write([]byte("end"))
	if data, dropped := last.take(false); !bytes.HasSuffix(data, []byte("end")) || int64(len(data))+dropped != size+3 {
		t.Errorf("got %d bytes, and %d are said to be lost", len(data), dropped)
	}
	for _, u := range streams {
		u.discard()
		_, _ = u.Write(make([]byte, size/16))
	}
	if shared.used != 0 {
		t.Errorf("%d bytes were not given back", shared.used)
	}
}
