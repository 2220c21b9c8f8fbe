//go:build amd64 || arm64

package isolate_test

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/brig-sandbox/brig/internal/testing/testenv"
)

// site is one installation of the command, made by "make install-isolate" under a temporary directory.
var site struct {
	once                sync.Once
	err                 error
	dir, config, probe  string
	setuid, plain       string // the command, with and without the bit
	firstUID, lastBoxID atomic.Uint32
}

const (
	judges   = 54320 // the group that may run the setuid copy
	patience = 4 * time.Minute
)

// A user is a way to run the command.
type user struct {
	uid    uint32
	setuid bool
}

var (
	root     = user{0, true}
	alice    = user{54321, true}
	bob      = user{54322, true}
	ordinary = user{54323, false}
)

func TestMain(m *testing.M) {
	code := m.Run()
	if site.dir != "" {
		os.RemoveAll(site.dir)
	}
	os.Exit(code)
}

func siteConfig() string {
	return fmt.Sprintf("box_root = %[1]s/boxes\nlock_root = %[1]s/locks\nfirst_uid = %[2]d\nfirst_gid = %[2]d\nnum_boxes = 512\n", site.dir, site.firstUID.Load())
}

func install(t *testing.T) {
	t.Helper()
	testenv.Root(t)
	testenv.Tool(t, "gcc", "apt-get install gcc")
	testenv.Tool(t, "make", "apt-get install make")
	site.once.Do(func() {
		do := func(name string, args ...string) {
			if site.err == nil {
				if out, err := exec.Command(name, args...).CombinedOutput(); err != nil {
					site.err = fmt.Errorf("%s: %w\n%s", name, err, out)
				}
			}
		}
		// /tmp is often mounted nosuid.
		if site.dir, site.err = os.MkdirTemp("/var/tmp", "brig-isolate-"); site.err != nil {
			return
		}
		// Process limits go by uid, so two runs of these tests must not share any.
		site.firstUID.Store(0x72000000 + uint32(os.Getpid()%65536)*512)
		site.config, site.probe = site.dir+"/config", site.dir+"/probe"
		site.setuid, site.plain = site.dir+"/stage/opt/bin/isolate", site.dir+"/isolate"
		do("chmod", "755", site.dir)
		do("make", "-C", "../..", "-f", "mk/isolate.mk", "install-isolate", "DESTDIR="+site.dir+"/stage", "PREFIX=/opt",
			"ISOLATE_CONFIG="+site.config, "ISOLATE_MODE=4750", "ISOLATE_GROUP="+strconv.Itoa(judges))
		do("install", "-m", "755", site.setuid, site.plain)
		do("install", "-d", "-o", fmt.Sprint(ordinary.uid), site.dir+"/home")
		do("gcc", "-O1", "-static", "-o", site.probe, "testdata/probe.c")
		if site.err == nil {
			site.err = os.WriteFile(site.config, []byte(siteConfig()), 0o644)
		}
	})
	if site.err != nil {
		t.Fatal(site.err)
	}
}

// configure adds settings until the test ends. The test must not be parallel.
func configure(t *testing.T, settings string) {
	t.Helper()
	install(t)
	put(t, site.config, siteConfig()+settings, root, 0o644)
	t.Cleanup(func() { put(t, site.config, siteConfig(), root, 0o644) })
}

// everyWay runs a test as root, through the setuid copy, and as an ordinary user.
func everyWay(t *testing.T, test func(t *testing.T, b *box)) {
	t.Parallel()
	for name, u := range map[string]user{"root": root, "setuid": alice, "ordinary": ordinary} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, newBox(t, u))
		})
	}
}

// command prepares any program to run as the user. It is killed if it outlasts our patience.
func (u user) command(t *testing.T, name string, args ...string) *exec.Cmd {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	cmd := exec.CommandContext(ctx, name, args...)
	t.Cleanup(cancel)
	cmd.Dir, cmd.Env = "/", []string{"PATH=/usr/bin:/bin", "BRIG_HOME=" + site.dir + "/home", "LANG=C.UTF-8"}
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: u.uid, Gid: u.uid, Groups: []uint32{judges}}}
	return cmd
}

