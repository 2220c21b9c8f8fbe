//go:build linux && (amd64 || arm64)

package native

import (
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/brig-sandbox/brig/internal/jail"
)

// The settings are made up: a test may not change the machine's.
func TestRemedyNamesTheFix(t *testing.T) {
	for want, c := range map[string]struct {
		step            string
		errno           unix.Errno
		root, container bool
		setting         string
	}{
		"AppArmor":                  {step: "open", errno: unix.EACCES, setting: "kernel.apparmor_restrict_unprivileged_userns=1"},
		"unprivileged_userns_clone": {step: "make a user namespace", errno: unix.EPERM, setting: "kernel.unprivileged_userns_clone=0"},
		"max_user_namespaces":       {step: "make a user namespace", errno: unix.ENOSPC},
		"inside a container":        {step: "make a pid namespace", errno: unix.ENOSYS, root: true, container: true},
		"CAP_SYS_ADMIN":             {step: "make a pid namespace", errno: unix.EPERM, root: true},
		"uid_base":                  {step: "take the sandbox's group id", errno: unix.EINVAL, root: true},
		"5.14":                      {step: "restrict", errno: unix.ENOSYS},
	} {
		setting := func(name string) string {
			if key, value, _ := strings.Cut(c.setting, "="); key == name {
				return value
			}
			return ""
		}
		if got := remedy(&jail.SetupError{Step: c.step, Err: c.errno}, c.root, setting, c.container); !strings.Contains(got, want) {
			t.Errorf("%+v: got %q, want it to name %s", c, got, want)
		}
	}
}
