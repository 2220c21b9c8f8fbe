package main

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// A contender is one way to do a scenario's job. It returns an error unless the job was really done.
type contender struct {
	name string
	// run is timed. In its place, value gives a figure of its own, such as reported memory.
	run   func() error
	value func() (float64, error)
	// before, if set, comes ahead of each run and is not timed.
	before func() error
	// serial keeps a contender that cannot run beside itself out of sustain.
	serial bool
}

func (c contender) once() (float64, error) {
	if c.before != nil {
		if err := c.before(); err != nil {
			return 0, err
		}
	}
	time.Sleep(*spacingFlag)
	if c.value != nil {
		return c.value()
	}
	start := time.Now()
	err := c.run()
	return milliseconds(time.Since(start)), err
}

// compare times b.n rounds of the contenders. Ratios are to the first.
func (b *bench) compare(title string, contenders ...contender) *table {
	return b.sample(title, "ms", contenders...)
}

// sample is compare for figures in any unit. Each round has another order, so that nobody always
// inherits the same neighbour's clean-up. The first rounds warm caches up, and are not counted.
func (b *bench) sample(title, unit string, contenders ...contender) *table {
	samples := make([][]float64, len(contenders))
	order := rand.New(rand.NewPCG(1, 1))
	for round := -(1 + b.n/50); round < b.n; round++ {
		for _, i := range order.Perm(len(contenders)) {
			b.check(b.ctx.Err())
			value, err := contenders[i].once()
			if err != nil {
				b.check(fmt.Errorf("%s: %w", contenders[i].name, err))
			}
			if round >= 0 {
				samples[i] = append(samples[i], value)
			}
		}
	}
	return b.tabulate(title, unit, contenders, samples)
}

// sustain runs each contender without a pause on several goroutines, and reports runs a second.
func (b *bench) sustain(title string, workers int, contenders ...contender) *table {
	const turns = 3
	contenders = slices.DeleteFunc(slices.Clone(contenders), func(c contender) bool { return c.serial })
	samples := make([][]float64, len(contenders))
	for range turns {
		for i, c := range contenders {
			rate, err := b.rate(c, workers, *durationFlag/turns)
			if err != nil {
				b.check(fmt.Errorf("%s: %w", c.name, err))
			}
			samples[i] = append(samples[i], rate)
			time.Sleep(*durationFlag / 20) // the kernel tears namespaces down later
		}
	}
	return b.tabulate(title, "runs/s", contenders, samples)
}

func (b *bench) rate(c contender, workers int, d time.Duration) (float64, error) {
	var done atomic.Int64
	var group sync.WaitGroup
	errs := make([]error, workers)
	start := time.Now()
	for i := range workers {
		group.Go(func() {
			for errs[i] == nil && b.ctx.Err() == nil && time.Since(start) < d {
				errs[i] = c.run()
				done.Add(1)
			}
		})
	}
	group.Wait()
	return float64(done.Load()) / time.Since(start).Seconds(), errors.Join(append(errs, b.ctx.Err())...)
}

func (b *bench) tabulate(title, unit string, contenders []contender, samples [][]float64) *table {
	t := b.table(title, unit)
	for i, c := range contenders {
		t.add(c.name, samples[i]...)
	}
	return t
}

// table starts an empty table, for a scenario that gathers its own samples.
func (b *bench) table(title, unit string) *table {
	t := &table{Title: title, Unit: unit}
	b.outcome.Tables = append(b.outcome.Tables, t)
	return t
}

// add adds a row of one or more samples.
func (t *table) add(name string, samples ...float64) {
	sorted := slices.Sorted(slices.Values(samples))
	n := len(sorted)
	r := row{Name: name, N: n, Median: (sorted[(n-1)/2] + sorted[n/2]) / 2, P99: sorted[int(math.Ceil(0.99*float64(n)))-1]}
	t.Rows = append(t.Rows, r)
	if base := t.Rows[0].Median; base > 0 {
		t.Rows[len(t.Rows)-1].Ratio = r.Median / base
	}
}

// row returns the named row, which must exist.
func (t *table) row(name string) row {
	return t.Rows[slices.IndexFunc(t.Rows, func(r row) bool { return r.Name == name })]
}

// atMost and atLeast record a target, and whether the measured value meets it.
func (b *bench) atMost(what string, value, bound float64) {
	b.outcome.Targets = append(b.outcome.Targets, target{what, value, "at most", bound, value <= bound})
}

func (b *bench) atLeast(what string, value, bound float64) {
	b.outcome.Targets = append(b.outcome.Targets, target{what, value, "at least", bound, value >= bound})
}

func milliseconds(d time.Duration) float64 { return float64(d) / float64(time.Millisecond) }
