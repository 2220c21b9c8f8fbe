package batch

import (
	"sync"

	"github.com/brig-sandbox/brig/judge"
)

// keptProblems bounds the problems that stay open while no line uses them.
const keptProblems = 64

// problems loads each problem once for the lines that share it.
type problems struct {
	mu     sync.Mutex
	loaded map[string]*loadedProblem
}

type loadedProblem struct {
	get   func() (*judge.Problem, error)
	users int
}

func (all *problems) use(path string) (p *judge.Problem, release func(), err error) {
	all.mu.Lock()
	l := all.loaded[path]
	if l == nil {
		all.closeIdle(keptProblems)
		l = &loadedProblem{get: sync.OnceValues(func() (*judge.Problem, error) { return judge.Load(path, judge.Settings{}) })}
		all.loaded[path] = l
	}
	l.users++
	all.mu.Unlock()
	p, err = l.get()
	return p, func() {
		all.mu.Lock()
		defer all.mu.Unlock()
		if l.users--; err != nil && all.loaded[path] == l {
			delete(all.loaded, path) // the next line may have better luck, as with descriptors
		}
	}, err
}

// closeIdle needs mu, unless every line has ended.
func (all *problems) closeIdle(keep int) {
	for path, l := range all.loaded {
		if len(all.loaded) > keep && l.users == 0 {
			if p, err := l.get(); err == nil {
				p.Close()
			}
			delete(all.loaded, path)
		}
	}
}
