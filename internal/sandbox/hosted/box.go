package hosted

import (
	"cmp"
	"context"
	"crypto/rand"
	_ "embed"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/sandbox/guest"
	"github.com/brig-sandbox/brig/internal/sandbox/guest/agent"
	"github.com/brig-sandbox/brig/internal/sandbox/guest/link"
	"github.com/brig-sandbox/brig/internal/sandbox/provider"
	"github.com/brig-sandbox/brig/internal/sandbox/runtimes"
)

//go:embed launch.sh
var launchScript string

// A mode is how much the service lets the agent do.
type mode string

const (
	withDisks mode = "disks" // as root, with a tmpfs on each writable directory
	asRoot    mode = "root"
	asUser    mode = "user"

	cannotMount Exited = 71
	weakRoot    Exited = 72
)

const (
	uploadedAgent = "/tmp/.brig-upload"
	cleanUpTime   = time.Minute
	// patience outlasts a client's retries, and pace spares the service's rate limit.
	patience = 90 * time.Second
	pace     = 100 * time.Millisecond
)

// A rental is one order, from its charge to its refund.
type rental struct {
	*account
	labels  Labels
	charge  charge
	sandbox Sandbox
	// doubted is set where the order may have made more sandboxes than that one.
	doubted bool
}

// start lists the steps in order. Nothing goes into a sandbox before its policy has been read back.
func (p *hosted) start(ctx context.Context, spec provider.Spec, m mode) (*guest.Box, error) {
	if spec.Mounts != "" {
		return nil, fmt.Errorf("a hosted sandbox cannot have the host's %s: put it in the %s, and leave out `mounts`", spec.Mounts.List()[0], p.config.Root)
	}
	ctx, cancel := context.WithTimeoutCause(ctx, runtimes.StartTime, errors.New("the sandbox did not start in time"))
	defer cancel()
	r, err := p.reserve(ctx, spec)
	if err != nil {
		return nil, err
	}
	giveBack := func() { p.cleaner.Go(r.end) }
	err = r.create(ctx, spec.Limits)
	if r.doubted && err == nil {
		p.cleaner.Go(func() error { return r.cleanUp(r.sandbox.ID()) })
	}
	if err == nil {
		err = r.sandbox.Verify(ctx)
	}
	if err == nil && r.agent != "" {
		err = r.sandbox.Upload(ctx, r.agent, uploadedAgent)
	}
	if err != nil {
		giveBack()
		return nil, err
	}
	argv := []string{
		"/bin/sh", "-c", launchScript, "brig", cmp.Or(p.config.Guest, uploadedAgent), string(m), strconv.FormatInt(spec.Limits.DiskBytes, 10), agent.Resumable,
	}
	return connect(ctx, r.sandbox, argv, m, spec, giveBack)
}

// reserve charges a run for its wall limit and a start, and a session for as long as it may live.
func (p *hosted) reserve(ctx context.Context, spec provider.Spec) (*rental, error) {
	a, err := p.open(ctx)
	if err != nil {
		return nil, err
	}
	least, most := min(runtimes.StartTime, p.config.Lifetime), p.config.Lifetime
	if !spec.Kept {
		if spec.Limits.Wall > most {
			return nil, fmt.Errorf("the wall limit is %s and a sandbox lives for %s: raise lifetime under [%s]", spec.Limits.Wall, most, p.config.Name)
		}
		most = min(most, spec.Limits.Wall+2*runtimes.StartTime)
		least = most
	}
	r := &rental{account: a, labels: Labels{a.lease.ID(), strings.ToLower(rand.Text())}}
	r.charge, err = a.budget.reserve(time.Now(), least, most)
	return r, err
}

// create is not cancelled at once with its caller, because only its reply names the sandbox to delete.
func (r *rental) create(ctx context.Context, limits brig.Limits) (err error) {
	patient, cancel := context.WithCancelCause(context.WithoutCancel(ctx))
	defer cancel(nil)
	defer context.AfterFunc(ctx, func() { time.AfterFunc(5*time.Second, func() { cancel(context.Cause(ctx)) }) })()
	r.sandbox, err = r.Create(patient, Order{r.labels, r.charge.lifetime, limits, func() {
		r.doubted = true
		r.doubtful.Store(true)
	}})
	return err
}

// cleanUp deletes the order's sandboxes, but for one to spare.
func (r *rental) cleanUp(spare string) (err error) {
	ctx, cancel := context.WithTimeout(context.Background(), cleanUpTime)
	defer cancel()
	if r.sandbox != nil && spare == "" {
		err = r.Delete(ctx, r.sandbox.ID())
	}
	if r.doubted {
		err = errors.Join(err, r.reap(ctx, r.labels, spare))
	}
	return err
}

func (r *rental) end() error {
	if err := r.cleanUp(""); err != nil {
		r.doubtful.Store(true)
		return err
	}
	return r.budget.refund(r.charge, time.Now())
}

func connect(ctx context.Context, sandbox Sandbox, argv []string, m mode, spec provider.Spec, giveBack func()) (*guest.Box, error) {
	stream, stderr := link.New(), &runtimes.Tail{}
	life, kill := context.WithCancel(context.Background())
	ended := make(chan error, 1)
	go func() {
		err := carry(life, stream, sandbox, Command{argv, m != asUser, stderr})
		ended <- err
		stream.Fail(err)
	}()
	options := guest.Options{
		Spec: spec, SampleMemory: true, SampleDisk: m == withDisks, Patience: patience, Pace: pace,
		Destroy: func() error { kill(); giveBack(); return nil },
		Died: func() (brig.Limit, error) {
			select {
			case err := <-ended:
				return "", fmt.Errorf("%w (%w)", err, stderr.Err("it"))
			default:
				return "", nil
			}
		},
	}
	if m != asUser {
		options.UID, options.LimitProcesses = provider.UID, true
	}
	return guest.Connect(ctx, stream, options)
}

// carry joins the link to the sandbox's command, over as many connections as that takes.
func carry(ctx context.Context, stream *link.Link, sandbox Sandbox, cmd Command) error {
	for fruitless := 0; ; fruitless++ {
		began, before := time.Now(), stream.Received()
		cut, err := carryOnce(ctx, stream, sandbox, cmd)
		if stream.Received() > before || time.Since(began) > 10*time.Second {
			fruitless = 0
		}
		if !cut || fruitless == attempts {
			return err
		}
		if err := Sleep(ctx, Backoff(fruitless)); err != nil {
			return err
		}
	}
}

func carryOnce(ctx context.Context, stream *link.Link, sandbox Sandbox, cmd Command) (cut bool, err error) {
	var sender sync.WaitGroup
	defer sender.Wait()
	ctx, hangUp := context.WithCancel(ctx)
	defer hangUp()
	conn, err := sandbox.Attach(ctx, cmd)
	if err != nil {
		return false, err
	}
	stream.Resume()
	sender.Go(func() {
		_ = stream.Send(ctx, conn)
		// Where the command has ended, the reader is about to learn how.
		_ = Sleep(ctx, time.Second)
		hangUp()
	})
	err = stream.Receive(conn)
	_, exited := errors.AsType[Exited](err)
	return !exited, err
}
