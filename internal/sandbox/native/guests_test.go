//go:build linux

package native_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/brig-sandbox/brig/internal/testing/testenv"
)

// The cases that an emulated host runs: all that involve the launcher, or only those that involve cgroups.
const (
	launcherCases = "^TestConformance$/native/(run|files|limits|wall|usage|refuse)|" +
		"^TestConformance$/native/(language|sessions|grants)/(python-library|memory|loopback)$"
	cgroupCases = "^TestConformance$/native/(run|limits|refuse)/(cancel|cpu|memory.*|processes|strict)$"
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
	dir := t.TempDir()
	build := exec.Command("go", "test", "-c", "-vet=off", "-ldflags=-s", "-o", filepath.Join(dir, "tests"), ".")
	build.Env = append(os.Environ(), "CGO_ENABLED=0", "GOARCH="+arch)
	if out, err := build.CombinedOutput(); err != nil {
		t.Fatalf("building for %s: %v\n%s", arch, err, out)
	}
	check(t, os.WriteFile(filepath.Join(dir, "init"), []byte(read(t, "testdata/guest-init.sh")), 0o755))
	console, err := testenv.Boot(t, arch, dir, innerVariable+"=1", slowdownVariable+"=3", "BRIG_TEST_NAME="+t.Name())
	judge(t, console, err, t.Name())
}

func read(t *testing.T, name string) string {
	t.Helper()
	text, err := os.ReadFile(name)
	check(t, err)
	return string(text)
}
