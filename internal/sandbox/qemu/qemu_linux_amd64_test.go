package qemu_test

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/sandbox/qemu"
	"github.com/brig-sandbox/brig/internal/store/image"
	"github.com/brig-sandbox/brig/internal/testing/conformance"
	"github.com/brig-sandbox/brig/internal/testing/testenv"
	"github.com/brig-sandbox/brig/internal/testing/walltest"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// table is the configuration of an emulated machine with a root. More keys may follow it.
func table(t *testing.T, root string) string {
	walltest.UseAgent(t)
	testenv.Tool(t, "qemu-system-x86_64", "apt install qemu-system-x86")
	return fmt.Sprintf("providers = [\"qemu\"]\n[qemu]\naccel = \"tcg\"\nkernel = %q\nroot = %q\n", kernel(t), root)
}

func kernel(t *testing.T) string {
	kernels, _ := filepath.Glob(cmp.Or(os.Getenv("BRIG_TEST_KERNEL"), "/var/cache/brig-test/kernel") + "/boot/vmlinuz-*")
	if len(kernels) == 0 {
		testenv.Missing(t, "a kernel is missing: .ci/setup/tiers.sh gets one")
	}
	return kernels[0]
}

func setUp(t *testing.T, config string) error {
	out, err := walltest.Brig(t, config, "setup", "qemu")
	if err != nil || !strings.Contains(out, "0%") || !strings.Contains(out, "qemu is ready, at the container tier") {
		return fmt.Errorf("brig setup qemu: %v: %s", err, out) //nolint:errorlint // it may be nil
	}
	return nil
}

var once struct {
	sync.Once
	err error
}

// prepared returns the configuration of a machine with Python, which has been set up.
func prepared(t *testing.T) string {
	config := table(t, walltest.Shared("root"))
	once.Do(func() {
		if once.err = walltest.Root(walltest.Shared("root")); once.err == nil {
			once.err = setUp(t, config)
		}
	})
	testenv.Check(t, once.err)
	return config
}

func TestConformance(t *testing.T) {
	conformance.Run(t, conformance.Target{Provider: "qemu", Config: prepared(t), Slowdown: 8, Parallel: 3})
}

func TestSanitizedPrograms(t *testing.T) {
	walltest.RunsSanitizedPrograms(t, walltest.Runner(t, prepared(t)))
}

func TestEmulationNeverClaimsAVM(t *testing.T) {
	walltest.Refuses(t, walltest.Runner(t, prepared(t)), brig.TierKernel, `the strongest provider here is "container"`)
}

// Process 1's start, in ticks since boot, is the same in every copy of one snapshot.
func TestRestoredMachinesHaveFreshEntropyAndTheRightTime(t *testing.T) {
	runner := walltest.Runner(t, prepared(t))
	look := func() (random, born string) {
		before := time.Now().Unix()
		res := walltest.Prints(t, runner, conformance.Bash(`printf '%(%s)T\n'; cat /proc/sys/kernel/random/uuid /proc/1/stat`), "")
		lines := strings.Split(res.Stdout, "\n")
		if clock, _ := strconv.ParseInt(lines[0], 10, 64); clock < before-1 || clock > time.Now().Unix()+1 {
			t.Errorf("at %d the guest's clock said %d", before, clock)
		}
		return lines[1], strings.Fields(lines[2])[21]
	}
	random1, born1 := look()
	random2, born2 := look()
	if born1 != born2 || random1 == random2 {
		t.Errorf("want one boot and two random numbers, got the boots %s and %s, and %s and %s", born1, born2, random1, random2)
	}
}

func TestGuestHasNoNetworkDeviceAndQEMUIsConfined(t *testing.T) {
	runner := walltest.Runner(t, prepared(t))
	walltest.Prints(t, runner, conformance.Bash("echo /sys/class/net/* /sys/bus/virtio/devices/*"),
		"/sys/class/net/lo /sys/bus/virtio/devices/virtio0 /sys/bus/virtio/devices/virtio1\n")
	walltest.DiesMidRun(t, runner, func() {
		seen := false
		for _, pid := range walltest.Processes(walltest.Cgroups(os.Getpid())) {
			status, _ := os.ReadFile("/proc/" + pid + "/status")
			network, err := os.Readlink("/proc/" + pid + "/ns/net")
			if err != nil || !strings.Contains(string(status), "qemu-system") {
				continue // an earlier machine on its way out
			}
			ours, _ := os.Readlink("/proc/self/ns/net")
			_, homeErr := os.Stat("/proc/" + pid + "/root" + os.Getenv("BRIG_HOME"))
			text := string(status)
			if seen = true; network == ours || homeErr == nil || strings.Contains(text, "Uid:\t0\t") ||
				!strings.Contains(text, "Seccomp:\t2") || !strings.Contains(text, "CapEff:\t0000000000000000") {
				t.Errorf("QEMU is not confined: %s, %v\n%s", network, homeErr, status)
			}
			id, _ := strconv.Atoi(pid)
			defer syscall.Kill(id, syscall.SIGKILL) //nolint:errcheck // the run's end shows it
		}
		if !seen {
			t.Fatal("no QEMU was found")
		}
	})
}

func TestNothingIsLeftAfterSIGKILL(t *testing.T) {
	walltest.SurvivesSIGKILL(t, prepared(t), walltest.Cgroups)
}

func TestImportedMuslImageIsTheRoot(t *testing.T) {
	config := table(t, "musl")
	archive, program := walltest.MuslRoot(t)
	if out, err := walltest.Brig(t, "", "image", "import", archive); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	walltest.Refuses(t, walltest.Runner(t, config), brig.TierNone, "brig setup qemu")
	testenv.Check(t, setUp(t, config))
	walltest.RunsOnMusl(t, walltest.Runner(t, config), program)
}

func TestTakesAnyImage(t *testing.T) {
	runner := walltest.Runner(t, prepared(t))
	root, err := image.Root("", walltest.Shared("root"))
	testenv.Check(t, err)
	walltest.TakesAnyImage(t, qemu.New(qemu.Config{Accel: qemu.Emulated, Kernel: kernel(t), Root: root}), runner)
	img, err := image.Find("", "one")
	testenv.Check(t, err)
	cache, _ := img.Cache("")
	if disks, _ := filepath.Glob(cache + "/*/root.erofs"); len(disks) != 1 {
		t.Errorf("the image's cache has the disks %q", disks)
	}
}

func TestMissingOrBrokenQEMUNamesTheFix(t *testing.T) {
	config := prepared(t)
	walltest.Refuses(t, walltest.Runner(t, config+`command = "no-such-qemu"`), brig.TierNone, "install QEMU")
	walltest.Refuses(t, walltest.Runner(t, config+`command = "false"`), brig.TierNone, "did not start", "check QEMU")
}
