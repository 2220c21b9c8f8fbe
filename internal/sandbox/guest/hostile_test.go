package guest

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/xtaci/smux"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/jail/meter"
	"github.com/brig-sandbox/brig/internal/sandbox/guest/wire"
	"github.com/brig-sandbox/brig/internal/sandbox/provider"
)

type idle struct{}

func (idle) Read() (meter.Reading, error) { return meter.Reading{}, nil }

// impostor returns a box whose agent greets properly, and leaves every other request to answer.
func impostor(t *testing.T, options Options, answer func(wire.Request, *smux.Stream, *smux.Session)) *Box {
	near, far := net.Pipe()
	mux, _ := wire.AgentMux(far)
	go func() {
		for {
			s, err := mux.AcceptStream()
			if err != nil {
				return
			}
			go func() {
				var req wire.Request
				if wire.NewReader(s).Receive(&req) == nil && req.Op != wire.Hello {
					answer(req, s, mux)
				} else {
					_ = wire.Send(s, wire.Reply{})
				}
			}()
		}
	}()
	options.Meter, options.Destroy = idle{}, func() error { mux.Close(); return nil }
	box, err := Connect(t.Context(), near, options)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { box.Close() })
	return box
}

func runIn(box *Box, wall time.Duration) (provider.Exit, error) {
	p, err := box.Start(context.Background(), provider.Command{Argv: []string{"x"}, Stdout: io.Discard, Stderr: io.Discard, Wall: wall})
	if err != nil {
		return provider.Exit{}, err
	}
	return p.Wait()
}

func TestLyingAgentCannotOutlastTheWallLimit(t *testing.T) {
	for name, after := range map[string]func(io.Writer) error{
		"silence": func(io.Writer) error { return io.EOF },
		"a flood": func(w io.Writer) error {
			_, err := w.Write(wire.Append(nil, wire.Stdout, make([]byte, wire.Chunk)))
			return err
		},
		"a trickle": func(w io.Writer) error {
			time.Sleep(time.Millisecond)
			_, err := w.Write(wire.Append(nil, wire.Stdout, []byte("x")))
			return err
		},
	} {
		box := impostor(t, Options{Patience: 500 * time.Millisecond}, func(req wire.Request, s *smux.Stream, _ *smux.Session) {
			_ = wire.Send(s, wire.Reply{})
			for req.Op == wire.Start && after(s) == nil {
			}
		})
		if exit, err := runIn(box, 20*time.Millisecond); err != nil || !slices.Contains(exit.Hit, brig.LimitWall) {
			t.Errorf("%s: %+v, %v", name, exit, err)
		}
		<-box.Gone()
	}
}

func TestDeathIsAResultOnlyWhenItsCauseIsKnown(t *testing.T) {
	die := func(_ wire.Request, _ *smux.Stream, mux *smux.Session) { mux.Close() }
	box := impostor(t, Options{Died: func() (brig.Limit, error) { return brig.LimitMemory, nil }}, die)
	if exit, err := runIn(box, 0); err != nil || exit.Signal != 9 || !slices.Equal(exit.Hit, []brig.Limit{brig.LimitMemory}) {
		t.Errorf("out of memory: %+v, %v", exit, err)
	}
	box = impostor(t, Options{Died: func() (brig.Limit, error) { return "", errors.New("the runtime crashed") }}, die)
	if _, err := runIn(box, 0); !errors.Is(err, ErrGone) || brig.NothingRan(err) || !strings.Contains(err.Error(), "crashed") {
		t.Errorf("a crash: %v", err)
	}
}

func TestListingCannotNameAnotherDirectory(t *testing.T) {
	for name, honest := range map[string]bool{"file": true, "../file": false, "..": false} {
		box := impostor(t, Options{}, func(_ wire.Request, s *smux.Stream, _ *smux.Session) {
			_ = wire.Send(s, wire.Reply{Entries: []brig.FileInfo{{Name: name, Type: brig.RegularFile}}})
		})
		if _, err := box.List(t.Context(), "."); (err == nil) != honest {
			t.Errorf("%q: %v", name, err)
		}
	}
}

// rawAgent returns a box whose agent has greeted, and the link on which to go on frame by frame.
func rawAgent(t *testing.T, spec provider.Spec) (*Box, net.Conn) {
	near, far := net.Pipe()
	go func() {
		_, _ = io.ReadFull(far, make([]byte, 2*wire.MuxHeaderBytes)) // the opening, and the start of the request
		go func() { _, _ = io.Copy(io.Discard, far) }()
		_, _ = far.Write(muxFrame(muxData, 3, wire.Append(nil, wire.Message, []byte("{}"))))
	}()
	box, err := Connect(t.Context(), near, Options{Spec: spec, Meter: idle{}, Destroy: far.Close})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { box.Close() })
	_ = far.SetWriteDeadline(time.Now().Add(30 * time.Second))
	return box, far
}

