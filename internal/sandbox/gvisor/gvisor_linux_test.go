package gvisor_test

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/home"
	"github.com/brig-sandbox/brig/internal/sandbox/gvisor"
	"github.com/brig-sandbox/brig/internal/testing/conformance"
	"github.com/brig-sandbox/brig/internal/testing/testenv"
	"github.com/brig-sandbox/brig/internal/testing/walltest"
)

func TestMain(m *testing.M) { testenv.Main(m) }

const (
	only = "providers = [\"gvisor\"]\n"
	// The system's Python starts much faster under gVisor than one with many packages.
	systemPython = "[languages.python]\ncommand = \"/usr/bin/python3\"\n"
)

func needRunsc(t *testing.T) {
	testenv.Tool(t, "runsc", "apt install runsc")
	walltest.UseAgent(t)
}

func TestConformance(t *testing.T) {
	needRunsc(t)
	conformance.Run(t, conformance.Target{Provider: "gvisor", Config: systemPython, Slowdown: 3, Extras: []string{"c"}})
}

func TestConformanceAsAnOrdinaryUser(t *testing.T) {
	needRunsc(t)
	conformance.Run(t, conformance.Target{
		Provider: "gvisor", Slowdown: 3, Config: systemPython + "[languages.javascript]\ncommand = \"builtin\"\n",
		New: func(t *testing.T, config string) brig.Runner { return walltest.Serve(t, config, 65534) },
	})
}

func TestOneDaemonServesEachFloorFromTheFirstProviderThatMeetsIt(t *testing.T) {
	needRunsc(t)
	daemon := walltest.Serve(t, `providers = ["native", "gvisor"]`, 0)
	defer daemon.Close()
	for floor, want := range map[brig.Tier]string{brig.TierContainer: "native", brig.TierKernel: "gvisor"} {
		res := walltest.Prints(t, daemon, brig.Request{Argv: []string{"echo", "ran"}, MinimumIsolation: floor}, "ran\n")
		if res.Provider != want || res.Tier != floor {
			t.Errorf("the floor %s was served by %s at tier %s", floor, res.Provider, res.Tier)
		}
		if inReceipt := strings.Contains(string(res.Receipt.Payload), "Starting gVisor"); inReceipt != (want == "gvisor") {
			t.Errorf("the evidence in %s's receipt is wrong: %s", want, res.Receipt.Payload)
		}
	}
	walltest.Refuses(t, daemon, brig.TierVM, `the strongest provider here is "kernel"`)
}

// Each pretender gives runsc's version, and really runs the bundle, with or without a container.
func TestPretendersDoNotEarnTheKernelTier(t *testing.T) {
	needRunsc(t)
	testenv.Tool(t, "runc", "apt install runc")
	for pretender, want := range map[string]string{"runc.py": "kernel is not gVisor", "bare.py": "started no sandbox"} {
		path, err := filepath.Abs("testdata/" + pretender)
		testenv.Check(t, err)
		runner := walltest.Runner(t, fmt.Sprintf(only+"[gvisor]\nrunsc = %q", path))
		walltest.Refuses(t, runner, brig.TierKernel, want)
		walltest.Refuses(t, runner, brig.TierNone, want)
	}
}

// The evidence is cached, and the wrapper's own file does not change.
func TestEverySandboxIsCheckedAgain(t *testing.T) {
	needRunsc(t)
	dir := t.TempDir()
	target := filepath.Join(dir, "target")
	pretender, err := filepath.Abs("testdata/runc.py")
	testenv.Check(t, errors.Join(err, os.WriteFile(dir+"/runsc", []byte("#!/bin/sh\nexec "+target+` "$@"`), 0o755)))
	testenv.Check(t, os.Symlink(testenv.Tool(t, "runsc", "apt install runsc"), target))
	runner := walltest.Runner(t, fmt.Sprintf(only+"[gvisor]\nrunsc = %q", dir+"/runsc"))
	walltest.Prints(t, runner, brig.Request{Argv: []string{"true"}, MinimumIsolation: brig.TierKernel}, "")
	testenv.Check(t, errors.Join(os.Remove(target), os.Symlink(pretender, target)))
	walltest.Refuses(t, runner, brig.TierKernel, "kernel is not gVisor")
}

func TestMissingOrBrokenRunscNamesTheFix(t *testing.T) {
	needRunsc(t)
	walltest.Refuses(t, walltest.Runner(t, only+"[gvisor]\nrunsc = \"no-such-runsc\""), brig.TierNone, "install gVisor")
	walltest.Refuses(t, walltest.Runner(t, only+"[gvisor]\nplatform = \"bogus\""), brig.TierNone, "bogus", "set `platform`")
}

