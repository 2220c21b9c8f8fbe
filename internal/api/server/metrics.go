package server

import (
	"fmt"
	"maps"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/budget"
	"github.com/brig-sandbox/brig/internal/base/version"
)

var secondsBuckets = [...]float64{0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300}

// metrics are few, and written out here: the client libraries build tables and read /proc as their
// packages initialise, which every "brig run" and every agent in a sandbox would pay for.
// No label here holds a caller's name or text, because /metrics needs no token.
type metrics struct {
	mu       sync.Mutex
	requests map[requestLabels]int64
	runs     map[runLabels]int64
	buckets  [len(secondsBuckets) + 1]int64
	took     time.Duration
	cpu      time.Duration
}

type requestLabels struct {
	route  string
	status int
}

func (l requestLabels) String() string {
	return fmt.Sprintf(`{route=%q,status="%d"}`, l.route, l.status)
}

type runLabels struct {
	provider string
	tier     brig.Tier
	status   brig.Status
}

func (l runLabels) String() string {
	return fmt.Sprintf(`{provider=%q,tier=%q,status=%q}`, l.provider, l.tier, l.status)
}

func (m *metrics) answered(route string, status int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	count(&m.requests, requestLabels{route, status})
}

func (m *metrics) ran(res *brig.Result, took time.Duration) {
	bucket, _ := slices.BinarySearch(secondsBuckets[:], took.Seconds())
	m.mu.Lock()
	defer m.mu.Unlock()
	count(&m.runs, runLabels{res.Provider, res.Tier, res.Status})
	m.buckets[bucket]++
	m.took += took
	m.cpu += res.Usage.CPU
}

func count[L comparable](counts *map[L]int64, labels L) {
	if *counts == nil {
		*counts = map[L]int64{}
	}
	(*counts)[labels]++
}

func samples[L interface {
	comparable
	fmt.Stringer
}](counts map[L]int64) (lines []string) {
	for labels := range maps.Keys(counts) {
		lines = append(lines, fmt.Sprint(labels, " ", counts[labels]))
	}
	slices.Sort(lines)
	return lines
}

func (m *metrics) histogram() (lines []string) {
	var total int64
	for i, n := range m.buckets {
		bound := "+Inf"
		if i < len(secondsBuckets) {
			bound = strconv.FormatFloat(secondsBuckets[i], 'f', -1, 64)
		}
		total += n
		lines = append(lines, fmt.Sprintf("_bucket{le=%q} %d", bound, total))
	}
	return append(lines, fmt.Sprint("_sum ", m.took.Seconds()), fmt.Sprint("_count ", total))
}

func (s *Server) exposition() string {
	var b strings.Builder
	family := func(name, kind, help string, lines ...string) {
		fmt.Fprintf(&b, "# HELP %s %s\n# TYPE %s %s\n", name, help, name, kind)
		for _, line := range lines {
			b.WriteString(name + line + "\n")
		}
	}
	gauge := func(name, help string, value any) { family(name, "gauge", help, fmt.Sprint(" ", value)) }

	running, waiting := s.queue.load()
	var memory runtime.MemStats
	runtime.ReadMemStats(&memory)
	family("brig_build_info", "gauge", "The daemon's version.", fmt.Sprintf("{version=%q} 1", version.String()))
	gauge("brig_runs_active", "Places for runs that are taken.", running)
	gauge("brig_runs_queued", "Requests that wait for a place.", waiting)
	gauge("brig_runs_capacity", "Places for runs.", s.settings.Runs)
	if e := s.engine; e != nil {
		gauge("brig_sessions_active", "Live sessions.", e.LiveSessions())
		paused, resumed := e.Pauses()
		family("brig_sessions_paused_total", "counter", "Sessions paused.", fmt.Sprint(" ", paused))
		family("brig_sessions_resumed_total", "counter", "Sessions resumed.", fmt.Sprint(" ", resumed))
		family("brig_session_background_cpu_seconds_total", "counter", "CPU time that sessions used between runs.", fmt.Sprint(" ", e.BackgroundCPU().Seconds()))
		gauge("brig_machine_waiting", "Calls that wait for memory or descriptors.", budget.Machine().Waiting())
		gauge("brig_machine_memory_bytes", "The memory of the host, or of the container.", budget.Machine().Memory)
		stats := e.PoolStats()
		family("brig_pool_hits_total", "counter", "Runs that found a sandbox ready.", fmt.Sprint(" ", stats.Hits))
		family("brig_pool_misses_total", "counter", "Runs that found none ready.", fmt.Sprint(" ", stats.Misses))
		gauge("brig_pool_ready", "Sandboxes that are prepared ahead.", stats.Ready)
		gauge("brig_pool_memory_bytes", "The memory that the pool counts for them.", stats.MemoryBytes)
	}
	gauge("go_goroutines", "Goroutines in the daemon.", runtime.NumGoroutine())
	gauge("go_memstats_heap_inuse_bytes", "The daemon's heap in use.", memory.HeapInuse)

	m := &s.metrics
	m.mu.Lock()
	defer m.mu.Unlock()
	family("brig_http_requests_total", "counter", "Requests answered.", samples(m.requests)...)
	family("brig_runs_total", "counter", "Results returned.", samples(m.runs)...)
	family("brig_run_cpu_seconds_total", "counter", "CPU time that runs used.", fmt.Sprint(" ", m.cpu.Seconds()))
	family("brig_run_duration_seconds", "histogram", "Time from a run's arrival to its result.", m.histogram()...)
	return b.String()
}
