package mirror

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/testing/indextest"
	"github.com/brig-sandbox/brig/internal/testing/testenv"
)

// A user runs real clients with what Clients gives, in a directory that stands for /tmp.
type user struct {
	*served
	dir string
	env []string
}

func (s *served) user(t *testing.T) *user {
	u := &user{served: s, dir: t.TempDir()}
	moved := func(text string) string { return strings.ReplaceAll(text, "/tmp/", u.dir+"/") }
	write := func(name, text string) {
		testenv.Check(t, os.MkdirAll(filepath.Dir(name), 0o755))
		testenv.Check(t, os.WriteFile(name, []byte(text), 0o644))
	}
	env, files, path := s.Clients(func(ecosystem string) string { return s.urls[ecosystem] })
	files[env["APT_CONFIG"]] += `Dir::Etc "/tmp/apt"; Dir::State "/tmp/apt"; Dir::Cache "/tmp/apt"; Dir::State::status "/dev/null";`
	files["/tmp/apt/sources.list"] = "deb [signed-by=" + indextest.AptKey + "] http://packages.invalid/debian test main\n"
	files["/tmp/apt/lists/partial/.keep"], files["/tmp/work/.keep"] = "", ""
	for name, text := range files {
		write(moved(name), moved(text))
	}
	for name, value := range env {
		u.env = append(u.env, name+"="+moved(value))
	}
	u.env = append(u.env, "HOME="+u.dir, "GOFLAGS=-modcacherw", "GOTOOLCHAIN=local", "GOCACHE="+askGo(t.Context(), "GOCACHE"),
		"CGO_ENABLED=0", "RUSTUP_HOME="+homeFile(".rustup"), "PIP_CONFIG_FILE="+os.DevNull,
		"PATH=/usr/bin:"+filepath.Dir(indextest.UV)+":"+os.Getenv("PATH")+":"+moved(strings.Join(path, ":")))
	return u
}

func (u *user) try(script string) (string, error) {
	cmd := exec.Command("bash", "-ec", script)
	cmd.Dir, cmd.Env = filepath.Join(u.dir, "work"), u.env
	out, err := cmd.CombinedOutput()
	return string(out), err
}

func (u *user) run(t *testing.T, script, want string) {
	t.Helper()
	if out, err := u.try(script); err != nil || !strings.Contains(out, want) {
		t.Fatalf("%s: %v, want %q in:\n%s", script, err, want, out)
	}
}

var installs = []struct {
	client, ecosystem, script, prints string
	// packages are those that it fetches, the one that was asked for first.
	packages []string
}{
	{"pip", "pypi", `python3 -m pip install -q --no-compile --ignore-installed --target lib Python_Dateutil; ls lib`, "six.py",
		[]string{"python-dateutil 2.9.0.post0", "six 1.16.0"}},
	{"uv", "pypi", `uv init -q --bare; uv add -q python-dateutil; uv pip install -q pyflakes; uvx -q pyflakes --version`, "3.2.0",
		[]string{"python-dateutil 2.9.0.post0", "six 1.16.0", "pyflakes 3.2.0"}},
	{"npm", "npm", `echo {} >package.json; npm install is-odd @types/semver; grep -q http: package-lock.json && exit 1; node -p 'require("is-odd")(3)'`, "true",
		[]string{"is-odd 3.0.1", "is-number 6.0.0", "@types/semver 7.5.8"}},
	{"go", "go", `go mod init example.com/m; go get github.com/BurntSushi/toml/cmd/tomlv; cat go.sum`, "toml v1.4.0 h1:",
		[]string{"github.com/BurntSushi/toml v1.4.0"}},
	{"cargo", "crates", `cargo init -q --vcs none; cargo add itoa; cargo fetch; grep -q 127.0.0.1 Cargo.* && exit 1; cat Cargo.lock`, `source = "registry+https:`,
		[]string{"itoa 1.0.11"}},
	{"apt-get", "apt", `apt-get update --error-on=any; apt-get download python3-pluggy hello; ls`, "hello_2.10-3",
		[]string{"python3-pluggy 1.0.0+repack-1", "hello 2.10-3"}},
}

