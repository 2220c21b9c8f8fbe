package walltest

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/sandbox/guest/cell"
	"github.com/brig-sandbox/brig/internal/sandbox/guest/drivers"
	"github.com/brig-sandbox/brig/internal/sandbox/provider"
	"github.com/brig-sandbox/brig/internal/testing/testenv"
)

// Kept returns the spec of a kept box whose one grant answers every connection with a word.
func Kept(word string) provider.Spec {
	return provider.Spec{
		Kept: true, Limits: brig.Limits{MemoryBytes: 256 * mib, Processes: 64, DiskBytes: 16 * mib},
		Grants: &provider.Grants{Names: []string{"api"}, Serve: func(_ string, conn net.Conn) {
			defer conn.Close()
			_, _ = io.WriteString(conn, word)
			_, _ = io.Copy(io.Discard, conn)
		}},
	}
}

// Open starts a box that is closed when the test ends.
func Open(t testing.TB, p provider.Provider, spec provider.Spec) provider.Box {
	t.Helper()
	spec.Root = cmp.Or(spec.Root, p.Root())
	box, err := p.Start(t.Context(), spec)
	testenv.Check(t, err)
	t.Cleanup(func() { box.Close() })
	return box
}

// Save returns a checkpoint of a box.
func Save(t testing.TB, box provider.Box) provider.Restore {
	t.Helper()
	dir := t.TempDir()
	runtime, err := box.Checkpoint(t.Context(), dir, nil)
	testenv.Check(t, err)
	return provider.Restore{Dir: dir, Runtime: runtime}
}

// An Interpreter runs cells in a box.
type Interpreter struct {
	provider.Process
	Box     provider.Box
	t       testing.TB
	channel net.Conn
	events  *json.Decoder
}

func interpreter(t testing.TB, box provider.Box, cmd provider.Command, start func(context.Context, provider.Command) (provider.Process, error)) *Interpreter {
	t.Helper()
	ours, theirs := net.Pipe()
	cmd.Env, cmd.Channel, cmd.Stdout, cmd.Stderr = []string{"PATH=" + provider.Path}, theirs, io.Discard, os.Stderr
	process, err := start(t.Context(), cmd)
	testenv.Check(t, err)
	t.Cleanup(func() { ours.Close() })
	return &Interpreter{process, box, t, ours, json.NewDecoder(ours)}
}

// Interpret starts a command that speaks the protocol of package cell.
func Interpret(t testing.TB, box provider.Box, cmd provider.Command) *Interpreter {
	t.Helper()
	in := interpreter(t, box, cmd, box.Start)
	testenv.Check(t, in.events.Decode(new(cell.Event)))
	return in
}

// Python starts the system's.
func Python(t testing.TB, box provider.Box) *Interpreter {
	t.Helper()
	return Interpret(t, box, provider.Command{Argv: drivers.Python("/usr/bin/python3")})
}

// In adopts the interpreter's copy in a restored box.
func (in *Interpreter) In(box provider.Box) *Interpreter {
	in.t.Helper()
	return interpreter(in.t, box, provider.Command{}, func(ctx context.Context, cmd provider.Command) (provider.Process, error) {
		return box.Adopt(ctx, in.ID(), cmd)
	})
}

// Fork restores a checkpoint that has the interpreter in it, and returns that, running and reseeded.
func (in *Interpreter) Fork(p provider.Provider, spec provider.Spec) *Interpreter {
	in.t.Helper()
	fork := in.In(Open(in.t, p, spec))
	testenv.Check(in.t, fork.Box.Thaw(in.t.Context()))
	fork.ask(cell.Request{Reseed: true})
	return fork
}

func (in *Interpreter) ask(req cell.Request) string {
	in.t.Helper()
	var event cell.Event
	testenv.Check(in.t, in.channel.SetDeadline(time.Now().Add(3*time.Minute)))
	testenv.Check(in.t, json.NewEncoder(in.channel).Encode(req))
	testenv.Check(in.t, in.events.Decode(&event))
	if event.Done == nil || event.Done.Error != nil {
		said, _ := json.Marshal(event)
		in.t.Fatalf("%+v: %s", req, said)
	}
	return event.Done.Value
}

