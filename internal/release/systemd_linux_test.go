package release

import (
	"encoding/json"
	"os"
	"runtime"
	"strings"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/testing/testenv"
)

// underSystemd boots a machine that has the package, systemd and only cgroup v2. The machine prints a line
// for each step of testdata/systemd/usr/local/bin/steps.
func underSystemd(s shell, name string) {
	if runtime.GOARCH != "amd64" {
		s.Skip("the emulated machine takes the package for amd64")
	}
	s.check(os.CopyFS(s.dir, os.DirFS("testdata/systemd")))
	s.run("dpkg-deb", "--raw-extract", name, ".")
	s.run("chmod", "-R", "a+rX", ".")
	console, err := testenv.Boot(s, "systemd", s.dir)
	defer func() {
		if s.Failed() {
			s.Log(console)
		}
	}()
	s.check(err)
	said := func(step string) string {
		_, rest, _ := strings.Cut(console, "\n"+step+": ")
		line, _, _ := strings.Cut(rest, "\n")
		return line
	}
	for step, want := range map[string]struct {
		status brig.Status
		by     brig.Enforcement
	}{
		"service-greedy": {brig.MemoryLimit, brig.ByCgroup},
		"service":        {brig.OK, brig.ByCgroup},
		"login":          {brig.OK, brig.ByCgroup},
		"login-greedy":   {brig.MemoryLimit, brig.ByCgroup},
		"login-bounded":  {brig.OK, brig.BySampling},
		"root":           {brig.OK, brig.ByCgroup},
		"root-filtered":  {brig.OK, brig.BySampling},
	} {
		var res brig.Result
		err := json.Unmarshal([]byte(said(step)), &res)
		if err != nil || res.Status != want.status || res.Provider != "native" || res.Status == brig.OK && res.Stdout != "42\n" ||
			res.Enforced[brig.LimitMemory] != want.by ||
			want.by == brig.ByCgroup && (res.Enforced[brig.LimitCPU] != want.by || res.Enforced[brig.LimitProcesses] != want.by) {
			s.Errorf("%s: want %s with limits by %s, got %.600s", step, want.status, want.by, said(step))
		}
	}
	s.has(said("login-cgroup"), "/user-1000.slice/session-")
	s.has(said("upgraded"), "kept")
	s.has(said("service-stopped"), "Result=success")
	s.has(said("part-of-service"), "before: 1, after: 0")
	s.has(said("scopes-left"), "none")
}
