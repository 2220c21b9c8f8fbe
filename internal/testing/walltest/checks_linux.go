package walltest

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/client"
	"github.com/brig-sandbox/brig/internal/jail/cgroup"
	"github.com/brig-sandbox/brig/internal/testing/conformance"
	"github.com/brig-sandbox/brig/internal/testing/testenv"
)

// UseAgent makes the built brig-guest the agent of this process and its children. A test's own binary is
// large, and with the race detector it needs a C library.
func UseAgent(t testing.TB) {
	testenv.Root(t)
	os.Setenv("BRIG_GUEST", testenv.Binary(t, "brig-guest"))
}

// Shared returns a path that lasts for all of a package's tests.
func Shared(name string) string { return filepath.Join(filepath.Dir(os.Getenv("BRIG_HOME")), name) }

// Brig runs the command, and returns what it printed on both streams.
func Brig(t *testing.T, config string, args ...string) (string, error) {
	out, err := command(t, config, args...).CombinedOutput()
	return string(out), err
}

func command(t *testing.T, config string, args ...string) *exec.Cmd {
	return exec.CommandContext(t.Context(), testenv.Binary(t, "brig"), append([]string{"--config", conformance.ConfigFile(t, config)}, args...)...)
}

// Runner returns a Runner that is closed when the test ends.
func Runner(t *testing.T, config string) brig.Runner {
	runner := conformance.Local(t, config)
	t.Cleanup(func() { testenv.Check(t, runner.Close()) })
	return runner
}

// Prints requires a request to succeed, and returns its result.
func Prints(t *testing.T, runner brig.Runner, req brig.Request, stdout string) *brig.Result {
	t.Helper()
	req.Limits.CPU, req.Limits.Wall = 2*time.Minute, 2*time.Minute
	res, err := runner.Run(t.Context(), req)
	testenv.Check(t, err)
	if res.Status != brig.OK || !strings.HasPrefix(res.Stdout, stdout) {
		t.Fatalf("want %q, got %s", stdout, conformance.Describe(res))
	}
	return res
}

// Refuses requires that a request is refused, with nothing run, in words that hold each of the parts.
func Refuses(t *testing.T, runner brig.Runner, floor brig.Tier, parts ...string) {
	t.Helper()
	var live conformance.Watcher
	_, err := runner.Run(t.Context(), brig.Request{Argv: []string{"sh", "-c", "echo ran"}, MinimumIsolation: floor, Live: brig.Live{Stdout: &live}})
	if !brig.NothingRan(err) || live.String() != "" {
		t.Fatalf("want a refusal, got %v and the output %q", err, live.String())
	}
	for _, part := range parts {
		if !strings.Contains(err.Error(), part) {
			t.Errorf("the refusal lacks %q: %v", part, err)
		}
	}
}

// DiesMidRun calls kill once a program is running, and requires an error that does not deny that it ran.
func DiesMidRun(t *testing.T, runner brig.Runner, kill func()) {
	t.Helper()
	var live conformance.Watcher
	ended := make(chan error, 1)
	go func() {
		_, err := runner.Run(t.Context(), brig.Request{
			Argv: []string{"sh", "-c", "echo ready; sleep 999"}, Limits: brig.Limits{Wall: 3 * time.Minute}, Live: brig.Live{Stdout: &live},
		})
		ended <- err
	}()
	testenv.Eventually(t, "the program runs", func() bool { return live.String() != "" || len(ended) > 0 })
	kill()
	if err := <-ended; !errors.Is(err, brig.ErrInternal) || brig.NothingRan(err) {
		t.Errorf("want an internal error that does not claim that nothing ran, got %#v", err)
	}
}

// Cgroups returns the groups that a brig with that pid has made.
func Cgroups(pid int) (dirs []string) {
	host := cgroup.Find("")
	defer host.Close()
	for _, parent := range host.Parents() {
		found, _ := filepath.Glob(fmt.Sprintf("%s/brig-%d-*", parent, pid))
		dirs = append(dirs, found...)
	}
	return dirs
}

// Processes returns the ids of the processes in some groups.
func Processes(groups []string) (pids []string) {
	for _, dir := range groups {
		list, _ := os.ReadFile(dir + "/cgroup.procs")
		pids = append(pids, strings.Fields(string(list))...)
	}
	return pids
}

