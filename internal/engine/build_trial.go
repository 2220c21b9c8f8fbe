package engine

import (
	"context"
	"runtime"
	"slices"
	"strings"
	"sync"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/caller"
	"github.com/brig-sandbox/brig/internal/base/fault"
	"github.com/brig-sandbox/brig/internal/sandbox/language"
)

// TryLanguages runs a program in each language of a ready provider's report, and moves those that fail to
// Missing. It reports whether it did, which it does not where a sandbox costs money.
func (e *Engine) TryLanguages(ctx context.Context, r *Report) bool {
	o := e.offers[slices.IndexFunc(e.offers, func(o *offer) bool { return o.Name() == r.Name })]
	evidence, err := o.probed(ctx)
	if err != nil || o.Capabilities().Paid {
		return false
	}
	errs := make([]error, len(r.Languages))
	var trials sync.WaitGroup
	cores := make(chan struct{}, runtime.NumCPU())
	for i, name := range r.Languages {
		cores <- struct{}{}
		trials.Go(func() {
			defer func() { <-cores }()
			errs[i] = e.try(ctx, choice{provider: o.Provider, evidence: evidence, root: o.Root()}, name)
		})
	}
	trials.Wait()
	for i, name := range r.Languages {
		if errs[i] != nil {
			r.Missing[name] = errs[i]
		}
	}
	r.Languages = slices.DeleteFunc(r.Languages, func(name string) bool { return r.Missing[name] != nil })
	return true
}

// try gives an operator's own language an empty program, which only has to reach its compiler or interpreter.
func (e *Engine) try(ctx context.Context, c choice, name string) error {
	lang, err := e.config.Languages.Lookup(name)
	if err == nil {
		c.toolchain, err = c.toolchainOf(ctx, lang)
	}
	if err != nil {
		return err
	}
	j := newJob(ctx, brig.Request{Language: name, Code: lang.Sample(), Cold: true})
	j.choice, j.ground, j.limits, j.tab.account = c, &ground{}, e.defaults(), e.config.Usage.Of(caller.Who(ctx))
	prog, err := e.build(ctx, j)
	if err != nil {
		return err
	}
	out := prog.failed
	if out == nil {
		if out, err = e.runWithEgress(ctx, j, prog); err != nil {
			return err
		}
	}
	res := out.result
	if res.Status == brig.OK && strings.TrimSpace(res.Stdout) == language.SampleOutput || j.req.Code == "" && res.ExitCode != 126 && res.ExitCode != 127 {
		return nil
	}
	said := strings.Join(strings.Fields(res.Stderr+" "+res.Stdout), " ")
	return fault.Hint(fault.New(brig.ErrUnsupported, "it is installed, but a small program ended with the status %s and printed %.200q", res.Status, said),
		"install what it lacks, or correct [languages.%s] of the configuration file", name)
}