// Under Debian 12's runsc, ls fails with "Invalid argument".
func TestRunscThatBreaksLsIsPassedOver(t *testing.T) {
	needRunsc(t)
	old := cmp.Or(os.Getenv("BRIG_TEST_OLD_RUNSC"), "/var/cache/brig-test/old-runsc")
	config := fmt.Sprintf("[gvisor]\nrunsc = %q", testenv.Tool(t, old, ".ci/setup/tiers.sh fetches it"))
	ls := brig.Request{Argv: []string{"ls", "-d", "/box"}}
	for config, want := range map[string]string{config: "native", "": "gvisor"} {
		if res := walltest.Prints(t, walltest.Runner(t, "providers = [\"gvisor\", \"native\"]\n"+config), ls, "/box\n"); res.Provider != want {
			t.Errorf("want %s, got %s", want, res.Provider)
		}
	}
	walltest.Refuses(t, walltest.Runner(t, only+config), brig.TierNone, "ls and stat fail", "backports")
}

func TestLimitsHoldWithoutCgroups(t *testing.T) {
	needRunsc(t)
	daemon := walltest.Serve(t, only+systemPython, 65534)
	defer daemon.Close()
	if res := walltest.Prints(t, daemon, conformance.Bash("true"), ""); res.Enforced[brig.LimitMemory] != brig.BySampling {
		t.Fatalf("this user has cgroups: %v", res.Enforced)
	}
	walltest.HoardingIsStopped(t, daemon, "a memfd", "a shared mapping", "pipes")
	walltest.UnwaitedChildrenCount(t, daemon)
}

func TestInputIsNotTheCodesMemory(t *testing.T) {
	needRunsc(t)
	walltest.InputIsNotTheCodesMemory(t, walltest.Runner(t, only+systemPython))
}

func TestSanitizedPrograms(t *testing.T) {
	needRunsc(t)
	walltest.RunsSanitizedPrograms(t, walltest.Runner(t, only))
}

func TestRunThatLosesItsSandboxToTheMemoryLimitHasAResult(t *testing.T) {
	needRunsc(t)
	req := conformance.Bash("touch a; head -c 1G /dev/zero | tail")
	req.Collect, req.Limits = []string{"a"}, brig.Limits{MemoryBytes: 16 << 20, CPU: time.Minute, Wall: time.Minute}
	if res, err := walltest.Runner(t, only).Run(t.Context(), req); err != nil || res.Status != brig.MemoryLimit || !res.FilesOmitted {
		t.Errorf("want memory_limit with its files omitted, got %+v, %v", res, err)
	}
}

func TestKeptBoxIsGoverned(t *testing.T) {
	needRunsc(t)
	walltest.KeptBoxIsGoverned(t, gvisor.New(gvisor.Config{Home: home.Home(t.TempDir())}), func() bool { return walltest.Idle(walltest.Cgroups(os.Getpid())) })
}

func TestDeathOfRunscIsNotNothingRan(t *testing.T) {
	needRunsc(t)
	walltest.DiesMidRun(t, walltest.Runner(t, only), func() {
		for _, pid := range walltest.Processes(walltest.Cgroups(os.Getpid())) {
			id, _ := strconv.Atoi(pid)
			_ = syscall.Kill(id, syscall.SIGKILL) // the first takes others with it
		}
	})
}

func TestNothingIsLeftAfterSIGKILL(t *testing.T) {
	needRunsc(t)
	walltest.SurvivesSIGKILL(t, only, walltest.Cgroups)
	if left, _ := filepath.Glob(os.Getenv("BRIG_HOME") + "/cache/gvisor/*/*"); len(left) > 0 {
		t.Errorf("bundles are left: %q", left)
	}
}

func TestImportedMuslImageIsTheRoot(t *testing.T) {
	needRunsc(t)
	archive, program := walltest.MuslRoot(t)
	if out, err := walltest.Brig(t, "", "image", "import", archive); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	for _, provider := range []string{"native", "gvisor"} {
		walltest.RunsOnMusl(t, walltest.Runner(t, fmt.Sprintf("providers = [%q]\n[%[1]s]\nroot = \"musl\"", provider)), program)
	}
}

func TestUserNamespaceCannotLiftTheProcessLimit(t *testing.T) {
	needRunsc(t)
	walltest.Prints(t, walltest.Runner(t, only), conformance.Bash("unshare echo ran; unshare --map-root-user echo root || echo refused"), "ran\nrefused\n")
}

func TestToolchainUnderTmpIsMountedReadOnly(t *testing.T) {
	needRunsc(t)
	dir, err := os.MkdirTemp("/tmp", "brig-toolchain-")
	testenv.Check(t, err)
	defer os.RemoveAll(dir)
	testenv.Check(t, errors.Join(os.Chmod(dir, 0o777), os.WriteFile(dir+"/data", []byte("seen\n"), 0o644)))
	runner := walltest.Runner(t, fmt.Sprintf(only+"[languages.bash]\nmounts = [%q]", dir))
	walltest.Prints(t, runner, conformance.Bash("cd "+dir+"; cat data; touch new 2>&- || echo sealed; touch /tmp/new"), "seen\nsealed\n")
}
