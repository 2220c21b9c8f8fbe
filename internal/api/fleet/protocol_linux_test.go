package fleet_test

import (
	"bytes"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/brig-sandbox/brig"
)

// listen connects as a role, and takes the messages of a subject.
func (f testFleet) listen(role, subject string) (*nats.Conn, *nats.Subscription) {
	conn, err := nats.Connect(f.Login(role))
	check(f.t, err)
	f.t.Cleanup(conn.Close)
	messages, err := conn.SubscribeSync(subject)
	check(f.t, errors.Join(err, conn.Flush()))
	return conn, messages
}

// frame makes the first frame of a stream.
func frame(kind byte, data string) []byte {
	return append([]byte{kind, 0, 0, 0, 0, 0, 0, 0, 0}, data...)
}

func TestASessionsCallMakesOneRoundTrip(t *testing.T) {
	t.Parallel()
	f := withJetStream(t)
	f.worker(native)
	s, err := f.client(f.gateway("")).OpenSession(t.Context(), brig.SessionRequest{})
	check(t, err)
	f.wantOneRoundTrip(s)
}

func (f testFleet) wantOneRoundTrip(s brig.Session) {
	t := f.t
	outward, toWorker := f.listen("worker", "brig.v1.worker.>")
	inward, toGateway := f.listen("gateway", "brig.v1.gateway.>")
	defer outward.Close() // or NATS would not say when a worker is absent
	count := func(conn *nats.Conn, messages *nats.Subscription) (n int) {
		check(t, conn.Flush())
		for m, err := messages.NextMsg(0); err == nil; m, err = messages.NextMsg(0) {
			if m.Data[0] < 'a' { // beats and hellos come by the clock
				n++
			}
		}
		return n
	}
	for name, call := range map[string]func() error{
		"a cell":      func() error { _, err := s.Run(t.Context(), brig.Request{Language: "python", Code: "1"}); return err },
		"a listing":   func() error { _, err := s.List(t.Context(), "."); return err },
		"a directory": func() error { return s.MakeDir(t.Context(), "a") },
		"a file":      func() error { return s.WriteFile(t.Context(), "b", strings.NewReader("b")) },
		"a missing file": func() error {
			_, err := s.Stat(t.Context(), "missing")
			wantError(t, err, brig.ErrNotFound, "missing", false)
			return nil
		},
		"a start": func() error { _, err := s.Start(t.Context(), shell("true")); return err },
	} {
		check(t, call())
		if there, back := count(outward, toWorker), count(inward, toGateway); there != 1 || back != 1 {
			t.Errorf("%s took %d messages there and %d back", name, there, back)
		}
	}
}

func TestMembersOfDifferentReleasesRefuseEachOther(t *testing.T) {
	t.Parallel()
	f := start(t, "")
	check(t, f.worker(native).Stop()) // for a key that the client can pin
	// A worker of the first protocol declines any header with a member that it does not know.
	old, calls := f.listen("worker", "brig.v1.work.>")
	go func() {
		for m, err := calls.NextMsg(time.Minute); err == nil && bytes.Contains(m.Data, []byte(`"protocol"`)); m, err = calls.NextMsg(time.Minute) {
			key := strings.TrimPrefix(m.Reply, "brig.v1.gateway.")
			_ = old.PublishRequest(m.Reply, "brig.v1.worker.old."+key, frame('U', `{"code":"unsupported","detail":"the worker does not understand the call","ran":false}`))
		}
	}()
	_, err := f.client(f.gateway("")).Run(t.Context(), shell("true"))
	wantError(t, err, brig.ErrUnsupported, "does not understand", true)
	old.Close()

	f.worker(native)
	gateway, answers := f.listen("gateway", "brig.v1.gateway.old.1")
	check(t, gateway.PublishRequest("brig.v1.work.process._command", "brig.v1.gateway.old.1", frame('O', `{"op":"run","caller":"test"}`+"\n"+`{"argv":["true"]}`)))
	m, err := answers.NextMsg(time.Minute)
	if check(t, err); m.Data[0] != 'U' || !bytes.Contains(m.Data, []byte("upgrade gateways and workers together")) {
		t.Errorf("a new worker answered an old gateway with %q", m.Data)
	}
}
