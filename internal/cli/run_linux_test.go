package cli

import (
	"bufio"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/testing/daemontest"
	"github.com/brig-sandbox/brig/internal/testing/testenv"
	"github.com/brig-sandbox/brig/receipt"
)

// A liveRun is brig run with pipes that the test holds open.
type liveRun struct {
	*exec.Cmd
	t      *testing.T
	stdin  io.WriteCloser
	pipe   io.ReadCloser
	stdout *bufio.Reader
	stderr strings.Builder
}

func startRun(t *testing.T, adjust func(*exec.Cmd), args ...string) *liveRun {
	t.Helper()
	binary := testenv.Binary(t, "brig")
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	t.Cleanup(cancel)
	r := &liveRun{Cmd: exec.CommandContext(ctx, binary, append([]string{"run", "--wall", "5m"}, args...)...), t: t}
	r.Stderr = &r.stderr
	r.stdin, _ = r.StdinPipe()
	r.pipe, _ = r.StdoutPipe()
	r.stdout = bufio.NewReader(r.pipe)
	if adjust != nil {
		adjust(r.Cmd)
	}
	if err := r.Start(); err != nil {
		t.Fatal(err)
	}
	return r
}

func (r *liveRun) wantLine(want string) {
	r.t.Helper()
	if got, err := r.stdout.ReadString('\n'); got != want+"\n" {
		_ = r.Process.Kill()
		_ = r.Wait()
		r.t.Fatalf("got %q and %v, want %q; stderr: %s", got, err, want, &r.stderr)
	}
}

func (r *liveRun) wantExit(code int, stderr string) {
	r.t.Helper()
	err := r.Wait()
	if r.ProcessState.ExitCode() != code || !strings.Contains(r.stderr.String(), stderr) {
		r.t.Errorf("got %v and %q, want exit code %d and %q", err, &r.stderr, code, stderr)
	}
}

func TestRunConversesAndDoesNotWaitForAnIdlePipe(t *testing.T) {
	r := startRun(t, nil, "--", "sh", "-c", `echo name?; read name; echo "hello $name"`)
	r.wantLine("name?")
	fmt.Fprintln(r.stdin, "brig")
	r.wantLine("hello brig")
	r.wantExit(0, "brig: ok")
}

func TestRunReadsATerminalWithoutHandingItOver(t *testing.T) {
	keyboard, terminal := openTerminal(t)
	onTerminal := func(cmd *exec.Cmd) {
		cmd.Stdin, cmd.SysProcAttr = terminal, &syscall.SysProcAttr{Setsid: true, Setctty: true}
	}

	r := startRun(t, onTerminal, "--", "sh", "-c", `test -t 0 || echo no terminal; read word; echo "$word"`)
	r.wantLine("no terminal")
	fmt.Fprintln(keyboard, "typed")
	r.wantLine("typed")
	r.wantExit(0, "brig: ok")

	r = startRun(t, onTerminal, "--", "sh", "-c", "trap '' INT; echo ready; sleep 999")
	r.wantLine("ready")
	fmt.Fprint(keyboard, "\x03")
	r.wantExit(130, "stopped by a signal: interrupt")

	// A job in the background would be stopped if it read the terminal.
	r = startRun(t, func(cmd *exec.Cmd) {
		onTerminal(cmd)
		cmd.Args = append([]string{"bash", "-c", `set -m; "$@" & wait $!`, "bash"}, cmd.Args...)
		cmd.Path, cmd.Stderr = testenv.Tool(t, "bash", "apt install bash"), terminal
	}, "--", "sh", "-c", "cat; echo no input")
	r.wantLine("no input")
	r.wantExit(0, "")
}

func TestRunStopsOnSIGTERM(t *testing.T) {
	r := startRun(t, nil, "--", "sh", "-c", "echo ready; sleep 999")
	r.wantLine("ready")
	_ = r.Process.Signal(syscall.SIGTERM)
	r.wantExit(143, "stopped by a signal: terminated")
}

func TestRunStopsQuietlyWhenItsReaderLeaves(t *testing.T) {
	r := startRun(t, nil, "--", "yes")
	r.wantLine("y")
	r.pipe.Close()
	if r.wantExit(141, ""); r.stderr.Len() > 0 {
		t.Errorf("stderr: %s", &r.stderr)
	}
}

func TestRunOnADaemon(t *testing.T) {
	daemon := daemontest.Start(t, daemontest.Options{Args: []string{"--provider", "native"}})
	url := daemon.URL
	withEnv := func(more ...string) func(*exec.Cmd) {
		return func(cmd *exec.Cmd) { cmd.Env = append(append(os.Environ(), "BRIG_TOKEN="+daemon.Token), more...) }
	}
	r := startRun(t, withEnv(), "--url", url, "--stdin", "-", "--", "cat")
	fmt.Fprintln(r.stdin, "sent")
	r.stdin.Close()
	r.wantLine("sent")
	r.wantExit(0, "key unpinned")

	r = startRun(t, withEnv(daemon.Env()...), "--", "sh", "-c", `echo name?; read name; echo "hello $name"`)
	r.wantLine("name?")
	fmt.Fprintln(r.stdin, "brig")
	r.wantLine("hello brig")
	if r.wantExit(0, "brig: ok"); strings.Contains(r.stderr.String(), "unpinned") {
		t.Errorf("with the key pinned: %s", &r.stderr)
	}

	// A file travels whole, so the receipt covers what the program left unread too.
	input, content := filepath.Join(t.TempDir(), "input"), []byte(strings.Repeat("unread\n", 500_000))
	testenv.Check(t, os.WriteFile(input, content, 0o600))
	for _, how := range []string{"<", "--stdin"} {
		cmd := exec.Command("sh", "-c", `"$0" run --json `+how+` "$1" -- true`, testenv.Binary(t, "brig"), input)
		withEnv(daemon.Env()...)(cmd)
		out, err := cmd.Output()
		var res brig.Result
		testenv.Check(t, cmp.Or(err, json.Unmarshal(out, &res)))
		keys, err := receipt.ParseKeys([]byte(daemon.PublicKey))
		testenv.Check(t, err)
		record, err := keys.VerifyResult(&res)
		testenv.Check(t, err)
		if want := fmt.Sprintf("%x", sha256.Sum256(content)); record.Request.Stdin != want {
			t.Errorf("with %s the receipt has the input %s, not %s", how, record.Request.Stdin, want)
		}
	}

	config := filepath.Join(t.TempDir(), "config.toml")
	if err := os.WriteFile(config, []byte(`min_tier = "vm"`), 0o600); err != nil {
		t.Fatal(err)
	}
	r = startRun(t, withEnv(), "--url", url, "--config", config, "--stdin", os.DevNull, "--", "true")
	r.wantExit(125, `the floor is "vm"`)
}
