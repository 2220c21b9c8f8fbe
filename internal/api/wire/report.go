package wire

import (
	"maps"
	"slices"
	"time"

	"github.com/brig-sandbox/brig"
)

// The routes that oversee a daemon.
const (
	ActivityPath = "/v1/activity"
	RunsPath     = "/v1/runs"
	SessionsPath = "/v1/sessions"
)

// Latest is how many ended sessions, and how many results, an Activity has.
const Latest = 50

// A Report is a worker's Activity, with what a gateway needs to join it to the others'.
type Report struct {
	brig.Activity
	// Ledger is the same for workers that share a home, and with it their totals.
	Ledger string `json:"ledger"`
	// StoredAge is how long ago its paused sessions and snapshots were read.
	StoredAge time.Duration `json:"stored_age_ns"`
}

// SumByCaller adds up the entries of each name, and sorts the sums by it. A quota or a period is any one of theirs.
func SumByCaller(entries []brig.CallerUsage) []brig.CallerUsage {
	sums := map[string]brig.CallerUsage{}
	for _, u := range entries {
		s := sums[u.Caller]
		s.Caller, s.Runs, s.Sessions = u.Caller, s.Runs+u.Runs, s.Sessions+u.Sessions
		s.CPUMillis, s.TrafficBytes = s.CPUMillis+u.CPUMillis, s.TrafficBytes+u.TrafficBytes
		s.MemoryByteSeconds, s.DiskByteSeconds = s.MemoryByteSeconds+u.MemoryByteSeconds, s.DiskByteSeconds+u.DiskByteSeconds
		s.MemoryBytes, s.DiskBytes = s.MemoryBytes+u.MemoryBytes, s.DiskBytes+u.DiskBytes
		s.ResidentBytes, s.WrittenBytes = s.ResidentBytes+u.ResidentBytes, s.WrittenBytes+u.WrittenBytes
		s.Snapshots, s.SnapshotBytes = s.Snapshots+u.Snapshots, s.SnapshotBytes+u.SnapshotBytes
		s.PeriodCPUMillis, s.PeriodTrafficBytes = s.PeriodCPUMillis+u.PeriodCPUMillis, s.PeriodTrafficBytes+u.PeriodTrafficBytes
		if !u.PeriodEnds.IsZero() {
			s.PeriodEnds, s.Quota = u.PeriodEnds, u.Quota
		}
		sums[u.Caller] = s
	}
	sorted := make([]brig.CallerUsage, 0, len(sums))
	for _, name := range slices.Sorted(maps.Keys(sums)) {
		sorted = append(sorted, sums[name])
	}
	return sorted
}
