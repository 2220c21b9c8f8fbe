package docker

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/url"
	"path"
	"strings"
	"time"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/jail/meter"
	"github.com/brig-sandbox/brig/internal/jail/rootfs"
	"github.com/brig-sandbox/brig/internal/sandbox/guest"
	"github.com/brig-sandbox/brig/internal/sandbox/guest/boot"
	"github.com/brig-sandbox/brig/internal/sandbox/provider"
	"github.com/brig-sandbox/brig/internal/sandbox/runtimes"
)

type object = map[string]any

// A container is one sandbox. Its agent exits when the attached stream closes, and the engine then removes
// it, so none outlives brig.
type container struct {
	*engine
	id      string
	stderr  runtimes.Tail
	metered bool
	box     *guest.Box
}

// A group is a container's cgroup. Changing it takes the rights of the engine's user.
type group interface {
	meter.Meter
	Yield(yield bool) (done bool)
	LimitMemory(bytes int64) error
	Close()
}

// describe returns a container's configuration and its memory limit, and the options for its agent.
// Where memory is sampled, the limit leaves room for the sampler to act first.
func (e *engine) describe(on prepared, spec provider.Spec, sampled bool) (object, int64, guest.Options) {
	limits := spec.Limits
	params, user := boot.Params{Filter: true}, fmt.Sprintf("%d:%[1]d", provider.UID)
	memory, tasks := limits.MemoryBytes+spec.StdinBytes+guest.MemoryBytes, limits.Processes+guest.Tasks
	options := guest.Options{Spec: spec, SampleDisk: true, Patience: runtimes.Patience}
	tmpfs := map[string]string{}
	for volume := range on.base.Config.Volumes { // or each would be a disk without a bound
		tmpfs[path.Clean("/"+volume)] = "ro,size=4096"
	}
	var capabilities []string
	if e.gVisor {
		params, user, capabilities = boot.Params{GVisor: true, DiskBytes: limits.DiskBytes}, "0:0", runtimes.GVisorCapabilities
		memory, tasks, options = runtimes.GVisorLimits(spec)
	} else {
		for _, dir := range []string{provider.WorkDir, "/tmp", "/dev/shm"} {
			tmpfs[dir] = fmt.Sprintf("rw,exec,nosuid,nodev,mode=755,uid=%d,gid=%[1]d,size=%d,nr_inodes=%d", provider.UID, limits.DiskBytes, 1024+limits.DiskBytes/4096)
		}
	}
	if sampled && !options.SampleMemory {
		memory, options.SampleMemory = memory+runtimes.SamplingBytes, true
	}
	// A name without a value removes the image's variable, which might steer the agent or the loader.
	env := []string{"HOME=/", "GOMAXPROCS=1"}
	for _, variable := range on.base.Config.Env {
		if name, _, _ := strings.Cut(variable, "="); name != "HOME" && name != "GOMAXPROCS" {
			env = append(env, name)
		}
	}
	sysctls := map[string]string{}
	if spec.Network != nil && !e.gVisor {
		sysctls["net.ipv4.ip_unprivileged_port_start"] = "0"
	}
	return object{
		"Image": on.image, "Entrypoint": []string{boot.Program}, "Cmd": []string{params.String()}, "Env": env, "User": user,
		"Hostname": rootfs.Hostname, "WorkingDir": "/", "StopSignal": "SIGKILL", "Healthcheck": object{"Test": []string{"NONE"}},
		"OpenStdin": true, "StdinOnce": true, "AttachStdin": true, "AttachStdout": true, "AttachStderr": true,
		"HostConfig": object{
			"Runtime": e.runtime, "AutoRemove": true, "Init": false, "LogConfig": object{"Type": "none"},
			"NetworkMode": "none", "Dns": []string{"127.0.0.1"}, "DnsSearch": []string{"."}, "IpcMode": "none", "CgroupnsMode": "private",
			"Sysctls": sysctls, "ReadonlyRootfs": true, "Tmpfs": tmpfs,
			"CapDrop": []string{"ALL"}, "CapAdd": capabilities, "SecurityOpt": []string{"no-new-privileges"},
			"Memory": memory, "MemorySwap": memory, "PidsLimit": tasks, "CpuShares": evenShares, "OomScoreAdj": runtimes.OOMScore,
		},
	}, memory, options
}

