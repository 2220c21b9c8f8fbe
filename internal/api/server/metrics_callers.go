package server

import (
	"context"
	"fmt"
	"strings"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/caller"
)

var callerFamilies = []struct {
	name, kind, help string
	value            func(brig.CallerUsage) float64
}{
	{"runs_total", "counter", "Runs, in sessions too.", func(u brig.CallerUsage) float64 { return float64(u.Runs) }},
	{"sessions_total", "counter", "Sessions opened.", func(u brig.CallerUsage) float64 { return float64(u.Sessions) }},
	{"cpu_seconds_total", "counter", "CPU time, between calls too.", func(u brig.CallerUsage) float64 { return u.CPUMillis / 1000 }},
	{"traffic_bytes_total", "counter", "Bytes through networks, grants and ports.", func(u brig.CallerUsage) float64 { return float64(u.TrafficBytes) }},
	{"memory_byte_seconds_total", "counter", "Memory limits, by how long they were held.", func(u brig.CallerUsage) float64 { return u.MemoryByteSeconds }},
	{"disk_byte_seconds_total", "counter", "Disk limits, by how long they were held.", func(u brig.CallerUsage) float64 { return u.DiskByteSeconds }},
	{"memory_bytes", "gauge", "The memory limits of live sandboxes.", func(u brig.CallerUsage) float64 { return float64(u.MemoryBytes) }},
	{"resident_bytes", "gauge", "The memory that they are measured to have.", func(u brig.CallerUsage) float64 { return float64(u.ResidentBytes) }},
	{"disk_bytes", "gauge", "The disk limits of live sandboxes.", func(u brig.CallerUsage) float64 { return float64(u.DiskBytes) }},
	{"written_bytes", "gauge", "What the writable ones hold in their private layers.", func(u brig.CallerUsage) float64 { return float64(u.WrittenBytes) }},
	{"snapshots", "gauge", "Snapshots and paused sessions.", func(u brig.CallerUsage) float64 { return float64(u.Snapshots) }},
	{"snapshot_bytes", "gauge", "Their size before compression.", func(u brig.CallerUsage) float64 { return float64(u.SnapshotBytes) }},
}

// callerMetrics are for a request with a token: its caller's own, or with an admin's all. Without them the others are
// still worth having, so a failure is a comment.
func (s *Server) callerMetrics(c *Call) string {
	ctx, err := s.metricsViewer(c)
	if ctx == nil && err == nil || s.overseer == nil {
		return ""
	}
	var callers []brig.CallerUsage
	if err == nil {
		callers, err = s.everyCaller(ctx)
	}
	if err != nil {
		return fmt.Sprintf("# Usage by caller is left out: %q\n", err.Error())
	}
	var b strings.Builder
	for _, f := range callerFamilies {
		fmt.Fprintf(&b, "# HELP brig_caller_%[1]s %s\n# TYPE brig_caller_%[1]s %[3]s\n", f.name, f.help, f.kind)
		for _, u := range callers {
			fmt.Fprintf(&b, "brig_caller_%s{caller=%s} %v\n", f.name, labelValue(u.Caller), f.value(u))
		}
	}
	b.WriteString("# HELP brig_caller_quota_used_ratio How much of each quota is used, from 0 to 1.\n# TYPE brig_caller_quota_used_ratio gauge\n")
	for _, u := range callers {
		for _, q := range []struct {
			name       string
			used, most float64
		}{
			{"cpu", u.PeriodCPUMillis, u.Quota.CPUMillis}, {"traffic", float64(u.PeriodTrafficBytes), float64(u.Quota.TrafficBytes)},
			{"memory", float64(u.MemoryBytes), float64(u.Quota.MemoryBytes)}, {"disk", float64(u.DiskBytes), float64(u.Quota.DiskBytes)},
			{"snapshots", float64(u.SnapshotBytes), float64(u.Quota.SnapshotBytes)},
		} {
			if q.most > 0 {
				fmt.Fprintf(&b, "brig_caller_quota_used_ratio{caller=%s,quota=%q} %v\n", labelValue(u.Caller), q.name, min(1, q.used/q.most))
			}
		}
	}
	return b.String()
}

// metricsViewer returns nil for a request that is in nobody's name.
func (s *Server) metricsViewer(c *Call) (context.Context, error) {
	switch token := bearer(c.Request); {
	case s.settings.PublicUsage:
		return caller.AsAdmin(c.Context()), nil
	case token == "":
		return nil, nil
	default:
		ctx, err := s.authenticate(c.Context(), token)
		if err != nil {
			return nil, err
		}
		return s.withRights(ctx), nil
	}
}

// everyCaller fails where a worker is missing, since a counter that fell would be read as one that began again.
func (s *Server) everyCaller(ctx context.Context) ([]brig.CallerUsage, error) {
	r, err := s.overseer.Report(ctx)
	if err != nil {
		return nil, err
	}
	for _, w := range r.Workers {
		if w.Error != "" {
			return nil, fmt.Errorf("the worker %s did not answer", w.ID)
		}
	}
	return r.Callers, nil
}

// labelValue uses the three escapes that Prometheus's text format has.
func labelValue(text string) string {
	return `"` + strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`).Replace(strings.ToValidUTF8(text, "\uFFFD")) + `"`
}
