package release

import (
	"cmp"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/testing/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

const (
	version = "v1.2.3-rc.1"
	archive = "brig_1.2.3-rc.1_linux_" + runtime.GOARCH + ".tar.gz"
	deb     = "brig_1.2.3-rc.1_" + runtime.GOARCH + ".deb"
)

// A shell runs commands in a directory, with more variables.
type shell struct {
	*testing.T
	dir string
	env []string
}

// newShell stands in an empty directory, with a brig home that has nothing set up.
func newShell(t *testing.T) shell {
	// Without cgo, builds share the cache of "make build".
	return shell{t, t.TempDir(), []string{"BRIG_HOME=" + t.TempDir(), "BRIG_GUEST=", "CGO_ENABLED=0"}}
}

func (s shell) in(dir string) shell {
	s.dir = dir
	return s
}

func (s shell) try(argv ...string) (stdout, stderr string, err error) {
	var out, said strings.Builder
	cmd := exec.CommandContext(s.Context(), argv[0], argv[1:]...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = s.dir, &out, &said
	cmd.Env = append(cmd.Environ(), s.env...)
	err = cmd.Run()
	return out.String(), said.String(), err
}

func (s shell) run(argv ...string) string {
	s.Helper()
	out, said, err := s.try(argv...)
	if err != nil {
		s.Fatalf("%s: %v\n%s%s", strings.Join(argv, " "), err, out, said)
	}
	return out
}

func (s shell) has(text string, parts ...string) {
	s.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			s.Errorf("want %q in:\n%.2000s", part, text)
		}
	}
}

