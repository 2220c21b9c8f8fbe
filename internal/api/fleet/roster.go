package fleet

import (
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/nats-io/nats.go"
)

// settling is how many beats a gateway listens before it takes a worker's silence for its absence.
const settling = 3

// A roster is the workers that have said hello lately.
type roster struct {
	patience int

	mu      sync.Mutex
	silence map[string]int // in beats, by worker
	age     int            // beats since NATS was last away
}

func (r *roster) stray(m *nats.Msg, f frame) {
	worker, _, _ := strings.Cut(keyIn(m.Subject), ".")
	r.mu.Lock()
	defer r.mu.Unlock()
	switch {
	case f.kind == kindHello && isID(worker):
		r.silence[worker] = 0
	case f.kind == kindBye:
		delete(r.silence, worker)
	}
}

func (r *roster) tick(connected bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.age++; !connected {
		r.age = 0
	}
	for worker := range r.silence {
		if r.silence[worker]++; !connected {
			r.silence[worker] = 0 // it is we who cannot hear
		} else if r.silence[worker] > r.patience {
			delete(r.silence, worker)
		}
	}
}

// workers returns the ids in order, and whether that is all of them.
func (r *roster) workers() (ids []string, settled bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Sorted(maps.Keys(r.silence)), r.age >= settling
}

// expects reports whether a worker that does not answer may only be reconnecting.
func (r *roster) expects(worker string) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	_, listed := r.silence[worker]
	return listed || r.age < settling
}
