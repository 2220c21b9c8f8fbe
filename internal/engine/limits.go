package engine

import (
	"cmp"
	"time"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/fault"
)

var builtinDefaults = brig.Limits{
	CPU: 10 * time.Second, Wall: 30 * time.Second, MemoryBytes: 512 << 20, Processes: 256,
	DiskBytes: 256 << 20, OutputBytes: 256 << 20, KeepBytes: 1 << 20, StackBytes: 8 << 20, OpenFiles: 1024,
}

var builtinCeilings = brig.Limits{
	CPU: time.Hour, ExtraCPU: time.Minute, Wall: time.Hour, MemoryBytes: 8 << 30, Processes: 4096,
	DiskBytes: 8 << 30, OutputBytes: 8 << 30, KeepBytes: 256 << 20, StackBytes: 8 << 30, OpenFiles: 65536,
	FileBytes: 8 << 30,
}

// A limitField is one of the limits, as the wire names it.
type limitField struct {
	name  string
	unit  int64
	value *int64
}

// fields returns an array, which needs no allocation.
func fields(l *brig.Limits) [11]limitField {
	const ms = int64(time.Millisecond)
	return [...]limitField{
		{"cpu_ms", ms, (*int64)(&l.CPU)}, {"extra_cpu_ms", ms, (*int64)(&l.ExtraCPU)}, {"wall_ms", ms, (*int64)(&l.Wall)},
		{"memory_bytes", 1, &l.MemoryBytes}, {"processes", 1, &l.Processes}, {"disk_bytes", 1, &l.DiskBytes},
		{"output_bytes", 1, &l.OutputBytes}, {"keep_bytes", 1, &l.KeepBytes}, {"stack_bytes", 1, &l.StackBytes},
		{"open_files", 1, &l.OpenFiles}, {"file_bytes", 1, &l.FileBytes},
	}
}

func combine(a, b brig.Limits, with func(a, b int64) int64) brig.Limits {
	others := fields(&b)
	for i, f := range fields(&a) {
		*f.value = with(*f.value, *others[i].value)
	}
	return a
}

// fill replaces the zero fields of l.
func fill(l, from brig.Limits) brig.Limits {
	return combine(l, from, func(a, b int64) int64 { return cmp.Or(a, b) })
}

// Ceilings are the highest limits that a request may have.
func (e *Engine) Ceilings() brig.Limits { return e.config.Ceilings }

// defaults are the built-in ones, lowered to the operator's ceilings.
func (e *Engine) defaults() brig.Limits { return e.withinCeilings(builtinDefaults) }

func (e *Engine) withinCeilings(l brig.Limits) brig.Limits {
	return combine(l, e.config.Ceilings, func(a, b int64) int64 { return min(a, b) })
}

// resolve checks the limits that were asked for against the ceilings, and fills in the rest from base.
func (e *Engine) resolve(asked, base brig.Limits) (brig.Limits, error) {
	ceilings := fields(&e.config.Ceilings)
	for i, f := range fields(&asked) {
		if most := *ceilings[i].value; *f.value > most {
			return asked, fault.Refuse(brig.ErrInvalidRequest, "%s is %d and the operator's ceiling is %d",
				f.name, *f.value/f.unit, most/f.unit)
		}
	}
	return fill(asked, base), nil
}
