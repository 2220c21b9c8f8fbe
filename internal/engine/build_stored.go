package engine

import (
	"context"
	"crypto/sha256"
	"fmt"
	"time"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/sandbox/language"
	"github.com/brig-sandbox/brig/internal/store/compiled"
)

// loadOrCompile looks on disk first, where only a success is kept: a failure may come of something that is
// about to be installed.
func (e *Engine) loadOrCompile(ctx context.Context, j *job, plan language.Plan, inputs []brig.File, key compiled.Key) (*compilation, error) {
	store, tools := e.config.Compiled, j.fingerprint(plan.Build)
	if tools == "" || !store.Usable() {
		return e.compile(ctx, j, plan, inputs)
	}
	key = sha256.Sum256(fmt.Append(key[:], tools))
	found := store.Get(key)
	if found == nil {
		defer store.Lock(ctx, key, time.Minute)()
		found = store.Get(key)
	}
	if found != nil {
		return &compilation{artifacts: found.Files, output: found.Output}, nil
	}
	made, err := e.compileWithHeader(ctx, j, plan, inputs, tools)
	if err == nil && !made.failed {
		_ = store.Put(key, &compiled.Program{Files: made.artifacts, Output: made.output})
	}
	return made, err
}

// fingerprint is empty where brig would not see the compiler change, as in a directory or on another machine.
func (j *job) fingerprint(b *language.Build) string {
	if j.root != nil && !b.Builtin {
		return j.root.Digest
	}
	return b.Fingerprint()
}

// compileWithHeader gives what compile gives, sooner where a precompiled header serves.
func (e *Engine) compileWithHeader(ctx context.Context, j *job, plan language.Plan, inputs []brig.File, tools string) (*compilation, error) {
	recipe := plan.Header()
	if recipe == nil {
		return e.compile(ctx, j, plan, inputs)
	}
	header := e.config.Compiled.Header(sha256.Sum256(fmt.Appendf(nil, "%q %q %q", tools, recipe.Build.Argv, recipe.Build.Env)), language.HeaderFile)
	if header.Ready() {
		if made, err := e.compile(ctx, j, plan.Using(header.Dir), inputs); err == nil && !made.failed && made.output == "" {
			return made, nil
		}
	} else if j.req.Live.Peer.Pair == nil && header.Want() { // a pair's room might never be free for a third
		defer e.startHeader(ctx, j, *recipe, header)()
	}
	return e.compile(ctx, j, plan, inputs)
}

// startHeader makes a header beside the job's own compilation. Only a command that is about to exit waits for it.
func (e *Engine) startHeader(ctx context.Context, j *job, recipe language.Plan, header compiled.Header) (wait func()) {
	if !e.config.OneShot {
		ctx = context.Background()
	}
	ctx, leave, err := e.enter(ctx)
	if err != nil {
		return func() {}
	}
	done, own := make(chan struct{}), &job{id: j.id, started: j.started, choice: j.choice, limits: recipe.Build.Limits, ground: &ground{}, req: brig.Request{Cold: true}}
	go func() {
		defer leave()
		defer close(done)
		_ = e.makeHeader(ctx, own, recipe, header) // without it, compiling is merely slow
	}()
	if !e.config.OneShot {
		return func() {}
	}
	return func() { <-done }
}

// makeHeader is charged to no caller, since all of them gain by it.
func (e *Engine) makeHeader(ctx context.Context, j *job, recipe language.Plan, header compiled.Header) error {
	b := recipe.Build
	ctx, hold, err := e.reserve(ctx, j.need(b.Limits))
	if err != nil {
		return err
	}
	defer hold.Release()
	box, err := j.provider.Start(ctx, j.spec(b.Limits, b.Mounts))
	if err != nil {
		return err
	}
	defer box.Close()
	out, err := execute(ctx, box, j, &program{files: []brig.File{recipe.Source}, argv: b.Argv, env: b.Env, path: j.toolchain.Path})
	if err != nil {
		return err
	}
	// A warning here would be missing from each compilation that used the header.
	if res := out.result; res.Status != brig.OK || res.Stdout+res.Stderr != "" {
		return fmt.Errorf("precompiling a header: %s: %.300s", res.Status, res.Stderr)
	}
	content, err := box.ReadFile(ctx, b.Artifacts[0])
	if err != nil {
		return err
	}
	defer content.Close()
	return header.Put(content)
}