func (p *docker) start(ctx context.Context, spec provider.Spec) (*container, error) {
	e, err := p.ready(ctx)
	if err != nil {
		return nil, err
	}
	if spec.Mounts != "" {
		return nil, fmt.Errorf("a container cannot have the host's %s: put it in the image, and leave out `mounts`", spec.Mounts.List()[0])
	}
	on, err := e.imageFor(ctx, spec.Root)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeoutCause(ctx, runtimes.StartTime, errors.New("the container did not start in time"))
	defer cancel()
	config, memory, options := e.describe(on, spec, !e.nearby())
	c := &container{engine: e}
	if c.id, err = e.createOwned(config); err != nil {
		return nil, err
	}
	stream, err := c.launch(ctx)
	if err != nil {
		p.cleaner.Go(func() error { return e.discard(c.id) })
		return nil, err
	}
	group := c.findCgroup(ctx)
	above := &runtimes.Above{Meter: group, GVisor: e.gVisor}
	if c.metered = group != nil; c.metered {
		options.Meter = above
		e.everMetered.Store(true)
	} else {
		_, memory, options = e.describe(on, spec, true)
	}
	options.Died, options.Container = c.whyDied, true
	byEngine := &yielder{container: c}
	options.Yield = func(yield bool) {
		if group == nil || !group.Yield(yield) {
			byEngine.yield(yield)
		}
	}
	options.Room = func(extra int64) error {
		err := c.limitMemory(group, memory+extra)
		if options.SampleMemory && extra <= runtimes.SamplingBytes*2/3 {
			return nil // where the limit cannot be changed, this much fits in the sampler's room
		}
		return err
	}
	options.Destroy = func() error {
		if group != nil {
			group.Close()
		}
		p.cleaner.Go(func() error { return e.discard(c.id) })
		return nil
	}
	if c.box, err = guest.Connect(ctx, stream, options); err != nil {
		return nil, fmt.Errorf("the runtime %q gave no working container: %w", e.runtime, err)
	}
	if c.metered {
		above.Zero()
	} else if err := c.doWithoutCgroup(memory); err != nil {
		return nil, errors.Join(err, c.box.Close())
	}
	return c, nil
}

// doWithoutCgroup makes room for a sampler, where the engine shares this kernel but not this view of it, as
// when brig is itself in a container. It never weakens what earlier evidence has promised.
func (c *container) doWithoutCgroup(memory int64) error {
	if c.everMetered.Load() {
		return errors.New("the container's cgroup cannot be read, as earlier ones could")
	}
	if !c.nearby() {
		return nil
	}
	return c.limitMemory(nil, memory)
}

// limitMemory goes to the cgroup first, because the engine cannot change a container that runsc runs.
func (c *container) limitMemory(group group, bytes int64) error {
	if group != nil && group.LimitMemory(bytes) == nil {
		return nil
	}
	if err := c.update(object{"Memory": bytes, "MemorySwap": bytes}); err != nil {
		return fmt.Errorf("changing the container's memory limit: %w", err)
	}
	return nil
}

func (c *container) launch(ctx context.Context) (io.ReadWriteCloser, error) {
	stream, err := c.attach(ctx, c.id, &c.stderr)
	if err != nil {
		return nil, err
	}
	if err := c.call(ctx, "POST", "/containers/"+c.id+"/start", nil, nil); err != nil {
		return nil, errors.Join(err, stream.Close())
	}
	return stream, nil
}

// whyDied reads the engine's record of events, because the container itself may be gone already.
func (c *container) whyDied() (brig.Limit, error) {
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
	defer cancel()
	filter := url.QueryEscape(fmt.Sprintf(`{"container":[%q],"event":["oom","die","destroy"]}`, c.id))
	resp, err := c.send(ctx, "GET", "/events?since=1&filters="+filter, nil)
	if err != nil {
		return "", err
	}
	defer resp.Body.Close()
	if diedOfMemory(io.LimitReader(resp.Body, maxReplyBytes)) {
		return brig.LimitMemory, nil
	}
	return "", c.stderr.Err("the container")
}

// diedOfMemory looks for a kill for memory near a container's death, which the engine may report first.
// An earlier one took only a process of a session, and has had its own result.
func diedOfMemory(events io.Reader) bool {
	const near = 10 * time.Second
	at := map[string]time.Duration{}
	for in := json.NewDecoder(events); ; {
		var event struct {
			Action   string
			TimeNano time.Duration
		}
		if in.Decode(&event) != nil || event.Action == "destroy" {
			return false
		}
		if at[event.Action] = event.TimeNano; at["oom"] != 0 && at["die"] != 0 && at["die"]-at["oom"] < near {
			return true
		}
	}
}
