package gvisor_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/provider/conformance"
	"github.com/brig-sandbox/brig/internal/provider/outer/rig"
	"github.com/brig-sandbox/brig/internal/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

const (
	only = "providers = [\"gvisor\"]\n"
	// The system's Python starts much faster under gVisor than one with many packages.
	systemPython = "[languages.python]\ncommand = \"/usr/bin/python3\"\n"
)

func needRunsc(t *testing.T) {
	testenv.Tool(t, "runsc", "apt install runsc")
	rig.UseAgent(t)
}

func TestConformance(t *testing.T) {
	needRunsc(t)
	conformance.Run(t, conformance.Target{Provider: "gvisor", Config: systemPython, Slowdown: 3, Extras: []string{"c"}})
}

func TestConformanceAsAnOrdinaryUser(t *testing.T) {
	needRunsc(t)
	conformance.Run(t, conformance.Target{
		Provider: "gvisor", Slowdown: 3, WholeStdin: true, Config: systemPython + "[languages.javascript]\ncommand = \"builtin\"\n",
		New: func(t *testing.T, config string) brig.Runner { return rig.Serve(t, config, 65534) },
	})
}

func TestOneDaemonServesEachFloorFromTheFirstProviderThatMeetsIt(t *testing.T) {
	needRunsc(t)
	daemon := rig.Serve(t, `providers = ["native", "gvisor"]`, 0)
	defer daemon.Close()
	for floor, want := range map[brig.Tier]string{brig.TierContainer: "native", brig.TierKernel: "gvisor"} {
		res := rig.Prints(t, daemon, brig.Request{Argv: []string{"echo", "ran"}, MinimumIsolation: floor}, "ran\n")
		if res.Provider != want || res.Tier != floor {
			t.Errorf("the floor %s was served by %s at tier %s", floor, res.Provider, res.Tier)
		}
		if inReceipt := strings.Contains(string(res.Receipt.Payload), "Starting gVisor"); inReceipt != (want == "gvisor") {
			t.Errorf("the evidence in %s's receipt is wrong: %s", want, res.Receipt.Payload)
		}
	}
	rig.Refuses(t, daemon, brig.TierVM, `the strongest provider here is "kernel"`)
}

// Each pretender gives runsc's version, and really runs the bundle, with or without a container.
func TestPretendersDoNotEarnTheKernelTier(t *testing.T) {
	needRunsc(t)
	testenv.Tool(t, "runc", "apt install runc")
	for pretender, want := range map[string]string{"runc.py": "kernel is not gVisor", "bare.py": "started no sandbox"} {
		path, err := filepath.Abs("testdata/" + pretender)
		rig.Check(t, err)
		runner := rig.Runner(t, fmt.Sprintf(only+"[gvisor]\nrunsc = %q", path))
		rig.Refuses(t, runner, brig.TierKernel, want)
		rig.Refuses(t, runner, brig.TierNone, want)
	}
}

// The evidence is cached, and the wrapper's own file does not change.
func TestEverySandboxIsCheckedAgain(t *testing.T) {
	needRunsc(t)
	dir := t.TempDir()
	target := filepath.Join(dir, "target")
	pretender, err := filepath.Abs("testdata/runc.py")
	rig.Check(t, errors.Join(err, os.WriteFile(dir+"/runsc", []byte("#!/bin/sh\nexec "+target+` "$@"`), 0o755)))
	rig.Check(t, os.Symlink(testenv.Tool(t, "runsc", "apt install runsc"), target))
	runner := rig.Runner(t, fmt.Sprintf(only+"[gvisor]\nrunsc = %q", dir+"/runsc"))
	rig.Prints(t, runner, brig.Request{Argv: []string{"true"}, MinimumIsolation: brig.TierKernel}, "")
	rig.Check(t, errors.Join(os.Remove(target), os.Symlink(pretender, target)))
	rig.Refuses(t, runner, brig.TierKernel, "kernel is not gVisor")
}

func TestMissingOrBrokenRunscNamesTheFix(t *testing.T) {
	needRunsc(t)
	rig.Refuses(t, rig.Runner(t, only+"[gvisor]\nrunsc = \"no-such-runsc\""), brig.TierNone, "install gVisor")
	rig.Refuses(t, rig.Runner(t, only+"[gvisor]\nplatform = \"bogus\""), brig.TierNone, "bogus", "set `platform`")
}

func TestDeathOfRunscIsNotNothingRan(t *testing.T) {
	needRunsc(t)
	rig.DiesMidRun(t, rig.Runner(t, only), func() {
		for _, pid := range rig.Processes(rig.Cgroups(os.Getpid())) {
			id, _ := strconv.Atoi(pid)
			_ = syscall.Kill(id, syscall.SIGKILL) // the first takes others with it
		}
	})
}

func TestNothingIsLeftAfterSIGKILL(t *testing.T) {
	needRunsc(t)
	rig.SurvivesSIGKILL(t, only, rig.Cgroups)
	if left, _ := filepath.Glob(os.Getenv("BRIG_HOME") + "/cache/gvisor/*/*"); len(left) > 0 {
		t.Errorf("bundles are left: %q", left)
	}
}

func TestImportedMuslImageIsTheRoot(t *testing.T) {
	needRunsc(t)
	archive, program := rig.MuslRoot(t)
	if out, err := rig.Brig(t, "", "image", "import", archive); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	for _, provider := range []string{"native", "gvisor"} {
		rig.RunsOnMusl(t, rig.Runner(t, fmt.Sprintf("providers = [%q]\n[%[1]s]\nroot = \"musl\"", provider)), program)
	}
}

func TestUserNamespaceCannotLiftTheProcessLimit(t *testing.T) {
	needRunsc(t)
	rig.Prints(t, rig.Runner(t, only), conformance.Bash("unshare echo ran; unshare --map-root-user echo root || echo refused"), "ran\nrefused\n")
}

func TestToolchainUnderTmpIsMountedReadOnly(t *testing.T) {
	needRunsc(t)
	dir, err := os.MkdirTemp("/tmp", "brig-toolchain-")
	rig.Check(t, err)
	defer os.RemoveAll(dir)
	rig.Check(t, errors.Join(os.Chmod(dir, 0o777), os.WriteFile(dir+"/data", []byte("seen\n"), 0o644)))
	runner := rig.Runner(t, fmt.Sprintf(only+"[languages.bash]\nmounts = [%q]", dir))
	rig.Prints(t, runner, conformance.Bash("cd "+dir+"; cat data; touch new 2>&- || echo sealed; touch /tmp/new"), "seen\nsealed\n")
}