// Run returns a cell's value.
func (in *Interpreter) Run(code string) string {
	in.t.Helper()
	return in.ask(cell.Request{ID: 1, Code: code})
}

// Gives checks a cell's value.
func (in *Interpreter) Gives(code, want string) {
	in.t.Helper()
	if got := in.Run(code); got != want {
		in.t.Errorf("%s: got %s, want %s", code, got, want)
	}
}

// DrawApart checks that no two interpreters give one value for any of the expressions.
func DrawApart(t *testing.T, expressions []string, interpreters ...*Interpreter) {
	t.Helper()
	for _, code := range expressions {
		seen := map[string]bool{}
		for _, in := range interpreters {
			seen[in.Run(code)] = true
		}
		if len(seen) != len(interpreters) {
			t.Errorf("%d copies drew only %v from %s", len(interpreters), seen, code)
		}
	}
}

// A talk is a command that answers each line of its input.
type talk struct {
	provider.Process
	to   io.WriteCloser
	from *bufio.Reader
}

func talkTo(t *testing.T, start func(provider.Command) (provider.Process, error)) talk {
	t.Helper()
	stdin, to := io.Pipe()
	from, stdout := io.Pipe()
	t.Cleanup(func() { _, _ = to.Close(), from.Close() })
	process, err := start(provider.Command{Stdin: stdin, Stdout: stdout, Stderr: io.Discard})
	testenv.Check(t, err)
	return talk{process, to, bufio.NewReader(from)}
}

func (k talk) says(t *testing.T, line, want string) {
	t.Helper()
	_, _ = io.WriteString(k.to, line+"\n") // the answer shows a failure
	if got, err := k.from.ReadString('\n'); got != want+"\n" {
		t.Errorf("%q: got %q, want %q: %v", line, got, want, err)
	}
}

func bash(t *testing.T, box provider.Box, script string) func(provider.Command) (provider.Process, error) {
	return func(cmd provider.Command) (provider.Process, error) {
		cmd.Argv, cmd.Env = []string{"bash", "-c", script}, []string{"PATH=" + provider.Path}
		return box.Start(t.Context(), cmd)
	}
}

const lively = `
import os, random, signal, socket, ssl, subprocess, tempfile, time, uuid
def state(p): return open(f"/proc/{p.pid}/stat").read().split()[2]
def grant(): return socket.create_connection(("127.0.0.1", 29100))
def ticks():
    before = os.path.getsize("ticks")
    while os.path.getsize("ticks") == before: time.sleep(0.01)
    return True
x, ballast = [1], b"x" * (48 << 20)
open("ticks", "w").close()
ticker = subprocess.Popen("while :; do echo >>ticks; sleep 0.02; done", shell=True)
sleeper = subprocess.Popen(["sleep", "999"], start_new_session=True)
sleeper.send_signal(signal.SIGSTOP); os.waitpid(sleeper.pid, os.WUNTRACED)
deleted = tempfile.TemporaryFile(buffering=0); deleted.write(b"kept")
server = socket.create_server(("127.0.0.1", 0)); near = socket.create_connection(server.getsockname()); far, _ = server.accept(); near.send(b"sent")
outward = grant(); outward.recv(9)
loose, chosen = random.Random(), random.Random(7)
ssl.RAND_bytes(8), tempfile.mktemp(), uuid.uuid4()
`

