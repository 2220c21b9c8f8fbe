package broker

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// rememberedTokens is how many of a box's latest tokens replies are searched for.
const rememberedTokens = 4

// A Box is the grants of one sandbox.
type Box struct {
	// Traffic, if set before the first call, fails where n bytes more do not fit in the caller's quota.
	Traffic func(n int) (int, error)

	caller, owner string
	doors         []*door
	connections   atomic.Int32
	// patience bounds the time that the code may take over sending one request's head.
	patience time.Duration

	// mu guards the runs and their lists of calls.
	mu sync.Mutex
	// runs are going on, the newest last. Those in ended are over, and still have calls in flight.
	runs, ended []*run
}

// A door is one grant in one box.
type door struct {
	*grant
	box    *Box
	active atomic.Pointer[lease] // the newest run's; nil between runs
	// leaked is set for good once a reply has held a credential.
	leaked atomic.Bool

	mu      sync.Mutex
	tokens  []string
	scanner *scanner
}

// Box returns the named grants for a sandbox, closed until Begin.
func (s *Set) Box(caller, owner string, names []string) (*Box, error) {
	grants, err := s.find(caller, owner, names)
	if err != nil {
		return nil, err
	}
	b := &Box{caller: caller, owner: owner, patience: 10 * time.Second}
	for _, g := range grants {
		b.doors = append(b.doors, &door{grant: g, box: b, scanner: &scanner{}})
	}
	return b, nil
}

// Names lists the box's grants, each once.
func (b *Box) Names() []string {
	names := make([]string, len(b.doors))
	for i, d := range b.doors {
		names[i] = d.name
	}
	return names
}

// A lease is one grant for one run.
type lease struct {
	*door
	run    Run
	ctx    context.Context
	cancel context.CancelFunc
	holder *run

	slots        chan struct{}
	calls, bytes atomic.Int64

	minting sync.Mutex
	current minted
}

// authorization returns the value of the credential's header, renewed if it is due, and a scanner that
// knows it, however many runs have begun since it was made.
func (l *lease) authorization() (string, *scanner, error) {
	l.minting.Lock()
	defer l.minting.Unlock()
	if due := l.current.renewAt; !due.IsZero() && time.Now().After(due) {
		if err := l.renew(); err != nil && time.Now().After(l.current.expires) {
			return "", nil, errors.New("the credential expired and could not be renewed")
		}
	}
	return l.current.value, l.remember(l.current.token), nil
}

func (l *lease) renew() error {
	m, err := l.credential.mint(l.ctx, l.run)
	if err != nil {
		return err
	}
	l.current = m
	l.remember(m.token)
	return nil
}

func (d *door) remember(token string) *scanner {
	d.mu.Lock()
	defer d.mu.Unlock()
	if token != "" && !slices.Contains(d.tokens, token) {
		d.tokens = append(d.tokens[max(0, len(d.tokens)-rememberedTokens+1):], token)
		d.scanner = newScanner(d.tokens)
	}
	return d.scanner
}

// spend takes bytes from the run's budget.
func (l *lease) spend(n int) *refusal {
	if l.bytes.Add(int64(n)) > l.budget.TotalBytes {
		return refuse("max_total", "this run has used up its %d bytes of requests and replies", l.budget.TotalBytes)
	}
	if l.box.Traffic != nil {
		if _, err := l.box.Traffic(n); err != nil {
			return refuse("quota", "%v", err)
		}
	}
	return nil
}
