package e2bapi

import (
	"cmp"
	"context"
	"crypto/rand"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/api/server"
	"github.com/brig-sandbox/brig/internal/base/caller"
	"github.com/brig-sandbox/brig/internal/base/fault"
	"github.com/brig-sandbox/brig/internal/builder"
)

const (
	// These are for each caller.
	maxBuilds, maxTemplates = 4, 32

	maxTemplateBytes = 8 << 30
	maxLogBytes      = 1 << 20
	// buildTime is how long a build has, from its request to its end.
	buildTime = time.Hour
)

// A build makes an image among its caller's own. It is requested, given its files, and started.
type build struct {
	id, name, dir string
	who           caller.Identity
	ctx           context.Context
	cancel        func()

	// files guards dir's content, how much was put there, and whether more may be.
	files  sync.Mutex
	used   int64
	sealed bool

	mu             sync.Mutex
	status, reason string
	log            []object
	logged         int
}

// A build's states.
const waiting, building, ready, failed = "waiting", "building", "ready", "error"

func (b *build) state() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.status
}

func (b *build) Write(data []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if text := strings.TrimRight(string(data), "\n"); b.logged <= maxLogBytes {
		if b.logged += len(text) + 500; b.logged > maxLogBytes {
			text = "the rest of the log is left out"
		}
		b.log = append(b.log, object{"timestamp": time.Now().UTC(), "level": "info", "message": text})
	}
	return len(data), nil
}

func (a *api) requestBuild(c *server.Call) (any, error) {
	var in struct {
		Name string   `json:"name"`
		Tags []string `json:"tags"`
		// The SDKs send these unasked. A template has no size here: each sandbox names its own.
		CPUCount int `json:"cpuCount"`
		MemoryMB int `json:"memoryMB"`
	}
	ctx, who := c.Context(), caller.Who(c.Context())
	if !slices.Contains(a.config.Builders, who.Name) {
		return nil, fault.Refuse(brig.ErrForbidden, "this key may not build templates: the operator lists those that may in builders, under [e2b_api]")
	}
	if _, ok := a.runner.(builder.Runner); !ok {
		return nil, lacks(`building templates on a gateway: use "brig image build" on the workers`)
	}
	if err := decode(c, &in); err != nil {
		return nil, err
	}
	info, err := a.runner.Info(ctx)
	if err != nil {
		return nil, err
	}
	name := strings.TrimSuffix(in.Name, defaultTag)
	others := slices.DeleteFunc(slices.Clone(info.Images), func(i brig.ImageInfo) bool {
		return !strings.HasPrefix(i.Name, who.Images()) || i.Name == who.Images()+name
	})
	switch t, err := a.findTemplate(ctx, info, name, ""); {
	case !plainWord(name):
		return nil, fault.Refuse(brig.ErrInvalidRequest, "a template's name has up to 128 letters, digits and the marks _-.:")
	case len(in.Tags) > 0:
		return nil, lacks(`a template's tags: build it as "NAME:TAG"`)
	case err == nil && t.image != who.Images()+name:
		return nil, fault.Refuse(brig.ErrInvalidRequest, "%q is the name of a snapshot, or of one of the operator's templates: choose another", name)
	case len(others) >= maxTemplates:
		return nil, fault.Refuse(brig.ErrAtCapacity, "a key may have %d templates: delete one", maxTemplates)
	}
	b := &build{id: strings.ToLower(rand.Text()), name: name, who: who, status: waiting}
	if err := a.addBuild(ctx, b); err != nil {
		return nil, err
	}
	names := []string{name}
	return nil, c.Send(http.StatusAccepted, object{"templateID": name, "buildID": b.id, "public": false, "names": names, "aliases": names, "tags": []string{}})
}