// ForksKeepMemory checks a provider's checkpoints from end to end.
func ForksKeepMemory(t *testing.T, p provider.Provider) {
	ctx, box := t.Context(), Open(t, p, Kept("first"))
	original := Python(t, box)
	original.Run(lively)
	const adder = `while read n; do echo $((sum += n)); done; exit 3`
	summing, unwanted := talkTo(t, bash(t, box, adder)), talkTo(t, bash(t, box, "cat; yes | head -c 300000; touch abandoned"))
	summing.says(t, "5", "5")
	ended := talkTo(t, bash(t, box, "exit 7"))
	_, err := ended.Wait()
	testenv.Check(t, err)

	ticks := func(box provider.Box) int64 {
		info, err := box.Stat(ctx, "ticks")
		testenv.Check(t, err)
		return info.Size
	}
	var frozen int64
	saved := provider.Restore{Dir: t.TempDir()}
	before, _ := box.Read()
	saved.Runtime, err = box.Checkpoint(ctx, saved.Dir, func() error {
		frozen = ticks(box)
		time.Sleep(100 * time.Millisecond) // in which a ticker that ran would tick
		return nil
	})
	testenv.Check(t, err)
	original.Gives("x.append(2); x, ticks(), state(sleeper), far.recv(9), outward.send(b'x')", "([1, 2], True, 'T', b'sent', 1)")
	summing.says(t, "1", "6")

	copies := []*Interpreter{original}
	for i, word := range []string{"left", "right"} {
		spec := Kept(word)
		spec.Restore = saved
		restored := Open(t, p, spec)
		if r, err := restored.Read(); err != nil || r.MemoryBytes < 48*mib || r.MemoryBytes > before.MemoryBytes+16*mib || r.CPU >= before.CPU {
			t.Errorf("a box that was saved at %+v is restored at %+v: %v", before, r, err)
		}
		fork := original.In(restored)
		adopt := func(id uint32) talk {
			return talkTo(t, func(cmd provider.Command) (provider.Process, error) { return restored.Adopt(ctx, id, cmd) })
		}
		sum := adopt(summing.ID())
		if exit, err := adopt(ended.ID()).Wait(); exit.Code != 7 {
			t.Errorf("a command that had ended gave %+v, %v", exit, err)
		}
		if now := ticks(restored); now != frozen {
			t.Errorf("the files had %d ticks, and the memory has %d", frozen, now)
		}
		testenv.Check(t, restored.Thaw(ctx))
		if _, err := restored.Adopt(ctx, unwanted.ID()+99, provider.Command{}); !errors.Is(err, fs.ErrNotExist) {
			t.Errorf("adopting no command: %v", err)
		}
		fork.ask(cell.Request{Reseed: true})
		fork.Gives(fmt.Sprintf("x.append(%q); x, ticks(), state(sleeper), far.recv(9), os.pread(deleted.fileno(), 9, 0)", word),
			fmt.Sprintf("([1, '%s'], True, 'T', b'sent', b'kept')", word))
		fork.Gives("outward.recv(9), grant().recv(9), chosen.random() == random.Random(7).random()", fmt.Sprintf("(b'', b'%s', True)", word))
		fork.Gives(fmt.Sprintf("time.time() > %f", float64(time.Now().UnixMilli())/1000-0.5), "True")
		sum.says(t, fmt.Sprint(10+i), fmt.Sprint(15+i))
		sum.to.Close()
		if exit, err := sum.Wait(); exit.Code != 3 || len(exit.Hit) > 0 {
			t.Errorf("an adopted command gave %+v, %v", exit, err)
		}
		testenv.Eventually(t, "an abandoned command ends", func() bool { _, err := restored.Stat(ctx, "abandoned"); return err == nil })
		if next := talkTo(t, bash(t, restored, "true")); next.ID() <= ended.ID() {
			t.Errorf("the id %d is used again", next.ID())
		}
		copies = append(copies, fork)
	}
	DrawApart(t, []string{"random.random()", "loose.random()", "ssl.RAND_bytes(8)", "tempfile.mktemp()", "uuid.uuid4()", "os.urandom(8)"}, copies...)

	spec := Kept("third")
	spec.Restore = Save(t, copies[1].Box)
	grandchild := copies[1].Fork(p, spec)
	grandchild.Gives("x, ticks(), grant().recv(9)", "([1, 'left'], True, b'third')")
	_, _ = io.WriteString(grandchild.channel, `{"id": 2, "code": "more = b'x' * (220 << 20); time.sleep(999)"}`+"\n")
	if exit, err := grandchild.Wait(); err != nil || len(exit.Hit) != 1 || exit.Hit[0] != brig.LimitMemory {
		t.Errorf("restored memory and new memory passed the limit together, and gave %+v, %v", exit, err)
	}
}

