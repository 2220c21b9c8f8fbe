package qemu

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/fault"
	"github.com/brig-sandbox/brig/internal/jail"
	"github.com/brig-sandbox/brig/internal/jail/cgroup"
	"github.com/brig-sandbox/brig/internal/jail/rootfs"
	"github.com/brig-sandbox/brig/internal/jail/scope"
	"github.com/brig-sandbox/brig/internal/sandbox/language"
	"github.com/brig-sandbox/brig/internal/sandbox/provider"
	"github.com/brig-sandbox/brig/internal/sandbox/runtimes"
	"github.com/brig-sandbox/brig/internal/store/image"
)

type qemu struct {
	provider.Plain
	config  Config
	host    runtimes.Once[host]
	cleaner runtimes.Cleaner
	closing sync.Once
}

// A host is what the provider found here.
type host struct {
	Config
	record
	// dir holds what Setup prepared.
	dir, agent string
	// system is the root of QEMU's jail.
	system  []rootfs.Entry
	cpu     map[string]string
	cgroups *cgroup.Host
	// saving is held while an initramfs or a snapshot is made.
	saving chan struct{}
	// writing holds a channel for each image, which is full while its disk is being written.
	writing *sync.Map
}

// New returns the provider.
func New(config Config) provider.Provider { return &qemu{config: config} }

func (*qemu) Name() string { return name }

func (*qemu) Capabilities() provider.Capabilities {
	can := runtimes.Around(kernelBytes + qemuBytes)
	can.Memory = true
	can.Images, can.HostRoot = true, true
	can.DiskBesideMemory = true // the files that brig puts in a machine are outside the code's cgroup
	return can
}

func (c Config) command() (string, error) {
	path, err := runtimes.Locate(cmp.Or(c.Command, "qemu-system-x86_64"))
	if err != nil {
		return "", fmt.Errorf("%w: install QEMU (on Debian, \"apt-get install qemu-system-x86\"), or set `command` under [qemu]", err)
	}
	return filepath.EvalSymlinks(path)
}

func (p *qemu) find() (_ *host, err error) {
	h := &host{Config: p.config, saving: make(chan struct{}, 1), writing: &sync.Map{}}
	if h.Command, err = h.command(); err != nil {
		return nil, err
	}
	if h.dir, err = p.config.dir(); err != nil {
		return nil, err
	}
	if h.record, err = h.readRecord(h.dir); err != nil {
		return nil, err
	}
	if h.agent, err = runtimes.FindAgent("amd64"); err != nil {
		return nil, err
	}
	// A QEMU outside /usr finds its libraries and firmware beside its bin directory.
	prefix := filepath.Dir(filepath.Dir(h.Command))
	own := []string{h.Command}
	for _, dir := range []string{"lib", "lib64", "share/qemu"} {
		if dir = filepath.Join(prefix, dir); unix.Access(dir, unix.F_OK) == nil {
			own = append(own, dir)
		}
	}
	if h.system, err = rootfs.Host(); err == nil {
		h.system, err = rootfs.With(h.system, own)
	}
	if err != nil {
		return nil, err
	}
	info, _ := os.ReadFile("/proc/cpuinfo")
	h.cpu = parseCPU(string(info))
	if h.Accel, err = chooseAccel(h.Accel, kvmObstacle(h.cpu)); err != nil {
		return nil, err
	}
	h.cgroups = scope.Cgroups(h.CgroupParent)
	p.cleaner.Go(func() error { h.cgroups.Sweep(); return nil })
	return h, nil
}

// parseCPU returns the first processor's lines of /proc/cpuinfo.
func parseCPU(info string) map[string]string {
	first, _, _ := strings.Cut(info, "\n\n")
	fields := map[string]string{}
	for line := range strings.Lines(first) {
		key, value, _ := strings.Cut(line, ":")
		fields[strings.TrimSpace(key)] = strings.TrimSpace(value)
	}
	return fields
}

// kvmObstacle looks at the processor too: in some nested machines /dev/kvm opens, and its guests hang.
func kvmObstacle(cpu map[string]string) string {
	if flags := strings.Fields(cpu["flags"]); !slices.Contains(flags, "vmx") && !slices.Contains(flags, "svm") {
		return "the processor offers no virtualisation: turn it on in the firmware, or for a virtual machine turn on nesting"
	}
	if err := unix.Access("/dev/kvm", unix.R_OK|unix.W_OK); err != nil {
		return fmt.Sprintf("/dev/kvm is out of reach (%v): load the kvm module, and join the group kvm", err)
	}
	return ""
}

