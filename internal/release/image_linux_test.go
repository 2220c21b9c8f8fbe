package release

import (
	"encoding/json"
	"slices"
	"strings"
	"time"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/testing/testenv"
	"github.com/brig-sandbox/brig/internal/testing/walltest"
)

// inContainers builds deploy/Dockerfile on a base made of this machine's programs, and runs it as
// docs/how-to/deploy.md says. It leaves out --privileged, which an engine cannot give where it lacks a capability itself.
func inContainers(s shell, dist string) {
	testenv.Root(s)
	testenv.Tool(s, "dockerd", "apt install docker.io")
	engine, err := walltest.StartEngine(nil)
	s.check(err)
	defer func() { s.check(engine.Stop()) }()
	s.check(walltest.Root(s.dir + "/base"))
	s.run("cp", "/usr/bin/install", "base/usr/bin")
	s.check(walltest.Pack(s.dir+"/base", s.dir+"/base.tar"))
	s.run(engine.Command("import", "-c", "ENV PATH=/usr/bin", "base.tar", "base")...)
	s.env = append(s.env, "DOCKER_BUILDKIT=0") // BuildKit is a plug-in of the command
	s.run(engine.Command("build", "--network=none", "--build-arg=BASE=base", "--build-arg=PACKAGES=", "-t", "brig", "-f", checkout(s.T)+"/deploy/Dockerfile", dist)...)
	with := func(flags ...string) []string {
		return engine.Command(slices.Concat([]string{"run", "--rm", "--network=none"}, flags, []string{"brig"})...)
	}

	s.has(s.run(append(with(), "doctor")...), "native: not ready", "inside a container that forbids namespaces", "--privileged", "quickjs: ready")
	s.computes(with("--cap-drop=ALL", "--read-only", "--security-opt=no-new-privileges"), "quickjs", "javascript", brig.TierProcess)
	if out, _, err := s.try(append(with(), "run", "--json", "--min-tier=container", "-l", "python", "-e", "1")...); err == nil || !strings.Contains(out, `"ran":false`) {
		s.Errorf("want a refusal under Docker's defaults, got %v: %s", err, out)
	}

	// The image's own command is the daemon.
	id := strings.TrimSpace(s.run(with("--detach", "--read-only", "--tmpfs=/tmp", "--cap-drop=ALL", "--security-opt=no-new-privileges",
		"--security-opt=seccomp=unconfined", "--security-opt=apparmor=unconfined", "--security-opt=systempaths=unconfined")...))
	var announced struct{ URL string }
	for deadline := time.Now().Add(2 * time.Minute); announced.URL == ""; time.Sleep(100 * time.Millisecond) {
		if err := json.Unmarshal([]byte(s.run(engine.Command("logs", id)...)), &announced); err != nil && time.Now().After(deadline) {
			s.Fatal("the daemon did not start")
		}
	}
	token := strings.TrimSpace(s.run(engine.Command("exec", id, "brig", "token", "add", "test")...))
	client := engine.Command("exec", "-e", "BRIG_URL=http://127.0.0.1:7477", "-e", "BRIG_TOKEN="+token, id, "brig")
	if res := s.computes(client, "native", "python", brig.TierContainer); res.Enforced[brig.LimitMemory] != brig.BySampling {
		s.Errorf("want sampled memory, got %v", res.Enforced)
	}
}
