//go:build amd64 || arm64

package gvisor

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/guest/boot"
	"github.com/brig-sandbox/brig/internal/jail/cgroup"
	"github.com/brig-sandbox/brig/internal/language"
	"github.com/brig-sandbox/brig/internal/provider"
	"github.com/brig-sandbox/brig/internal/provider/outer"
	"github.com/brig-sandbox/brig/internal/rootfs"
)

type gvisor struct {
	config  Config
	machine outer.Once[machine]
	cleaner outer.Cleaner
	closing sync.Once
}

// A machine is what the provider found here.
type machine struct {
	runsc, agent string
	flags        []string
	root         []rootfs.Entry
	rootName     string
	cgroups      *cgroup.Host
	// lease holds the bundles.
	lease *outer.Lease
}

// New returns the provider.
func New(config Config) provider.Provider { return &gvisor{config: config} }

func (*gvisor) Name() string                        { return name }
func (*gvisor) Capabilities() provider.Capabilities { return outer.Everything }

func (p *gvisor) find() (_ *machine, err error) {
	m := &machine{}
	if m.runsc, err = outer.Locate(cmp.Or(p.config.Runsc, "runsc")); err != nil {
		return nil, fmt.Errorf("%w: install gVisor (on Debian, \"apt-get install runsc\"), or set `runsc` under [gvisor]", err)
	}
	// The host's root has the C library that this program may need.
	if m.agent, err = outer.FindAgent(p.config.Home, runtime.GOARCH, name); err != nil && p.config.Root == nil && os.Getenv("BRIG_GUEST") == "" {
		m.agent, err = os.Executable()
	}
	if err != nil {
		return nil, err
	}
	if m.root, m.rootName, err = outer.Root(p.config.Root); err != nil {
		return nil, err
	}
	inlineSmallFiles(m.root)
	// Nothing changes a mount's content from inside, so gVisor may cache it.
	m.flags = []string{"--network=none", "--ignore-cgroups", "--overlay2=none", "--file-access-mounts=exclusive"}
	if os.Geteuid() != 0 {
		m.flags = append(m.flags, "--rootless")
	}
	if p.config.Platform != "" {
		m.flags = append(m.flags, "--platform="+p.config.Platform)
	}
	leases, err := p.config.Home.Cache(name)
	if err != nil {
		return nil, err
	}
	if m.lease, err = outer.TakeLease(leases, func(string) error { return nil }); err != nil {
		return nil, err
	}
	m.cgroups = cgroup.Find(p.config.CgroupParent)
	p.cleaner.Go(func() error { m.cgroups.Sweep(); return nil })
	return m, nil
}

func (p *gvisor) Identity() string {
	m, err := p.machine.Get(p.find)
	if err != nil {
		return ""
	}
	return fmt.Sprintln(outer.Stamp(m.runsc, m.agent), m.flags, m.rootName, m.cgroups.Version(), m.cgroups.Obstacle)
}

func (p *gvisor) Toolchain(ctx context.Context, lang *language.Language) (*language.Toolchain, error) {
	if p.config.Root == nil {
		return lang.OnHost(ctx)
	}
	return p.config.Root.Toolchain(ctx, lang)
}

func (p *gvisor) Start(ctx context.Context, spec provider.Spec) (provider.Box, error) {
	s, err := p.start(ctx, spec)
	if err != nil {
		return nil, outer.Unready(err)
	}
	return s.box, nil
}

// Probe takes neither runsc's name nor its word. Inside, the kernel must answer as gVisor's, as it must in
// every sandbox; and outside, the host's kernel must not be the one that runs the agent.
func (p *gvisor) Probe(ctx context.Context) (provider.Evidence, error) {
	s, err := p.start(ctx, outer.ProbeSpec)
	if err != nil {
		return provider.Evidence{}, outer.Unready(err)
	}
	defer s.box.Close()
	report, err := outer.Look(ctx, s.box, nil, nil)
	if err == nil && (report.Log == "" || agentOnHost(s.id())) {
		err = fmt.Errorf("%s is not gVisor: the host's kernel runs its sandboxes", s.runsc)
	}
	if err != nil {
		return provider.Evidence{}, outer.Unready(err)
	}
	e := outer.Evidence(brig.TierKernel, report)
	e.Facts["kernel"] = "gVisor's, calling itself Linux " + report.Kernel
	e.Facts["host_view"] = "the agent is no process of the host's kernel"
	e.Facts["root"], e.Facts["cgroups"] = s.rootName, s.cgroups.Version()
	e.Facts["runtime"], e.Facts["flags"] = version(ctx, s.runsc), strings.Join(s.flags, " ")
	e.Enforced = map[brig.Limit]brig.Enforcement{
		brig.LimitCPU: brig.ByCgroup, brig.LimitMemory: brig.ByCgroup, brig.LimitProcesses: brig.ByRlimit, brig.LimitDisk: brig.ByEngine,
	}
	if !outer.HasCgroups(s.cgroups) {
		e.Enforced[brig.LimitCPU], e.Enforced[brig.LimitMemory] = brig.BySampling, brig.BySampling
		e.Advice = append(e.Advice, outer.CgroupAdvice(s.cgroups, name))
	}
	return e, nil
}

// agentOnHost reports whether a sandbox's agent, whose arguments hold its id, is among the host's processes.
func agentOnHost(id string) bool {
	names, _ := filepath.Glob("/proc/[0-9]*/cmdline")
	for _, name := range names {
		if line, _ := os.ReadFile(name); bytes.HasPrefix(line, []byte(boot.Program+"\x00")) && bytes.Contains(line, []byte(id)) {
			return true
		}
	}
	return false
}

func version(ctx context.Context, runsc string) string {
	out, _ := exec.CommandContext(ctx, runsc, "--version").Output()
	line, _, _ := strings.Cut(string(out), "\n")
	return cmp.Or(line, "runsc")
}

func (p *gvisor) Close() error {
	err := p.cleaner.Wait()
	if m := p.machine.Made(); m != nil {
		p.closing.Do(func() {
			m.cgroups.Close()
			err = errors.Join(err, m.lease.Release())
		})
	}
	return err
}
