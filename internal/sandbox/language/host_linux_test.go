package language

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/fault"
	"github.com/brig-sandbox/brig/internal/base/home"
)

// A user is a made-up home directory, whose toolchains are scripts that answer as the real ones do.
type user struct {
	*testing.T
	dir   string
	cache home.Home
}

func newUser(t *testing.T) user {
	u := user{t, t.TempDir(), home.Home(t.TempDir())}
	t.Setenv("HOME", u.dir)
	return u
}

func (u user) write(name, text string) string {
	name = filepath.Join(u.dir, name)
	if err := errors.Join(os.MkdirAll(filepath.Dir(name), 0o755), os.WriteFile(name, []byte(strings.ReplaceAll(text, "~", u.dir)), 0o755)); err != nil {
		u.Fatal(err)
	}
	return name
}

// find looks as a new process would.
func (u user) find(name string, table Config) (*Toolchain, error) {
	return lookup(u.T, map[string]Config{name: table}, u.cache, name).OnHost(u.Context())
}

func (u user) wantMounts(name string, table Config, want ...string) {
	u.Helper()
	for i := range want {
		want[i] = filepath.Join(u.dir, want[i])
	}
	if got, err := u.find(name, table); err != nil || !slices.Equal(got.Mounts, want) {
		u.Errorf("%s: got %+v, %v; want the mounts %v", name, got, err, want)
	}
}

func TestShimIsAskedOnceAndNeverInTheWorkingDirectory(t *testing.T) {
	u := newUser(t)
	u.write(".pyenv/shims/python3", `#!/bin/sh
echo >> ~/asked
p=~/.pyenv/versions/$(cat .python-version ~/.pyenv/version 2>/dev/null | head -n 1)
printf '%s\n' $p/bin/python3 $p $p`)
	for _, version := range []string{"1", "22", "planted"} {
		u.write(".pyenv/versions/"+version+"/bin/python3", "")
	}
	u.write(".pyenv/version", "1")
	u.write("work/.python-version", "planted\n")
	u.write("work/python3", "#!/bin/sh\necho planted >> ~/asked")
	t.Chdir(u.dir + "/work")
	t.Setenv("PATH", ".::"+u.dir+"/.pyenv/shims")
	u.wantMounts("python", Config{}, ".pyenv/versions/1")
	u.wantMounts("python", Config{}, ".pyenv/versions/1")
	u.wantMounts("bash", Config{With: list{"py"}}, ".pyenv/versions/1")
	u.write(".pyenv/version", "22")
	u.wantMounts("python", Config{}, ".pyenv/versions/22")
	if asked, _ := os.ReadFile(u.dir + "/asked"); string(asked) != "\n\n" {
		t.Errorf("want the shim asked twice and nothing else run, got %q", asked)
	}
}

func TestOnlyAnInstallationIsMounted(t *testing.T) {
	u := newUser(t)
	const node = "#!/bin/sh\necho $0"
	u.write(".nvm/versions/node/v22/lib/x", "")
	u.wantMounts("js", Config{Command: u.write(".nvm/versions/node/v22/bin/node", node)}, ".nvm/versions/node/v22")
	u.write("lib/x", "")
	u.write(".local/lib/x", "")
	for _, dir := range []string{"bin", ".local/bin", ".cargo/bin"} {
		u.wantMounts("js", Config{Command: u.write(dir+"/node", node)}, dir+"/node")
	}
	u.write("conda/bin/python", "")
	u.wantMounts("python", Config{Command: u.write("shim", "#!/bin/sh\nprintf '%s\\n' ~/conda/bin/python ~/conda ~/conda")}, "conda")

	// A virtualenv reaches its base through a link whose name has no patch version.
	u.write("uv/3.12.9/bin/python", "#!/bin/sh\nprintf '%s\\n' ~/venv/bin/python ~/venv ~/uv/3.12.9")
	u.write("venv/bin/activate", "")
	if err := errors.Join(os.Symlink("3.12.9", u.dir+"/uv/3.12"), os.Symlink(u.dir+"/uv/3.12/bin/python", u.dir+"/venv/bin/python")); err != nil {
		t.Fatal(err)
	}
	u.wantMounts("python", Config{Command: u.dir + "/venv/bin/python"}, "uv/3.12", "uv/3.12.9", "venv")
}

func TestHomeDirectoryIsNeverMounted(t *testing.T) {
	u := newUser(t)
	u.write("data/x", "")
	u.wantMounts("c", Config{Command: "/bin/sh", Mounts: list{u.dir + "/data"}}, "data")
	if err := os.Symlink(u.dir, u.dir+"/data/link"); err != nil {
		t.Fatal(err)
	}
	for _, table := range []Config{
		{Command: u.write("bin/python", "#!/bin/sh\nprintf '%s\\n' ~/bin/python ~ ~")},
		{Mounts: list{u.dir}}, {Mounts: list{filepath.Dir(u.dir)}}, {Mounts: list{u.dir + "/data/link"}}, {Mounts: list{"/"}}, {Mounts: list{string(u.cache)}},
	} {
		if got, err := u.find("python", table); !errors.Is(err, brig.ErrUnsupported) || !strings.Contains(err.Error(), "may not see") {
			t.Errorf("%+v: got %+v, %v", table, got, err)
		}
	}
}

func TestMissingToolchainNamesTheFix(t *testing.T) {
	u := newUser(t)
	broken := u.write("shims/node", "#!/bin/sh\necho no version is set >&2; exit 1")
	for want, table := range map[string]Config{"no-such-node is not installed": {Command: "no-such-node"}, "no version is set": {Command: broken}} {
		if _, err := u.find("js", table); !errors.Is(err, brig.ErrUnsupported) || !strings.Contains(err.Error(), want) || !strings.Contains(fault.From(err).Hint, "[languages.javascript]") {
			t.Errorf("want %q, got %v", want, err)
		}
	}
	defer func(old []string) { systemPath = old }(systemPath)
	systemPath = nil
	t.Setenv("PATH", filepath.Dir(broken))
	if got, err := u.find("js", Config{}); err != nil || !got.Builtin {
		t.Errorf("with no working Node: %+v, %v", got, err)
	}
	if _, err := u.find("rust", Config{}); !errors.Is(err, brig.ErrUnsupported) || !strings.Contains(fault.From(err).Hint, "rustup") {
		t.Errorf("with no Rust: %v", err)
	}
}

func TestAShortageOfDescriptorsIsNotTakenForAMissingToolchain(t *testing.T) {
	u := newUser(t)
	t.Setenv("PATH", filepath.Dir(u.write("node/bin/node", "#!/bin/sh\necho ~/node/bin/node")))
	js := lookup(t, nil, u.cache, "javascript")
	var ample syscall.Rlimit
	if err := errors.Join(syscall.Getrlimit(syscall.RLIMIT_NOFILE, &ample), syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{Cur: 3, Max: ample.Max})); err != nil {
		t.Fatal(err)
	}
	starved, err := js.OnHost(t.Context())
	if _ = syscall.Setrlimit(syscall.RLIMIT_NOFILE, &ample); !errors.Is(err, brig.ErrAtCapacity) {
		t.Errorf("got %+v, %v", starved, err)
	}
	if found, err := js.OnHost(t.Context()); err != nil || found.Command != u.dir+"/node/bin/node" {
		t.Errorf("afterwards: %+v, %v", found, err)
	}
}
