package rootcheck

import (
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/testing/conformance"
	"github.com/brig-sandbox/brig/internal/testing/testenv"
)

type terminal struct {
	*conformance.Screen
	t  *testing.T
	id int
}

func (s session) terminal(argv ...string) terminal {
	s.t.Helper()
	p, err := s.Start(s.t.Context(), brig.Request{Argv: argv, Terminal: &brig.Terminal{}})
	testenv.Check(s.t, err)
	return terminal{conformance.Watch(s.t.Context(), s, p.ID), s.t, p.ID}
}

// keys types, and waits until the terminal shows something that it had not.
func (term terminal) keys(typed, want string) {
	term.t.Helper()
	before := len(term.String())
	if typed == "" {
		before = 0
	}
	_, err := io.WriteString(term, typed)
	testenv.Check(term.t, err)
	testenv.Eventually(term.t, fmt.Sprintf("%q after %q", want, typed), func() bool { return strings.Contains(term.String()[before:], want) })
}

func (term terminal) quit(typed string) {
	term.t.Helper()
	_, err := io.WriteString(term, typed)
	testenv.Check(term.t, err)
	testenv.Check(term.t, <-term.Ended)
}

func TestVimTmuxAndPythonsPromptWorkOnATerminal(t *testing.T) {
	testenv.Tool(t, "vim.tiny", "apt-get install vim-tiny")
	testenv.Tool(t, "tmux", "apt-get install tmux")
	onEach(t, func(t *testing.T, config string) {
		s := open(t, localRunner(t, config), brig.SessionRequest{})
		vim := s.terminal("vim.tiny", "-u", "NONE", "-N", "note")
		vim.keys("", "[New")
		vim.keys("ihéllo", "llo")
		vim.quit("\x1b:wq\r")
		s.prints("", "cat note", "héllo\n")

		tmux := s.terminal("tmux", "new", "bash --norc")
		tmux.keys("", "$")
		testenv.Check(t, tmux.Resize(brig.Terminal{Cols: 100, Rows: 31}))
		tmux.keys(`until [ "$(stty size)" = "30 100" ]; do sleep 0.05; done; kept=4$((1+1)); echo $kept!`+"\r", "42!")
		tmux.quit("\x02d")
		tmux = s.terminal("tmux", "attach")
		tmux.keys("", "42!")
		tmux.keys("echo $kept?\r", "42?")

		python := s.terminal("python3")
		python.keys("", ">>> ")
		python.keys("import fcntl, termios, time; print(6 * 7); time.sleep(999)\r", "42")
		python.keys("\x03", "KeyboardInterrupt")
		python.keys("fcntl.ioctl(0, termios.TIOCSTI, b'x')\r", "Error")
		python.keys("6 * 9\r", "54")
		if python.keys("\x1b[A\r", "54"); onGVisor(t) { // a terminal is part of the memory
			testenv.Check(t, s.Pause(t.Context()))
			python.Screen = conformance.Watch(t.Context(), s, python.id)
			python.keys("_ + 1\r", "55")
		}
		python.quit("exit()\r") // a Ctrl-D would be lost if it came before the next prompt

		// Another sandbox has terminals of its own.
		open(t, localRunner(t, config), brig.SessionRequest{Writable: true}).prints("", "! ls /dev/pts/[0-9]* 2>/dev/null", "")
	})
}
