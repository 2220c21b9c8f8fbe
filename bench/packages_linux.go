package main

import (
	"fmt"
	"os"
	"os/exec"
	"time"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/testing/indextest"
)

// cachedInstall times one call of a new session. Outside, the files go to memory too, as they do in a sandbox.
func cachedInstall(b *bench) error {
	indexes, err := indextest.Launch("pypi", "npm")
	b.check(err)
	b.cleanup(indexes.Close)
	runner := b.runner(`providers = ["native"]
		languages.python.command = "/usr/bin/python3"
		` + indexes.Config())

	for _, c := range []struct{ title, script string }{
		{"pip install numpy", "/usr/bin/python3 -m pip install -q --user --ignore-installed numpy"},
		{"npm install is-odd semver", "echo {} >package.json && npm install is-odd semver"},
	} {
		outside := contender{name: "outside, from a local index", value: func() (float64, error) {
			dir, err := os.MkdirTemp("/dev/shm", "brig-bench-")
			if err != nil {
				return 0, err
			}
			defer os.RemoveAll(dir)
			cmd := exec.CommandContext(b.ctx, "bash", "-c", c.script)
			cmd.Dir, cmd.Env = dir, []string{
				"HOME=" + dir, "TMPDIR=" + dir, "PATH=" + os.Getenv("PATH"), "LANG=C.UTF-8", "PIP_CONFIG_FILE=" + os.DevNull,
				"PIP_INDEX_URL=" + indexes["pypi"].URL, "PIP_BREAK_SYSTEM_PACKAGES=1", "PIP_DISABLE_PIP_VERSION_CHECK=1", "PIP_NO_CACHE_DIR=1",
				"npm_config_registry=" + indexes["npm"].URL, "npm_config_audit=false", "npm_config_fund=false", "npm_config_update_notifier=false",
			}
			start := time.Now()
			if out, err := cmd.CombinedOutput(); err != nil {
				return 0, fmt.Errorf("%w: %s", err, out)
			}
			return milliseconds(time.Since(start)), nil
		}}
		inside := contender{name: "in a session, from the cache", value: func() (float64, error) {
			s, err := runner.OpenSession(b.ctx, brig.SessionRequest{Networks: []string{"packages"}, Limits: brig.Limits{CPU: time.Minute, Wall: time.Minute}})
			if err != nil {
				return 0, err
			}
			defer s.Close(b.ctx)
			start := time.Now()
			res, err := s.Run(b.ctx, brig.Request{Language: "bash", Code: c.script})
			if err == nil && (res.Status != brig.OK || len(res.Packages) == 0) {
				err = fmt.Errorf("the status is %s, with %d packages: %.500s", res.Status, len(res.Packages), res.Stderr)
			}
			return milliseconds(time.Since(start)), err
		}}
		t := b.sample(c.title, "ms", outside, inside) // its first round, which is not counted, fills the cache
		b.atMost(c.title+" in a session, over outside", t.row(inside.name).Ratio, 1.2)
	}
	return nil
}