func (u user) isolate(t *testing.T, args ...string) *exec.Cmd {
	if u.setuid {
		return u.command(t, site.setuid, args...)
	}
	return u.command(t, site.plain, args...)
}

// A result is how a command ended.
type result struct {
	t              *testing.T
	args           []string
	code           int
	stdout, stderr string
	keys           []string
	meta           map[string]string
}

// A process is a command that has started.
type process struct {
	*exec.Cmd
	t              *testing.T
	stdout, stderr bytes.Buffer
	metaFile       string
}

func start(t *testing.T, cmd *exec.Cmd) *process {
	t.Helper()
	p := &process{Cmd: cmd, t: t}
	if cmd.Stdout == nil {
		cmd.Stdout = &p.stdout
	}
	if cmd.Stderr == nil {
		cmd.Stderr = &p.stderr
	}
	for _, arg := range cmd.Args {
		if name, ok := strings.CutPrefix(arg, "--meta="); ok {
			p.metaFile = name
		}
	}
	check(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Process.Kill() }) // in case the test ends early
	return p
}

func (p *process) wait() result {
	_ = p.Wait() // the exit code says it all
	r := result{t: p.t, args: p.Args[1:], code: p.ProcessState.ExitCode(), stdout: p.stdout.String(), stderr: p.stderr.String()}
	text, _ := os.ReadFile(p.metaFile) // a missing file shows as missing keys
	return r.withMeta(string(text))
}

func (r result) withMeta(text string) result {
	r.keys, r.meta = nil, map[string]string{}
	for line := range strings.Lines(text) {
		key, value, _ := strings.Cut(strings.TrimSuffix(line, "\n"), ":")
		r.keys, r.meta[key] = append(r.keys, key), value
	}
	return r
}

func (r result) fail(format string, args ...any) {
	r.t.Helper()
	r.t.Fatalf("%s\ncommand: %q\nexit: %d\nstdout: %.2000q\nstderr: %.2000q\nmeta: %q", fmt.Sprintf(format, args...), r.args, r.code, r.stdout, r.stderr, r.meta)
}

// exits checks the exit code, and that stderr holds each text.
func (r result) exits(code int, texts ...string) result {
	r.t.Helper()
	if r.code != code || slices.ContainsFunc(texts, func(s string) bool { return !strings.Contains(r.stderr, s) }) {
		r.fail("want exit %d with %q", code, texts)
	}
	return r
}

func (r result) prints(want string) result {
	r.t.Helper()
	if r.exits(0); r.stdout != want {
		r.fail("want stdout %q", want)
	}
	return r
}

// has checks lines of the meta file. "key:" stands for a key that is absent.
func (r result) has(lines ...string) result {
	r.t.Helper()
	for _, line := range lines {
		if key, value, _ := strings.Cut(line, ":"); r.meta[key] != value {
			r.fail("want %q", line)
		}
	}
	return r
}

func (r result) between(key string, least, most float64) result {
	r.t.Helper()
	if n, err := strconv.ParseFloat(r.meta[key], 64); err != nil || n < least || n > most {
		r.fail("want %s from %v to %v", key, least, most)
	}
	return r
}

// A box has the probe in it, and is cleaned up when the test ends.
type box struct {
	t        *testing.T
	user     user
	id       string
	top, dir string // what --init printed, and box/ in it
	scratch  string // a directory of the user's
}

func newID() string { return fmt.Sprint(site.lastBoxID.Add(1)) }

func newBox(t *testing.T, u user) *box {
	t.Helper()
	install(t)
	return newBoxAt(t, u, newID())
}

func newBoxAt(t *testing.T, u user, id string) *box {
	t.Helper()
	b := &box{t: t, user: u, id: id, scratch: scratch(t, u, 0o755)}
	b.top = strings.TrimSuffix(b.do("--init").exits(0).stdout, "\n")
	b.dir = b.top + "/box"
	t.Cleanup(func() {
		if b.user.setuid {
			b = b.as(root)
		}
		b.do("--wait", "--cleanup").exits(0)
	})
	put(t, b.dir+"/probe", read(t, site.probe), u, 0o755)
	return b
}

func (b *box) as(u user) *box {
	other := *b
	other.user, other.scratch = u, scratch(b.t, u, 0o755)
	return &other
}

