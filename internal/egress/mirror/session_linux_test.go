package mirror_test

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/testing/conformance"
	"github.com/brig-sandbox/brig/internal/testing/daemontest"
	"github.com/brig-sandbox/brig/internal/testing/indextest"
	"github.com/brig-sandbox/brig/internal/testing/testenv"
)

// asOrdinaryUser starts a daemon as a user with no account, in the directory of its configuration.
func asOrdinaryUser(cmd *exec.Cmd) error {
	const user = 54321
	dir := filepath.Dir(cmd.Args[3])
	if err := exec.Command("sh", "-c", fmt.Sprintf(`cp "$0" "$1/brig" && chown -R %d:%[1]d "$1"`, user), cmd.Path, dir).Run(); err != nil {
		return err
	}
	cmd.Path, cmd.Dir = filepath.Join(dir, "brig"), dir
	cmd.Env = append(cmd.Env, "PATH=/usr/bin:/bin", "HOME="+dir, "TMPDIR="+dir)
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: user, Gid: user}}
	return cmd.Start()
}

func TestASessionInstallsPackagesAndUsesThem(t *testing.T) {
	testenv.Root(t)
	testenv.Tool(t, "runsc", "see docs/reference/providers.md")
	for _, c := range []struct {
		name, provider string
		start          func(*exec.Cmd) error
	}{{"gvisor", "gvisor", nil}, {"native", "native", nil}, {"native-as-a-user", "native", asOrdinaryUser}} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			indexes := indextest.Start(t)
			runner, err := daemontest.Start(t, daemontest.Options{Start: c.start, Args: []string{"--provider", c.provider}, Config: fmt.Sprintf(`
				languages.python.command = "/usr/bin/python3"
				languages.rust.command = %q
				%s
				only = ["numpy", "is-*", "go:github.com/inconshreveable/*", "itoa"]
				callers = ["*"]`, indextest.Rustc, indexes.Config())}).Client()
			testenv.Check(t, err)
			s, err := runner.OpenSession(t.Context(), brig.SessionRequest{
				Networks: []string{"packages"}, Limits: brig.Limits{CPU: testenv.Patience, Wall: testenv.Patience},
			})
			testenv.Check(t, err)
			want := func(res *brig.Result, err error) func(prints, ecosystem string, packages ...string) {
				return func(prints, ecosystem string, packages ...string) {
					t.Helper()
					testenv.Check(t, err)
					var got []string
					for _, p := range res.Packages {
						if got = append(got, p.Name+" "+p.Version); p.Ecosystem != ecosystem || p.SHA256 == "" || p.SHA256 != indexes[ecosystem].SHA256[p.Name+" "+p.Version] {
							t.Errorf("wrongly listed: %+v", p)
						}
					}
					if slices.Sort(got); res.Status != brig.OK || !strings.Contains(res.Stdout, prints) || !slices.Equal(got, packages) {
						t.Errorf("want %q and %q, got %q and %s", prints, packages, got, conformance.Describe(res))
					}
				}
			}
			bash := func(script string) (*brig.Result, error) {
				return s.Run(t.Context(), brig.Request{Language: "bash", Code: "set -e; " + script})
			}
			cell := func(language, code string) (*brig.Result, error) {
				return s.Run(t.Context(), brig.Request{Language: language, Code: code})
			}

			// The host may have an older numpy, so the version is part of the test.
			var numpy string
			for p := range indexes["pypi"].SHA256 {
				if version, ok := strings.CutPrefix(p, "numpy "); ok {
					numpy = version
				}
			}
			want(cell("python", "import importlib.util; importlib.util.find_spec('numpy')"))("", "")
			want(bash("PIP_NO_COMPILE=0 pip install numpy=="+numpy))("Successfully installed", "pypi", "numpy "+numpy)
			want(cell("python", "import numpy; print(numpy.__version__, numpy.arange(5).sum())"))(numpy+" 10", "")
			want(bash("numpy-config --version"))(numpy, "")

			want(cell("javascript", "try { require('is-odd') } catch (e) { console.log(e.code) }"))("MODULE_NOT_FOUND", "")
			want(bash("npm install is-odd"))("added 2 packages", "npm", "is-number 6.0.0", "is-odd 3.0.1")
			want(cell("javascript", "console.log(require('is-odd')(3))"))("true", "")

			// A library, since a program would have Go's runtime compiled too.
			const mousetrap = "github.com/inconshreveable/mousetrap"
			want(bash(`mkdir g; cd g; go mod init example.com/g; go get `+mousetrap+`
				echo 'package g; import "`+mousetrap+`"; var X = mousetrap.StartedByExplorer' >g.go; go build && echo built`))("built", "go", mousetrap+" v1.1.0")
			want(bash(`cargo new --vcs none answer; cd answer; cargo add itoa
				echo 'fn main() { print!("{}", itoa::Buffer::new().format(42)) }' >src/main.rs; cargo install --debug --path .; answer`))("42", "crates", "itoa 1.0.11")

			res, err := bash("pip install pyflakes==3.2.0")
			testenv.Check(t, err)
			refused := brig.Package{Ecosystem: "pypi", Name: "pyflakes", Refused: "package"}
			if res.Status == brig.OK || !slices.Contains(res.Packages, refused) || !strings.Contains(res.Hint, "pyflakes is not allowed") {
				t.Errorf("%+v, hint %q, %s", res.Packages, res.Hint, conformance.Describe(res))
			}
		})
	}
}

func TestAScriptImportsWhatItHasJustInstalled(t *testing.T) {
	runner := conformance.Local(t, `providers = ["native"]
		languages.python.command = "/usr/bin/python3"
		`+indextest.Start(t).Config())
	defer runner.Close()
	res, err := runner.Run(t.Context(), brig.Request{
		Language: "python", Networks: []string{"packages"}, Limits: brig.Limits{CPU: testenv.Patience, Wall: testenv.Patience},
		Code: "import os; os.system('pip install -q --ignore-installed pyflakes'); import pyflakes; print(pyflakes.__file__)",
	})
	testenv.Check(t, err)
	if !strings.HasPrefix(res.Stdout, "/tmp/.local/") || len(res.Packages) != 1 {
		t.Errorf("%+v, %s", res.Packages, conformance.Describe(res))
	}
}
