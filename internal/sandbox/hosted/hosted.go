// Package hosted is a provider whose sandboxes are rented. A Service speaks one vendor's API; the agent,
// the budget, the evidence and the clean-up are here.
package hosted

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/fault"
	"github.com/brig-sandbox/brig/internal/base/home"
	"github.com/brig-sandbox/brig/internal/sandbox/guest/boot"
	"github.com/brig-sandbox/brig/internal/sandbox/language"
	"github.com/brig-sandbox/brig/internal/sandbox/provider"
	"github.com/brig-sandbox/brig/internal/sandbox/runtimes"
)

// Arch is the architecture of every hosted sandbox.
const Arch = "amd64"

// Config is what the vendors have in common.
type Config struct {
	Name string
	Home home.Home
	// Root describes the template or image, in errors and evidence.
	Root string
	// Guest is the path of brig-guest in that root. Without it the agent is uploaded to each sandbox.
	Guest string
	// Lifetime bounds a sandbox, and DailyBudget a day's sandboxes together.
	Lifetime, DailyBudget time.Duration
	// Programs are all that the languages may need.
	Programs []string
	// Open checks the vendor's settings, and calls nothing.
	Open func(*http.Client) (Service, error)
}

type hosted struct {
	provider.Plain
	config  Config
	http    *http.Client
	account runtimes.Once[account]
	survey  runtimes.Once[survey]
	cleaner runtimes.Cleaner
	closing sync.Once
}

// An account is a service that is ready for orders.
type account struct {
	Service
	agent  string
	budget budget
	lease  *runtimes.Lease
	// doubtful is set once a sandbox may exist that no box stands for.
	doubtful atomic.Bool
}

// A survey is what the first sandbox showed. Every later one is started in the same mode, or not at all.
type survey struct {
	boot.Report
	mode mode
}

// New returns the provider.
func New(c Config) provider.Provider {
	c.Lifetime = cmp.Or(c.Lifetime, time.Hour)
	return &hosted{config: c, http: newHTTP()}
}

func (p *hosted) Name() string { return p.config.Name }

func (*hosted) Capabilities() provider.Capabilities {
	can := runtimes.Everything
	can.Paid = true
	return can
}

// Identity forbids caching: a template can be rebuilt under its name, and nothing here would show it.
func (*hosted) Identity() string { return "" }

// open also removes what dead brigs of this home have left at the service.
func (p *hosted) open(ctx context.Context) (*account, error) {
	return p.account.Get(func() (_ *account, err error) {
		c, a := p.config, &account{}
		if a.Service, err = c.Open(p.http); err != nil {
			return nil, err
		}
		if c.Guest == "" {
			if a.agent, err = runtimes.FindAgent(Arch); err != nil {
				return nil, err
			}
		}
		dir, err := c.Home.State("hosted", c.Name)
		if err != nil {
			return nil, err
		}
		url, _ := a.Endpoint()
		a.budget = budget{filepath.Join(dir, "budget.json"), c.Name, c.DailyBudget}
		a.lease, err = runtimes.TakeLease(filepath.Join(dir, fmt.Sprintf("leases-%.8x", sha256.Sum256([]byte(url)))), func(dead string) error {
			return a.reap(ctx, Labels{Lease: dead}, "")
		})
		return a, err
	})
}

// reap deletes a lease's sandboxes, or those of one of its orders, but for one to spare.
func (a *account) reap(ctx context.Context, of Labels, spare string) error {
	found, err := a.List(ctx, of.Lease)
	for id, labels := range found {
		// The labels are checked here too: a service that ignored the filter lists other people's work.
		if labels.Lease == of.Lease && (of.Order == "" || labels.Order == of.Order) && id != spare {
			err = errors.Join(err, a.Delete(ctx, id))
		}
	}
	return err
}

func (p *hosted) surveyed(ctx context.Context) (*survey, error) {
	s, err := p.survey.Get(func() (*survey, error) {
		for m := withDisks; ; {
			box, err := p.start(ctx, runtimes.ProbeSpec, m)
			switch {
			case (errors.Is(err, ErrNoRoot) || errors.Is(err, weakRoot)) && m != asUser:
				m = asUser
			case errors.Is(err, cannotMount) && m == withDisks:
				m = asRoot
			case err != nil:
				return nil, err
			default:
				defer box.Close()
				report, err := runtimes.LookAtUser(ctx, box, nil, p.config.Programs)
				return &survey{report, m}, err
			}
		}
	})
	return s, refusal(err)
}

// refusal describes a failure that came before any of the request's code.
func refusal(err error) error {
	switch _, described := errors.AsType[*brig.Error](err); {
	case err == nil:
		return nil
	case described:
		return fault.Before(err)
	case Status(err) == http.StatusTooManyRequests:
		return fault.Refuse(brig.ErrAtCapacity, "%w", err)
	case Status(err) >= 500:
		return fault.Refuse(brig.ErrInternal, "%w", err)
	}
	return runtimes.Unready(err)
}

func (p *hosted) Probe(ctx context.Context) (provider.Evidence, error) {
	s, err := p.surveyed(ctx)
	if err != nil {
		return provider.Evidence{}, err
	}
	url, vendors := p.account.Made().Endpoint()
	e := runtimes.Evidence(brig.TierVM, s.Report)
	e.Facts["service"], e.Facts["root"], e.Facts["network"] = url, p.config.Root, "deny-all, read back from the service"
	e.Facts["wall"] = "a microVM, on the vendor's word"
	if !vendors {
		e.Tier, e.Facts["wall"] = brig.TierProcess, "unknown: the service is not the vendor's own"
	}
	if len(s.Interfaces) > 0 {
		e.Facts["interfaces"] = strings.Join(s.Interfaces, ", ")
	}
	// The machine is the vendor's, with its daemons. E2B's sshd makes anyone on loopback root, who is under no
	// rlimit. So the limit on processes is set, and not claimed.
	e.Facts["user"] = fmt.Sprintf("starts as %d; may become root inside, through the machine's own services", s.UID)
	e.Enforced = map[brig.Limit]brig.Enforcement{brig.LimitCPU: brig.BySampling, brig.LimitMemory: brig.BySampling}
	if s.mode == withDisks {
		e.Enforced[brig.LimitDisk] = brig.BySampling
	}
	return e, nil
}

func (p *hosted) Toolchain(ctx context.Context, lang *language.Language) (*language.Toolchain, error) {
	s, err := p.surveyed(ctx)
	if err != nil {
		return nil, err
	}
	return runtimes.Among(ctx, lang, p.config.Root, s.Programs)
}

func (p *hosted) Start(ctx context.Context, spec provider.Spec) (provider.Box, error) {
	s, err := p.surveyed(ctx)
	if err != nil {
		return nil, err
	}
	box, err := p.start(ctx, spec, s.mode)
	if err != nil {
		return nil, refusal(err)
	}
	return box, nil
}

// Close has the last word: what a failed deletion left is looked for again, now or by the next brig.
func (p *hosted) Close() (err error) {
	p.closing.Do(func() {
		defer p.http.CloseIdleConnections()
		_ = p.cleaner.Wait()
		a := p.account.Made()
		if a == nil {
			return
		}
		ctx, cancel := context.WithTimeout(context.Background(), cleanUpTime)
		defer cancel()
		if a.doubtful.Load() {
			err = a.reap(ctx, Labels{Lease: a.lease.ID()}, "")
		}
		if err == nil {
			err = a.lease.Release()
			return
		}
		a.lease.Abandon()
		err = fmt.Errorf("%s may have sandboxes left until their deadlines: %w", p.config.Name, err)
	})
	return err
}
