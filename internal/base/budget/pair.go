package budget

import "context"

// A Pair is two runs that talk to each other. The first to ask for room gets it for both, so that neither
// spends its time waiting for the other to start.
type Pair struct {
	runs   int
	memory int64
	turn   chan struct{}
	hold   *Hold
}

// NewPair takes the sum of their memory limits.
func NewPair(memory int64) *Pair { return NewParty(2, memory) }

// NewParty is NewPair for any number of runs.
func NewParty(runs int, memory int64) *Pair {
	return &Pair{runs: runs, memory: memory, turn: make(chan struct{}, 1)}
}

// Memory returns that sum.
func (p *Pair) Memory() int64 { return p.memory }

func (p *Pair) acquire(ctx context.Context, b *Budget, n Need, stop func()) (_ *Hold, err error) {
	p.turn <- struct{}{} // whoever has it gives up with ctx
	defer func() { <-p.turn }()
	if p.hold == nil || !p.hold.share() {
		n.Memory, n.Runtime, n.Descriptors = max(n.Memory, p.memory), int64(p.runs)*n.Runtime, int64(p.runs)*n.Descriptors
		p.hold, err = b.acquire(ctx, n, stop)
	}
	return p.hold, err
}

// share adds a user to a hold that has not ended.
func (h *Hold) share() bool {
	h.budget.mu.Lock()
	defer h.budget.mu.Unlock()
	if h.users == 0 {
		return false
	}
	h.users++
	return true
}
