package broker

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/fault"
)

const (
	// maxListedRefusals bounds a result's calls. Those that are passed on are bounded by the budget.
	maxListedRefusals = 1000
	// rememberedTokens is how many of a box's latest tokens replies are searched for.
	rememberedTokens = 4
)

// A Box is the grants of one sandbox.
type Box struct {
	caller, owner string
	doors         []*door
	connections   atomic.Int32
	// patience bounds the time that the code may take over sending one request's head.
	patience time.Duration
}

// A door is one grant in one box.
type door struct {
	*grant
	active atomic.Pointer[lease] // nil between runs
	// leaked is set for good once a reply has held a credential.
	leaked  atomic.Bool
	scanner atomic.Pointer[scanner]

	mu     sync.Mutex
	tokens []string
}

// Box returns the named grants for a sandbox, closed until Begin.
func (s *Set) Box(caller, owner string, names []string) (*Box, error) {
	grants, err := s.find(caller, owner, names)
	if err != nil {
		return nil, err
	}
	b := &Box{caller: caller, owner: owner, patience: 10 * time.Second}
	for _, g := range grants {
		d := &door{grant: g}
		d.scanner.Store(&scanner{})
		b.doors = append(b.doors, d)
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

// Begin makes a run's credentials and opens the grants. end closes them, cancels the calls in flight,
// and lists all calls in the order of their arrival. A box has one run at a time.
func (b *Box) Begin(ctx context.Context, id string, wall time.Duration) (end func() []brig.Call, err error) {
	ctx, cancel := context.WithCancel(ctx)
	log := &callLog{}
	leases := make([]*lease, len(b.doors))
	for i, d := range b.doors {
		l := &lease{door: d, log: log, run: Run{d.name, b.caller, b.owner, id, wall}, slots: make(chan struct{}, d.budget.Concurrent)}
		l.ctx, l.cancel = context.WithCancel(ctx)
		if err := l.renew(); err != nil {
			if ctx.Err() != nil {
				err = context.Cause(ctx)
			}
			cancel()
			return nil, fault.Refuse(brig.ErrInternal, "no credential could be made for grant %q: %w", d.name, err)
		}
		leases[i] = l
	}
	for _, l := range leases {
		l.active.Store(l)
	}
	return func() []brig.Call {
		for _, l := range leases {
			l.active.CompareAndSwap(l, nil)
		}
		cancel()
		return log.close()
	}, nil
}

// A lease is one grant for one run.
type lease struct {
	*door
	run    Run
	ctx    context.Context
	cancel context.CancelFunc
	log    *callLog

	slots        chan struct{}
	calls, bytes atomic.Int64

	minting sync.Mutex
	current minted
}

// authorization returns the value of the credential's header, renewed if it is due.
func (l *lease) authorization() (string, error) {
	l.minting.Lock()
	defer l.minting.Unlock()
	if due := l.current.renewAt; !due.IsZero() && time.Now().After(due) {
		if err := l.renew(); err != nil && time.Now().After(l.current.expires) {
			return "", errors.New("the credential expired and could not be renewed")
		}
	}
	return l.current.value, nil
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

func (d *door) remember(token string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if token != "" && !slices.Contains(d.tokens, token) {
		d.tokens = append(d.tokens[max(0, len(d.tokens)-rememberedTokens+1):], token)
		d.scanner.Store(newScanner(d.tokens))
	}
}

// spend takes bytes from the run's budget.
func (l *lease) spend(n int) *refusal {
	if l.bytes.Add(int64(n)) > l.budget.TotalBytes {
		return refuse("max_total", "this run has used up its %d bytes of requests and replies", l.budget.TotalBytes)
	}
	return nil
}

// A callLog lists one run's calls. A call is entered before it is sent and corrected as it goes, so the
// list is complete whenever the run ends, and ending waits for nothing.
type callLog struct {
	mu       sync.Mutex
	calls    []brig.Call
	refusals int
	overflow map[string]int // the index of each grant's entry for what is omitted
	closed   bool
}

// enter adds a call, and returns its index, or -1 if the run has ended.
func (l *callLog) enter(call brig.Call) int {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.closed {
		return -1
	}
	l.calls = append(l.calls, call)
	return len(l.calls) - 1
}

func (l *callLog) correct(i, status int, refused string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.closed {
		l.calls[i].Status, l.calls[i].Refused = status, refused
	}
}

// enterRefused adds a call that used none of the budget.
func (l *callLog) enterRefused(call brig.Call) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.closed {
		return
	}
	if l.refusals++; l.refusals > maxListedRefusals {
		if i, ok := l.overflow[call.Grant]; ok {
			l.calls[i].Omitted++
			return
		}
		if l.overflow == nil {
			l.overflow = map[string]int{}
		}
		l.overflow[call.Grant] = len(l.calls)
	}
	l.calls = append(l.calls, call)
}

func (l *callLog) close() []brig.Call {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.closed = true
	return l.calls
}
