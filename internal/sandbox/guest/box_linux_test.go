package guest

import (
	"bufio"
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"testing/iotest"
	"time"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/sandbox/provider"
	"github.com/brig-sandbox/brig/internal/testing/testenv"
)

const otherUser = 64123

// local is a real agent with no wall around it, working in a temporary directory.
type local struct {
	*Box
	t     *testing.T
	dir   string
	agent *os.Process
}

func startLocal(t *testing.T, options Options, attr *syscall.SysProcAttr) *local {
	t.Helper()
	dir, err := os.MkdirTemp("", "brig-guest-")
	must(t, err)
	t.Cleanup(func() { os.RemoveAll(dir) })
	must(t, os.Chmod(dir, 0o777))
	cmd := &exec.Cmd{Path: "/proc/self/exe", Args: []string{Role}, Env: []string{"GORACE=atexit_sleep_ms=0"}, Stderr: os.Stderr, SysProcAttr: attr}
	to, _ := cmd.StdinPipe()
	from, _ := cmd.StdoutPipe()
	must(t, cmd.Start())
	options.WorkDir = dir
	options.Destroy = func() error {
		_ = cmd.Process.Signal(syscall.SIGCONT)
		_ = cmd.Wait()
		return nil
	}
	box, err := Connect(t.Context(), Join(from, to), options)
	must(t, err)
	t.Cleanup(func() { box.Close() })
	return &local{box, t, dir, cmd.Process}
}

func kept(t *testing.T) *local {
	return startLocal(t, Options{Spec: provider.Spec{Kept: true}, Patience: time.Minute}, nil)
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func shell(script string) provider.Command {
	return provider.Command{Argv: []string{"bash", "-c", script}, Env: []string{"PATH=" + provider.Path}, Stdout: io.Discard, Stderr: io.Discard}
}

func (l *local) run(cmd provider.Command) (exit provider.Exit, output string) {
	l.t.Helper()
	var out bytes.Buffer
	cmd.Stdout, cmd.Stderr = &out, &out
	p, err := l.Start(l.t.Context(), cmd)
	must(l.t, err)
	exit, err = p.Wait()
	must(l.t, err)
	return exit, out.String()
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(30 * time.Second); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("still waiting for %s", what)
		}
	}
}

func (l *local) pidIn(name string) (pid int) {
	eventually(l.t, name, func() bool {
		data, _ := os.ReadFile(filepath.Join(l.dir, name))
		pid, _ = strconv.Atoi(strings.TrimSpace(string(data)))
		return pid > 0
	})
	return pid
}

func alive(pid int) bool {
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	return err == nil && !bytes.Contains(stat, []byte(") Z "))
}

func TestCommandsEndAsInAShell(t *testing.T) {
	l := kept(t)
	must(t, l.WriteFile(t.Context(), "plain", strings.NewReader("text"), 0o644))
	withInput, elsewhere := shell("tr a-z A-Z; exit 3"), shell("true")
	withInput.Stdin, elsewhere.Dir = strings.NewReader("hello"), "missing"
	for _, c := range []struct {
		cmd          provider.Command
		code, signal int
		output       string
	}{
		{withInput, 3, 0, "HELLO"},
		{shell("cat; echo done >/dev/stderr"), 0, 0, "done\n"},
		{shell("kill -TERM $$"), 0, 15, ""},
		{shell("ls /proc/$$/fd; cat /proc/self/oom_score_adj; grep -E 'Sig(Blk|Ign)' /proc/self/status"), 0, 0,
			"0\n1\n2\n1000\nSigBlk:\t0000000000000000\nSigIgn:\t0000000000000000\n"},
		{provider.Command{Argv: []string{"no-such-program"}}, 127, 0, "brig: \"no-such-program\": not found\n"},
		{provider.Command{Argv: []string{"./plain"}}, 126, 0, "brig: \"./plain\": permission denied\n"},
		{elsewhere, 127, 0, "brig: \"missing\": not found\n"},
	} {
		if exit, output := l.run(c.cmd); exit.Code != c.code || exit.Signal != c.signal || output != c.output {
			t.Errorf("%q: %+v, %q", c.cmd.Argv, exit, output)
		}
	}
}