func (s shell) check(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

// computes has a brig command print 42, and checks the wall that it states.
func (s shell) computes(command []string, provider, language string, tier brig.Tier, flags ...string) (res brig.Result) {
	s.Helper()
	code := map[string]string{"bash": "echo $((6 * 7))", "python": "print(6 * 7)", "javascript": "console.log(6 * 7)"}[language]
	argv := append(append(command[:len(command):len(command)], "run", "--json", "-l", language, "-e", code), flags...)
	s.check(json.Unmarshal([]byte(s.run(argv...)), &res))
	if res.Stdout != "42\n" || res.Provider != provider || res.Tier != tier {
		s.Errorf("want 42 from %s at the %s tier, got %+v", provider, tier, res)
	}
	return res
}

func checkout(t *testing.T) string {
	dir, err := filepath.Abs("../..")
	if err != nil {
		t.Fatal(err)
	}
	return dir
}

// TestRelease builds this machine's target once. It leaves out -trimpath, which would compile every dependency again.
func TestRelease(t *testing.T) {
	testenv.Tool(t, "dpkg", "use Debian or Ubuntu")
	testenv.Tool(t, "npm", "install Node.js")
	t.Parallel()
	s := newShell(t)
	dist := s.dir
	s.run("touch", "brig_0.0.1_linux_amd64.tar.gz", "notes.txt")
	release := func(settings ...string) []string {
		return append([]string{"make", "-C", checkout(t), "release", "DIST=" + dist, "TARGETS=linux/" + runtime.GOARCH, "BUILD_FLAGS="}, settings...)
	}
	for setting, cause := range map[string]string{"VERSION=1.2": "not of the form v1.2.3", "TARGETS=plan9/386": "unknown target plan9/386"} {
		if _, said, err := s.try(release(setting)...); err == nil || !strings.Contains(said, cause) {
			t.Errorf("%s: want %q, got %v: %s", setting, cause, err, said)
		}
	}
	s.run(release("VERSION=" + version)...)
	if files := s.run("env", "LC_ALL=C", "ls"); files != "SHA256SUMS\n"+deb+"\n"+archive+"\nnotes.txt\n" {
		t.Errorf("want this release, no earlier one, and what is not a release, got:\n%s", files)
	}
	s.has(s.run("env", "LC_ALL=C", "sha256sum", "--check", "SHA256SUMS"), archive+": OK", deb+": OK")

	var booted sync.WaitGroup
	defer booted.Wait()
	booted.Go(func() { t.Run("Systemd", func(t *testing.T) { underSystemd(newShell(t), filepath.Join(dist, deb)) }) })
	t.Run("Archive", func(t *testing.T) { fromArchive(newShell(t), filepath.Join(dist, archive)) })
	t.Run("Deb", func(t *testing.T) { fromDeb(newShell(t), filepath.Join(dist, deb)) })
	t.Run("Image", func(t *testing.T) { inContainers(newShell(t), dist) })
}

// isRelease checks what every release has: its version, and the engine that a build from source must fetch.
func (s shell) isRelease(bin string) {
	s.Helper()
	command := []string{bin + "/brig"}
	s.has(s.run(bin+"/brig", "--version"), version)
	s.has(s.run(bin+"/isolate", "--version"), version)
	s.computes(command, "native", "bash", brig.TierContainer)
	s.computes(command, "wasm", "javascript", brig.TierProcess, "--provider=wasm")
}

func fromArchive(s shell, name string) {
	s.run("tar", "-xzf", name)
	bin := s.dir + "/brig"
	s.isRelease(bin)

	notices := s.run("cat", "brig/NOTICES")
	s.has(notices, "The Go Authors", "Fabrice Bellard", "quickjs-wasi@", "from wasi-libc")
	modules := s.run("go", "version", "-m", "brig/brig", "brig/brig-guest", "brig/isolate")
	s.has(modules, "\tdep\t")
	for line := range strings.Lines(modules) {
		if f := strings.Fields(line); len(f) > 2 && f[0] == "dep" {
			s.has(notices, "== "+f[1]+"@"+f[2]+": ")
		}
	}
	if strings.Contains(modules, "md2man") {
		s.Error("the generator of manual pages is linked")
	}

	// gVisor's sandboxes start brig-guest.
	testenv.Tool(s, "runsc", "apt install runsc")
	s.env = append(s.env, "BRIG_GUEST="+bin+"/brig-guest")
	s.computes([]string{bin + "/brig"}, "gvisor", "bash", brig.TierKernel, "--min-tier=kernel")
}

func fromDeb(s shell, name string) {
	testenv.Root(s)
	testenv.Tool(s, "man", "apt install man-db")
	testenv.Tool(s, "systemd-analyze", "apt install systemd")
	root := s.dir
	s.run("mkdir", "-p", "var/lib/dpkg")
	dpkg := func(args ...string) string {
		s.Helper()
		// Container images tell dpkg to leave manuals out.
		return s.run(append([]string{"dpkg", "--root=" + root, "--log=/dev/null", "--force-script-chrootless", "--path-include=*"}, args...)...)
	}
	dpkg("--install", name)
	s.has(dpkg("--status", "brig"), "install ok installed", "Version: 1.2.3~rc.1")
	s.isRelease(root + "/usr/bin")

	s.has(s.run("man", "-l", "usr/share/man/man1/brig-run.1.gz"), "--min-tier", version)
	s.has(s.run("man", "-l", "usr/share/man/man1/isolate.1.gz"), "--cg-mem")
	s.has(s.run("bash", "-c", ". usr/share/bash-completion/completions/brig && complete -p brig"), "__start_brig")
	s.run("test", "-s", "usr/share/zsh/vendor-completions/_brig", "-a", "-s", "usr/share/fish/vendor_completions.d/brig.fish")

	s.has(s.run("stat", "-c", "mode %a.", "usr/bin/isolate"), "mode 755.")
	s.run("dpkg-statoverride", "--root", root, "--update", "--add", "root", "root", "4750", "/usr/bin/isolate")
	dpkg("--install", name)
	s.has(s.run("stat", "-c", "mode %a.", "usr/bin/isolate"), "mode 4750.")

	serviceRuns(s, root)
	dpkg("--purge", "brig")
	s.run("test", "!", "-e", "usr/bin/brig", "-a", "!", "-e", "etc/brig")
}

// serviceRuns has systemd check the unit, and then runs the unit's command by itself.
func serviceRuns(s shell, root string) {
	unit := strings.NewReplacer("/usr/bin/", root+"/usr/bin/", " /etc/", " "+root+"/etc/").Replace(s.run("cat", "usr/lib/systemd/system/brig.service"))
	s.has(unit, "\nDelegate=yes\n")
	s.check(os.WriteFile(root+"/brig.service", []byte(unit), 0o644))
	if _, said, err := s.try("systemd-analyze", "verify", "--man=no", "./brig.service"); err != nil || strings.Contains(said, "brig.service") {
		s.Errorf("systemd-analyze: %v: %s", err, said)
	}

	_, line, _ := strings.Cut(unit, "\nExecStart=")
	line, _, _ = strings.Cut(line, "\n")
	argv := append(strings.Fields(line), "--listen=127.0.0.1:0", "--exit-with-stdin")
	daemon := exec.Command(argv[0], argv[1:]...)
	daemon.Env = append(os.Environ(), s.env...)
	stdin, inErr := daemon.StdinPipe()
	stdout, outErr := daemon.StdoutPipe()
	s.check(cmp.Or(inErr, outErr, daemon.Start()))
	defer func() {
		stdin.Close()
		s.check(daemon.Wait())
	}()
	var announced struct{ URL string }
	s.check(json.NewDecoder(stdout).Decode(&announced))
	s.env = append(s.env, "BRIG_TOKEN="+strings.TrimSpace(s.run(argv[0], "token", "add", "test")))
	s.computes(argv[:1], "native", "bash", brig.TierContainer, "--url="+announced.URL)
}

// TestFromSource builds what is committed, and deletes the source before anything runs.
func TestFromSource(t *testing.T) {
	testenv.Tool(t, "git", "apt install git")
	t.Parallel()
	s := newShell(t)
	bin := t.TempDir()
	s.env = append(s.env, "GOBIN="+bin)
	s.run("git", "clone", "--quiet", "--depth=1", "file://"+checkout(t), "brig")
	s.in(s.dir+"/brig").run("go", "install", "./cmd/brig", "./cmd/brig-guest")

	s.check(os.CopyFS(s.dir+"/app", os.DirFS("testdata/app")))
	app := s.in(s.dir + "/app")
	app.run("go", "mod", "init", "example.com/app")
	app.run("go", "mod", "edit", "-require=github.com/brig-sandbox/brig@v0.0.0", "-replace=github.com/brig-sandbox/brig=../brig")
	app.run("go", "mod", "tidy")
	app.run("go", "install", ".")
	s.run("rm", "-rf", "brig", "app")

	t.Run("GoInstall", func(t *testing.T) {
		s := newShell(t)
		s.computes([]string{bin + "/brig"}, "native", "bash", brig.TierContainer)
		s.computes([]string{bin + "/brig"}, "quickjs", "javascript", brig.TierProcess, "--provider=quickjs")
	})
	t.Run("AnotherModule", func(t *testing.T) {
		s := newShell(t)
		s.has(s.run(bin+"/app"), "native container ok 42\n", "quickjs process ok 42\n")
	})
}
