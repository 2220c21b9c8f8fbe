package conformance

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/brig-sandbox/brig"
)

var handleCases = []Case{
	{Name: "handle/input", Needs: Sessions, Run: handleInput},
	{Name: "handle/dialogue", Needs: Sessions | Linux, Run: handleDialogue},
	{Name: "handle/large", Needs: Sessions | Linux, Run: handleLosesNothing},
	{Name: "handle/again", Needs: Sessions | Linux, Run: attachAgain},
	{Name: "handle/signal", Needs: Sessions | Linux, Run: handleSignal},
}

// start starts a background command, and returns its id.
func (s *Session) start(req brig.Request) int {
	s.t.Helper()
	p, err := s.Start(s.t.Ctx(), req)
	s.t.Check(err)
	return p.ID
}

func interactive(req brig.Request) brig.Request {
	req.Interactive = true
	return req
}

// An attachment is a handle whose Wait goes on while the case does something else.
type attachment struct {
	brig.Handle
	t              *T
	stdout, stderr Watcher
	letGo          context.CancelFunc

	// These are set before done is closed.
	ended *brig.Process
	err   error
	done  chan struct{}
}

func (s *Session) attach(id int) *attachment {
	ctx, cancel := context.WithCancel(s.t.Ctx())
	a := &attachment{Handle: s.Attach(ctx, id), t: s.t, letGo: cancel, done: make(chan struct{})}
	go func() {
		defer close(a.done)
		a.ended, a.err = a.Wait(&a.stdout, &a.stderr)
	}()
	s.t.Cleanup(func() { cancel(); <-a.done })
	return a
}

func (a *attachment) send(text string) {
	a.t.Helper()
	_, err := io.WriteString(a, text)
	a.t.Check(err)
}

// await returns once the command has printed the text, and requires that it has not ended yet.
func (a *attachment) await(text string) {
	a.t.Helper()
	a.t.Eventually(fmt.Sprintf("the command prints %q", text), func() bool {
		select {
		case <-a.done:
			a.t.Fatalf("it ended while %q was awaited: %+v, %v\nstderr: %.2000q", text, a.ended, a.err, a.stderr.String())
		default:
		}
		return strings.Contains(a.stdout.String(), text)
	})
}

// end waits for the command to end with the exit code.
func (a *attachment) end(exitCode int) {
	a.t.Helper()
	<-a.done
	a.t.Check(a.err)
	a.t.Equal("running, the exit code and the bytes dropped", []any{a.ended.Running, a.ended.ExitCode, a.ended.DroppedBytes}, []any{false, exitCode, int64(0)})
}

func handleInput(t *T) {
	s := t.Open(brig.SessionRequest{})
	req := interactive(t.echo())
	req.Stdin = "first "
	id := s.start(req)
	a := s.attach(id)
	a.send("\x00\xff")
	a.send("销售额")
	t.Check(a.Close())
	a.end(0)
	t.Equal("stdout", a.stdout.String(), "first \x00\xff销售额")

	_, err := io.WriteString(s.Attach(t.Ctx(), id), "late")
	t.wantError("input after its end", err, brig.ErrInvalidRequest)
	_, err = s.Attach(t.Ctx(), id+1).Wait(nil, nil)
	t.wantError("another process", err, brig.ErrNotFound)
	_, err = io.WriteString(s.Attach(t.Ctx(), s.start(t.echo())), "unasked")
	t.wantError("input for a command that is not interactive", err, brig.ErrInvalidRequest)

	t.Equal("the chain", s.kinds(), "start input start close")
	records := s.records()
	t.Equal("the start's receipt", []any{records[0].Request.Interactive, records[0].Request.Stdin}, []any{true, sha256Hex("first ")})
	t.Equal("the input's receipt", []any{records[1].Process, records[1].File.SHA256}, []any{id, sha256Hex("\x00\xff销售额")})
}

const doubler = `while read -r n; do echo "=$((2 * n))"; done; echo bye >&2; exit 3`

func handleDialogue(t *T) {
	s := t.Open(brig.SessionRequest{})
	a := s.attach(s.start(interactive(Bash(doubler))))
	a.send("3\n")
	a.await("=6\n")
	s.Gives(Python("6 * 7"), "42") // the session takes other calls meanwhile
	a.send("21\n")
	a.await("=42\n")
	t.Check(a.Close())
	a.end(3)
	t.Equal("the output", []string{a.stdout.String(), a.stderr.String()}, []string{"=6\n=42\n", "bye\n"})
}

// handleLosesNothing lets the command print more than the session keeps before anyone reads, and then sends as
// much through it.
func handleLosesNothing(t *T) {
	var lines strings.Builder
	n := 0
	for lines.Len() < 3*mib {
		n++
		fmt.Fprintln(&lines, n)
	}
	s := t.Open(brig.SessionRequest{Limits: brig.Limits{KeepBytes: 1000}})
	id := s.start(interactive(Bash(fmt.Sprintf("seq %d; cat >&2", n))))
	s.Want(Bash("sleep 0.3"), brig.OK)
	a := s.attach(id)
	a.send(lines.String())
	t.Check(a.Close())
	a.end(0)
	for name, got := range map[string]string{"stdout": a.stdout.String(), "stderr": a.stderr.String()} {
		if got != lines.String() {
			t.Errorf("%s has %d bytes, which are not the %d that were written", name, len(got), lines.Len())
		}
	}
}

func attachAgain(t *T) {
	s := t.Open(brig.SessionRequest{})
	id := s.start(interactive(Bash(doubler)))
	first := s.attach(id)
	first.send("1\n")
	first.await("=2\n")
	first.letGo()
	if <-first.done; !errors.Is(first.err, context.Canceled) {
		t.Errorf("want a cancellation, got %#v", first.err)
	}
	s.Want(Bash("sleep 0.3"), brig.OK) // a daemon learns a little later that its client has gone

	found, err := t.Runner.Session(t.Ctx(), s.ID(), "")
	t.Check(err)
	second := (&Session{found, t}).attach(id)
	second.send("2\n")
	t.Check(second.Close())
	second.end(3)
	t.Equal("the rest of the output", second.stdout.String(), "=4\n")
	s.attach(id).end(3)
}

func handleSignal(t *T) {
	s := t.Open(brig.SessionRequest{})
	a := s.attach(s.start(interactive(Bash("trap 'echo caught' USR1; echo up; while :; do sleep 0.05 & wait; done"))))
	a.await("up\n")
	t.Check(a.Signal(10))
	a.await("caught\n")
	t.WantRefusal(a.Signal(99), brig.ErrInvalidRequest)
	t.Check(a.Signal(9))
	a.end(137)
	t.Equal("the signal", a.ended.Signal, 9)
	t.Equal("the chain", s.kinds(), "start signal signal close")
}