func TestLimitsApplyToCommands(t *testing.T) {
	limits := brig.Limits{StackBytes: 4 << 20, OpenFiles: 20, FileBytes: 2048}
	l := startLocal(t, Options{Spec: provider.Spec{Kept: true, Limits: limits}}, nil)
	if _, got := l.run(shell("ulimit -Ss; ulimit -Hn; ulimit -Hf; ulimit -s unlimited && ulimit -s")); got != "4096\n20\n2\nunlimited\n" {
		t.Errorf("limits: %q", got)
	}
	spin, sleep := shell("(while :; do :; done) & wait"), shell("echo hi; sleep 999")
	spin.CPU, sleep.Wall = 50*time.Millisecond, time.Second
	if exit, _ := l.run(spin); !slices.Equal(exit.Hit, []brig.Limit{brig.LimitCPU}) || exit.Usage.CPU < spin.CPU || exit.Usage.Source != brig.FromGuest {
		t.Errorf("spinning: %+v", exit)
	}
	if exit, output := l.run(sleep); !slices.Equal(exit.Hit, []brig.Limit{brig.LimitWall}) || output != "hi\n" {
		t.Errorf("sleeping: %+v, %q", exit, output)
	}
}

func TestSampledMemoryLimit(t *testing.T) {
	l := startLocal(t, Options{Spec: provider.Spec{Kept: true, Limits: brig.Limits{MemoryBytes: 32 << 20}}, SampleMemory: true}, nil)
	if exit, _ := l.run(shell("sleep 0.2")); len(exit.Hit) > 0 {
		t.Errorf("a small program: %+v", exit)
	}
	if exit, _ := l.run(shell("printf -v x %50000000s; while :; do sleep 1; done")); exit.Signal != 9 || !slices.Contains(exit.Hit, brig.LimitMemory) {
		t.Errorf("a large program: %+v", exit)
	}
}

func TestKillFindsDescendantsThatLeft(t *testing.T) {
	l := kept(t)
	const daemon = "(setsid bash -c 'echo $$ >%s; exec sleep 999' &); sleep 999"
	doomed, err := l.Start(t.Context(), shell(fmt.Sprintf(daemon, "doomed")))
	must(t, err)
	_, err = l.Start(t.Context(), shell(fmt.Sprintf(daemon, "spared")))
	must(t, err)
	gone, spared := l.pidIn("doomed"), l.pidIn("spared")
	doomed.Kill()
	if exit, err := doomed.Wait(); err != nil || exit.Signal != 9 {
		t.Fatal(exit, err)
	}
	eventually(t, "the daemon's death", func() bool { return !alive(gone) })
	if !alive(spared) {
		t.Error("another command's daemon was killed")
	}
	l.Close()
	eventually(t, "the other daemon to die with the agent", func() bool { return !alive(spared) })
}

func TestOnlyAKeptBoxKeepsLeftovers(t *testing.T) {
	for _, keep := range []bool{true, false} {
		l := startLocal(t, Options{Spec: provider.Spec{Kept: keep}}, nil)
		l.run(shell("(until [ -e go ]; do sleep 0.01; done; echo late; echo $BASHPID >survived) & echo $! >pid"))
		if pid := l.pidIn("pid"); keep {
			must(t, l.MakeDir(t.Context(), "go"))
			l.pidIn("survived")
		} else {
			eventually(t, "the leftover's death", func() bool { return !alive(pid) })
		}
	}
}

// transcript is a channel that notes how much output had arrived before each of its lines.
type transcript struct {
	io.ReadCloser
	printed *bytes.Buffer
	sizes   []int
}

func (c *transcript) Write(p []byte) (int, error) {
	for range bytes.Count(p, []byte("\n")) {
		c.sizes = append(c.sizes, c.printed.Len())
	}
	return len(p), nil
}

func TestOutputPrecedesTheChannel(t *testing.T) {
	var printed bytes.Buffer
	channel := &transcript{ReadCloser: io.NopCloser(strings.NewReader(strings.Repeat("go\n", 20))), printed: &printed}
	cmd := shell("while read -r -u 3; do printf %100000s; printf x >&2; echo >&3; done")
	cmd.Stdout, cmd.Stderr, cmd.Channel = &printed, &printed, channel
	p, err := kept(t).Start(t.Context(), cmd)
	must(t, err)
	if _, err := p.Wait(); err != nil || len(channel.sizes) != 20 {
		t.Fatal(channel.sizes, err)
	}
	for i, size := range channel.sizes {
		if size < (i+1)*100001 {
			t.Errorf("line %d came after only %d bytes", i, size)
		}
	}
}

