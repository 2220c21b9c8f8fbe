package judge

import (
	"cmp"
	"time"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/sandbox/language"
)

// The limits of a solution, where neither the submission nor the problem has a say.
const (
	defaultCPU    = time.Second
	defaultMemory = 256 << 20
	defaultOutput = 64 << 20
	// maxOutput bounds what brig holds in memory for a checker, or for the other side of a dialogue.
	maxOutput = 256 << 20
	// keptBytes is enough for a traceback. Output is judged from the live stream, not from the result.
	keptBytes = 4 << 10
	// keptOfValidator has room in its second half for testlib's longest message, and so for the verdict before it.
	keptOfValidator = 128 << 10
)

func timeFactor(lang *language.Language) float64 { return cmp.Or(lang.TimeFactor, 1) }

func (j *judgement) setLimits(cpu time.Duration, lang *language.Language) {
	scaled := time.Duration(min(float64(cmp.Or(cpu, defaultCPU))*timeFactor(lang), 1<<60))
	if cpu == 0 {
		scaled = min(scaled, j.bench.Ceilings.CPU)
	}
	j.solution.Limits = j.solutionLimits(j.Limits, scaled)
	j.result.Limits = j.solution.Limits
}

// solutionLimits fills in what l leaves to the problem.
func (j *judgement) solutionLimits(l brig.Limits, cpu time.Duration) brig.Limits {
	stated, most := j.problem.Limits, j.bench.Ceilings
	// The clock is there for a solution that sleeps or waits; a busy machine should not set it off.
	wall := 2*cpu + 2*time.Second
	if j.problem.Interactor != nil {
		wall += cpu + 2*time.Second
	}
	if j.problem.Task.Processes > 1 { // each waits while the others start and run
		wall *= 2
	}
	l.CPU = cpu
	l.Wall = cmp.Or(l.Wall, stated.Wall, min(wall, most.Wall))
	l.MemoryBytes = cmp.Or(l.MemoryBytes, stated.MemoryBytes, min(defaultMemory, most.MemoryBytes))
	l.OutputBytes = cmp.Or(l.OutputBytes, stated.OutputBytes, min(defaultOutput, most.OutputBytes))
	l.StackBytes = cmp.Or(l.StackBytes, min(l.MemoryBytes, most.StackBytes))
	l.KeepBytes = min(keptBytes, most.KeepBytes)
	return l
}

// validatorLimits are the usual ones of the package format.
func (j *judgement) validatorLimits() brig.Limits {
	stated, most := j.problem.CheckerLimits, j.bench.Ceilings
	l := brig.Limits{
		CPU:         cmp.Or(stated.CPU, min(time.Minute, most.CPU)),
		MemoryBytes: cmp.Or(stated.MemoryBytes, min(2<<30, most.MemoryBytes)),
		OutputBytes: max(min(stated.OutputBytes, maxOutput), min(defaultOutput, most.OutputBytes)),
		DiskBytes:   min(1<<30, most.DiskBytes),
		KeepBytes:   min(keptOfValidator, most.KeepBytes),
	}
	l.Wall, l.StackBytes = min(2*l.CPU+2*time.Second, most.Wall), min(l.MemoryBytes, most.StackBytes)
	return l
}
