package docker_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"golang.org/x/sys/unix"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/home"
	"github.com/brig-sandbox/brig/internal/sandbox/docker"
	"github.com/brig-sandbox/brig/internal/testing/conformance"
	"github.com/brig-sandbox/brig/internal/testing/testenv"
	"github.com/brig-sandbox/brig/internal/testing/walltest"
)

func TestMain(m *testing.M) { testenv.Main(m) }

const greedyPython = "held = []\nwhile True: held.append(b'x' * 4_000_000 + bytes(len(held)))"

type engine struct{ *walltest.Engine }

// config is the provider's table, with more keys.
func (e engine) config(keys string) string {
	return fmt.Sprintf("providers = [\"docker\"]\n[docker]\nhost = %q\n%s\n", e.Host, keys)
}

func (e engine) docker(t *testing.T, args ...string) string {
	t.Helper()
	out, err := e.Docker(args...)
	testenv.Check(t, err)
	return out
}

// TestEngine runs everything that needs an engine against one. The image has the traps of real ones.
func TestEngine(t *testing.T) {
	walltest.UseAgent(t)
	testenv.Tool(t, "dockerd", "apt install docker.io")
	runsc, runc := testenv.Tool(t, "runsc", "apt install runsc"), testenv.Tool(t, "runc", "apt install runc")
	started, err := walltest.StartEngine(map[string][]string{"runsc": {runsc, "--network=none"}, "runsc-pretender": {runc}})
	testenv.Check(t, err)
	defer func() { testenv.Check(t, started.Stop()) }()
	e, root := engine{started}, walltest.Shared("root")
	testenv.Check(t, walltest.Root(root))
	e.docker(t, "import", "-c", "VOLUME /data", "-c", "ENV GODEBUG=inittrace=1 LD_PRELOAD=/absent.so", "-c", `ENTRYPOINT ["false"]`, root+".tar", "test/root:1")
	const image = "image = \"test/root:1\"\n"

	t.Run("ConformanceUnderRunc", func(t *testing.T) {
		conformance.Run(t, conformance.Target{Provider: "docker", Config: e.config(image), Slowdown: 2})
	})
	t.Run("ConformanceUnderRunsc", func(t *testing.T) {
		conformance.Run(t, conformance.Target{Provider: "docker", Tier: brig.TierKernel, Config: e.config(image + `runtime = "runsc"`), Slowdown: 3})
	})
	t.Run("ImageCannotLoosenTheContainer", func(t *testing.T) {
		res := walltest.Prints(t, walltest.Runner(t, e.config(image)),
			conformance.Bash(`touch /data/x 2>&- || echo sealed; echo "[$LD_PRELOAD$GODEBUG]"`), "sealed\n[]\n")
		if volumes := e.docker(t, "volume", "ls", "-q"); volumes != "" || res.Usage.Source != brig.FromSandbox {
			t.Errorf("want no volume and usage from outside, got %q and %+v", volumes, res.Usage)
		}
	})
	t.Run("PretenderDoesNotEarnTheKernelTier", func(t *testing.T) {
		walltest.Refuses(t, walltest.Runner(t, e.config(image+`runtime = "runsc-pretender"`)), brig.TierKernel, "kernel is not gVisor")
		walltest.Refuses(t, walltest.Runner(t, e.config(image)), brig.TierKernel, `the strongest provider here is "container"`)
	})
	t.Run("RefusalsNameTheFix", func(t *testing.T) {
		walltest.Refuses(t, walltest.Runner(t, e.config("")), brig.TierNone, "brig setup docker")
		walltest.Refuses(t, walltest.Runner(t, e.config(`image = "absent"`)), brig.TierNone, `no image "absent"`, "brig setup docker")
		walltest.Refuses(t, walltest.Runner(t, e.config(image+`runtime = "absent"`)), brig.TierNone, `no runtime "absent"`, "daemon.json")
		stopped := engine{&walltest.Engine{Host: "unix://" + walltest.Shared("absent.sock")}}
		walltest.Refuses(t, walltest.Runner(t, stopped.config(image)), brig.TierNone, "absent.sock", "start it")
	})
	t.Run("LinkedDevIsRefused", func(t *testing.T) {
		dir := t.TempDir()
		testenv.Check(t, errors.Join(os.Symlink("/etc", dir+"/dev"), os.Symlink("/etc", dir+"/box"), walltest.Pack(dir, dir+".tar")))
		e.docker(t, "import", dir+".tar", "linked")
		walltest.Refuses(t, walltest.Runner(t, e.config(`image = "linked"`)), brig.TierNone, "adding the agent")
	})
	t.Run("SetupPullsAMuslImage", e.setupPulls)
	t.Run("EngineOnAnotherMachine", func(t *testing.T) { e.fromAfar(t, image) })
	t.Run("ContextWithTLS", func(t *testing.T) { e.throughAContext(t, image) })
	t.Run("InputIsNotTheCodesMemory", func(t *testing.T) { walltest.InputIsNotTheCodesMemory(t, walltest.Runner(t, e.config(image))) })
	t.Run("SanitizedPrograms", func(t *testing.T) { walltest.RunsSanitizedPrograms(t, walltest.Runner(t, e.config(image))) })
	t.Run("KeptBoxIsGoverned", func(t *testing.T) {
		p := docker.New(docker.Config{Home: home.Home(t.TempDir()), Host: e.Host, Image: "test/root:1"})
		walltest.KeptBoxIsGoverned(t, p, func() bool { return walltest.Idle(e.Cgroups()) })
	})
	t.Run("TakesAnyImage", func(t *testing.T) {
		walltest.TakesAnyImage(t, docker.New(docker.Config{Host: e.Host, Image: "test/root:1"}), walltest.Runner(t, e.config(image)))
		if loaded := e.docker(t, "images", "-q", "--filter", "label=brig.base", "brig-image"); len(strings.Fields(loaded)) != 2 {
			t.Errorf("the engine has the images %q", loaded)
		}
	})
	t.Run("DiskLimitHoldsBetweenCalls", func(t *testing.T) {
		session, err := walltest.Runner(t, e.config(image)).OpenSession(t.Context(), brig.SessionRequest{Limits: brig.Limits{DiskBytes: 4 << 20}})
		testenv.Check(t, err)
		defer session.Close(t.Context())
		upload := func(name string) error {
			return session.WriteFile(t.Context(), name, strings.NewReader(strings.Repeat("x", 3<<20)))
		}
		if first, second := upload("/box/big"), upload("/tmp/big"); first != nil || second == nil {
			t.Errorf("want room for one upload of the two, got %v and %v", first, second)
		}
		_, err = session.Run(t.Context(), conformance.Bash(`(until [ -e go ]; do sleep 0.05; done
			for d in . /tmp; do head -c 3M /dev/zero >$d/big; done; exec sleep 999) &>/dev/null & echo -n $! >pid`))
		testenv.Check(t, errors.Join(err, session.WriteFile(t.Context(), "go", strings.NewReader(""))))
		id := e.docker(t, "ps", "-q", "--latest")
		testenv.Eventually(t, "the writer has been killed", func() bool {
			_, err := e.Docker("exec", id, "sh", "-c", "[ -e /tmp/big ] && [ ! -e /proc/$(cat /box/pid) ]")
			return err == nil
		})
	})
	t.Run("BrigInAContainerOfItsOwn", func(t *testing.T) {
		out, _ := exec.Command("unshare", "--pid", "--fork", "--mount-proc", testenv.Binary(t, "brig"), "run", "--json", "--memory", "64MiB",
			"--config", conformance.ConfigFile(t, e.config(image)), "-l", "python", "-e", greedyPython).Output()
		var res brig.Result
		if err := json.Unmarshal(out, &res); err != nil || res.Status != brig.MemoryLimit || res.Enforced[brig.LimitMemory] != brig.BySampling {
			t.Errorf("want a sampled memory_limit, got %.600s", out)
		}
	})
	t.Run("DeathOfTheContainerIsNotNothingRan", func(t *testing.T) {
		walltest.DiesMidRun(t, walltest.Runner(t, e.config(image)), func() { e.docker(t, "kill", e.docker(t, "ps", "-q", "--latest")) })
	})
	t.Run("NothingIsLeftAfterSIGKILL", func(t *testing.T) {
		walltest.SurvivesSIGKILL(t, e.config(image), func(int) []string {
			// A brig can also die between making a container and starting it.
			id := e.docker(t, "ps", "-q", "--no-trunc", "--latest")
			e.docker(t, "create", "--label", "brig.owner="+e.docker(t, "inspect", "-f", `{{index .Config.Labels "brig.owner"}}`, id), "test/root:1")
			return slices.DeleteFunc(e.Cgroups(), func(dir string) bool { return filepath.Base(dir) != id })
		})
		if left := e.docker(t, "ps", "-a", "-q"); left != "" {
			t.Errorf("containers are left: %s", left)
		}
	})
	t.Run("DeathOfTheEngineIsNotNothingRan", func(t *testing.T) {
		runner := conformance.Local(t, e.config(image))
		defer runner.Close()
		walltest.DiesMidRun(t, runner, func() { testenv.Check(t, unix.Kill(e.Pid, unix.SIGTERM)) })
	})
}

