//go:build linux && (amd64 || arm64)

package native

import (
	"context"
	"fmt"
	"slices"

	"github.com/brig-sandbox/brig/internal/jail"
	"github.com/brig-sandbox/brig/internal/jail/cgroup"
	"github.com/brig-sandbox/brig/internal/jail/overlay"
	"github.com/brig-sandbox/brig/internal/jail/rootfs"
	"github.com/brig-sandbox/brig/internal/sandbox/guest"
	"github.com/brig-sandbox/brig/internal/sandbox/provider"
	"github.com/brig-sandbox/brig/internal/sandbox/runtimes"
)

// startWritable starts a jail on a root of its own, with a range of the host's uids that no other has.
func (p *Provider) startWritable(ctx context.Context, spec provider.Spec) (provider.Box, *runtimes.Writable, error) {
	base, giveBack := 0, func() {}
	if jail.Privileged() {
		var err error
		if base, giveBack, err = jail.LeaseUIDs(p.config.UIDBase); err != nil {
			return nil, nil, refusal(err)
		}
	}
	root, err := p.roots.Writable(p.config.Home, spec, overlay.Spec{Base: base, Entries: rootfs.Processors()})
	if err != nil {
		giveBack()
		return nil, nil, refusal(err)
	}
	js := jail.Spec{
		Root: &jail.WritableRoot{Tree: int(root.Tree.Fd()), OnDisk: root.OnDisk}, Mounts: writableMounts(spec), WorkDir: provider.WorkDir,
		HostUID: base, HostGID: base, GrowingStack: true, LowPorts: true, Addresses: spec.Network.Foreign(),
		Cgroups: p.groups(), Limits: cgroup.Limits{MemoryBytes: spec.Limits.MemoryBytes, Processes: spec.Limits.Processes},
	}
	if root.Users != nil {
		js.Root.Users = int(root.Users.Fd())
	}
	options := guest.Options{Spec: spec, Layer: root, UID: root.User(), SharesTasks: true, LimitProcesses: jail.Privileged() && !p.groups().Processes()}
	box, err := p.startAgent(ctx, js, options, nil, func() { root.Close(); giveBack() })
	return box, root, err
}

func writableMounts(spec provider.Spec) []jail.Mount {
	shared := min(spec.Limits.DiskBytes, spec.Limits.MemoryBytes)
	mounts := slices.Concat([]jail.Mount{
		{Kind: jail.FileSystem, Target: "/dev", Source: "tmpfs", Options: "mode=755,size=4k,nr_inodes=32", Writable: true, Devices: true},
		{Kind: jail.FileSystem, Target: "/dev/shm", Source: "tmpfs", Options: fmt.Sprintf("mode=1777,size=%d,nr_inodes=%d", shared, 1024+shared/4096), Writable: true},
	}, jail.Dev(), jail.Terminals(), []jail.Mount{jail.Proc}, masks())
	if jail.Privileged() {
		// Root must see the other users' processes, and may not trace them.
		mounts[slices.Index(mounts, jail.Proc)].Options = ""
		return mounts
	}
	// Here root's user namespace owns the others, and could change their settings.
	return append(mounts, jail.Mount{Kind: jail.Bind, Target: "/proc/sys", Source: "proc/sys"})
}

// ProbeWritable also looks at whose uids the sandbox has.
func (p *Provider) ProbeWritable(ctx context.Context, plain provider.Evidence) (provider.Evidence, error) {
	spec := runtimes.ProbeSpec
	spec.Writable = true
	box, root, err := p.startWritable(ctx, spec)
	if err != nil {
		return provider.Evidence{}, err
	}
	defer box.Close()
	evidence, report, err := root.Evidence(ctx, box, plain)
	var inside, outside, count int
	if _, scanErr := fmt.Sscan(report.UIDMap, &inside, &outside, &count); err == nil && (scanErr != nil || outside == 0) {
		err = fmt.Errorf("root in a writable sandbox had the uid map %q", report.UIDMap)
	}
	if err != nil {
		return provider.Evidence{}, refusal(err)
	}
	if jail.Privileged() {
		evidence.Facts["uid"] = fmt.Sprintf("%d of its own", count)
	}
	return evidence, nil
}
