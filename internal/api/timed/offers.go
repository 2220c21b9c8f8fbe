package timed

import (
	"context"
	"maps"
	"sync"
	"time"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/caller"
	"github.com/brig-sandbox/brig/internal/base/fault"
)

const offerLasts = 5 * time.Second

// offers spares a fleet a question to every worker for each job.
type offers struct {
	mu     sync.Mutex
	recent map[caller.Identity]offer
}

type offer struct {
	info *brig.Info
	at   time.Time
}

// Offer returns the caller's languages and ceilings. Do not change it.
func (r *Runner) Offer(ctx context.Context) (*brig.Info, error) {
	o, who := &r.offers, caller.Who(ctx)
	o.mu.Lock()
	last := o.recent[who]
	o.mu.Unlock()
	if time.Since(last.at) < offerLasts {
		return last.info, nil
	}
	info, err := r.Runner.Info(ctx)
	if err != nil {
		return nil, err
	}
	if len(info.Providers) == 0 {
		return nil, fault.Refuse(brig.ErrDisabled, "no provider is ready")
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.recent == nil {
		o.recent = map[caller.Identity]offer{}
	}
	maps.DeleteFunc(o.recent, func(_ caller.Identity, old offer) bool { return time.Since(old.at) > offerLasts })
	o.recent[who] = offer{info, time.Now()}
	return info, nil
}
