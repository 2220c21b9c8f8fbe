package cli

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/brig-sandbox/brig/internal/testing/testenv"
)

// openTerminal returns the two ends of a new pseudo-terminal.
func openTerminal(t *testing.T) (user, terminal *os.File) {
	user, err := os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { user.Close() })
	_ = unix.IoctlSetPointerInt(int(user.Fd()), unix.TIOCSPTLCK, 0) // a failure shows in the open below
	number, _ := unix.IoctlGetInt(int(user.Fd()), unix.TIOCGPTN)
	if terminal, err = os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_RDWR|unix.O_NOCTTY, 0); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { terminal.Close() })
	return user, terminal
}

func TestATerminalGetsColoursAndNoOrders(t *testing.T) {
	testenv.Tool(t, "python3", "install Python 3")
	testenv.Tool(t, "gcc", "apt install gcc")
	const (
		red     = "\x1b[31mred"
		hostile = red + "\x1b]52;c;aGk=\a\x1b]0;title\x1b\\\x1b[6n\u009b6n\u009d0;title\u009c end"
	)
	binary, dir := testenv.Binary(t, "brig"), t.TempDir()
	for name, content := range map[string]string{
		"say.sh": "printf %s '" + hostile + "'; printf %s '" + hostile + "' >&2; exit 3",
		"1.in":   "1\n", "1.ans": "1\n",
		"bad.c": "int x = ; // " + hostile + "\n#error " + hostile + "\n",
	} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	command := func(line, stdin string) *exec.Cmd {
		cmd := exec.CommandContext(t.Context(), binary, strings.Fields(line)...)
		cmd.Dir, cmd.Stdin = dir, strings.NewReader(stdin)
		return cmd
	}
	for _, c := range []struct{ line, stdin, want string }{
		{"run say.sh", "", red},
		{"run bad.c", "", red},
		{"run --json say.sh", "", `\u009b6n`},
		{"repl", fmt.Sprintf("print(%+q)", hostile), red},
		{"repl", fmt.Sprintf("raise Exception(%+q)", hostile), red},
		{"judge . bad.c", "", red},
		{"exam cartpole say.sh --wall 3m", "", red},
		{"run " + strings.ReplaceAll(hostile, " ", "") + ".py", "", `\x1b[31mred`},
	} {
		user, terminal := openTerminal(t)
		cmd := command(c.line, c.stdin)
		cmd.Stdout, cmd.Stderr = terminal, terminal
		if err := cmd.Start(); err != nil {
			t.Fatal(err)
		}
		terminal.Close()
		screen, _ := io.ReadAll(user) // it ends with EIO
		_ = cmd.Wait()
		shown := string(screen)
		if !strings.Contains(shown, c.want) || strings.LastIndex(shown, red) > strings.LastIndex(shown, "\x1b[0m") {
			t.Errorf("%q: %q lacks %q, or leaves the colour on", c.line, shown, c.want)
		}
		for _, order := range []string{"\x1b]", "\x1b[6n", "\x9b", "\x9d"} {
			if strings.Contains(shown, order) {
				t.Errorf("%q: the terminal got %q in %q", c.line, order, shown)
			}
		}
	}
	if piped, _ := command("run say.sh", "").Output(); string(piped) != hostile {
		t.Errorf("a pipe got %q", piped)
	}
}
