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
	"github.com/brig-sandbox/brig/internal/base/home"
	"github.com/brig-sandbox/brig/internal/jail/cgroup"
	"github.com/brig-sandbox/brig/internal/jail/scope"
	"github.com/brig-sandbox/brig/internal/sandbox/guest/boot"
	"github.com/brig-sandbox/brig/internal/sandbox/language"
	"github.com/brig-sandbox/brig/internal/sandbox/provider"
	"github.com/brig-sandbox/brig/internal/sandbox/runtimes"
	"github.com/brig-sandbox/brig/internal/store/image"
)

type gvisor struct {
	provider.Plain
	config  Config
	machine runtimes.Once[machine]
	cleaner runtimes.Cleaner
	closing sync.Once
}

// A machine is what the provider found here.
type machine struct {
	home         home.Home
	runsc, agent string
	flags        []string
	roots        runtimes.Roots
	rootName     string
	cgroups      *cgroup.Host
	// lease holds the bundles.
	lease *runtimes.Lease
}

// New returns the provider.
func New(config Config) provider.Provider { return &gvisor{config: config} }

func (*gvisor) Name() string { return name }
func (*gvisor) Capabilities() provider.Capabilities {
	can := runtimes.Around(runtimes.GVisorRuntimeBytes)
	can.Memory = canRestore()
	can.Images, can.Writable, can.HostRoot = true, true, true
	return can
}

func (p *gvisor) find() (_ *machine, err error) {
	m := &machine{home: p.config.Home}
	if m.runsc, err = runtimes.Locate(cmp.Or(p.config.Runsc, "runsc")); err != nil {
		return nil, fmt.Errorf("%w: install gVisor (on Debian, \"apt-get install runsc\"; on Debian 12, from the backports), or set `runsc` under [gvisor]", err)
	}
	// The host's root has the C library that this program may need.
	if m.agent, err = runtimes.FindAgent(runtime.GOARCH); err != nil && p.config.Root == nil && os.Getenv("BRIG_GUEST") == "" {
		m.agent, err = os.Executable()
	}
	if err != nil {
		return nil, err
	}
	if _, m.rootName, err = runtimes.Root(p.config.Root); err != nil {
		return nil, err
	}
	m.roots.Adjust = inlineSmallFiles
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
	if m.lease, err = runtimes.TakeLease(leases, func(string) error { return nil }); err != nil {
		return nil, err
	}
	m.cgroups = scope.Cgroups(p.config.CgroupParent)
	p.cleaner.Go(func() error { m.cgroups.Sweep(); return nil })
	return m, nil
}

func (p *gvisor) Identity() string {
	m, err := p.machine.Get(p.find)
	if err != nil {
		return ""
	}
	return fmt.Sprintln(runtimes.Stamp(m.runsc, m.agent), m.flags, m.rootName, m.cgroups.Version(), m.cgroups.Obstacle)
}

func (p *gvisor) Root() *image.Image { return p.config.Root }

func (*gvisor) Toolchain(ctx context.Context, lang *language.Language) (*language.Toolchain, error) {
	return lang.OnHost(ctx)
}

func (p *gvisor) Start(ctx context.Context, spec provider.Spec) (provider.Box, error) {
	s, err := p.start(ctx, spec)
	if err != nil {
		return nil, runtimes.StartError(ctx, spec, err)
	}
	return s.box, nil
}

// Probe takes neither runsc's name nor its word. Inside, the kernel must answer as gVisor's, as it must in
// every sandbox; and outside, the host's kernel must not be the one that runs the agent.
func (p *gvisor) Probe(ctx context.Context) (provider.Evidence, error) {
	spec := runtimes.ProbeSpec
	spec.Root = p.config.Root
	s, err := p.start(ctx, spec)
	if err != nil {
		return provider.Evidence{}, runtimes.Unready(err)
	}
	defer s.box.Close()
	report, err := runtimes.Look(ctx, s.box, nil, nil)
	if err == nil {
		err = s.wantGVisor(report)
	}
	if err != nil {
		return provider.Evidence{}, runtimes.Unready(err)
	}
	e := runtimes.Evidence(brig.TierKernel, report)
	e.Facts["kernel"] = "gVisor's, calling itself Linux " + report.Kernel
	e.Facts["host_view"] = "the agent is no process of the host's kernel"
	e.Facts["root"], e.Facts["cgroups"] = s.rootName, s.cgroups.Version()
	e.Facts["runtime"], e.Facts["flags"] = version(ctx, s.runsc), strings.Join(s.flags, " ")
	e.Enforced = map[brig.Limit]brig.Enforcement{
		brig.LimitCPU: brig.ByCgroup, brig.LimitMemory: brig.ByCgroup, brig.LimitProcesses: brig.ByRlimit, brig.LimitDisk: brig.ByEngine,
	}
	if !runtimes.HasCgroups(s.cgroups) {
		e.Enforced[brig.LimitCPU], e.Enforced[brig.LimitMemory] = brig.BySampling, brig.BySampling
		e.Advice = append(e.Advice, runtimes.CgroupAdvice(s.cgroups, name))
	}
	return e, nil
}

func (s *sandbox) wantGVisor(report boot.Report) error {
	if report.Log == "" || agentOnHost(s.id()) {
		return fmt.Errorf("%s is not gVisor: the host's kernel runs its sandboxes", s.runsc)
	}
	return nil
}

// agentOnHost reports whether a sandbox's agent, whose arguments hold its id, is among the host's processes.
func agentOnHost(id string) bool {
	processes, _ := filepath.Glob("/proc/[0-9]*")
	for _, dir := range processes {
		if line, _ := os.ReadFile(dir + "/cmdline"); bytes.HasPrefix(line, []byte(boot.Program+"\x00")) && bytes.Contains(line, []byte(id)) {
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
