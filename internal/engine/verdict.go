package engine

import (
	"maps"
	"slices"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/sandbox/provider"
)

const sigXFSZ = 25

// newResult turns an exit into a result. The verdict on CPU comes from the final usage, so a program that
// ends between two checks is judged like one that was caught.
func newResult(j *job, exit provider.Exit) *brig.Result {
	hit := append([]brig.Limit{}, exit.Hit...)
	if exit.Usage.CPU > j.limits.CPU {
		hit = append(hit, brig.LimitCPU)
	}
	if exit.Signal == sigXFSZ && j.limits.FileBytes > 0 {
		hit = append(hit, brig.LimitDisk)
	}
	slices.Sort(hit)
	res := &brig.Result{
		Status: status(exit, hit), ExitCode: exit.Code, Signal: exit.Signal,
		Tier: j.evidence.Tier, Provider: j.provider.Name(), Enforced: maps.Clone(j.evidence.Enforced),
		Usage: exit.Usage, LimitsHit: slices.Compact(hit), Files: []brig.File{},
	}
	if exit.Signal != 0 {
		res.ExitCode = 128 + exit.Signal
	}
	return res
}

// status puts causes before their effects: a program that loses a child to the memory limit may then hang.
// One that meets the memory or disk limit and still succeeds is ok.
func status(exit provider.Exit, hit []brig.Limit) brig.Status {
	failed := exit.Code != 0 || exit.Signal != 0
	switch {
	case slices.Contains(hit, brig.LimitOutput):
		return brig.OutputLimit
	case failed && slices.Contains(hit, brig.LimitMemory):
		return brig.MemoryLimit
	case slices.Contains(hit, brig.LimitCPU):
		return brig.CPULimit
	case slices.Contains(hit, brig.LimitWall):
		return brig.WallLimit
	case failed && slices.Contains(hit, brig.LimitDisk):
		return brig.DiskLimit
	case exit.Signal != 0:
		return brig.Signaled
	case failed:
		return brig.Failed
	}
	return brig.OK
}
