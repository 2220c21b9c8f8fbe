package engine

import (
	"container/list"
	"context"
	"crypto/sha256"
	"sync"
)

const (
	// buildCacheBytes bounds the cache, but for its newest entry: a judge must find even a huge program again.
	buildCacheBytes = 64 << 20
	// smallBuildCache is what the cache keeps when the machine is short of memory.
	smallBuildCache = 16 << 20
	// entryOverhead is charged for each entry and file, so that tiny ones are bounded too.
	entryOverhead = 512
)

// builds holds compilations, and drops the least recently used. Its zero value is ready.
type builds struct {
	mu      sync.Mutex
	entries map[[sha256.Size]byte]*buildEntry
	recent  list.List // of finished entries, the newest first
	bytes   int
}

type buildEntry struct {
	key   [sha256.Size]byte
	done  chan struct{}
	made  *compilation // nil after done if the build ended in an error
	place *list.Element
}

// once returns the compilation for a key. Of the callers that want it at the same time, one compiles; if
// that one fails or is cancelled, the next takes over.
func (b *builds) once(ctx context.Context, key [sha256.Size]byte, compile func() (*compilation, error)) (made *compilation, err error) {
	for {
		entry, mine := b.claim(key)
		if mine {
			defer func() { b.finish(entry, made) }()
			return compile()
		}
		select {
		case <-entry.done:
			if entry.made != nil {
				return entry.made, nil
			}
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
}

func (b *builds) claim(key [sha256.Size]byte) (entry *buildEntry, mine bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if entry = b.entries[key]; entry != nil {
		if entry.place != nil {
			b.recent.MoveToFront(entry.place)
		}
		return entry, false
	}
	if b.entries == nil {
		b.entries = map[[sha256.Size]byte]*buildEntry{}
	}
	entry = &buildEntry{key: key, done: make(chan struct{})}
	b.entries[key] = entry
	return entry, true
}

func (b *builds) finish(entry *buildEntry, made *compilation) {
	b.mu.Lock()
	defer b.mu.Unlock()
	entry.made = made
	close(entry.done)
	if made == nil || made.unsettled {
		delete(b.entries, entry.key)
		return
	}
	entry.place = b.recent.PushFront(entry)
	b.bytes += made.size()
	for b.bytes > buildCacheBytes && b.recent.Len() > 1 {
		b.dropOldest()
	}
}

func (b *builds) dropOldest() {
	oldest := b.recent.Remove(b.recent.Back()).(*buildEntry)
	b.bytes -= oldest.made.size()
	delete(b.entries, oldest.key)
}

// Shed makes builds a budget.Cache. A small cache is kept: it frees next to nothing, and a judge that lost
// its program would need the memory of a compiler for each test.
func (b *builds) Shed() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	large := b.bytes > smallBuildCache
	for b.bytes > smallBuildCache {
		b.dropOldest()
	}
	return large
}

// MemoryBytes is what Shed would free at least.
func (b *builds) MemoryBytes() int64 {
	b.mu.Lock()
	defer b.mu.Unlock()
	return int64(max(b.bytes-smallBuildCache, 0))
}

func (c *compilation) size() int {
	size := entryOverhead + len(c.output)
	for _, f := range c.artifacts {
		size += entryOverhead + cap(f.Bytes)
	}
	return size
}
