// Package docker runs each sandbox as a locked-down container, through the Docker Engine API.
package docker

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/home"
	"github.com/brig-sandbox/brig/internal/sandbox/guest/boot"
	"github.com/brig-sandbox/brig/internal/sandbox/language"
	"github.com/brig-sandbox/brig/internal/sandbox/provider"
	"github.com/brig-sandbox/brig/internal/sandbox/runtimes"
)

const name = "docker"

// Config is what an operator chooses.
type Config struct {
	Home home.Home
	// Host is the engine's address, by default the docker command's.
	Host string
	// Image is by default the one that Setup prepared.
	Image string
	// Runtime is by default the engine's own default.
	Runtime string
}

type docker struct {
	provider.Plain
	config   Config
	engine   runtimes.Once[engine]
	programs runtimes.Once[map[string]string]
	cleaner  runtimes.Cleaner
	closing  sync.Once
}

// New returns the provider.
func New(config Config) provider.Provider { return &docker{config: config} }

func (*docker) Name() string { return name }

// Capabilities allows for gVisor, because the runtime is not known until the engine has been asked.
func (*docker) Capabilities() provider.Capabilities {
	can := runtimes.Around(runtimes.GVisorRuntimeBytes)
	can.Images = true
	return can
}

func (p *docker) ready(ctx context.Context) (*engine, error) {
	return p.engine.Get(func() (*engine, error) {
		ctx, cancel := context.WithTimeout(ctx, runtimes.StartTime)
		defer cancel()
		image, err := p.config.image()
		if err != nil {
			return nil, err
		}
		e, err := reach(ctx, p.config)
		if err != nil {
			return nil, err
		}
		if e.own, err = e.prepare(ctx, image); err != nil {
			return nil, errors.Join(err, e.close())
		}
		return e, nil
	})
}

func (p *docker) Identity() string {
	ctx, cancel := context.WithTimeout(context.Background(), runtimes.Patience)
	defer cancel()
	e, err := p.ready(ctx)
	if err != nil {
		return ""
	}
	var view [3]string // decides whether the containers' cgroups are in sight
	for i, name := range []string{"pid", "mnt", "cgroup"} {
		view[i], _ = os.Readlink("/proc/self/ns/" + name)
	}
	return fmt.Sprintln(view, e.host, e.info, e.runtime, e.gVisor, e.own.base.name, e.own.image, runtimes.Stamp(e.info.Runtimes[e.runtime].Path))
}

func (p *docker) Start(ctx context.Context, spec provider.Spec) (provider.Box, error) {
	c, err := p.start(ctx, spec)
	if err != nil {
		return nil, runtimes.Unready(err)
	}
	return c.box, nil
}

// look runs the probe in a container of its own.
func (p *docker) look(ctx context.Context, programs []string) (*container, boot.Report, error) {
	c, err := p.start(ctx, runtimes.ProbeSpec)
	if err != nil {
		return nil, boot.Report{}, runtimes.Unready(err)
	}
	defer c.box.Close()
	report, err := runtimes.Look(ctx, c.box, c.own.base.path, programs)
	if err == nil && c.gVisor && report.Log == "" {
		err = fmt.Errorf("the runtime %q is not gVisor", c.runtime)
	}
	if err == nil && !c.gVisor && !report.Seccomp {
		err = errors.New("the probe ran without a system call filter")
	}
	if err != nil {
		return nil, report, runtimes.Unready(err)
	}
	return c, report, nil
}

func (p *docker) Probe(ctx context.Context) (provider.Evidence, error) {
	c, report, err := p.look(ctx, nil)
	if err != nil {
		return provider.Evidence{}, err
	}
	e := runtimes.Evidence(brig.TierContainer, report)
	e.Enforced = map[brig.Limit]brig.Enforcement{
		brig.LimitCPU: brig.ByCgroup, brig.LimitMemory: brig.ByCgroup, brig.LimitProcesses: brig.ByCgroup, brig.LimitDisk: brig.BySampling,
	}
	e.Facts["engine"], e.Facts["runtime"] = "Docker "+c.info.ServerVersion, c.runtime
	e.Facts["root"] = "image " + c.own.base.name + " " + c.own.base.ID
	if c.gVisor {
		e.Tier, e.Facts["kernel"] = brig.TierKernel, "gVisor's, calling itself Linux "+report.Kernel
		e.Enforced[brig.LimitProcesses], e.Enforced[brig.LimitDisk] = brig.ByRlimit, brig.ByEngine
	} else {
		e.Facts["kernel"], e.Facts["seccomp"] = "the engine's, Linux "+report.Kernel, "brig's allow-list, within the engine's own filter"
		if !c.info.PidsLimit {
			e.Enforced[brig.LimitProcesses] = brig.NotEnforced
		}
		if _, ok := c.info.Runtimes["runsc"]; ok {
			e.Advice = append(e.Advice, "this engine has gVisor: `runtime = \"runsc\"` under [docker] gives the kernel tier")
		}
	}
	if !c.metered {
		e.Enforced[brig.LimitCPU], e.Enforced[brig.LimitMemory] = brig.BySampling, brig.BySampling
		e.Advice = append(e.Advice, "the engine's cgroups cannot be read from here, so usage is the sandbox's own word")
	}
	return e, nil
}

// Toolchain asks a container once for every program that a language may need, and keeps the answer.
func (p *docker) Toolchain(ctx context.Context, lang *language.Language) (*language.Toolchain, error) {
	e, err := p.ready(ctx)
	if err != nil {
		return nil, runtimes.Unready(err)
	}
	programs, err := p.programs.Get(func() (*map[string]string, error) {
		wanted := lang.Set().Programs()
		key := sha256.Sum256([]byte(strings.Join(slices.Concat([]string{e.own.base.ID}, wanted), "\x00")))
		file, err := p.config.Home.Cache(name, fmt.Sprintf("programs-v1-%x.json", key[:8]))
		var found map[string]string
		if err != nil || readJSON(file, &found) == nil {
			return &found, err
		}
		_, report, err := p.look(ctx, wanted)
		if err != nil {
			return nil, err
		}
		data, _ := json.Marshal(report.Programs)
		_ = home.WriteFile(file, data) // without it the next command asks again
		return &report.Programs, nil
	})
	if err != nil {
		return nil, err
	}
	return runtimes.Among(ctx, lang, fmt.Sprintf("image %q", e.own.base.name), *programs)
}

func (p *docker) Close() error {
	err := p.cleaner.Wait()
	if e := p.engine.Made(); e != nil {
		p.closing.Do(func() { err = errors.Join(err, e.close()) })
	}
	return err
}
