package engine

import (
	"context"
	"crypto/sha256"
	"errors"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/sandbox/language"
	"github.com/brig-sandbox/brig/internal/sandbox/provider"
)

func TestOneOfManyCallersCompiles(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var b builds
		var compiled, served atomic.Int32
		outcomes := make(chan error)
		for range 5 {
			go func() {
				made, _ := b.once(t.Context(), [sha256.Size]byte{}, func() (*compilation, error) {
					compiled.Add(1)
					if err := <-outcomes; err != nil {
						return nil, err
					}
					return &compilation{}, nil
				})
				if made != nil {
					served.Add(1)
				}
			}()
		}
		synctest.Wait()
		cancelled, cancel := context.WithCancel(t.Context())
		cancel()
		if _, err := b.once(cancelled, [sha256.Size]byte{}, nil); !errors.Is(err, context.Canceled) {
			t.Errorf("a cancelled waiter got %v", err)
		}
		outcomes <- context.Canceled
		outcomes <- nil
		synctest.Wait()
		if compiled.Load() != 2 || served.Load() != 4 {
			t.Errorf("with the first caller cancelled, %d compiled and %d were served", compiled.Load(), served.Load())
		}
	})
}

func TestWhatTheBuildCacheKeeps(t *testing.T) {
	var b builds
	half := &compilation{artifacts: []brig.File{{Bytes: make([]byte, buildCacheBytes/2)}}}
	huge := &compilation{artifacts: []brig.File{half.artifacts[0], half.artifacts[0], half.artifacts[0]}}
	failed, limited := &compilation{failed: true}, &compilation{failed: true, unsettled: true}
	for i, step := range []struct {
		key    byte
		made   *compilation
		cached bool
	}{
		{'l', limited, false}, {'l', limited, false},
		{'f', failed, false}, {'a', half, false}, {'f', failed, true},
		{'b', half, false}, {'f', failed, true}, {'a', half, false}, // the least recently used went
		{'h', huge, false}, {'h', huge, true}, {'f', failed, false}, {'h', huge, false},
	} {
		cached := true
		_, _ = b.once(t.Context(), [sha256.Size]byte{step.key}, func() (*compilation, error) { cached = false; return step.made, nil })
		if cached != step.cached {
			t.Errorf("step %d, key %c: cached is %t", i, step.key, cached)
		}
	}
}

type namedProvider struct{ provider.Provider }

func (namedProvider) Name() string { return "any" }

func TestCallersShareNoBuilds(t *testing.T) {
	key := func(caller string) [sha256.Size]byte {
		return buildKey(&job{caller: caller, choice: choice{provider: namedProvider{}}}, language.Plan{Build: &language.Build{}}, nil)
	}
	if first := key("a"); first != key("a") || first == key("b") {
		t.Error("the key does not follow the caller")
	}
}

func TestALargeBuildGivesWayAndASmallOneStays(t *testing.T) {
	var b builds
	isCached := func(key byte, size int) bool {
		cached := true
		_, _ = b.once(t.Context(), [sha256.Size]byte{key}, func() (*compilation, error) {
			cached = false
			return &compilation{artifacts: []brig.File{{Bytes: make([]byte, size)}}}, nil
		})
		return cached
	}
	isCached('l', 2*smallBuildCache)
	isCached('s', 1)
	if b.MemoryBytes() < smallBuildCache || !b.Shed() || b.Shed() || b.MemoryBytes() != 0 || !isCached('s', 1) || isCached('l', 1) {
		t.Errorf("%d bytes are left in %d builds", b.bytes, b.recent.Len())
	}
}
