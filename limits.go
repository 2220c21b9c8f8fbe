package brig

import (
	"encoding/json"
	"math"
	"time"

	"github.com/brig-sandbox/brig/internal/base/strictjson"
)

// Limits bound a run's whole process tree. A zero field takes its default, and one above the operator's
// ceiling is ErrInvalidRequest. In a session CPU, ExtraCPU, Wall, OutputBytes and KeepBytes apply to each
// call; the rest are fixed at opening.
type Limits struct {
	CPU         time.Duration `json:"cpu_ms,omitempty"`       // default 10 s
	ExtraCPU    time.Duration `json:"extra_cpu_ms,omitempty"` // grace before the kill, to measure an overrun
	Wall        time.Duration `json:"wall_ms,omitempty"`      // default 30 s
	MemoryBytes int64         `json:"memory_bytes,omitempty"` // resident memory; default 512 MiB
	Processes   int64         `json:"processes,omitempty"`    // threads count; default 256
	DiskBytes   int64         `json:"disk_bytes,omitempty"`   // all files together; default 256 MiB
	OutputBytes int64         `json:"output_bytes,omitempty"` // both streams together; default 256 MiB
	KeepBytes   int64         `json:"keep_bytes,omitempty"`   // past it a stream loses its middle; default 1 MiB
	StackBytes  int64         `json:"stack_bytes,omitempty"`  // default 8 MiB
	OpenFiles   int64         `json:"open_files,omitempty"`   // for each process; default 1024
	FileBytes   int64         `json:"file_bytes,omitempty"`   // for each file; by default only DiskBytes applies

	// unknown is the decoder's complaint about a field that this release lacks. A reply may hold such
	// fields and a request may not, so it waits here for Request.Validate.
	unknown string
}

type plainLimits Limits

type limitsJSON struct {
	CPU      float64 `json:"cpu_ms,omitempty"`
	ExtraCPU float64 `json:"extra_cpu_ms,omitempty"`
	Wall     float64 `json:"wall_ms,omitempty"`
	plainLimits
}

// MarshalJSON writes times in milliseconds.
func (l Limits) MarshalJSON() ([]byte, error) {
	return json.Marshal(limitsJSON{millis(l.CPU), millis(l.ExtraCPU), millis(l.Wall), plainLimits(l)})
}

// UnmarshalJSON reads times in milliseconds.
func (l *Limits) UnmarshalJSON(data []byte) error {
	var j limitsJSON
	unknown, err := decodeNotingUnknown(data, &j)
	*l = Limits(j.plainLimits)
	l.CPU, l.ExtraCPU, l.Wall, l.unknown = duration(j.CPU), duration(j.ExtraCPU), duration(j.Wall), unknown
	return err
}

// decodeNotingUnknown decodes data, and describes the first field that v lacks or that is repeated.
func decodeNotingUnknown(data []byte, v any) (unknown string, err error) {
	if complaint := strictjson.Unmarshal(data, v); complaint != nil {
		return complaint.Error(), json.Unmarshal(data, v)
	}
	return "", nil
}

func millis(d time.Duration) float64 { return float64(d) / float64(time.Millisecond) }

// duration saturates, so that an absurd figure is refused by the ceiling and does not wrap around.
func duration(ms float64) time.Duration {
	const most = 1 << 62
	return time.Duration(math.Round(max(-most, min(most, ms*float64(time.Millisecond)))))
}

// A Limit names one of the limits in a Result.
type Limit string

// The limits that a Result reports on.
const (
	LimitCPU       Limit = "cpu"
	LimitWall      Limit = "wall"
	LimitMemory    Limit = "memory"
	LimitProcesses Limit = "processes"
	LimitDisk      Limit = "disk"
	LimitOutput    Limit = "output"
	// LimitBackground says that a session was paused between calls.
	LimitBackground Limit = "background_cpu"
)

// An Enforcement is the means by which a limit holds.
type Enforcement string

// The means of enforcement. Request.Strict refuses the last two.
const (
	ByCgroup    Enforcement = "cgroup"  // the kernel accounts for the whole tree
	ByRlimit    Enforcement = "rlimit"  // a kernel resource limit
	ByEngine    Enforcement = "engine"  // brig or the provider's runtime, exactly
	BySampling  Enforcement = "sampled" // checked at intervals; hostile code can exceed it
	NotEnforced Enforcement = "none"
)