func TestFiles(t *testing.T) {
	l, ctx := kept(t), t.Context()
	content := func() io.Reader { return io.LimitReader(rand.NewChaCha8([32]byte{}), 3<<20) }
	must(t, l.WriteFile(ctx, "a/b/data", content(), 0o755))
	cut := errors.New("cut")
	if err := l.WriteFile(ctx, "a/b/data", io.MultiReader(content(), iotest.ErrReader(cut)), 0o644); !errors.Is(err, cut) {
		t.Errorf("a cut upload: %v", err)
	}
	must(t, l.Move(ctx, "a/b/data", "c/数据"))
	abandoned, err := l.ReadFile(ctx, "c/数据")
	must(t, err)
	abandoned.Close()
	r, err := l.ReadFile(ctx, filepath.Join(l.dir, "c/数据"))
	must(t, err)
	got, err := io.ReadAll(r)
	want, _ := io.ReadAll(content())
	if err != nil || sha256.Sum256(got) != sha256.Sum256(want) {
		t.Errorf("read back %d bytes: %v", len(got), err)
	}
	l.run(shell("mkfifo c/fifo; ln -s /proc/self/environ c/link; touch -d @99999999999999 c/数据"))
	entries, err := l.List(ctx, "c")
	if err != nil || len(entries) != 3 || entries[0].Type != brig.OtherFile || entries[1].Type != brig.Symlink || entries[2].Mode != 0o755 {
		t.Errorf("listing: %+v, %v", entries, err)
	}
	for name, want := range map[string]error{"c/fifo": provider.ErrNotRegular, "c": provider.ErrNotRegular, "nothing": fs.ErrNotExist} {
		if _, err := l.ReadFile(ctx, name); !errors.Is(err, want) {
			t.Errorf("reading %s: %v", name, err)
		}
	}
	if _, err := l.ReadFile(ctx, "c/link"); err == nil {
		t.Error("read the agent's own environment")
	}
	if err := l.WriteFile(ctx, "c/数据/x", content(), 0o644); !errors.Is(err, provider.ErrNotDirectory) {
		t.Errorf("writing beneath a file: %v", err)
	}
	must(t, l.Remove(ctx, "c"))
	if _, err := l.Stat(ctx, "c"); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("after removal: %v", err)
	}
}

func TestUnreadDownloadsHoldUpNothingElse(t *testing.T) {
	l := kept(t)
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
	defer cancel()
	const size = 1 << 20
	must(t, l.WriteFile(ctx, "data", bytes.NewReader(make([]byte, size)), 0o644))
	downloads := make([]io.ReadCloser, 40)
	for i := range downloads {
		var err error
		downloads[i], err = l.ReadFile(ctx, "data")
		must(t, err)
	}
	for _, r := range slices.Backward(downloads) {
		if n, err := io.Copy(io.Discard, r); n != size || err != nil {
			t.Fatalf("read %d bytes: %v", n, err)
		}
	}
}

func TestUnreadInputHoldsUpNothingElse(t *testing.T) {
	l := startLocal(t, Options{Spec: provider.Spec{Kept: true}, Meter: idle{}, Patience: 20 * time.Second}, nil)
	input := make([]byte, 1<<20)
	for range 64 {
		cmd := shell("")
		cmd.Argv, cmd.Stdin = []string{"sleep", "999"}, bytes.NewReader(input)
		_, err := l.Start(t.Context(), cmd)
		must(t, err)
	}
	must(t, l.WriteFile(t.Context(), "data", bytes.NewReader(input), 0o644))
}

func TestRootAgentActsAsTheUser(t *testing.T) {
	testenv.Root(t)
	l := startLocal(t, Options{Spec: provider.Spec{Kept: true}, UID: otherUser}, nil)
	must(t, os.WriteFile(filepath.Join(l.dir, "canary"), []byte("secret"), 0o600))
	must(t, l.WriteFile(t.Context(), "mine", strings.NewReader("x"), 0o600))
	if _, got := l.run(shell("id -u; id -G; cat mine >/dev/stdout")); got != fmt.Sprintf("%d\n%[1]d\nx", otherUser) {
		t.Errorf("got %q", got)
	}
	if _, err := l.ReadFile(t.Context(), "canary"); !errors.Is(err, fs.ErrPermission) {
		t.Errorf("reading root's file: %v", err)
	}
}

