package docker

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/brig-sandbox/brig/internal/sandbox/runtimes"
)

// ownerLabel holds the lease of the brig that made a container.
const ownerLabel = "brig.owner"

// An engine is a Docker engine that has answered, with what brig has prepared in it.
type engine struct {
	*api
	info struct {
		ID, ServerVersion, KernelVersion, OSType, DefaultRuntime string
		MemoryLimit, PidsLimit                                   bool
		Runtimes                                                 map[string]struct{ Path, RuntimeType string }
	}
	runtime string
	// gVisor is set where the runtime is meant to be gVisor. Each container then has to show that it is.
	gVisor bool

	// own is the operator's image.
	own prepared
	// loading holds a channel for each of brig's images, which is full while that is being loaded.
	loading sync.Map

	lease *runtimes.Lease
	// unsure is set once a container may have been left behind.
	unsure atomic.Bool
	// everMetered is set once a container's cgroup has been read from here.
	everMetered atomic.Bool
}

// reach connects to the engine, and removes what dead brigs left in it.
func reach(ctx context.Context, c Config) (*engine, error) {
	at, err := findHost(c.Host)
	if err != nil {
		return nil, err
	}
	e := &engine{}
	if e.api, err = connect(ctx, at); err != nil {
		return nil, err
	}
	err = e.call(ctx, "GET", "/info", nil, &e.info)
	if err == nil {
		err = e.chooseRuntime(c.Runtime)
	}
	var leases string
	if err == nil {
		leases, err = c.Home.Cache(name, fmt.Sprintf("%.8x", sha256.Sum256([]byte(at.host))))
	}
	if err == nil {
		e.lease, err = runtimes.TakeLease(leases, func(owner string) error { return e.sweep(ctx, owner) })
	}
	if err != nil {
		e.client.CloseIdleConnections()
		return nil, err
	}
	return e, nil
}

// chooseRuntime settles the runtime by name, so that a change of the engine's default cannot weaken the wall.
func (e *engine) chooseRuntime(configured string) error {
	if e.info.OSType != "linux" {
		return fmt.Errorf("the engine at %s runs %s containers: switch it to Linux ones", e.host, e.info.OSType)
	}
	e.runtime = cmp.Or(configured, e.info.DefaultRuntime)
	registered, ok := e.info.Runtimes[e.runtime]
	if !ok && !strings.Contains(e.runtime, ".") { // a containerd shim needs no registering
		return fmt.Errorf("the engine has no runtime %q, only %s: register it in the engine's daemon.json (\"runsc install\" does so for gVisor)",
			e.runtime, strings.Join(slices.Sorted(maps.Keys(e.info.Runtimes)), ", "))
	}
	names := strings.ToLower(e.runtime + " " + registered.Path + " " + registered.RuntimeType)
	e.gVisor = strings.Contains(names, "runsc") || strings.Contains(names, "gvisor")
	return nil
}

// sweep removes an owner's containers. One that had started removes itself when its stdin closes, but one
// that was only created would stay.
func (e *engine) sweep(ctx context.Context, owner string) error {
	var found []struct{ ID string }
	filter := url.QueryEscape(fmt.Sprintf(`{"label":[%q]}`, ownerLabel+"="+owner))
	err := e.call(ctx, "GET", "/containers/json?all=1&filters="+filter, nil, &found)
	for _, c := range found {
		err = errors.Join(err, e.remove(ctx, c.ID))
	}
	return err
}

// createOwned makes a container that a sweep will find. The call is never cut short, or the engine might
// make the container unknown to brig.
func (e *engine) createOwned(config object) (string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), runtimes.StartTime)
	defer cancel()
	config["Labels"] = object{ownerLabel: e.lease.ID()}
	id, err := e.create(ctx, config)
	if _, refused := errors.AsType[*apiError](err); err != nil && !refused {
		e.unsure.Store(true)
	}
	return id, err
}

func (e *engine) discard(id string) error {
	ctx, cancel := context.WithTimeout(context.Background(), runtimes.StartTime)
	defer cancel()
	err := e.remove(ctx, id)
	if err != nil {
		e.unsure.Store(true)
	}
	return err
}

// close leaves the lease to the next brig if there may be something to sweep.
func (e *engine) close() error {
	e.client.CloseIdleConnections()
	if e.unsure.Load() {
		e.lease.Abandon()
		return nil
	}
	return e.lease.Release()
}
