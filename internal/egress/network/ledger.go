package network

import (
	"fmt"
	"net"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/brig-sandbox/brig"
)

// A refusal has a word for the result, and a sentence for whoever wrote the code.
type refusal struct{ reason, why string }

// The reasons that are no decision of the operator's.
const unresolved, unreachable = "unresolved", "unreachable"

func refuse(reason, format string, args ...any) *refusal {
	return &refusal{reason, fmt.Sprintf(format, args...)}
}

func (r *refusal) Error() string { return r.why }

// What one report lists. The connections that were made are bounded by the budgets.
const (
	mostSingly   = 1000 // past it, a connection is counted with the last one to its host and port
	mostRefusals = 200
	mostPackages = 50_000
	mostReasons  = 5
)

// A ledger is what has gone through a sandbox's networks since the last report.
type ledger struct {
	mu       sync.Mutex
	entries  []*entry
	latest   map[brig.Connection]*entry // by host, port and reason
	refusals int
	packages []brig.Package
	listed   map[brig.Package]bool
	reasons  []string
	// untried holds the names that were looked up, and then not connected to.
	untried map[host]bool
}

type entry struct {
	brig.Connection
	open int
	// news is set until the entry has been reported.
	news           bool
	sent, received atomic.Int64
}

// add needs mu.
func (l *ledger) add(key brig.Connection) *entry {
	e := l.latest[key]
	if e == nil && key.Refused != "" {
		if l.refusals++; l.refusals > mostRefusals {
			key = brig.Connection{Refused: key.Refused}
			e = l.latest[key]
		}
	}
	if e == nil || key.Refused == "" && len(l.entries) < mostSingly {
		if e = (&entry{Connection: key}); l.latest == nil {
			l.latest = map[brig.Connection]*entry{}
		}
		l.entries, l.latest[key] = append(l.entries, e), e
	}
	e.Count, e.news = e.Count+1, true
	delete(l.untried, host(key.Host))
	return e
}

// explain needs mu.
func (l *ledger) explain(why string) {
	if why = strings.TrimSuffix(why, "."); why != "" && len(l.reasons) < mostReasons && !slices.Contains(l.reasons, why) {
		l.reasons = append(l.reasons, why)
	}
}

func (l *ledger) refused(t target, r *refusal) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.add(brig.Connection{Host: string(t.host), Port: t.port, Refused: r.reason})
	l.explain(r.why)
}

// opened lists a connection before it carries anything. Its caller says, once, how it ended.
func (l *ledger) opened(t target) (_ *entry, ended func(cut *refusal)) {
	l.mu.Lock()
	defer l.mu.Unlock()
	e := l.add(brig.Connection{Host: string(t.host), Port: t.port})
	e.open++
	return e, func(cut *refusal) {
		l.mu.Lock()
		defer l.mu.Unlock()
		if e.open--; cut == nil {
			return
		}
		if l.explain(cut.why); e.Count > 1 {
			l.add(brig.Connection{Host: e.Host, Port: e.Port, Refused: cut.reason})
			return
		}
		delete(l.latest, brig.Connection{Host: e.Host, Port: e.Port})
		e.Refused, e.news = cut.reason, true
	}
}

func (l *ledger) lookedUp(h host) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.untried == nil {
		l.untried = map[host]bool{}
	}
	if len(l.untried) < mostReasons && !slices.ContainsFunc(l.entries, func(e *entry) bool { return e.Host == string(h) }) {
		l.untried[h] = true
	}
}

// full reports whether another package could not be listed, and so must not be served.
func (l *ledger) full() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.packages) >= mostPackages
}

func (l *ledger) fetched(p brig.Package, why string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.explain(why); l.listed[p] {
		return
	}
	if p.Refused != "" {
		if l.refusals++; l.refusals > mostRefusals {
			return
		}
	}
	if l.listed == nil {
		l.listed = map[brig.Package]bool{}
	}
	l.packages, l.listed[p] = append(l.packages, p), true
}

// A Report is what has gone through a sandbox's networks, or was refused, since the report before.
type Report struct {
	Connections []brig.Connection
	Packages    []brig.Package

	reasons []string
	untried []host
}

func (l *ledger) report() (r Report) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, e := range l.entries {
		c := e.Connection
		c.SentBytes = e.sent.Swap(0)
		if c.Bytes = c.SentBytes + e.received.Swap(0); c.Count == 1 {
			c.Count = 0
		}
		if e.news || c.Bytes > 0 {
			r.Connections = append(r.Connections, c)
		}
		e.news, e.Count = false, e.open
	}
	for h := range l.untried {
		r.untried = append(r.untried, h)
	}
	slices.Sort(r.untried)
	r.Packages, r.reasons = l.packages, l.reasons
	l.entries = slices.DeleteFunc(l.entries, func(e *entry) bool { return e.open == 0 })
	l.latest, l.refusals, l.packages, l.listed, l.reasons, l.untried = nil, 0, nil, nil, nil, nil
	return r
}

// A budget is what one sandbox may still use of one network.
type budget struct {
	*network
	box                *Box
	connections, bytes atomic.Int64
}

func (b *budget) connect() *refusal {
	if b.connections.Add(1) > int64(b.MaxConnections) {
		return refuse("budget", "the sandbox has made the %d connections that the network %q allows", b.MaxConnections, b.Name)
	}
	_, spent := b.take(0)
	return spent
}

// take returns how many of n bytes may pass, and a refusal where no more will.
func (b *budget) take(n int) (int, *refusal) {
	n, spent := b.takeOwn(n)
	if b.box.Traffic == nil {
		return n, spent
	}
	n, err := b.box.Traffic(n)
	if err != nil {
		return n, refuse("quota", "%v", err)
	}
	return n, spent
}

func (b *budget) takeOwn(n int) (int, *refusal) {
	over := b.bytes.Add(int64(n)) - b.MaxBytes
	if over < 0 || over == 0 && n > 0 {
		return n, nil
	}
	return int(max(0, int64(n)-over)), refuse("budget", "the sandbox has used the %d bytes that the network %q allows", b.MaxBytes, b.Name)
}

// A metered connection counts its bytes, and ends with its budget.
type metered struct {
	net.Conn
	budget        *budget
	read, written *atomic.Int64
	cut           atomic.Pointer[refusal]
}

func (m *metered) pass(n int, counter *atomic.Int64) (int, error) {
	if n == 0 {
		return 0, nil
	}
	n, spent := m.budget.take(n)
	if counter.Add(int64(n)); spent != nil {
		m.cut.CompareAndSwap(nil, spent)
		return n, spent
	}
	return n, nil
}

func (m *metered) Read(p []byte) (int, error) {
	n, err := m.Conn.Read(p)
	if n, spent := m.pass(n, m.read); spent != nil {
		return n, spent
	}
	return n, err
}

// Write counts first, so that no report lacks what has left.
func (m *metered) Write(p []byte) (int, error) {
	allowed, spent := m.pass(len(p), m.written)
	n, err := m.Conn.Write(p[:allowed])
	if spent != nil {
		err = spent
	}
	return n, err
}