// SurvivesSIGKILL kills one of two brigs in mid-run. The victim's processes must end by themselves, and a
// new start must remove its cgroups, which groups lists for a brig's pid, and leave the other brig alone.
func SurvivesSIGKILL(t *testing.T, config string, groups func(pid int) []string) {
	begin := func(script string) (*exec.Cmd, io.Writer, *bufio.Reader) {
		cmd := command(t, config, "run", "--wall", "10m", "--", "sh", "-c", "echo ready; "+script)
		stdin, inErr := cmd.StdinPipe()
		stdout, outErr := cmd.StdoutPipe()
		cmd.Stderr = os.Stderr
		testenv.Check(t, errors.Join(inErr, outErr, cmd.Start()))
		lines := bufio.NewReader(stdout)
		_, err := lines.ReadString('\n')
		testenv.Check(t, err)
		return cmd, stdin, lines
	}
	victim, _, _ := begin("setsid sleep 999 & sleep 999")
	held := groups(victim.Process.Pid)
	if len(Processes(held)) == 0 {
		t.Fatalf("a live sandbox shows no processes in %q", held)
	}
	bystander, stdin, stdout := begin("head -n 1")
	testenv.Check(t, victim.Process.Kill())
	_ = victim.Wait()
	testenv.Eventually(t, "the sandbox dies with brig", func() bool { return len(Processes(held)) == 0 })

	if out, err := Brig(t, config, "run", "--", "true"); err != nil {
		t.Fatalf("a new start: %v: %s", err, out)
	}
	for _, dir := range held {
		testenv.Eventually(t, dir+" is gone", func() bool { _, err := os.Stat(dir); return err != nil })
	}
	_, err := io.WriteString(stdin, "undisturbed\n")
	testenv.Check(t, err)
	if line, _ := stdout.ReadString('\n'); line != "undisturbed\n" {
		t.Errorf("the other brig's program answered %q", line)
	}
	testenv.Check(t, bystander.Wait())
	if mounts, err := os.ReadFile("/proc/self/mountinfo"); err != nil || strings.Contains(string(mounts), Shared("")) {
		t.Errorf("a mount is left (%v):\n%s", err, mounts)
	}
}

// Serve starts a daemon as a user, with a home of its own, and returns a client of it.
func Serve(t *testing.T, config string, uid int) brig.Runner {
	dir, err := os.MkdirTemp(Shared(""), "daemon-")
	testenv.Check(t, err)
	// The suite keeps its secrets where only the test's user can read them.
	for i, match := range regexp.MustCompile(`secret_file = ['"](.*)['"]`).FindAllStringSubmatch(config, -1) {
		secret, err := os.ReadFile(match[1])
		if errors.Is(err, os.ErrNotExist) {
			continue // a case of its own
		}
		copied := fmt.Sprintf("%s/secret-%d", dir, i)
		testenv.Check(t, errors.Join(err, os.WriteFile(copied, secret, 0o600), os.Chown(copied, uid, uid)))
		config = strings.ReplaceAll(config, match[1], copied)
	}
	testenv.Check(t, errors.Join(os.WriteFile(dir+"/config.toml", []byte(config), 0o644), os.Chown(dir, uid, uid)))
	as := func(args ...string) *exec.Cmd {
		cmd := exec.Command(testenv.Binary(t, "brig"), args...)
		cmd.Dir, cmd.Env = dir, append(os.Environ(), "BRIG_HOME="+dir, "HOME="+dir, "PATH=/usr/bin:/bin")
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: uint32(uid), Gid: uint32(uid)}}
		return cmd
	}
	token, err := as("token", "add", "test").Output()
	testenv.Check(t, err)
	var log conformance.Watcher
	daemon := as("serve", "--listen", "127.0.0.1:0")
	daemon.Stderr = &log
	testenv.Check(t, daemon.Start())
	t.Cleanup(func() {
		if err := errors.Join(daemon.Process.Signal(syscall.SIGTERM), daemon.Wait()); err != nil {
			t.Errorf("the daemon: %v\n%s", err, log.String())
		}
	})
	var port int
	testenv.Eventually(t, "the daemon listens", func() bool {
		_, rest, _ := strings.Cut(log.String(), "127.0.0.1:")
		_, err := fmt.Sscanf(rest, "%d", &port)
		return err == nil && strings.Contains(rest, "\n")
	})
	runner, err := client.New(fmt.Sprintf("http://127.0.0.1:%d", port), client.WithToken(strings.TrimSpace(string(token))))
	testenv.Check(t, err)
	return runner
}

// MuslRoot returns an archive of a root whose only file is musl, which as a program prints its name.
func MuslRoot(t *testing.T) (archive, program string) {
	found, _ := filepath.Glob("/lib/ld-musl-*.so.1")
	if len(found) == 0 {
		testenv.Missing(t, "musl is missing: apt install musl")
	}
	archive = filepath.Join(t.TempDir(), "musl.tar")
	_, err := output("tar", "-C", "/", "-chf", archive, found[0][1:])
	testenv.Check(t, err)
	return archive, found[0]
}

// RunsOnMusl requires that a provider with MuslRoot's root runs its program and the built-in JavaScript, and
// refuses a language that the root lacks.
func RunsOnMusl(t *testing.T, runner brig.Runner, program string) {
	t.Helper()
	res, err := runner.Run(t.Context(), brig.Request{Argv: []string{program}})
	testenv.Check(t, err)
	if !strings.HasPrefix(res.Stderr, "musl libc") {
		t.Errorf("want musl's banner, got %s", conformance.Describe(res))
	}
	Prints(t, runner, conformance.JavaScript("console.log(6 * 7)"), "42\n")
	if _, err := runner.Run(t.Context(), conformance.Python("1")); !errors.Is(err, brig.ErrUnsupported) || !strings.Contains(err.Error(), "python3") {
		t.Errorf("want a refusal that names python3, got %v", err)
	}
}
