package cli

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/brig-sandbox/brig/internal/testing/daemontest"
	"github.com/brig-sandbox/brig/internal/testing/testenv"
)

// A typist uses brig through a terminal.
type typist struct {
	t              *testing.T
	cmd            *exec.Cmd
	user, terminal *os.File
	modes          unix.Termios
	unread         []byte
}

func atTerminal(t *testing.T, env []string, args ...string) *typist {
	p := &typist{t: t, cmd: exec.CommandContext(t.Context(), testenv.Binary(t, "brig"), args...)}
	p.user, p.terminal = openTerminal(t)
	p.modes = p.currentModes()
	p.resize(100, 30)
	p.cmd.Stdin, p.cmd.Stdout, p.cmd.Stderr, p.cmd.Env = p.terminal, p.terminal, p.terminal, append(os.Environ(), env...)
	p.cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Setctty: true}
	testenv.Check(t, p.cmd.Start())
	return p
}

func (p *typist) currentModes() unix.Termios {
	modes, err := unix.IoctlGetTermios(int(p.user.Fd()), unix.TCGETS)
	testenv.Check(p.t, err)
	return *modes
}

func (p *typist) resize(cols, rows uint16) {
	testenv.Check(p.t, unix.IoctlSetWinsize(int(p.user.Fd()), unix.TIOCSWINSZ, &unix.Winsize{Col: cols, Row: rows}))
}

// send types keys, and returns the first match of want, with its groups.
func (p *typist) send(keys, want string) [][]byte {
	p.t.Helper()
	_, err := p.user.WriteString(keys)
	testenv.Check(p.t, err)
	pattern, buffer := regexp.MustCompile(want), make([]byte, 4096)
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); {
		if found := pattern.FindSubmatch(p.unread); found != nil {
			_, p.unread, _ = bytes.Cut(p.unread, found[0])
			return found
		}
		if ready, _ := unix.Poll([]unix.PollFd{{Fd: int32(p.user.Fd()), Events: unix.POLLIN}}, 1000); ready > 0 {
			n, _ := p.user.Read(buffer)
			p.unread = append(p.unread, buffer[:n]...)
		}
	}
	p.t.Fatalf("after %q the screen lacks %q: %q", keys, want, p.unread)
	return nil
}

func (p *typist) ends(code int) {
	p.t.Helper()
	_ = p.cmd.Wait()
	if got := p.cmd.ProcessState.ExitCode(); got != code || p.currentModes() != p.modes {
		p.t.Errorf("want exit code %d and the modes %v, got %d and %v", code, p.modes, got, p.currentModes())
	}
}

const prompt = `[$#] `

func TestShellOnATerminal(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	p := atTerminal(t, nil, "shell", "--provider", "native", "--workspace", dir, "--apply")
	if p.send("", prompt); p.currentModes() == p.modes {
		t.Error("the terminal is not raw")
	}
	p.send("stty size; printf '\\e]0;title\\a'\r", "30 100\r\n\x1b]0;title\a")
	p.resize(120, 40)
	p.send("until [ \"$(stty size)\" = '40 120' ]; do sleep 0.05; done; sh -c 'echo $((6*7))!; exec sleep 600'\r", "42!")
	p.send("\x03", prompt)
	p.send("echo kept > note; exit 7\r", "note")
	p.ends(7)
	if note, _ := os.ReadFile(filepath.Join(dir, "note")); string(note) != "kept\n" {
		t.Errorf("the workspace has %q", note)
	}

	for signal, code := range map[syscall.Signal]int{syscall.SIGTERM: 143, syscall.SIGHUP: exitRefused} {
		p = atTerminal(t, nil, "shell", "--provider", "native")
		p.send("", prompt)
		testenv.Check(t, p.cmd.Process.Signal(signal))
		p.ends(code)
	}
}

func TestShellDetachesAndAttachesAgain(t *testing.T) {
	t.Parallel()
	d := daemontest.Start(t, daemontest.Options{Args: []string{"--provider", "native"}})
	env := []string{"BRIG_URL=" + d.URL, "BRIG_TOKEN=" + d.Token}
	p := atTerminal(t, env, "shell")
	p.send("", prompt)
	p.send("x=$((6*7)); echo $x!\r", "42!")
	id := string(p.send("\x1dd", `brig shell (\S+)"`)[1])
	p.ends(0)

	p = atTerminal(t, env, "shell", id, "--", "sh", "-c", "echo other$x.; exit 4")
	p.send("", `other\.`)
	p.ends(4)
	p = atTerminal(t, env, "shell", id, "--writable")
	p.send("", "is for a new session")
	p.ends(exitRefused)
	p = atTerminal(t, env, "shell", id)
	p.send("echo $x%; exit 3\n", "42%")
	p.ends(3)

	for _, env := range [][]string{env, nil} {
		p = atTerminal(t, env, "run", "-t", "-l", "bash", "-e", `trap 'exit 9' INT; stty size; read -r a; printf '\e]0;%s\a' $a; while :; do sleep 0.05; done`)
		p.send("", "30 100")
		p.send("title\r", "\x1b]0;title\a")
		p.send("\x03", `exit code 9.*\r\n`)
		p.ends(9)
	}
}

func FuzzKeyFilter(f *testing.F) {
	f.Add("a\x1d\x1dd\x1dx\x1ddlost", uint(2))
	f.Fuzz(func(t *testing.T, text string, cut uint) {
		typed := []byte(strings.ReplaceAll(text, "\x1d", "\x1d\x1d") + "\x1dd")
		cut %= uint(len(typed))
		var filter keyFilter
		first, early := filter.pass(typed[:cut])
		rest, detached := filter.pass(typed[cut:])
		if got := string(first) + string(rest); got != text || early || !detached {
			t.Errorf("%q became %q, and detached: %t, %t", text, got, early, detached)
		}
	})
}
