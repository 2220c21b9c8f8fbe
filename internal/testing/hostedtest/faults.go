// Package hostedtest holds the checks that both hosted providers pass, and the faults that they meet.
package hostedtest

import (
	"context"
	"io"
	"maps"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"time"
)

// A Fault is what happens to a request.
type Fault string

// The faults.
const (
	None      Fault = ""
	Limited   Fault = "a 429"
	Failed    Fault = "a 503 before the call"
	LostReply Fault = "a 502 after the call"
	Cut       Fault = "a cut stream"
)

// Faults stand in front of a service.
type Faults struct {
	mu     sync.Mutex
	choose func(*http.Request) Fault
	counts map[Fault]int
	random *rand.Rand
}

// Set replaces the choice of faults, and the counts. Nil leaves every request alone.
func (f *Faults) Set(choose func(*http.Request) Fault) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.choose, f.counts, f.random = choose, map[Fault]int{}, rand.New(rand.NewPCG(1, 2))
}

// Counts says how often each fault was injected.
func (f *Faults) Counts() map[Fault]int {
	f.mu.Lock()
	defer f.mu.Unlock()
	return maps.Clone(f.counts)
}

func streams(r *http.Request) bool {
	return strings.HasSuffix(r.URL.Path, "/Start") || strings.HasSuffix(r.URL.Path, "/Connect") || strings.HasSuffix(r.URL.Path, "/interact")
}

// Random spoils one call in sixteen, and cuts most streams, the first among them.
func (f *Faults) Random(r *http.Request) Fault {
	refusals := []Fault{Limited, Failed, LostReply}
	if turn := f.counts[Limited] + f.counts[Failed] + f.counts[LostReply]; f.random.IntN(16) == 0 {
		return refusals[turn%len(refusals)]
	}
	if streams(r) && (f.random.IntN(3) > 0 || f.counts[Cut] == 0) {
		return Cut
	}
	return None
}

func (f *Faults) next(r *http.Request) (Fault, time.Duration) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.choose == nil {
		return None, 0
	}
	fault := f.choose(r)
	f.counts[fault]++
	return fault, time.Duration(50+f.random.IntN(1500)) * time.Millisecond
}

// Before returns a handler that passes requests on to a service, or does not.
func (f *Faults) Before(service http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fault, after := f.next(r)
		if streams(r) && fault != None {
			ctx, cancel := context.WithTimeout(r.Context(), after)
			defer cancel()
			r = r.WithContext(ctx)
		}
		refuse := func(status int) {
			_, _ = io.Copy(io.Discard, r.Body)
			w.WriteHeader(status)
		}
		switch fault {
		case Limited:
			w.Header().Set("Retry-After", "0")
			refuse(http.StatusTooManyRequests)
		case Failed:
			refuse(http.StatusServiceUnavailable)
		case LostReply:
			service.ServeHTTP(httptest.NewRecorder(), r)
			w.WriteHeader(http.StatusBadGateway)
		default:
			service.ServeHTTP(w, r)
		}
	})
}