func muxFrame(command byte, id uint32, payload []byte) []byte {
	header := binary.LittleEndian.AppendUint16([]byte{wire.MuxVersion, command}, uint16(len(payload)))
	return append(binary.LittleEndian.AppendUint32(header, id), payload...)
}

func TestWhatWaitsUnreadIsBounded(t *testing.T) {
	const room = 1000 // frames: the rest are taken as waiting already, which is quicker than sending them
	dial := wire.Append(nil, wire.Message, []byte("{}"))
	for name, c := range map[string]struct {
		streams, frames, size int
		read, allowed         bool
	}{
		"full windows":              {wire.MaxConnections, 8, wire.Window / 8, false, true},
		"past a window":             {1, 16, wire.Window / 8, false, false},
		"tiny frames that are read": {4, room / 2, 1, true, true},
		"tiny frames":               {4, room / 2, 1, false, false},
		"too many streams":          {4 * wire.MaxConnections, 0, 0, false, false},
	} {
		drained := make(chan struct{}, 1)
		box, link := rawAgent(t, provider.Spec{Grants: &provider.Grants{Names: []string{"a"}, Serve: func(_ string, conn net.Conn) {
			if c.read {
				_, _ = io.CopyN(io.Discard, conn, int64(c.frames*c.size))
				drained <- struct{}{}
			}
		}}})
		box.mux.mu.Lock()
		box.mux.frames += maxUnreadFrames - room
		box.mux.mu.Unlock()
		var err error
		for id := uint32(2); int(id) <= 2*c.streams && err == nil; id += 2 {
			data := bytes.Repeat(muxFrame(muxData, id, make([]byte, c.size)), c.frames)
			if _, err = link.Write(slices.Concat(muxFrame(muxOpen, id, nil), muxFrame(muxData, id, dial), data)); c.read && err == nil {
				<-drained
			}
		}
		if err == nil {
			_, err = link.Write(muxFrame(muxData, 2, nil)) // taken only once all before it has been
		}
		if (err == nil) != c.allowed || !c.allowed && !errors.Is(box.end(nil), wire.ErrMalformed) {
			t.Errorf("%s: %v, %v", name, err, box.end(nil))
		}
	}
}

// FuzzAnswers has the agent answer every operation with the same bytes.
func FuzzAnswers(f *testing.F) {
	message := func(text string) []byte { return wire.Append(nil, wire.Message, []byte(text)) }
	f.Add(slices.Concat(message(`{}`), wire.Append(nil, wire.Stdout, []byte("x")), message(`{"exit":{"code":3}}`)))
	f.Add(slices.Concat(message(`{}`), wire.Append(nil, wire.Data, []byte("x")), wire.Append(nil, wire.End, nil)))
	f.Add(message(`{"entries":[{"name":"a","type":"file"}],"more":true}`))
	f.Add(message(`{"error":"\u001b[31m","errno":2}`))
	f.Add([]byte{1, 255, 255, 255, 255})
	f.Fuzz(func(t *testing.T, answer []byte) {
		for _, op := range []func(*Box) error{
			func(b *Box) error { _, err := runIn(b, time.Second); return err },
			func(b *Box) error { _, err := b.List(t.Context(), "."); return err },
			func(b *Box) error { _, err := b.Stat(t.Context(), "."); return err },
			func(b *Box) error { _, err := b.ReadInside(); return err },
			func(b *Box) error { return b.WriteFile(t.Context(), "a", strings.NewReader("x"), 0o644) },
			func(b *Box) error {
				r, err := b.ReadFile(t.Context(), "a")
				if err == nil {
					_, err = io.ReadAll(r)
				}
				return err
			},
		} {
			err := op(impostor(t, Options{}, func(_ wire.Request, s *smux.Stream, _ *smux.Session) {
				_, _ = s.Write(answer)
				s.Close()
			}))
			if err != nil && strings.Contains(err.Error(), "\x1b") {
				t.Errorf("an error holds a control byte: %q", err)
			}
		}
	})
}

// FuzzLink puts the bytes on the link itself, beneath the multiplexer.
func FuzzLink(f *testing.F) {
	f.Add([]byte("\x02\x00\x00\x00\x02\x00\x00\x00\x02\x02\x07\x00\x02\x00\x00\x00\x01\x00\x00\x00\x02{}"))
	f.Add([]byte("\x02\x02\x07\x00\x03\x00\x00\x00\x01\x00\x00\x00\x02{}"))
	f.Add([]byte("Segmentation fault\n"))
	f.Fuzz(func(t *testing.T, link []byte) {
		destroyed := make(chan struct{})
		stream := struct {
			io.ReadCloser
			io.Writer
		}{io.NopCloser(bytes.NewReader(link)), io.Discard}
		spec := provider.Spec{Grants: &provider.Grants{Names: []string{"a"}, Serve: func(_ string, conn net.Conn) { conn.Close() }}}
		if box, err := Connect(t.Context(), stream, Options{Spec: spec, Destroy: func() error { close(destroyed); return nil }}); err == nil {
			box.Close()
		}
		<-destroyed
	})
}
