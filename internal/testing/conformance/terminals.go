package conformance

import (
	"context"
	"fmt"
	"io"
	"strings"
	"sync"

	"github.com/brig-sandbox/brig"
)

var terminalCases = []Case{
	{Name: "terminals/run", Needs: Linux, Run: terminalInARun},
	{Name: "terminals/process", Needs: Linux | Sessions, Run: terminalOnAProcess},
}

func terminalInARun(t *T) {
	t.Prints(Python(`import os, pty
master, slave = pty.openpty()
os.write(master, b"typed\n")
print(os.read(slave, 99), os.ttyname(slave), os.isatty(1))`), "b'typed\\n' /dev/pts/0 False\n")

	req := Bash("stty size; echo $TERM >&2; cat >/dev/null; seq 20000")
	req.Terminal = &brig.Terminal{Cols: 100, Rows: 30}
	res := t.Want(req, brig.OK)
	if !strings.HasPrefix(res.Stdout, "30 100\r\nxterm-256color\r\n1\r\n") || !strings.HasSuffix(res.Stdout, "\r\n20000\r\n") || res.Stderr != "" {
		t.Errorf("got %.80q ... %q, and %q", res.Stdout, res.Stdout[max(0, len(res.Stdout)-40):], res.Stderr)
	}
}

// A Screen is all that a terminal has shown to one handle.
type Screen struct {
	brig.Handle
	// Ended is sent Wait's error.
	Ended  chan error
	Detach func()

	mu    sync.Mutex
	shown strings.Builder
}

// Watch attaches to a command.
func Watch(ctx context.Context, s brig.Session, id int) *Screen {
	ctx, cancel := context.WithCancel(ctx)
	screen := &Screen{Handle: s.Attach(ctx, id), Ended: make(chan error, 1), Detach: cancel}
	go func() {
		_, err := screen.Wait(shownOn{screen}, nil)
		screen.Ended <- err
	}()
	return screen
}

type shownOn struct{ *Screen }

func (s shownOn) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.shown.Write(p)
}

// Shows reports whether the text has appeared.
func (s *Screen) Shows(text string) bool { return strings.Contains(s.String(), text) }

func (s *Screen) String() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.shown.String()
}

func terminalOnAProcess(t *T) {
	s := t.Open(brig.SessionRequest{})
	id := s.start(brig.Request{Argv: []string{"bash", "--norc"}, Terminal: &brig.Terminal{}})
	screen := Watch(t.Ctx(), s, id)
	keys := func(typed, want string) {
		t.Helper()
		_, err := io.WriteString(screen, typed)
		t.Check(err)
		t.Eventually(fmt.Sprintf("%q after %q", want, typed), func() bool { return screen.Shows(want) })
	}
	keys("stty size; printf '\\377%s\\n' raw\r", "24 80\r\n\xffraw")
	keys(`sh -c 'trap "stty size" WINCH; echo wait$((1+1)); while :; do sleep 0.05; done'`+"\r", "wait2")
	t.Check(screen.Resize(brig.Terminal{Cols: 120, Rows: 40}))
	keys("", "40 120")
	keys("\x03echo interrupted$((1+1))\r", "interrupted2")

	// Output that nobody reads holds up neither the command nor the session, and a later handle takes over.
	earlier := screen
	screen = Watch(t.Ctx(), s, id)
	if err := <-earlier.Ended; err == nil {
		t.Error("the earlier handle saw the command end")
	}
	keys("echo sta$((1+1)); until [ -e go ]; do sleep 0.05; done; seq 250000; touch done\r", "sta2")
	screen.Detach()
	<-screen.Ended
	s.Want(Bash("touch go; until [ -e done ]; do sleep 0.05; done"), brig.OK)
	screen = Watch(t.Ctx(), s, id)
	keys("echo end$((1+1))\r", "end2")
	if !screen.Shows("\n250000\r") || screen.Shows("\n2000\r") {
		t.Errorf("%d bytes were kept", len(screen.String()))
	}
	t.Check(screen.Close())
	t.Check(<-screen.Ended)
	t.WantRefusal(s.Attach(t.Ctx(), s.start(Bash("true"))).Resize(brig.Terminal{}), brig.ErrInvalidRequest)
}