func (b *box) command(args ...string) *exec.Cmd {
	return b.user.isolate(b.t, append([]string{"-b", b.id}, args...)...)
}

func (b *box) do(args ...string) result {
	b.t.Helper()
	return start(b.t, b.command(args...)).wait()
}

// runCommand takes options and a program, between spaces, and then more arguments.
func (b *box) runCommand(line string, more ...string) *exec.Cmd {
	return b.command(slices.Concat([]string{"--meta=" + b.scratch + "/meta" + newID(), "--run"}, strings.Fields(line), more)...)
}

func (b *box) run(line string, more ...string) result {
	b.t.Helper()
	return start(b.t, b.runCommand(line, more...)).wait()
}

func (b *box) sh(options, script string) result {
	b.t.Helper()
	return b.run(options+" -p -- /bin/bash -ec", script)
}

// begin starts a command, and returns once its program has printed "ready".
func begin(t *testing.T, cmd *exec.Cmd) (*process, *bufio.Reader) {
	t.Helper()
	r, w, err := os.Pipe()
	check(t, err)
	t.Cleanup(func() { r.Close() })
	cmd.Stdout = w
	p := start(t, cmd)
	w.Close()
	check(t, r.SetReadDeadline(time.Now().Add(patience)))
	out := bufio.NewReader(r)
	if line, _ := out.ReadString('\n'); line != "ready\n" {
		p.wait().fail("the program printed %q", line)
	}
	return p, out
}

// signal sends a signal with the rights of a user.
func (p *process) signal(u user, name string) {
	p.t.Helper()
	start(p.t, u.command(p.t, "/bin/bash", "-c", fmt.Sprintf("kill -%s %d", name, p.Process.Pid))).wait().exits(0)
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func scratch(t *testing.T, u user, mode os.FileMode) string {
	t.Helper()
	return mkdir(t, filepath.Join(site.dir, "scratch"+newID()), u, mode)
}

func mkdir(t *testing.T, name string, u user, mode os.FileMode) string {
	t.Helper()
	check(t, os.Mkdir(name, 0))
	check(t, os.Chown(name, int(u.uid), int(u.uid)))
	check(t, os.Chmod(name, mode))
	return name
}

func put(t *testing.T, name, text string, u user, mode os.FileMode) string {
	t.Helper()
	// A child that another test is starting would hold the file open for writing, and it could not be executed.
	syscall.ForkLock.RLock()
	err := os.WriteFile(name, []byte(text), 0)
	syscall.ForkLock.RUnlock()
	check(t, err)
	check(t, os.Chown(name, int(u.uid), int(u.uid)))
	check(t, os.Chmod(name, mode))
	return name
}

func read(t *testing.T, name string) string {
	t.Helper()
	text, err := os.ReadFile(name)
	check(t, err)
	return string(text)
}

func stat(t *testing.T, name string) syscall.Stat_t {
	t.Helper()
	var st syscall.Stat_t
	if err := syscall.Lstat(name, &st); err != nil {
		t.Fatalf("%s: %v", name, err)
	}
	return st
}

func wantOwner(t *testing.T, u user, names ...string) {
	t.Helper()
	for _, name := range names {
		if st := stat(t, name); st.Uid != u.uid || st.Gid != u.uid {
			t.Errorf("%s belongs to %d:%d, want %d", name, st.Uid, st.Gid, u.uid)
		}
	}
}

func wantGone(t *testing.T, names ...string) {
	t.Helper()
	for _, name := range names {
		if _, err := os.Lstat(name); !os.IsNotExist(err) {
			t.Errorf("%s should not exist: %v", name, err)
		}
	}
}

// canary makes a file, and checks when the test ends that its bytes, owner and mode are as they were.
func canary(t *testing.T, name string, u user, mode os.FileMode) string {
	t.Helper()
	before := stat(t, put(t, name, "canary\n", u, mode))
	t.Cleanup(func() {
		if now := stat(t, name); read(t, name) != "canary\n" || now.Uid != before.Uid || now.Gid != before.Gid || now.Mode != before.Mode {
			t.Errorf("the canary %s was changed", name)
		}
	})
	return name
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}
