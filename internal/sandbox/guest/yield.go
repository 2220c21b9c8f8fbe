package guest

import "time"

// starvedAfter is how long a yielding agent may keep brig waiting before it is given the CPU to answer with.
const starvedAfter = 50 * time.Millisecond

// Yield lets other boxes go first for the CPU, or ends that. The agent yields with the code, so the box
// stops yielding by itself for as long as an answer is overdue.
func (b *Box) Yield(yield bool) { b.adjust(func(g *gauge) { g.wantsYield = yield }) }

func (b *Box) adjust(change func(*gauge)) {
	g := &b.gauge
	g.mu.Lock()
	defer g.mu.Unlock()
	change(g)
	if yield := g.wantsYield && g.overdue == 0; !g.retired && g.yields != yield && b.options.Yield != nil {
		g.yields = yield
		b.options.Yield(yield)
	}
}

// expect marks a wait for the agent, which lasts until done is called.
func (b *Box) expect() (done func()) {
	if !b.options.Spec.Kept || b.options.Yield == nil {
		return func() {}
	}
	counted := make(chan struct{})
	timer := time.AfterFunc(starvedAfter, func() {
		b.adjust(func(g *gauge) { g.overdue++ })
		close(counted)
	})
	return func() {
		if !timer.Stop() {
			<-counted
			b.adjust(func(g *gauge) { g.overdue-- })
		}
	}
}