// addBuild makes room by forgetting the caller's earlier build of that name, or else its oldest that has ended.
func (a *api) addBuild(ctx context.Context, b *build) error {
	parent, err := a.home.Cache("e2b-uploads")
	if err == nil {
		err = os.MkdirAll(parent, 0o700)
	}
	if err != nil {
		return err
	}
	left, _ := os.ReadDir(parent)
	for _, e := range left { // by a daemon that was killed
		if info, err := e.Info(); err == nil && time.Since(info.ModTime()) > 2*buildTime {
			_ = os.RemoveAll(filepath.Join(parent, e.Name())) // the next build tries again
		}
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	own := a.builds[b.who]
	i := slices.IndexFunc(own, func(old *build) bool { return old.name == b.name })
	if i < 0 && len(own) >= maxBuilds {
		if i = slices.IndexFunc(own, func(old *build) bool { return old.ctx.Err() != nil }); i < 0 {
			return fault.Refuse(brig.ErrAtCapacity, "a key may have %d builds at once", maxBuilds)
		}
	}
	if i >= 0 {
		if own[i].state() == building {
			return fault.Refuse(brig.ErrInvalidRequest, "%q is being built: wait for that build to end", own[i].name)
		}
		own[i].cancel()
		a.builds[b.who] = slices.Delete(own, i, i+1)
	}
	if b.dir, err = os.MkdirTemp(parent, ""); err != nil {
		return err
	}
	b.ctx, b.cancel = context.WithTimeout(context.WithoutCancel(ctx), buildTime)
	context.AfterFunc(b.ctx, func() {
		b.files.Lock()
		defer b.files.Unlock()
		b.sealed = true
		_ = os.RemoveAll(b.dir) // a later build tries again
	})
	a.builds[b.who] = append(a.builds[b.who], b)
	return nil
}

func (a *api) ofBuild(handler func(*server.Call, *build) (any, error)) func(*server.Call) (any, error) {
	return func(c *server.Call) (any, error) {
		a.mu.Lock()
		own := slices.Clone(a.builds[caller.Who(c.Context())])
		a.mu.Unlock()
		for _, b := range own {
			if b.name == c.Request.PathValue("name") && cmp.Or(c.Request.PathValue("build"), b.id) == b.id {
				return handler(c, b)
			}
		}
		return nil, fault.Refuse(brig.ErrNotFound, "the build was not found: a newer one has its place, or the daemon was restarted")
	}
}

func (a *api) startBuild(c *server.Call, b *build) (any, error) {
	o, err := a.plan(c, b)
	b.files.Lock()
	defer b.files.Unlock()
	if b.sealed {
		return nil, fault.Refuse(brig.ErrInvalidRequest, "the build has been started, or has expired")
	}
	if b.sealed = true; err != nil {
		b.end(err)
		return nil, err
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.status = building
	go func() { b.end(a.runBuild(b, o)) }()
	c.Writer.WriteHeader(http.StatusAccepted)
	return nil, nil
}

// plan starts from an image that the caller may use, and from no registry.
func (a *api) plan(c *server.Call, b *build) (o builder.Options, err error) {
	var r recipe
	if err := decode(c, &r); err != nil {
		return o, err
	}
	info, err := a.runner.Info(c.Context())
	if err != nil {
		return o, err
	}
	name := cmp.Or(r.Template, r.Image)
	if name == "e2bdev/base" {
		name = "base"
	}
	base, err := a.findTemplate(c.Context(), info, name, "")
	if err != nil {
		return o, err
	} else if base.image == "" {
		return o, lacks("building on %.80q, which is no image: name an image, or ask the operator to make it an alias of one", name)
	}
	o = builder.Options{
		Home: a.home, Name: b.who.Images() + b.name, Needed: a.needed, Source: "the template", MaxBytes: maxTemplateBytes, Progress: b,
		NoPull: true, NoCache: r.Force || slices.ContainsFunc(r.Steps, func(s step) bool { return s.Force }),
	}
	for _, n := range info.Networks {
		o.Networks = append(o.Networks, n.Name)
	}
	o.Dockerfile, err = r.dockerfile(base.image, b.who.Images(), strings.HasPrefix(base.image, b.who.Images()))
	return o, err
}

func (a *api) runBuild(b *build, o builder.Options) error {
	leave, err := a.server.Admit(b.ctx)
	if err != nil {
		return err
	}
	defer leave()
	root, err := os.OpenRoot(b.dir)
	if err != nil {
		return err
	}
	defer root.Close()
	o.Context = root.FS()
	_, err = builder.Build(b.ctx, a.runner.(builder.Runner), o)
	return err
}

func (b *build) end(err error) {
	defer b.cancel()
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.status = ready; err != nil {
		_, problem := translate(fault.From(err))
		b.status, b.reason = failed, problem.Message
	}
}

func buildStatus(c *server.Call, b *build) (any, error) {
	from, _ := strconv.Atoi(c.Request.URL.Query().Get("logsOffset"))
	b.mu.Lock()
	defer b.mu.Unlock()
	out := object{
		"templateID": b.name, "buildID": b.id, "status": b.status, "logs": []string{},
		"logEntries": append([]object{}, b.log[min(max(from, 0), len(b.log)):]...),
	}
	if b.status == failed {
		out["reason"] = object{"message": b.reason}
	}
	return out, nil
}
