package conformance

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/brig-sandbox/brig"
)

var runCases = []Case{
	{Name: "run/hello", Run: hello},
	{Name: "run/exit-code", Run: exitCode},
	{Name: "run/exception", Run: exception},
	{Name: "run/signals", Needs: Linux, Run: signals},
	{Name: "run/argv", Needs: Commands | Linux, Run: argv},
	{Name: "run/binary-streams", Run: binaryStreams},
	{Name: "run/no-stdin", Run: noStdin},
	{Name: "run/unread-stdin", Run: unreadStdin},
	{Name: "run/live", Run: live},
	{Name: "run/cancel", Run: cancel},
	{Name: "run/leftover-child", Needs: Linux, Run: leftoverChild},
}

const (
	sleepPython     = "import time; time.sleep(999)"
	sleepJavaScript = "setTimeout(() => {}, 999000)"
)

func hello(t *T) {
	req := t.Either(
		`import os, sys; print(6 * 7, sys.argv[1:][0], os.environ["MODE"], input()); print("é", file=sys.stderr)`,
		`console.log("42", process.argv[2], process.env.MODE, require("fs").readFileSync(0, "utf8").trim()); console.error("é")`)
	req.Args, req.Env, req.Stdin = []string{"$(a) 'b'"}, map[string]string{"MODE": "x=y z"}, "销售额\n"
	req.MinimumIsolation, req.Nonce = t.Target.Tier, fmt.Sprint(rand.Uint64())
	res := t.Prints(req, "42 $(a) 'b' x=y z 销售额\n")
	t.Equal("stderr", res.Stderr, "é\n")
	if res.ExitCode != 0 || len(res.LimitsHit) > 0 || res.DroppedBytes != 0 || len(res.StdoutBytes) > 0 ||
		res.Usage.Wall <= 0 || res.Usage.Source == "" {
		t.Errorf("want a plain success with its usage, got %s", Describe(res))
	}

	res.Stdout = "43"
	if _, err := t.Keys.VerifyRun(req, res); err == nil {
		t.Error("the receipt also vouches for an altered result")
	}
}

// exitCode uses 137, which a provider must not take for a SIGKILL or for running out of memory.
func exitCode(t *T) {
	res := t.Want(t.Either("raise SystemExit(137)", "process.exit(137)"), brig.Failed)
	t.Equal("exit code and signal", []int{res.ExitCode, res.Signal}, []int{137, 0})
}

func exception(t *T) {
	res := t.Want(t.Either(`print("before"); raise ValueError("boom")`, `console.log("before"); throw new Error("boom")`), brig.Failed)
	t.Equal("stdout", res.Stdout, "before\n")
	t.Contains("stderr", res.Stderr, "boom")
}

func signals(t *T) {
	for signal, req := range map[int]brig.Request{6: Python("import os; os.abort()"), 15: Bash("kill -TERM $$; sleep 999")} {
		res := t.Want(req, brig.Signaled)
		t.Equal("signal and exit code", []int{res.Signal, res.ExitCode}, []int{signal, 128 + signal})
	}
}

func argv(t *T) {
	t.Prints(brig.Request{Argv: []string{"sh", "-c", `pwd; printf '[%s]' "$@"`, "sh", "", "a b", "*"}}, "/box\n[][a b][*]")
	res := t.Want(brig.Request{Argv: []string{"no-such-program"}}, brig.Failed)
	t.Equal("exit code", res.ExitCode, 127)
	t.Contains("stderr", res.Stderr, "no-such-program")
}

// binaryStreams sends more than a pipe holds, so input and output must flow at once.
func binaryStreams(t *T) {
	req := JavaScript(`process.stdout.write(require("fs").readFileSync(0)); process.stderr.write(new Uint8Array([0xbb]))`)
	if t.Has(Linux) {
		req = Bash(`cat; printf '\xbb' >&2`)
	}
	req.StdinBytes = bytes.Repeat([]byte("\x00\xbb\r\n\x04\xff"), 50_000)
	res := t.Want(req, brig.OK)
	if !bytes.Equal(res.StdoutBytes, req.StdinBytes) {
		t.Errorf("%d bytes went in, and %d other bytes came out", len(req.StdinBytes), len(res.StdoutBytes))
	}
	t.Equal("stderr's bytes", res.StderrBytes, []byte{0xbb})
	t.Equal("stderr's text", res.Stderr, "\uFFFD")
}

func noStdin(t *T) {
	res := t.Want(t.Either("input()", `if (require("fs").readFileSync(0).length === 0) throw new Error("EOFError")`), brig.Failed)
	t.Contains("stderr", res.Stderr, "EOFError")
}

func unreadStdin(t *T) {
	req := t.Either(`print("done")`, `console.log("done")`)
	req.Stdin = strings.Repeat("unread\n", 100_000)
	t.Prints(req, "done\n")
}

// live answers a prompt, which works only if output leaves and input arrives while the program runs.
func live(t *T) {
	req := t.Either(`print("name?"); print("hello", input())`,
		`console.log("name?"); console.log("hello", require("fs").readFileSync(0, "utf8").trim())`)
	stdin, typed := io.Pipe()
	defer stdin.Close()
	req.Live.Stdin = stdin
	run := t.Begin(req)
	run.Await("name?\n")
	go func() {
		_, err := io.WriteString(typed, "brig\n")
		typed.CloseWithError(err)
	}()
	res, err := run.Wait()
	t.Check(err)
	t.WantStatus(res, brig.OK)
	t.Equal("live output", run.Stdout.String(), "name?\nhello brig\n")
	t.Equal("stdout", res.Stdout, "name?\nhello brig\n")
}

func cancel(t *T) {
	marker := uniqueSleep()
	req := JavaScript(`console.log("ready"); for (;;);`)
	if t.Has(Linux) {
		req = Bash(fmt.Sprintf("trap '' TERM INT; setsid sleep %[1]s & sleep %[1]s & echo ready; wait", marker))
	}
	run := t.Begin(req)
	run.Await("ready")
	if t.Target.Provider == "native" {
		t.Eventually("the children show on the host", func() bool { return onHost(marker) == 2 })
	}
	cancelled := time.Now()
	run.Cancel()
	_, err := run.Wait()
	if !errors.Is(err, context.Canceled) || brig.NothingRan(err) {
		t.Errorf("want a cancellation that does not deny that code ran, got %#v", err)
	}
	if time.Since(cancelled) > patience/2 {
		t.Error("the run went on after it was cancelled")
	}
	t.Eventually("the whole tree is gone", func() bool { return onHost(marker) == 0 })
}

// leftoverChild holds stdout open, and must neither delay the result nor outlive it.
func leftoverChild(t *T) {
	marker := uniqueSleep()
	t.Prints(Bash("setsid sleep "+marker+" & echo done"), "done\n")
	t.Eventually("the child is gone", func() bool { return onHost(marker) == 0 })
}

// uniqueSleep returns an argument for sleep that no other process has.
func uniqueSleep() string { return fmt.Sprintf("999.%d", rand.Uint64()) }

// onHost counts those sleeps that this machine's kernel runs. Behind another kernel it finds none.
func onHost(marker string) (n int) {
	processes, _ := filepath.Glob("/proc/[0-9]*")
	for _, dir := range processes {
		if line, _ := os.ReadFile(dir + "/cmdline"); string(line) == "sleep\x00"+marker+"\x00" {
			n++
		}
	}
	return n
}
