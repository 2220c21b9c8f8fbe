//go:build linux

package native_test

import (
	"cmp"
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/brig-sandbox/brig/internal/testenv"
)

// The cases that an emulated host runs: all that involve the launcher, or only those that involve cgroups.
const (
	launcherCases = "^TestConformance$/native/(run|files|limits|wall|usage|refuse)|" +
		"^TestConformance$/native/(language|sessions|grants)/(python-library|memory|loopback)$"
	cgroupCases   = "^TestConformance$/native/(run|limits|refuse)/(cancel|cpu|memory.*|processes|strict)$"
)

const (
	byCgroups      = enforcedVariable + "=cpu=cgroup memory=cgroup processes=cgroup"
	withoutCgroups = enforcedVariable + "=memory=sampled processes=rlimit"
)

func TestOnCgroupV2(t *testing.T) {
	if !inner() {
		boot(t, "amd64")
		return
	}
	prepareGuest(t)
	t.Run("delegated to root", func(t *testing.T) { inCgroup(t, 0, false, launcherCases, byCgroups) })
	t.Run("delegated to a user", func(t *testing.T) { inCgroup(t, ordinaryUser, false, cgroupCases, byCgroups) })
	t.Run("shared with another process", func(t *testing.T) { inCgroup(t, 0, true, cgroupCases, withoutCgroups) })
}

func TestOnArm64(t *testing.T) {
	if !inner() {
		boot(t, "arm64")
		return
	}
	prepareGuest(t)
	t.Run("as root", func(t *testing.T) { inCgroup(t, 0, false, launcherCases, byCgroups) })
	t.Run("as a user", func(t *testing.T) {
		inCgroup(t, ordinaryUser, false, "^TestConformance$/native/(limits|wall)/(cpu|confinement)$", byCgroups)
	})
}

const cgroupRoot = "/sys/fs/cgroup"

// prepareGuest does what systemd would: it brings the loopback up, and hands the controllers down.
func prepareGuest(t *testing.T) {
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM, 0)
	check(t, err)
	defer unix.Close(fd)
	lo, err := unix.NewIfreq("lo")
	check(t, err)
	lo.SetUint16(unix.IFF_UP)
	check(t, unix.IoctlIfreq(fd, unix.SIOCSIFFLAGS, lo))
	check(t, os.WriteFile(cgroupRoot+"/cgroup.subtree_control", []byte("+cpu +memory +pids"), 0))
}

// inCgroup runs cases in a new cgroup that is delegated to a user, and requires that it is left as it was.
func inCgroup(t *testing.T, uid int, shared bool, cases, enforced string) {
	dir, err := os.MkdirTemp(cgroupRoot, "service-")
	check(t, err)
	check(t, os.Chmod(dir, 0o755))
	for _, name := range []string{".", "cgroup.procs", "cgroup.threads", "cgroup.subtree_control"} {
		check(t, os.Chown(filepath.Join(dir, name), uid, uid))
	}
	group, err := os.Open(dir)
	check(t, err)
	defer group.Close()

	var want string
	if shared {
		neighbour := exec.Command("sleep", "9999")
		neighbour.SysProcAttr = &unix.SysProcAttr{UseCgroupFD: true, CgroupFD: int(group.Fd())}
		check(t, neighbour.Start())
		defer neighbour.Process.Kill() //nolint:errcheck // the machine is about to end
		want = read(t, dir+"/cgroup.procs")
	}
	cmd := again(t, cases, uid, enforced)
	cmd.SysProcAttr.UseCgroupFD, cmd.SysProcAttr.CgroupFD = true, int(group.Fd())
	wantPass(t, cmd, "TestConformance/native/limits/cpu")

	if got := read(t, dir+"/cgroup.procs"); got != want {
		t.Errorf("the cgroup holds the processes %q, and before it held %q", got, want)
	}
	if left := subdirectories(dir); len(left) > 0 {
		t.Errorf("cgroups were left: %v", left)
	}
}

// boot runs the calling test inside an emulated machine.
func boot(t *testing.T, arch string) {
	t.Parallel()
	image := filepath.Join(cmp.Or(os.Getenv("BRIG_TEST_GUESTS"), "/var/cache/brig-test/guests"), arch)
	root, err := os.ReadFile(filepath.Join(image, "root.cpio"))
	if err != nil {
		testenv.Missing(t, "%v: .ci/setup/test-guests.sh fetches the guests", err)
	}
	emulator, machine, kernelArgs := "qemu-system-aarch64", "-M virt -cpu cortex-a72", "console=ttyAMA0"
	if arch == "amd64" {
		// Calibrating the clock under emulation can hang, so the kernel is told its rate.
		emulator, machine = "qemu-system-x86_64", "-M microvm,rtc=on -cpu max"
		kernelArgs = "console=ttyS0 reboot=t tsc=reliable no_timer_check tsc_early_khz=" + hostKHz(t)
	}
	testenv.Tool(t, emulator, "apt install qemu-system-x86 qemu-system-arm")
	initrd := filepath.Join(t.TempDir(), "initrd")
	check(t, os.WriteFile(initrd, append(root, testsArchive(t, arch)...), 0o600))

	ctx, cancel := context.WithTimeout(t.Context(), 9*time.Minute)
	defer cancel()
	out, err := exec.CommandContext(ctx, emulator, append(strings.Fields(machine),
		"-accel", "tcg", "-m", "2048", "-nodefaults", "-no-user-config", "-display", "none", "-no-reboot", "-serial", "stdio",
		"-kernel", filepath.Join(image, "vmlinuz"), "-initrd", initrd,
		"-append", kernelArgs+" loglevel=1 panic=-1 mitigations=off cryptomgr.notests "+
			innerVariable+"=1 "+slowdownVariable+"=3 BRIG_TEST_NAME="+t.Name())...).CombinedOutput()
	judge(t, strings.ReplaceAll(string(out), "\r", ""), err, t.Name())
}

// testsArchive holds these tests, built for the guest, and its init.
func testsArchive(t *testing.T, arch string) []byte {
	dir := t.TempDir()
	build := exec.Command("go", "test", "-c", "-vet=off", "-ldflags=-s", "-o", filepath.Join(dir, "tests"), ".")
	build.Env = append(os.Environ(), "CGO_ENABLED=0", "GOARCH="+arch)
	if out, err := build.CombinedOutput(); err != nil {
		t.Fatalf("building for %s: %v\n%s", arch, err, out)
	}
	check(t, os.WriteFile(filepath.Join(dir, "init"), []byte(read(t, "testdata/guest-init.sh")), 0o755))
	pack := exec.Command(testenv.Tool(t, "cpio", "apt install cpio"), "--quiet", "-o", "-H", "newc", "-R", "0:0")
	pack.Dir, pack.Stdin = dir, strings.NewReader("init\ntests\n")
	archive, err := pack.Output()
	check(t, err)
	return archive
}

// hostKHz is the rate of this machine's time-stamp counter, or near enough.
func hostKHz(t *testing.T) string {
	if m := regexp.MustCompile(`cpu MHz\s*: (\d+)`).FindStringSubmatch(read(t, "/proc/cpuinfo")); m != nil {
		return m[1] + "000"
	}
	return "1000000" // on other hosts QEMU counts nanoseconds
}

func read(t *testing.T, name string) string {
	t.Helper()
	text, err := os.ReadFile(name)
	check(t, err)
	return string(text)
}