// The agent shares its user, and so its process limit, with the code.
func TestAgentOutlastsItsNeighbour(t *testing.T) {
	testenv.Root(t)
	uid := uint32(3_000_000 + os.Getpid())
	options := Options{Spec: provider.Spec{Kept: true, Limits: brig.Limits{Processes: 8}}, LimitProcesses: true, Patience: time.Minute}
	l := startLocal(t, options, &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: uid, Gid: uid}})
	if _, got := l.run(shell("ls /proc/$$/fd >/dev/null && ! ls /proc/$PPID/fd 2>/dev/null && kill -TERM $PPID && echo closed")); got != "closed\n" {
		t.Errorf("the agent's descriptors: %q", got)
	}
	crowd := shell("for i in {1..20}; do sleep 999 & done; wait")
	crowd.Wall = time.Second
	if exit, output := l.run(crowd); !strings.Contains(output, "fork") || exit.Signal != 9 {
		t.Errorf("too many processes: %+v, %q", exit, output)
	}
	must(t, l.WriteFile(t.Context(), "big", bytes.NewReader(make([]byte, 4<<20)), 0o644))
	l.wantThreads()
}

// With a thread too few the agent can die of a full process table, and with one too many the code is a process short.
func TestEveryAgentHasItsThreads(t *testing.T) {
	options := Options{Spec: provider.Spec{Kept: true, Limits: brig.Limits{Processes: 8}}, LimitProcesses: true, Patience: time.Minute}
	for i := range 100 {
		t.Run(fmt.Sprint(i), func(t *testing.T) {
			t.Parallel()
			startLocal(t, options, nil).wantThreads()
		})
	}
}

// wantThreads waits, as the kernel lists a new or an ended thread a moment after the runtime counts it.
func (l *local) wantThreads() {
	l.t.Helper()
	testenv.Eventually(l.t, fmt.Sprintf("the agent has the %d threads that providers allow for", Tasks), func() bool {
		threads, _ := os.ReadDir(fmt.Sprintf("/proc/%d/task", l.agent.Pid))
		return len(threads) == Tasks
	})
}

func TestStoppedAgentLosesItsBox(t *testing.T) {
	l := startLocal(t, Options{Spec: provider.Spec{Kept: true}, Meter: idle{}, Patience: time.Second}, nil)
	cmd := shell("sleep 999")
	p, err := l.Start(t.Context(), cmd)
	must(t, err)
	must(t, l.agent.Signal(syscall.SIGSTOP))
	p.Kill()
	if exit, err := p.Wait(); err != nil || exit.Signal != 9 {
		t.Error(exit, err)
	}
	if _, err := l.Start(context.Background(), cmd); !errors.Is(err, ErrGone) || !brig.NothingRan(err) {
		t.Errorf("starting in a dead box: %v", err)
	}
}

func TestGrantsReachTheHostAsPidOne(t *testing.T) {
	testenv.Root(t)
	ip := testenv.Tool(t, "ip", "apt-get install iproute2")
	spec := provider.Spec{Kept: true, Grants: &provider.Grants{Names: []string{"a", "b"}, Serve: func(grant string, conn net.Conn) {
		defer conn.Close()
		line, _ := bufio.NewReader(conn).ReadString('\n')
		fmt.Fprint(conn, grant, " got ", line)
	}}}
	attr := &syscall.SysProcAttr{Unshareflags: syscall.CLONE_NEWNET, Cloneflags: syscall.CLONE_NEWPID}
	l := startLocal(t, Options{Spec: spec}, attr)
	port := strings.Replace(provider.GrantAddress(1), ":", "/", 1)
	if _, got := l.run(shell(ip + " link set lo up; echo $PPID; exec 5<>/dev/tcp/" + port + "; echo hi >&5; cat <&5")); got != "1\nb got hi\n" {
		t.Errorf("got %q", got)
	}
}
