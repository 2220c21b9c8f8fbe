package usage

import (
	"cmp"
	"time"

	"github.com/brig-sandbox/brig/internal/base/units"
	"github.com/brig-sandbox/brig/internal/config"
)

// A Quota bounds CPU and Traffic in each Period, and the rest at any moment. Zero is no bound.
type Quota struct {
	Period, CPU                      time.Duration
	Traffic, Memory, Disk, Snapshots int64
}

// periodEnds counts periods from 1970, so that every machine has the same ones and a day ends at midnight UTC.
func (q Quota) periodEnds(now time.Time) time.Time {
	period := int64(cmp.Or(q.Period, 24*time.Hour))
	return time.Unix(0, (now.UnixNano()/period+1)*period).UTC()
}

// Quotas are by the caller's name. Those of "*" fill in what a caller's own leave out.
type Quotas map[string]Quota

// For returns a caller's.
func (all Quotas) For(name string) Quota {
	own, usual := all[name], all["*"]
	return Quota{
		cmp.Or(own.Period, usual.Period), cmp.Or(own.CPU, usual.CPU), cmp.Or(own.Traffic, usual.Traffic),
		cmp.Or(own.Memory, usual.Memory), cmp.Or(own.Disk, usual.Disk), cmp.Or(own.Snapshots, usual.Snapshots),
	}
}

// QuotasIn reads the [quotas.NAME] tables. It refuses a zero, which could mean nothing or everything.
func QuotasIn(f *config.File) (_ Quotas, err error) {
	all := Quotas{}
	for name, t := range f.Quotas {
		given := func(key string, value int64) int64 {
			if value <= 0 {
				err = f.Mistake("in [quotas.%q], %s must be above zero: leave it out for no bound", name, key)
			}
			return value
		}
		size := func(key string, s *units.Size) int64 {
			if s == nil {
				return 0
			}
			return given(key, int64(*s))
		}
		duration := func(key string, d *units.Time) time.Duration {
			if d == nil {
				return 0
			}
			return time.Duration(given(key, int64(d.Duration)))
		}
		q := Quota{
			duration("period", t.Period), duration("cpu", t.CPU), size("traffic", t.Traffic),
			size("memory", t.Memory), size("disk", t.Disk), size("snapshots", t.Snapshots),
		}
		if q.Period > 0 && (q.Period < time.Second || q.Period > 10*366*24*time.Hour) {
			err = f.Mistake("in [quotas.%q], period must be between a second and ten years", name)
		}
		all[name] = q
	}
	return all, err
}
