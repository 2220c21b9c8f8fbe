package e2bapi

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"runtime"
	"strconv"
	"time"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/api/server"
	"github.com/brig-sandbox/brig/internal/base/fault"
)

const (
	sampleEvery = 5 * time.Second
	maxSamples  = 720
)

// A sample is taken when a caller asks, so that a sandbox which nobody looks at costs nothing.
type sample struct {
	at           time.Time
	cpu          time.Duration
	percent      float64
	memory, disk int64
}

func (a *api) metrics(c *server.Call, s *sandbox) (any, error) {
	query := c.Request.URL.Query()
	start, badStart := strconv.ParseFloat(cmp.Or(query.Get("start"), "0"), 64)
	end, badEnd := strconv.ParseFloat(cmp.Or(query.Get("end"), "inf"), 64)
	if badStart != nil || badEnd != nil {
		return nil, fault.Refuse(brig.ErrInvalidRequest, "start and end must be seconds since 1970")
	}
	if err := a.sample(c.Context(), s); err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	list := []object{}
	for _, m := range s.samples {
		if at := m.at.Unix(); float64(at) >= math.Floor(start) && float64(at) <= end {
			list = append(list, object{
				"timestamp": m.at.UTC(), "timestampUnix": at, "cpuCount": runtime.NumCPU(), "cpuUsedPct": m.percent,
				"memUsed": m.memory, "memTotal": s.info.Limits.MemoryBytes, "memCache": 0, "diskUsed": m.disk, "diskTotal": s.info.Limits.DiskBytes,
			})
		}
	}
	return list, nil
}

// sample adds one, unless the last is fresh or nothing runs.
func (a *api) sample(ctx context.Context, s *sandbox) error {
	s.sampling.Lock()
	defer s.sampling.Unlock()
	info, now := s.described(), time.Now()
	last := sample{at: info.Opened}
	if n := len(s.samples); n > 0 {
		if last = s.samples[n-1]; now.Sub(last.at) < sampleEvery {
			return nil
		}
	}
	if info.Usage == nil && info.State == brig.Running {
		return lacks("metrics on this provider, whose sandboxes it cannot measure from outside")
	} else if info.Usage == nil {
		return nil
	}
	leave, err := a.server.Admit(ctx)
	if err != nil {
		return err
	}
	defer leave()
	disk, err := s.diskUsed(ctx)
	if err != nil {
		return err
	}
	used := info.Usage.CPU
	if used >= last.cpu { // it starts again at a resume
		used -= last.cpu
	}
	percent := min(100, 100*float64(used)/float64(max(now.Sub(last.at), time.Millisecond))/float64(runtime.NumCPU()))
	s.mu.Lock()
	defer s.mu.Unlock()
	s.samples = append(s.samples[max(0, len(s.samples)-maxSamples+1):], sample{now, info.Usage.CPU, percent, info.Usage.MemoryBytes, disk})
	return nil
}

// diskUsed is on the sandbox's own word.
func (s *sandbox) diskUsed(ctx context.Context) (int64, error) {
	started, err := s.Start(ctx, brig.Request{Argv: []string{"stat", "-f", "-c", "%S %b %f", s.Place.home()}, Limits: brig.Limits{Wall: time.Minute}})
	if err != nil {
		return 0, err
	}
	var out tail
	if _, err := s.Attach(ctx, started.ID).Wait(&out, nil); err != nil {
		return 0, err
	}
	var size, blocks, free int64
	if _, err := fmt.Sscan(string(out), &size, &blocks, &free); err != nil {
		return 0, lacks("metrics of an image that has no stat program, which measures its disk")
	}
	return size * (blocks - free), nil
}