// inItsNetwork calls f on a thread in the engine's network namespace.
func (e engine) inItsNetwork(f func() error) error {
	done := make(chan error)
	go func() {
		runtime.LockOSThread() // the thread ends with the goroutine
		namespace, err := os.Open(fmt.Sprintf("/proc/%d/ns/net", e.Pid))
		if err == nil {
			defer namespace.Close()
			err = unix.Setns(int(namespace.Fd()), unix.CLONE_NEWNET)
		}
		if err == nil {
			err = f()
		}
		done <- err
	}()
	return <-done
}

// setupPulls serves one registry on the test's loopback, to push to, and on the engine's, to pull from.
func (e engine) setupPulls(t *testing.T) {
	outside, err := net.Listen("tcp", "127.0.0.1:0")
	testenv.Check(t, err)
	var inside net.Listener
	testenv.Check(t, e.inItsNetwork(func() (err error) {
		if inside, err = net.Listen("tcp", "0.0.0.0:0"); err != nil {
			return err
		}
		socket, err := inside.(*net.TCPListener).SyscallConn()
		lo, _ := unix.NewIfreq("lo")
		lo.SetUint16(unix.IFF_UP)
		return errors.Join(socket.Control(func(fd uintptr) { err = unix.IoctlIfreq(int(fd), unix.SIOCSIFFLAGS, lo) }), err)
	}))
	server := &http.Server{Handler: registry.New(registry.Logger(log.New(io.Discard, "", 0)))}
	defer server.Close()
	for _, listener := range []net.Listener{outside, inside} {
		go func() { _ = server.Serve(listener) }()
	}

	archive, program := walltest.MuslRoot(t)
	layer, layerErr := tarball.LayerFromFile(archive)
	img, configErr := mutate.ConfigFile(empty.Image, &v1.ConfigFile{OS: "linux", Architecture: runtime.GOARCH, RootFS: v1.RootFS{Type: "layers"}})
	ref, refErr := name.ParseReference(outside.Addr().String() + "/musl")
	testenv.Check(t, errors.Join(layerErr, configErr, refErr))
	img, err = mutate.AppendLayers(img, layer)
	testenv.Check(t, errors.Join(err, remote.Write(ref, img)))

	t.Setenv("BRIG_HOME", t.TempDir())
	from := fmt.Sprintf("127.0.0.1:%d/", inside.Addr().(*net.TCPAddr).Port)
	if out, err := walltest.Brig(t, e.config(""), "setup", "docker", "--image", from+"absent"); err == nil || !strings.Contains(out, "pulling "+from+"absent") {
		t.Errorf("want a failed pull, got %v: %s", err, out)
	}
	if out, err := walltest.Brig(t, e.config(""), "setup", "docker", "--image", from+"musl"); err != nil || !strings.Contains(out, "ready, at the container tier") {
		t.Fatalf("%v: %s", err, out)
	}
	walltest.RunsOnMusl(t, walltest.Runner(t, e.config("")), program)
}

