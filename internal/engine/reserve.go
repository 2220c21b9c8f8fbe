package engine

import (
	"context"
	"errors"
	"time"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/budget"
	"github.com/brig-sandbox/brig/internal/base/fault"
	"github.com/brig-sandbox/brig/internal/base/units"
	"github.com/brig-sandbox/brig/internal/sandbox/provider"
)

// What any sandbox may take beyond its limits: an agent, namespaces and mounts; pipes and cgroups' files.
const (
	sandboxBytes       = 24 << 20
	sandboxDescriptors = 40
)

// need is the most that a sandbox may hold of this machine. The files that brig writes into it are not
// charged to its limit.
func (c *choice) need(limits brig.Limits, files ...[]brig.File) budget.Need {
	can := c.provider.Capabilities()
	if can.Paid {
		return budget.Need{Descriptors: sandboxDescriptors}
	}
	n := budget.Need{Memory: limits.MemoryBytes, Runtime: sandboxBytes + can.RuntimeBytes, Descriptors: sandboxDescriptors}
	if can.DiskBesideMemory {
		n.Memory += limits.DiskBytes
		return n
	}
	for _, list := range files {
		for _, f := range list {
			_, size := open(f)
			n.Runtime += size
		}
	}
	return n
}

// reserve waits for room on the machine. The context ends if the machine cannot keep its promise.
func (e *Engine) reserve(ctx context.Context, need budget.Need) (context.Context, *budget.Hold, error) {
	need.Patience = e.config.Patience
	ctx, stop := context.WithCancelCause(ctx) // it ends with its parent, at the end of the call
	hold, err := e.config.Budget.Acquire(ctx, need, func() {
		stop(fault.Hint(fault.New(brig.ErrInternal, "the machine ran out of memory before the code reached its limit: brig has %s in all",
			mebibytes(e.config.Budget.Memory)), "give brig more memory, or lower memory_bytes"))
	})
	if short, ok := errors.AsType[budget.Shortage](err); ok {
		return nil, nil, atCapacity(short)
	} else if err != nil {
		return nil, nil, fault.Before(err)
	}
	return ctx, hold, nil
}

func atCapacity(short budget.Shortage) error {
	err := fault.Hint(fault.Refuse(brig.ErrAtCapacity, "brig is at its limit on open files"), `close a session, or raise "ulimit -n" for brig`)
	if short.Need.Memory > short.Room.Memory {
		err = fault.Hint(fault.Refuse(brig.ErrAtCapacity, "this call may need %s more memory, and the machine has %s to spare",
			mebibytes(short.Need.Memory), mebibytes(short.Room.Memory)), "try again later, close a session, or lower memory_bytes")
	}
	err.RetryAfter = time.Second
	return err
}

func mebibytes(bytes int64) units.Size { return units.Size(max(0, bytes) >> 20 << 20) }

// heldBy is zero for a box that only its agent can measure, which may be slow and may lie.
func heldBy(box provider.Box) int64 {
	if box.Source() == brig.FromGuest || closed(box.Gone()) {
		return 0
	}
	reading, _ := box.Read()
	return reading.HeldBytes
}
