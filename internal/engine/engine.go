// Package engine is the one place where a request is validated, compared with the floor, given to a
// provider and signed.
package engine

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/budget"
	"github.com/brig-sandbox/brig/internal/base/fault"
	"github.com/brig-sandbox/brig/internal/base/home"
	"github.com/brig-sandbox/brig/internal/base/sealed"
	"github.com/brig-sandbox/brig/internal/egress/network"
	"github.com/brig-sandbox/brig/internal/engine/pool"
	"github.com/brig-sandbox/brig/internal/sandbox/language"
	"github.com/brig-sandbox/brig/internal/sandbox/provider"
	"github.com/brig-sandbox/brig/internal/store/compiled"
	"github.com/brig-sandbox/brig/internal/store/image"
	"github.com/brig-sandbox/brig/internal/store/snapshot"
	"github.com/brig-sandbox/brig/internal/store/usage"
)

// Config is the operator's policy. A request can only narrow it.
type Config struct {
	// Providers are tried in order. The engine closes them.
	Providers []provider.Provider
	MinTier   brig.Tier
	// Ceilings bound a request's limits; a zero field takes the built-in ceiling.
	Ceilings  brig.Limits
	Languages *language.Set
	// Home is where what is built on the engine keeps its state.
	Home home.Home
	// EvidenceDir, if set, keeps probes' evidence from one process to the next.
	EvidenceDir string
	// Compiled, if set, keeps compiled programs and headers from one process to the next.
	Compiled compiled.Store
	// OneShot is set where the process is about to exit, so that work in the background would be lost.
	OneShot bool
	// Pool, if set, prepares boxes ahead. The engine closes it.
	Pool *pool.Pool
	// Budget is what all sandboxes together may hold; the default is the machine's.
	Budget *budget.Budget
	// Patience is how long a call waits for room in it while nobody gets any.
	Patience time.Duration

	Receipts ReceiptConfig
	Sessions SessionConfig
	Grants   GrantConfig
	Networks network.Set
	// ImageCallers lists, for each pattern of names, who may use those images beside the local caller.
	ImageCallers map[string][]string
	// Snapshots is by default a folder in Home. The engine closes it.
	Snapshots *snapshot.Store
	// Usage is by default in memory, with no quotas. The engine closes it.
	Usage *usage.Ledger
	// Log, if set, is told what becomes of each session.
	Log *slog.Logger
}

// An Engine is a brig.Runner. The caller's name comes from each call's context.
type Engine struct {
	sealed.Type
	config Config
	offers []*offer

	builds builds
	images *image.Store
	// uncache takes builds out of the budget.
	uncache  func()
	sessions sessions
	runs     runs
	// background is the CPU time that sessions have used between their runs.
	background atomic.Int64

	mu     sync.Mutex // orders enter and Close
	life   context.Context
	end    context.CancelCauseFunc
	active sync.WaitGroup
	closed func() error
}

var _ brig.Runner = (*Engine)(nil)

// New returns an engine. Each provider is probed when it is first needed.
func New(config Config) *Engine {
	config.Ceilings = fill(config.Ceilings, builtinCeilings)
	if most := budget.MostOpenFiles(); most < builtinDefaults.OpenFiles { // or no sandbox on this host could start
		config.Ceilings.OpenFiles = min(config.Ceilings.OpenFiles, most)
	}
	if config.Patience = cmp.Or(config.Patience, 5*time.Minute); config.Budget == nil {
		config.Budget = budget.Machine()
	}
	if config.Snapshots == nil {
		dir, _ := config.Home.State("snapshots") // without a home, the store says so when it is used
		config.Snapshots = snapshot.New(snapshot.Config{Dir: dir})
	}
	if config.Usage == nil {
		config.Usage = usage.New(nil)
	}
	e := &Engine{config: config, images: image.NewStore(config.Home)}
	e.sessions.saving = make(chan struct{}, 2*runtime.NumCPU())
	e.sessions.savingAll, e.sessions.stopSaving = context.WithCancel(context.Background())
	config.Snapshots.OnLoss(e.logLoss)
	e.uncache = config.Budget.AddCache(&e.builds)
	e.life, e.end = context.WithCancelCause(context.Background())
	e.closed = sync.OnceValue(e.shutDown)
	for _, p := range config.Providers {
		e.offers = append(e.offers, &offer{Provider: p, cacheDir: config.EvidenceDir})
	}
	return e
}

// Languages returns the languages that the engine knows, whether or not a provider can run them.
func (e *Engine) Languages() *language.Set { return e.config.Languages }

// enter registers a call, so that Close cancels it and waits until leave is called.
func (e *Engine) enter(ctx context.Context) (_ context.Context, leave func(), err error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.life.Err() != nil {
		return nil, nil, fault.Before(context.Cause(e.life))
	}
	e.active.Add(1)
	ctx, cancel := context.WithCancelCause(ctx)
	stop := context.AfterFunc(e.life, func() { cancel(context.Cause(e.life)) })
	return ctx, func() { stop(); cancel(nil); e.active.Done() }, nil
}

// Close kills what is running, saves the sessions that are to last, and returns when every sandbox is gone.
func (e *Engine) Close() error { return e.closed() }

func (e *Engine) shutDown() error {
	e.mu.Lock()
	e.end(fault.New(brig.ErrDisabled, "the runner is closed"))
	e.mu.Unlock()
	e.active.Wait()
	e.uncache()
	if e.config.Pool != nil {
		e.config.Pool.Close()
	}
	errs := []error{e.closeSessions()}
	for _, o := range e.offers {
		errs = append(errs, o.Close())
	}
	e.config.Grants.Close()
	e.config.Networks.Close()
	e.config.Snapshots.Close()
	e.config.Usage.Close()
	return errors.Join(append(errs, e.closeReceipts())...)
}
