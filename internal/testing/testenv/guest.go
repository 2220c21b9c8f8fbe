package testenv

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
)

// Boot runs an emulated Debian machine until it ends, and returns what its console showed. The guest is "amd64"
// or "arm64", which have Python, or "systemd", which is amd64.
// The files of dir are laid over its root, and one of them must be init. That gets the settings as variables.
func Boot(t testing.TB, guest, dir string, settings ...string) (console string, err error) {
	t.Helper()
	image := filepath.Join(cmp.Or(os.Getenv("BRIG_TEST_GUESTS"), "/var/cache/brig-test/guests"), guest)
	root, err := os.ReadFile(filepath.Join(image, "root.cpio"))
	if err != nil {
		Missing(t, "%v: .ci/setup/test-guests.sh fetches the guests", err)
	}
	emulator, machine, kernelArgs := "qemu-system-aarch64", "-M virt -cpu cortex-a72", "console=ttyAMA0"
	if guest != "arm64" {
		// Calibrating the clock under emulation can hang, so the kernel is told its rate.
		emulator, machine = "qemu-system-x86_64", "-M microvm,rtc=on -cpu max"
		kernelArgs = "console=ttyS0 reboot=t tsc=reliable no_timer_check tsc_early_khz=" + hostKHz()
	}
	Tool(t, emulator, "apt install qemu-system-x86 qemu-system-arm")
	Tool(t, "cpio", "apt install cpio")
	pack := exec.Command("sh", "-c", "find . -mindepth 1 | cpio --quiet -o -H newc -R 0:0")
	pack.Dir = dir
	files, err := pack.Output()
	initrd := filepath.Join(t.TempDir(), "initrd")
	if err = cmp.Or(err, os.WriteFile(initrd, append(root, files...), 0o600)); err != nil {
		t.Fatal(err)
	}

	ctx, cancel := context.WithTimeout(t.Context(), 9*time.Minute)
	defer cancel()
	out, err := exec.CommandContext(ctx, emulator, append(strings.Fields(machine),
		"-accel", "tcg", "-m", "2048", "-nodefaults", "-no-user-config", "-display", "none", "-no-reboot", "-serial", "stdio",
		"-kernel", filepath.Join(image, "vmlinuz"), "-initrd", initrd,
		"-append", kernelArgs+" loglevel=1 panic=-1 mitigations=off cryptomgr.notests "+strings.Join(settings, " "))...).CombinedOutput()
	return strings.ReplaceAll(string(out), "\r", ""), err
}

// hostKHz is the rate of this machine's time-stamp counter, or near enough.
func hostKHz() string {
	info, _ := os.ReadFile("/proc/cpuinfo")
	if m := regexp.MustCompile(`cpu MHz\s*: (\d+)`).FindSubmatch(info); m != nil {
		return string(m[1]) + "000"
	}
	return "1000000" // on other hosts QEMU counts nanoseconds
}
