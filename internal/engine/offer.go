package engine

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/fault"
	"github.com/brig-sandbox/brig/internal/base/home"
	"github.com/brig-sandbox/brig/internal/sandbox/provider"
)

// reprobeAfter is how long a failed probe stands, so that a runtime which comes up late is found.
const reprobeAfter = 30 * time.Second

// An offer is a provider with the outcome of its probe.
type offer struct {
	provider.Provider
	cacheDir string

	plain, writable finding
}

// A finding is the outcome of one probe.
type finding struct {
	mu       sync.Mutex
	evidence *provider.Evidence
	err      error
	failedAt time.Time
}

// probed returns the provider's evidence, which the caller must not change.
func (o *offer) probed(ctx context.Context) (*provider.Evidence, error) {
	return o.plain.find(ctx, func() (provider.Evidence, error) { return o.cachedProbe(ctx, ".json", o.Probe) })
}

// probedWritable is for a provider whose own probe has passed.
func (o *offer) probedWritable(ctx context.Context) (*provider.Evidence, error) {
	return o.writable.find(ctx, func() (provider.Evidence, error) {
		return o.cachedProbe(ctx, "-writable.json", func(ctx context.Context) (provider.Evidence, error) {
			return o.ProbeWritable(ctx, *o.plain.evidence)
		})
	})
}

func (o *finding) find(ctx context.Context, probe func() (provider.Evidence, error)) (*provider.Evidence, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.evidence != nil || time.Since(o.failedAt) < reprobeAfter {
		return o.evidence, o.err
	}
	evidence, err := probe()
	if err == nil && evidence.Tier == brig.TierNone {
		err = fault.New(brig.ErrInternal, "the probe established no tier")
	}
	if err != nil {
		if ctx.Err() == nil {
			o.err, o.failedAt = err, time.Now()
		}
		return nil, err
	}
	enforced := map[brig.Limit]brig.Enforcement{
		brig.LimitWall: brig.ByEngine, brig.LimitOutput: brig.ByEngine, brig.LimitCPU: brig.NotEnforced,
		brig.LimitMemory: brig.NotEnforced, brig.LimitProcesses: brig.NotEnforced, brig.LimitDisk: brig.NotEnforced,
	}
	maps.Copy(enforced, evidence.Enforced)
	evidence.Enforced = enforced
	o.evidence, o.err = &evidence, nil
	return o.evidence, nil
}

type cachedEvidence struct {
	Key      string            `json:"key"`
	Evidence provider.Evidence `json:"evidence"`
}

// cachedProbe spares a one-shot command the probe. Trouble with the cache only costs that time.
func (o *offer) cachedProbe(ctx context.Context, suffix string, probe func(context.Context) (provider.Evidence, error)) (provider.Evidence, error) {
	key := o.cacheKey()
	if key == "" {
		return probe(ctx)
	}
	name := filepath.Join(o.cacheDir, o.Name()+suffix)
	var cached cachedEvidence
	if data, err := os.ReadFile(name); err == nil && json.Unmarshal(data, &cached) == nil && cached.Key == key {
		return cached.Evidence, nil
	}
	evidence, err := probe(ctx)
	if err != nil {
		return evidence, err
	}
	if data, err := json.Marshal(cachedEvidence{key, evidence}); err == nil {
		_ = home.WriteFile(name, data)
	}
	return evidence, nil
}

// cacheKey ties evidence to this boot, this user, this binary and the provider's runtime.
func (o *offer) cacheKey() string {
	if o.cacheDir == "" {
		return ""
	}
	boot, bootErr := os.ReadFile("/proc/sys/kernel/random/boot_id")
	exe, exeErr := os.Stat("/proc/self/exe")
	identity := o.Identity()
	if bootErr != nil || exeErr != nil || identity == "" {
		return ""
	}
	return fmt.Sprintf("%x", sha256.Sum256(fmt.Appendln(boot, os.Geteuid(), exe.Size(), exe.ModTime().UnixNano(), identity)))
}
