package brig

import "time"

// Activity is what a daemon or a fleet is doing: for an admin all of it, and for anyone else that caller's own part.
// It holds no code, output, file name or label.
type Activity struct {
	// Caller is who asked.
	Caller string `json:"caller"`
	Admin  bool   `json:"admin"`
	// Sessions are live or paused, and Runs are going on in sandboxes of their own. Both have the oldest first.
	Sessions []SessionInfo `json:"sessions"`
	Runs     []RunInfo     `json:"runs"`
	// Ended and Results are the latest sessions and runs to have ended, the newest first.
	Ended   []SessionInfo `json:"ended"`
	Results []RunInfo     `json:"results"`
	Queue   Queue         `json:"queue"`
	Callers []CallerUsage `json:"callers"`
	// Workers are a fleet's.
	Workers []WorkerInfo `json:"workers,omitempty"`
}

// RunInfo describes a run that is going on or has ended.
type RunInfo struct {
	// ID is also that of its receipt.
	ID      string `json:"id"`
	Caller  string `json:"caller"`
	Owner   string `json:"owner,omitempty"`
	Session string `json:"session,omitempty"`
	// Language is empty for a command.
	Language string    `json:"language,omitempty"`
	Provider string    `json:"provider"`
	Tier     Tier      `json:"tier"`
	Started  time.Time `json:"started"`
	Ended    time.Time `json:"ended,omitzero"`
	Usage    Usage     `json:"usage"`
	// Once it has ended, it has its result's Status or its Error's code.
	Status Status `json:"status,omitempty"`
	Error  string `json:"error,omitempty"`
}

// A Queue counts the places for runs that are taken, the requests that wait for one, and the places in all.
type Queue struct {
	Running  int `json:"running"`
	Waiting  int `json:"waiting"`
	Capacity int `json:"capacity"`
}

// CallerUsage is what a caller has used, and what it holds.
type CallerUsage struct {
	Caller string `json:"caller"`

	// These are totals since the caller was added. CPU includes compilers, and the time between a session's calls.
	// Traffic is through networks, grants and ports, in both directions.
	Runs              int64   `json:"runs"`
	Sessions          int64   `json:"sessions"`
	CPUMillis         float64 `json:"cpu_ms"`
	TrafficBytes      int64   `json:"traffic_bytes"`
	MemoryByteSeconds float64 `json:"memory_byte_seconds"`
	DiskByteSeconds   float64 `json:"disk_byte_seconds"`

	// MemoryBytes and DiskBytes are the limits of its live sandboxes, added up. ResidentBytes is the memory that
	// they are measured to have now, and WrittenBytes what the writable ones hold in their private layers.
	MemoryBytes   int64 `json:"memory_bytes"`
	DiskBytes     int64 `json:"disk_bytes"`
	ResidentBytes int64 `json:"resident_bytes"`
	WrittenBytes  int64 `json:"written_bytes"`
	// Snapshots and SnapshotBytes include paused sessions.
	Snapshots     int   `json:"snapshots"`
	SnapshotBytes int64 `json:"snapshot_bytes"`

	// These count against the quota, until PeriodEnds.
	PeriodCPUMillis    float64   `json:"period_cpu_ms"`
	PeriodTrafficBytes int64     `json:"period_traffic_bytes"`
	PeriodEnds         time.Time `json:"period_ends,omitzero"`
	// Quota is not set for a whole fleet, where each worker has its own.
	Quota Quota `json:"quota,omitzero"`
}

// A Quota bounds a caller: its CPU time and traffic in each period, and the rest at any moment. Zero is no bound.
type Quota struct {
	CPUMillis     float64 `json:"cpu_ms,omitempty"`
	TrafficBytes  int64   `json:"traffic_bytes,omitempty"`
	MemoryBytes   int64   `json:"memory_bytes,omitempty"`
	DiskBytes     int64   `json:"disk_bytes,omitempty"`
	SnapshotBytes int64   `json:"snapshot_bytes,omitempty"`
}

// WorkerInfo is one worker's part of a fleet's Activity.
type WorkerInfo struct {
	ID      string        `json:"id"`
	Queue   Queue         `json:"queue"`
	Callers []CallerUsage `json:"callers,omitempty"`
	// Error says why it did not answer. Its sessions, runs and usage are then missing.
	Error string `json:"error,omitempty"`
}
