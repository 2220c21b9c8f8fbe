package wasm

import (
	"context"

	"github.com/tetratelabs/wazero/experimental"
)

// A memory is one module's linear memory, which grows up to a limit.
type memory struct {
	limit uint64
	holds func(int64)
	// refused is called when the module asks for more than the limit.
	refused func()

	space []byte
}

func (m *memory) attach(ctx context.Context) context.Context {
	return experimental.WithMemoryAllocator(ctx, experimental.MemoryAllocatorFunc(func(_, _ uint64) experimental.LinearMemory { return m }))
}

func (m *memory) Reallocate(size uint64) []byte {
	if size > m.limit || !m.grow(size) {
		m.refused()
		return nil
	}
	if m.holds != nil {
		m.holds(int64(size))
	}
	return m.space[:size]
}

// Free does nothing, since wazero may call it while the module's code still runs. The owner calls release.
func (*memory) Free() {}