// OthersCannotRestore checks that a checkpoint is refused by name where it does not fit.
func OthersCannotRestore(t *testing.T, p provider.Provider) {
	fitting := Kept("")
	fitting.Root = p.Root()
	fitting.Restore = Save(t, Open(t, p, fitting))
	cut := t.TempDir()
	testenv.Check(t, exec.Command("sh", "-c", `cp "$0"/* "$1" && truncate -s 999 "$1"/*.img`, fitting.Restore.Dir, cut).Run())
	for want, change := range map[string]func(*provider.Spec){
		"another brig":       func(s *provider.Spec) { s.Restore.Runtime = strings.Replace(s.Restore.Runtime, "brig=", "brig=0", 1) },
		"limits":             func(s *provider.Spec) { s.Limits.MemoryBytes-- },
		"grants":             func(s *provider.Spec) { s.Grants = &provider.Grants{Names: []string{"other"}} },
		"no such file":       func(s *provider.Spec) { s.Restore.Dir = t.TempDir() },
		"cannot be restored": func(s *provider.Spec) { s.Restore.Dir = cut },
	} {
		spec := fitting
		change(&spec)
		if _, err := p.Start(t.Context(), spec); !errors.Is(err, provider.ErrCannotRestore) || !strings.Contains(err.Error(), want) {
			t.Errorf("want a refusal with %q, got %v", want, err)
		}
	}
	fitting.Limits.Wall = time.Hour
	var restores sync.WaitGroup
	for range 2 {
		restores.Go(func() {
			if box, err := p.Start(t.Context(), fitting); err != nil {
				t.Error(err)
			} else {
				box.Close()
			}
		})
	}
	restores.Wait()
}

