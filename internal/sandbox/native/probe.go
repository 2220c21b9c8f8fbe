//go:build linux && (amd64 || arm64)

package native

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/fault"
	"github.com/brig-sandbox/brig/internal/jail"
	"github.com/brig-sandbox/brig/internal/sandbox/provider"
)

// Probe runs a program that looks at its own confinement.
func (p *Provider) Probe(context.Context) (provider.Evidence, error) {
	spec, err := p.describe(provider.Spec{Root: p.config.Root, Limits: brig.Limits{MemoryBytes: 64 << 20, Processes: 8, DiskBytes: 1 << 20}})
	if err != nil {
		return provider.Evidence{}, refusal(err)
	}
	facts, err := jail.Probe(spec)
	if err != nil {
		return provider.Evidence{}, refusal(err)
	}
	var host unix.Utsname
	if unix.Uname(&host) == nil {
		facts["kernel"] = "the host's, Linux " + unix.ByteSliceToString(host.Release[:])
	}
	if facts["root"] = "the host's /usr"; p.config.Root != nil {
		facts["root"] = p.config.Root.String()
	}
	groups := p.groups()
	by := func(hasCgroup bool, otherwise brig.Enforcement) brig.Enforcement {
		if hasCgroup {
			return brig.ByCgroup
		}
		return otherwise
	}
	evidence := provider.Evidence{Tier: brig.TierContainer, Facts: facts, Enforced: map[brig.Limit]brig.Enforcement{
		brig.LimitCPU: by(groups.CPU(), brig.BySampling), brig.LimitMemory: by(groups.Memory(), brig.BySampling),
		brig.LimitProcesses: by(groups.Processes(), brig.ByRlimit), brig.LimitDisk: brig.ByEngine,
	}}
	if groups.Obstacle != "" {
		evidence.Advice = append(evidence.Advice, groups.Obstacle+`; for exact limits give brig a cgroup of its own, `+
			`as a login with systemd and cgroup v2 does by itself, or set native.cgroup_parent`)
	}
	if !jail.Privileged() {
		evidence.Advice = append(evidence.Advice, "sandboxes share your uid on the host; under root each gets its own")
	}
	return evidence, nil
}

// Identity covers all that the evidence says. Should namespaces stop working, a launch fails by itself.
func (p *Provider) Identity() string {
	groups, root := p.groups(), ""
	if p.config.Root != nil {
		root = p.config.Root.String()
	}
	place, _ := os.Readlink("/proc/self/ns/user")
	mounts, _ := os.Readlink("/proc/self/ns/mnt")
	return fmt.Sprintln(root, place, mounts, p.config.UIDBase, groups.Version(), groups.CPU(), groups.Memory(), groups.Processes(), groups.Obstacle)
}

// refusal describes a jail that could not be built, with the likeliest fix.
func refusal(err error) error {
	kind := brig.ErrUnsupported
	for _, scarce := range []error{unix.EAGAIN, unix.ENOMEM, unix.EMFILE, unix.ENFILE} {
		if errors.Is(err, scarce) {
			kind = brig.ErrAtCapacity
		}
	}
	e := fault.Refuse(kind, "cannot build a sandbox: %w", err)
	if step, ok := errors.AsType[*jail.SetupError](err); ok && kind == brig.ErrUnsupported {
		e.Hint = remedy(step, jail.Privileged(), readSetting, inContainer())
	}
	return e
}

func readSetting(name string) string {
	value, _ := os.ReadFile("/proc/sys/" + strings.ReplaceAll(name, ".", "/"))
	return strings.TrimSpace(string(value))
}

func inContainer() bool {
	for _, marker := range []string{"/.dockerenv", "/run/.containerenv", "/var/run/secrets/kubernetes.io"} {
		if _, err := os.Stat(marker); err == nil {
			return true
		}
	}
	return false
}

// remedy names the fix for a step that failed.
func remedy(step *jail.SetupError, root bool, setting func(string) string, container bool) string {
	refused := errors.Is(step, unix.EPERM) || errors.Is(step, unix.EACCES)
	switch {
	case strings.HasPrefix(step.Step, "set the limit"):
		return "the limit is above brig's own hard limit: lower it, or raise brig's with ulimit"
	case step.Step == jail.FollowStep:
		return `without a cgroup brig holds limits by ptrace, which kernel.yama.ptrace_scope=3, a seccomp filter or a debugger prevents: give brig a cgroup, as docs/reference/native.md shows`
	case strings.HasPrefix(step.Step, "take the sandbox's") && errors.Is(step, unix.EINVAL):
		return fmt.Sprintf("brig is in a user namespace that lacks its uids: set native.uid_base to the start of %d spare ones, or run brig as an ordinary user", jail.UIDCount)
	case errors.Is(step, unix.ENOSPC) && strings.Contains(step.Step, "namespace"):
		return `namespaces are turned off or used up: see "sysctl user", and raise user.max_user_namespaces`
	case refused && !root && setting("kernel.apparmor_restrict_unprivileged_userns") == "1":
		return "Ubuntu's AppArmor rule forbids user namespaces: install the profile in docs/reference/native.md, or run brig as root"
	case refused && !root && setting("kernel.unprivileged_userns_clone") == "0":
		return `user namespaces are turned off: run "sudo sysctl kernel.unprivileged_userns_clone=1", or run brig as root`
	case container && (refused || errors.Is(step, unix.ENOSYS)):
		return "brig is inside a container that forbids namespaces: start it with --privileged, or see docs/reference/native.md for less"
	case refused && root:
		return "as root brig needs CAP_SYS_ADMIN: grant it, or run brig as an ordinary user"
	case errors.Is(step, unix.ENOSYS) || errors.Is(step, unix.EINVAL):
		return "the native provider needs Linux 5.14 or later, with no seccomp filter that hides clone3"
	case refused:
		return "something here forbids user namespaces or this path: run brig as root, or choose another provider"
	}
	return ""
}