func chooseAccel(configured, obstacle string) (string, error) {
	switch {
	case configured == KVM && obstacle != "":
		return "", errors.New("KVM is required, and " + obstacle)
	case configured == Emulated || obstacle != "":
		return Emulated, nil
	}
	return KVM, nil
}

func (p *qemu) Identity() string {
	h, err := p.host.Get(p.find)
	if err != nil {
		return ""
	}
	return fmt.Sprintln(h.stamp(), h.NoSnapshots, h.cgroups.Version(), h.cgroups.Obstacle)
}

// stamp covers all that a booted machine depends on.
func (h *host) stamp() string {
	return fmt.Sprintln(runtimes.Stamp(h.Command, h.agent, filepath.Join(h.dir, recordFile)), h.Accel, h.CPUs)
}

func (p *qemu) Root() *image.Image { return p.config.Root }

func (p *qemu) Toolchain(ctx context.Context, lang *language.Language) (*language.Toolchain, error) {
	h, err := p.host.Get(p.find)
	if err != nil {
		return nil, runtimes.Unready(err)
	}
	copied, ok := h.Toolchains[lang.Name]
	t, err := lang.InRoot(ctx, "qemu's copy of this machine", func(context.Context, string) (string, error) {
		if !ok {
			return "", os.ErrNotExist
		}
		return copied.Command, nil
	})
	if err != nil {
		return nil, fault.Hint(fault.From(err), `install it, and run "brig setup qemu" again`)
	}
	if !t.Builtin {
		t.Path = copied.Path
	}
	return t, nil
}

func (p *qemu) Start(ctx context.Context, spec provider.Spec) (provider.Box, error) {
	m, err := p.start(ctx, spec)
	if err != nil {
		return nil, runtimes.StartError(ctx, spec, err)
	}
	return m.box, nil
}

func (p *qemu) Probe(ctx context.Context) (provider.Evidence, error) {
	m, err := p.start(ctx, runtimes.ProbeSpec)
	if err != nil {
		return provider.Evidence{}, runtimes.Unready(err)
	}
	defer m.box.Close()
	report, err := runtimes.Look(ctx, m.box, nil, nil)
	if err != nil {
		return provider.Evidence{}, runtimes.Unready(err)
	}
	// Under emulation the jail is the wall, so it is probed as native's is.
	confinement, err := jail.Probe(m.jail(leastRAM))
	if err != nil {
		return provider.Evidence{}, runtimes.Unready(fmt.Errorf("QEMU's jail: %w", err))
	}
	e := runtimes.Evidence(brig.TierContainer, report)
	for fact, value := range confinement {
		e.Facts["jail_"+fact] = value
	}
	e.Facts["kernel"], e.Facts["root"] = "the guest's own, Linux "+report.Kernel, m.record.Root
	e.Facts["runtime"], e.Facts["snapshots"] = "QEMU "+m.monitor.version, strconv.FormatBool(!m.NoSnapshots)
	if m.onKVM {
		e.Tier, e.Facts["accelerator"] = brig.TierVM, "KVM, as QEMU's monitor reports"
	} else {
		e.Facts["accelerator"] = "emulation, which is no wall: the tier is that of QEMU's jail"
		e.Advice = append(e.Advice, "the vm tier needs KVM; "+cmp.Or(kvmObstacle(m.cpu), "take `accel` out of [qemu]"))
	}
	e.Enforced = map[brig.Limit]brig.Enforcement{
		brig.LimitCPU: brig.ByCgroup, brig.LimitMemory: brig.ByCgroup, brig.LimitProcesses: brig.ByCgroup, brig.LimitDisk: brig.ByEngine,
	}
	if !m.cgroups.CPU() {
		e.Enforced[brig.LimitCPU] = brig.BySampling
		e.Advice = append(e.Advice, runtimes.CgroupAdvice(m.cgroups, name))
	}
	return e, nil
}

func (p *qemu) Close() error {
	err := p.cleaner.Wait()
	if h := p.host.Made(); h != nil {
		p.closing.Do(h.cgroups.Close)
	}
	return err
}
