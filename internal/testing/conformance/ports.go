package conformance

import (
	"bytes"
	"errors"
	"io"
	"net"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/receipt"
)

var portCases = []Case{
	{Name: "session/dial", Needs: Sessions, Run: dialing},
	{Name: "session/watch", Needs: Sessions, Run: watching},
}

// portServer answers "flood" without end, and anything else, once it has all of it, in capitals.
const portServer = `
import socket, threading
def answer(c):
    asked = c.makefile("rb").read()
    with c:
        try:
            while asked == b"flood": c.sendall(bytes(65536))
            c.sendall(asked.upper())
        except OSError: pass
def serve(listener):
    while True: threading.Thread(target=answer, args=[listener.accept()[0]], daemon=True).start()
threading.Thread(target=serve, args=[socket.create_server(("127.0.0.1", 8000))], daemon=True).start()
`

func dialing(t *T) {
	s := t.Open(brig.SessionRequest{})
	_, err := s.Dial(t.Ctx(), 8000)
	if !t.Has(Linux) {
		t.WantRefusal(err, brig.ErrUnsupported)
		return
	}
	t.WantRefusal(err, brig.ErrPortClosed)
	s.Want(Python(portServer), brig.OK)
	ask := func(question string) net.Conn {
		conn, err := s.Dial(t.Ctx(), 8000)
		t.Check(err)
		t.Cleanup(func() { conn.Close() })
		t.Check(conn.SetDeadline(time.Now().Add(t.Scale(time.Minute))))
		_, err = io.WriteString(conn, question)
		t.Check(errors.Join(err, conn.(interface{ CloseWrite() error }).CloseWrite()))
		return conn
	}
	unread := ask("flood")
	question := strings.Repeat("more than a window. ", 20_000)
	answer, err := io.ReadAll(ask(question))
	t.Check(err)
	t.Equal("the answer is whole", string(answer) == strings.ToUpper(question), true)

	chain, err := s.Receipts(t.Ctx())
	t.Check(err)
	records, err := t.Keys.VerifyOpenChain(chain)
	t.Check(err)
	records = slices.DeleteFunc(records, func(r *receipt.Record) bool { return r.Kind != receipt.Port })
	t.Equal("one receipt names the port", len(records) == 1 && bytes.Equal(records[0].Detail, []byte(`{"port":8000}`)), true)

	_, err = s.Close(t.Ctx())
	t.Check(err)
	if _, err := io.Copy(io.Discard, unread); err == nil || errors.Is(err, os.ErrDeadlineExceeded) {
		t.Errorf("a connection that the session's end cut ended with %v", err)
	}
}

func watching(t *T) {
	s := t.Open(brig.SessionRequest{})
	s.write("d/old/kept", "")
	deep, err := s.Watch(t.Ctx(), "d", true)
	if !t.Has(Linux) {
		t.WantRefusal(err, brig.ErrUnsupported)
		return
	}
	t.Check(err)
	defer deep.Close()
	flat, err := s.Watch(t.Ctx(), "/box/d", false)
	t.Check(err)
	defer flat.Close()
	_, err = s.Watch(t.Ctx(), "absent", false)
	t.WantRefusal(err, brig.ErrNotFound)
	_, err = s.Watch(t.Ctx(), "d/old/kept", false)
	t.WantRefusal(err, brig.ErrInvalidRequest)

	// see wants these events in order. Kernels differ in how often they report a creation or a write.
	see := func(w brig.Watcher, never string, events ...string) {
		for len(events) > 0 {
			event, err := w.Next()
			t.Check(err)
			if said := string(event.Kind) + " " + event.Path; said == events[0] {
				events = events[1:]
			} else if strings.Contains(said, never) {
				t.Errorf("waiting for %q, came %q", events[0], said)
			}
		}
	}
	s.Want(Bash(`cd d; echo 1 >old/kept; chmod 600 old/kept; mv old/kept $'\xff'; rm $'\xff'; mkdir -p new/er; : >new/er/f`), brig.OK)
	see(deep, "overflow", "write old/kept", "chmod old/kept", "rename old/kept", "create \xff", "remove \xff", "create new", "create new/er/f")
	see(flat, "/", "create \xff", "remove \xff", "create new")
	s.write("d/new/er/g", "text")
	see(deep, "overflow", "create new/er/g")

	t.Check(s.Remove(t.Ctx(), "d"))
	for err = nil; err == nil; {
		_, err = flat.Next()
	}
	t.Equal("the end of a removed directory's watch", errors.Is(err, brig.ErrNotFound), true)
}
