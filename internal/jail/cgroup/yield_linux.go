package cgroup

// Yield gives the group, while yield is true, little CPU time that the groups beside it want. It
// reports whether it could: that takes the cpu controller.
func (g *Group) Yield(yield bool) (done bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, d := range g.dirs {
		if done = d.yield(yield); done {
			g.yielding = yield
			break
		}
	}
	return done
}

// Yield is Group.Yield.
func (v *View) Yield(yield bool) bool { return v.group.Yield(yield) }

// yieldControls are the weights of v2 and v1. A group that yields keeps a thirtieth of its share: with none,
// as under cpu.idle, a server in it would never answer on a busy host.
var yieldControls = []struct {
	file           string
	yielding, even int64
}{{"cpu.weight", 3, 100}, {"cpu.shares", 32, 1024}}

func (d dir) yield(yield bool) bool {
	for _, control := range yieldControls {
		value := control.even
		if yield {
			value = control.yielding
		}
		if d.write(control.file, value) == nil {
			return true
		}
	}
	return false
}
