package docker

import (
	"context"
	"sync"

	"github.com/brig-sandbox/brig/internal/sandbox/runtimes"
)

// A container's share of the CPU, as the engine counts it.
const (
	evenShares  = 1024
	leastShares = 32 // enough for a server in it to answer on a busy host
)

// A yielder has the engine change a container's share, where brig cannot write to its cgroup. The engine takes
// a while over that, so it happens behind the caller's back, and only the latest wish is carried out.
type yielder struct {
	container *container

	mu           sync.Mutex
	wanted, busy bool
}

func (y *yielder) yield(yield bool) {
	y.mu.Lock()
	defer y.mu.Unlock()
	if y.wanted = yield; !y.busy {
		y.busy = true
		go y.catchUp(yield)
	}
}

func (y *yielder) catchUp(yield bool) {
	shares := evenShares
	if yield {
		shares = leastShares
	}
	_ = y.container.update(object{"CpuShares": shares}) // it fails once the container has ended
	y.mu.Lock()
	defer y.mu.Unlock()
	if y.busy = y.wanted != yield; y.busy {
		go y.catchUp(y.wanted)
	}
}

func (c *container) update(resources object) error {
	ctx, cancel := context.WithTimeout(context.Background(), runtimes.Patience)
	defer cancel()
	return c.call(ctx, "POST", "/containers/"+c.id+"/update", resources, nil)
}