// relay joins each of a listener's connections to the engine.
func (e engine) relay(listener net.Listener) {
	for near, err := listener.Accept(); err == nil; near, err = listener.Accept() {
		go func() {
			defer near.Close()
			if far, err := net.Dial("unix", strings.TrimPrefix(e.Host, "unix://")); err == nil {
				go func() { _, _ = io.Copy(far, near); far.Close() }()
				_, _ = io.Copy(near, far)
			}
		}()
	}
}

// fromAfar reaches the engine over TCP, so that its cgroups are out of sight, as they are on a Mac.
func (e engine) fromAfar(t *testing.T, image string) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	testenv.Check(t, err)
	defer listener.Close()
	go e.relay(listener)
	runner := conformance.Local(t, engine{&walltest.Engine{Host: "tcp://" + listener.Addr().String()}}.config(image))
	defer func() { testenv.Check(t, runner.Close()) }()
	res := walltest.Prints(t, runner, conformance.Python("print(6 * 7)"), "42\n")
	if res.Usage.Source != brig.FromGuest || res.Enforced[brig.LimitMemory] != brig.BySampling {
		t.Errorf("want the guest's word and sampled memory, got %+v and %v", res.Usage, res.Enforced)
	}
	greedy := conformance.Python(greedyPython)
	greedy.Limits.MemoryBytes = 64 << 20
	res, err = runner.Run(t.Context(), greedy)
	if err != nil || res.Status != brig.MemoryLimit {
		t.Errorf("want memory_limit, got %+v, %v", res, err)
	}
	walltest.HoardingIsStopped(t, runner, "a memfd")
	walltest.UnwaitedChildrenCount(t, runner)
}
