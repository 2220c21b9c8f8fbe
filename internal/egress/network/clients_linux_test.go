package network_test

import (
	"encoding/pem"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/testing/conformance"
	"github.com/brig-sandbox/brig/internal/testing/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func shell(t *testing.T, dir, script string) {
	t.Helper()
	cmd := exec.Command("sh", "-ec", script)
	cmd.Dir = dir
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", script, err, out)
	}
}

// postgres listens on 127.0.0.1 and 127.0.0.2.
func postgres(t *testing.T) (port int) {
	testenv.Root(t)
	found, _ := filepath.Glob("/usr/lib/postgresql/*/bin/postgres")
	if found == nil {
		testenv.Missing(t, "PostgreSQL is missing: apt-get install postgresql")
	}
	dir, err := os.MkdirTemp("", "postgres")
	testenv.Check(t, err)
	t.Cleanup(func() { os.RemoveAll(dir) })
	const nobody = 65534
	testenv.Check(t, os.Chown(dir, nobody, nobody))
	command := func(name string, args ...string) *exec.Cmd {
		cmd := exec.Command(filepath.Join(filepath.Dir(found[0]), name), args...)
		cmd.Dir, cmd.SysProcAttr = dir, &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
		return cmd
	}
	testenv.Check(t, command("initdb", "--no-sync", "--no-locale", "-A", "trust", "-U", "test", "data").Run())
	free, err := net.Listen("tcp", "127.0.0.1:0")
	testenv.Check(t, err)
	port = free.Addr().(*net.TCPAddr).Port
	free.Close()
	server := command("postgres", "-D", "data", "-k", dir, "-h", "127.0.0.1,127.0.0.2", "-p", fmt.Sprint(port))
	testenv.Check(t, server.Start())
	t.Cleanup(func() { _, _ = server.Process.Signal(syscall.SIGQUIT), server.Wait() })
	testenv.Eventually(t, "PostgreSQL", func() bool { return command("pg_isready", "-h", "127.0.0.2", "-p", fmt.Sprint(port)).Run() == nil })
	return port
}

// The test certificate is for example.com and the names beneath it. Those that are listed lead to loopback.
func TestOrdinaryClientsReachAListedHostAndNotItsNeighbour(t *testing.T) {
	testenv.Tool(t, "git", "apt-get install git")
	testenv.Tool(t, "curl", "apt-get install curl")
	testenv.Tool(t, "runsc", "see docs/reference/providers.md")
	dir := t.TempDir()
	shell(t, dir, `git init -q work; echo reached >work/word; cp work/word .; git -C work add word
		git -C work -c user.name=t -c user.email=t@example.com commit -qm word; git clone -q --bare work repo.git; git -C repo.git update-server-info`)
	server := httptest.NewTLSServer(http.FileServer(http.Dir(dir)))
	defer server.Close()
	web, db := server.Listener.Addr().(*net.TCPAddr).Port, postgres(t)
	authority := filepath.Join(dir, "ca.pem")
	testenv.Check(t, os.WriteFile(authority, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}), 0o600))

	for _, provider := range []string{"native", "gvisor"} {
		t.Run(provider, func(t *testing.T) {
			runner := conformance.Local(t, fmt.Sprintf(`providers = [%q]
				egress.ca_file = %q
				languages.python.command = "/usr/bin/python3"
				[networks.lab]
				allow = ["listed.example.com:%d", "listed.example.com:%d", "127.0.0.1:%[4]d"]
				addresses = {"listed.example.com" = "127.0.0.1"}`, provider, authority, web, db))
			defer runner.Close()
			s, err := runner.OpenSession(t.Context(), brig.SessionRequest{Networks: []string{"lab"}, Limits: brig.Limits{CPU: testenv.Patience, Wall: testenv.Patience}})
			testenv.Check(t, err)
			try := func(script, host string, listed bool) {
				res, err := s.Run(t.Context(), brig.Request{Language: "bash", Code: script, Env: map[string]string{"HOST": host, "URL": fmt.Sprintf("https://%s:%d", host, web)}})
				testenv.Check(t, err)
				named := host == "127.0.0.2" || slices.ContainsFunc(res.Connections, func(c brig.Connection) bool {
					return c.Host == host && (c.Refused == "") == listed // the last bytes of an earlier call may be listed too
				})
				if (res.Stdout == "reached\n") != listed || (res.Status == brig.OK) != listed || !named || strings.HasPrefix(host, "neighbour") != strings.Contains(res.Hint, "is not allowed") {
					t.Errorf("%s to %s: %s\nconnections %+v, hint %q", script, host, conformance.Describe(res), res.Connections, res.Hint)
				}
			}
			psql := fmt.Sprintf(`/usr/lib/postgresql/*/bin/psql -h $HOST -p %d -U test postgres -Atc "select 'reached'"`, db)
			for _, script := range []string{
				`git clone -q $URL/repo.git $HOST && cat $HOST/word`,
				`curl -fsS $URL/word`,
				`curl -fsS --noproxy '*' $URL/word`,
				`python3 -c "import requests; print(requests.get('$URL/word').text, end='')"`,
				`node -e "fetch('$URL/word').then(r => r.text()).then(t => process.stdout.write(t))"`,
				psql,
			} {
				try(script, "listed.example.com", true)
				try(script, "neighbour.example.com", false)
			}
			try(psql, "127.0.0.1", true)
			try(psql, "127.0.0.2", false)
		})
	}
}
