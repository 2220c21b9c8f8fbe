package server

import (
	"context"
	"fmt"
	"io"
	"net"
	"strings"
	"testing"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/api/wire"
)

func sendChunk(conn net.Conn, data string) error {
	_, err := fmt.Fprintf(conn, "%x\r\n%s\r\n", len(data), data)
	return err
}

// duplex returns a connection whose run has ended, with its input left open.
func (f *fixture) duplex() net.Conn {
	f.Helper()
	conn := f.raw(asCallerA + "Content-Type: " + wire.Duplex + "\r\nTransfer-Encoding: chunked\r\n\r\n")
	if err := sendChunk(conn, hello+"\n"); err != nil {
		f.Fatal(err)
	}
	if reply, err := io.ReadAll(conn); err != nil || !strings.Contains(string(reply), "event: result") {
		f.Fatalf("the reply is %q, %v", reply, err)
	}
	return conn
}

// flood sends more than the kernel's buffers hold.
func flood(conn net.Conn) (err error) {
	for i, piece := 0, strings.Repeat("x", 1<<20); i < 64 && err == nil; i++ {
		err = sendChunk(conn, piece)
	}
	return err
}

func TestUnreadStdinDoesNotResetTheConnection(t *testing.T) {
	waitsForInput := func(_ context.Context, req brig.Request) error {
		go func() { _, _ = req.Live.Stdin.Read(make([]byte, 1)) }()
		return nil
	}
	for _, run := range []func(context.Context, brig.Request) error{nil, waitsForInput} {
		if err := flood(start(t, Settings{}, run).duplex()); err != nil {
			t.Errorf("sending after the result: %v", err)
		}
	}
}

func TestALingeringConnectionMakesWay(t *testing.T) {
	f := start(t, Settings{IdleConnections: 1}, nil)
	conn := f.duplex()
	if err := flood(conn); err != nil {
		t.Fatal(err)
	}
	f.want(f.ask("a", "POST /v1/runs", hello), 200, "hello")
	if flood(conn) == nil {
		t.Error("the connection outlasted the limit on idle ones")
	}
}
