package link

import (
	"bytes"
	"context"
	"io"
	"math/rand/v2"
	"testing"
)

// A lossy wire repeats some writes, and cuts others short, after which its host resumes.
type lossy struct {
	random   *rand.Rand
	to, host *Link
	cuts     int
}

func (w *lossy) Write(p []byte) (int, error) {
	switch w.random.IntN(4) {
	case 0:
		w.cuts++
		half := w.random.IntN(len(p))
		_ = w.to.Receive(bytes.NewReader(p[:half]))
		_ = w.to.Receive(bytes.NewReader(p[min(len(p), half+1000):]))
		w.host.Resume()
	case 1:
		_ = w.to.Receive(bytes.NewReader(p))
		fallthrough
	default:
		_ = w.to.Receive(bytes.NewReader(p))
	}
	return len(p), nil
}

func TestEachByteArrivesOnceAcrossCutsAndRepeats(t *testing.T) {
	host, guest := New(), New()
	defer host.Close()
	defer guest.Close()
	ctx, stop := context.WithCancel(t.Context())
	up, down := &lossy{rand.New(rand.NewPCG(1, 2)), guest, host, 0}, &lossy{rand.New(rand.NewPCG(3, 4)), host, host, 0}
	ended := make(chan bool, 2)
	go func() { _ = host.Send(ctx, up); ended <- true }()
	go func() { _ = guest.Send(ctx, down); ended <- true }()

	want := make([]byte, 2*window)
	_, _ = rand.NewChaCha8([32]byte{}).Read(want)
	for _, pair := range [][2]*Link{{host, guest}, {guest, host}} {
		go func() { _, _ = io.Copy(pair[0], struct{ io.Reader }{bytes.NewReader(want)}) }()
		got := make([]byte, len(want))
		if _, err := io.ReadFull(pair[1], got); err != nil || !bytes.Equal(got, want) {
			t.Fatalf("the stream differs: %v", err)
		}
	}
	stop()
	<-ended
	<-ended
	if up.cuts == 0 || down.cuts == 0 || host.Received() != uint64(len(want)) || guest.Received() != uint64(len(want)) {
		t.Errorf("%d and %d cuts; %d and %d bytes", up.cuts, down.cuts, host.Received(), guest.Received())
	}
}

func FuzzFrames(f *testing.F) {
	f.Add([]byte("#AAAA\n"), uint64(0), uint64(3))
	f.Add([]byte("x"), ^uint64(0), ^uint64(0))
	f.Fuzz(func(t *testing.T, data []byte, offset, received uint64) {
		parse(data)
		got, ok := parse(frame{true, offset, received, data}.appendTo(nil))
		l := New()
		_, _ = l.Write([]byte("kept"))
		if fresh := l.accept(got); !ok || offset == 0 && !bytes.Equal(fresh, data) || offset > 0 && len(fresh) > 0 {
			t.Fatalf("%q at %d gave %q", data, offset, fresh)
		}
	})
}