func TestRealClientsInstallOnlineAndOfflineAndFailAtOnceWhenRefused(t *testing.T) {
	for _, c := range installs {
		t.Run(c.client, func(t *testing.T) {
			t.Parallel()
			indexes := indextest.Start(t)
			if c.client != "uv" {
				testenv.Tool(t, c.client, "see docs/testing.md")
			}
			x, config := indexes[c.ecosystem], Config{Upstreams: indexes.Upstreams(), CacheDir: t.TempDir()}
			var want []brig.Package
			for _, p := range c.packages {
				name, version, _ := strings.Cut(p, " ")
				want = append(want, brig.Package{Ecosystem: c.ecosystem, Name: name, Version: version, SHA256: x.SHA256[p]})
				config.Only = append(config.Only, name)
			}
			install := func(config Config) {
				s := serve(t, config)
				s.user(t).run(t, c.script, c.prints)
				got := s.noted()
				if slices.ContainsFunc(want, func(p brig.Package) bool { return !slices.Contains(got, p) }) ||
					slices.ContainsFunc(got, func(p brig.Package) bool { return !slices.Contains(want, p) }) {
					t.Errorf("noted %+v, want %+v", got, want)
				}
			}
			install(config)
			asked := x.Requests()
			if c.client == "go" && !slices.ContainsFunc(asked, func(r *http.Request) bool { return strings.Contains(r.URL.Path, "/lookup/") }) {
				t.Error("the checksum database was not asked")
			}

			refusing := config
			refusing.Only = append([]string{"another"}, config.Only[1:]...)
			s := serve(t, refusing)
			out, err := s.user(t).try(c.script)
			refusal := brig.Package{Ecosystem: c.ecosystem, Name: want[0].Name, Refused: "package"}
			if times := len(slices.DeleteFunc(s.noted(), func(p brig.Package) bool { return p != refusal })); err == nil || times != 1 {
				t.Errorf("refused %d times: %v\n%s", times, err, out)
			}

			config.Offline = true
			x.Requests()
			install(config)
			if asked := x.Requests(); len(asked) > 0 {
				t.Errorf("offline, it asked for %s", asked[0].URL)
			}
		})
	}
}

func TestNPMUsesAnotherRegistrysLockFileAndPutsProgramsOnThePath(t *testing.T) {
	u := serve(t, Config{Upstreams: indextest.Start(t).Upstreams()}).user(t)
	u.run(t, fmt.Sprintf(`echo '{"dependencies": {"is-number": "*"}}' >package.json
		echo '{"lockfileVersion": 3, "packages": {"": {"dependencies": {"is-number": "*"}},
			"node_modules/is-number": {"version": "6.0.0", "resolved": "%s/is-number/-/is-number-6.0.0.tgz"}}}' >package-lock.json
		npm ci; npm install -g semver
		semver -i $(node -p 'require("is-number/package.json").version')`, "https://registry.invalid/api/npm"), "6.0.1")
}

func TestGoInstallsAProgramOnThePath(t *testing.T) {
	u := serve(t, Config{Upstreams: indextest.Start(t).Upstreams()}).user(t)
	u.run(t, `go install github.com/BurntSushi/toml/cmd/tomlv@latest; echo a=1 >a.toml; tomlv -types a.toml`, "Integer")
}

func TestGoStillChecksAModuleAgainstTheChecksumDatabase(t *testing.T) {
	indexes := indextest.Start(t)
	indexes["go"].Put("/proxy/github.com/!burnt!sushi/toml/@v/v1.4.0.mod", "text/plain", []byte("module github.com/BurntSushi/toml // changed"))
	u := serve(t, Config{Upstreams: indexes.Upstreams()}).user(t)
	u.run(t, `go mod download github.com/inconshreveable/mousetrap@v1.1.0; ! go mod download github.com/BurntSushi/toml@v1.4.0`, "checksum mismatch")
}

func TestAptStillChecksTheSignature(t *testing.T) {
	indexes := indextest.Start(t)
	serve(t, Config{Upstreams: indexes.Upstreams()}).user(t).run(t, "apt-get update --error-on=any", "")
	signed, err := os.ReadFile(indextest.Dir + "/apt/dists/test/InRelease")
	testenv.Check(t, err)
	indexes["apt"].Put("/debian/dists/test/InRelease", "text/plain", []byte(strings.Replace(string(signed), "Suite: test", "Suite: best", 1)))
	if out, err := serve(t, Config{Upstreams: indexes.Upstreams()}).user(t).try("apt-get update"); err == nil || !strings.Contains(out, "BADSIG") {
		t.Errorf("%v\n%s", err, out)
	}
}