// FailedCheckpointsDoNoHarm runs them beside a command whose every line must arrive, once and in order.
func FailedCheckpointsDoNoHarm(t *testing.T, p provider.Provider) {
	box := Open(t, p, Kept(""))
	echo := talkTo(t, bash(t, box, "cat"))
	stop, stopped := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(stopped)
		for i := 0; ; i++ {
			select {
			case <-stop:
				return
			default:
				line := strings.Repeat(fmt.Sprint(i, " "), 1000)
				echo.says(t, line, line)
			}
		}
	}()
	defer func() { close(stop); <-stopped }()

	refusal := errors.New("no files")
	if _, err := box.Checkpoint(t.Context(), t.TempDir(), func() error { return refusal }); !errors.Is(err, refusal) {
		t.Errorf("want the caller's error, got %v", err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	if _, err := box.Checkpoint(ctx, t.TempDir(), func() error { cancel(); return nil }); !errors.Is(err, context.Canceled) {
		t.Errorf("want a cancellation, got %v", err)
	}
	for _, room := range []string{"64k", "2m"} {
		if _, err := box.Checkpoint(t.Context(), smallDisk(t, room), nil); err == nil || !strings.Contains(err.Error(), "no space left") {
			t.Errorf("want a full disk at %s, got %v", room, err)
		}
	}
	spec := Kept("")
	spec.Restore = Save(t, box)
	restored := Open(t, p, spec)
	testenv.Check(t, restored.Thaw(t.Context()))
	talkTo(t, bash(t, restored, "cat")).says(t, "whole", "whole")
}

// smallDisk returns an empty file system, which is mounted in a namespace of its own.
func smallDisk(t *testing.T, size string) string {
	dir := t.TempDir()
	holder := exec.CommandContext(t.Context(), "unshare", "--mount", "sh", "-c", `mount -t tmpfs -o size=$0 tmpfs "$1" && echo && exec cat`, size, dir)
	_, _ = holder.StdinPipe()
	mounted, _ := holder.StdoutPipe()
	testenv.Check(t, holder.Start())
	t.Cleanup(func() { _ = holder.Wait() })
	_, err := mounted.Read(make([]byte, 1))
	testenv.Check(t, err)
	return fmt.Sprintf("/proc/%d/root%s", holder.Process.Pid, dir)
}

// BusyProcessesNoticeNothing freezes and stops, many times over, a group of processes that start, reap and signal others.
func BusyProcessesNoticeNothing(t *testing.T, p provider.Provider) {
	box := Open(t, p, Kept(""))
	python := Python(t, box)
	python.Run(`
import os, signal, subprocess, threading, time
shells = [subprocess.Popen(["bash", "-c", "while :; do (sleep 0; :) || exit; echo >>ticks; done"]) for _ in range(3)]
counter = subprocess.Popen(["python3", "-Sc", """
import os, signal
got = 0
def count(*_): global got; got += 1
signal.signal(signal.SIGUSR1, count)
for sent in range(1, 1 << 60): os.kill(os.getpid(), signal.SIGUSR1); assert got == sent, "a signal was lost"
"""])
def spawn():
    while True: subprocess.run(["sh", "-c", "echo >>ticks"], check=True)
spawner = threading.Thread(target=spawn); spawner.start()
while not os.path.exists("ticks"): time.sleep(0.01)`)
	wantStill := func() {
		before, _ := box.Stat(t.Context(), "ticks")
		time.Sleep(10 * time.Millisecond)
		if after, err := box.Stat(t.Context(), "ticks"); err != nil || after.Size != before.Size {
			t.Errorf("code that was to be still took a file from %d to %d bytes: %v", before.Size, after.Size, err)
		}
	}
	wantBusy := func() {
		before, _ := box.Stat(t.Context(), "ticks")
		testenv.Eventually(t, "the code goes on", func() bool {
			after, err := box.Stat(t.Context(), "ticks")
			return err == nil && after.Size > before.Size
		})
	}
	const stop, proceed = 19, 18
	done := errors.New("nothing is to be saved")
	for range 8 {
		if _, err := box.Checkpoint(t.Context(), "", func() error { wantStill(); return cmp.Or(box.SignalAll(t.Context(), proceed), done) }); !errors.Is(err, done) {
			t.Fatal(err)
		}
		wantBusy()
		testenv.Check(t, box.SignalAll(t.Context(), stop))
		wantStill()
		testenv.Check(t, box.SignalAll(t.Context(), proceed))
		wantBusy()
	}
	spec := Kept("")
	spec.Restore = Save(t, box)
	for _, in := range []*Interpreter{python, python.Fork(p, spec)} {
		in.Gives(`
goal = os.path.getsize("ticks") + 9
while os.path.getsize("ticks") < goal: time.sleep(0.01)
[p.poll() for p in (*shells, counter)], spawner.is_alive()`, "([None, None, None, None], True)")
	}
}

// networked is Kept with doors that answer with a word and their name. The second one's address is added to the
// box's own loopback, and the third opens upon any query.
func networked(word string) provider.Spec {
	spec := Kept(word)
	spec.Network = &provider.Network{
		Doors: map[string]string{"127.0.0.1:3128": "first", "192.0.2.1:80": "added"},
		Serve: func(door string, conn net.Conn) {
			defer conn.Close()
			_, _ = io.WriteString(conn, word+" "+door)
			_, _ = io.Copy(io.Discard, conn)
		},
		Answer: func([]byte) ([]byte, map[string]string) {
			return []byte(word), map[string]string{"127.9.9.9:443": "late"}
		},
	}
	return spec
}

// ForksHaveTheirOwnNetwork checks that a restored box's doors and resolver lead to its own spec's.
// It returns the box, which has just used the added address, and a fork that is still connected to it.
func ForksHaveTheirOwnNetwork(t *testing.T, p provider.Provider) []provider.Box {
	original := Python(t, Open(t, p, networked("old")))
	original.Gives(`
import socket
def knock(*at):
    with socket.create_connection(at) as s: return s.recv(99).decode()
def query():
    with socket.socket(type=socket.SOCK_DGRAM) as s: s.sendto(b"?", ("127.0.0.1", 53)); return s.recv(99).decode()
query(), knock("127.0.0.1", 3128), knock("127.9.9.9", 443)`, "('old', 'old first', 'old late')")
	spec := networked("new")
	spec.Restore = Save(t, original.Box)
	const all = `knock("127.9.9.9", 443), query(), knock("127.0.0.1", 3128), `
	fork := original.Fork(p, spec)
	fork.Gives(`added = socket.create_connection(("192.0.2.1", 80)); `+all+"added.recv(99).decode()", "('new late', 'new', 'new first', 'new added')")
	original.Gives(all+`knock("192.0.2.1", 80)`, "('old late', 'old', 'old first', 'old added')")
	return []provider.Box{original.Box, fork.Box}
}
