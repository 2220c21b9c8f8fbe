package engine

import (
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/fault"
	"github.com/brig-sandbox/brig/internal/sandbox/language"
	"github.com/brig-sandbox/brig/internal/sandbox/provider"
)

// build makes a job ready for a box, compiling its code if that has not been done already.
func (e *Engine) build(ctx context.Context, j *job) (*program, error) {
	if j.toolchain == nil {
		return e.buildCommand(ctx, j), nil
	}
	var inputs []brig.File
	var names []string
	for _, f := range j.req.Files {
		if !f.AfterCompile {
			inputs, names = append(inputs, f), append(names, inBox(f.Path))
		}
	}
	plan := j.toolchain.Under(j.req.Env).Plan(j.req.Code, j.limits, names...)
	plan = plan.Linking(j.req.Live.Peer.Source, j.req.Live.Peer.Linked)
	if j.toolchain.Builtin && j.req.Live.Peer.Wrapper != nil {
		return nil, fault.Hint(fault.Refuse(brig.ErrUnsupported, "the built-in JavaScript engine cannot talk through FIFOs"), "install Node.js")
	}
	prog := &program{
		files: []brig.File{plan.Source}, argv: slices.Concat(plan.Run, j.req.Args), builtin: j.toolchain.Builtin,
		env: plan.Env, path: j.toolchain.Path, mounts: j.toolchain.Mounts,
	}
	if plan.Build == nil {
		return prog, nil
	}
	if most := j.req.Live.Peer.CompileCPU; most > 0 {
		plan.Build.Limits.CPU = min(plan.Build.Limits.CPU, most)
	}
	plan.Build.Argv = append(plan.Build.Argv, j.req.Live.Peer.CompileArgs...)
	key := buildKey(j, plan, inputs)
	made, err := e.builds.once(ctx, key, func() (*compilation, error) { return e.loadOrCompile(ctx, j, plan, inputs, key) })
	if err != nil {
		return nil, err
	}
	prog.files, prog.compileOutput = slices.Clone(made.artifacts), made.output
	if made.failed {
		prog.failed = made.outcome(j)
	}
	return prog, nil
}

// buildCommand gives a command the interpreters that shell code has. A binary that came with the request
// is spared their mounts.
func (e *Engine) buildCommand(ctx context.Context, j *job) *program {
	prog := &program{argv: j.req.Argv}
	isBinary := func(f brig.File) bool {
		return inBox(f.Path) == inBox(prog.argv[0]) && isELF(f)
	}
	if shell, err := e.config.Languages.Lookup("bash"); err == nil && !slices.ContainsFunc(j.req.Files, isBinary) {
		if t, err := j.toolchainOf(ctx, shell); err == nil {
			prog.path, prog.mounts = t.Path, t.Mounts
		}
	}
	return prog
}

// buildKey covers all that a compiler is given. The caller and the owner are in it so that neither a
// subverted compiler's output nor the speed of a hit can cross between them.
func buildKey(j *job, plan language.Plan, inputs []brig.File) (key [sha256.Size]byte) {
	h, b := sha256.New(), plan.Build
	fmt.Fprintf(h, "%q %q %q %q %q %q %q", []string{j.caller, j.callerID}, j.req.Owner, []string{j.provider.Name(), j.rootIdentity()}, b.Version, b.Argv, b.Env, b.Artifacts)
	fmt.Fprintf(h, " %d %d %q", b.Limits.CPU, b.Limits.MemoryBytes, b.Mounts)
	for _, f := range append([]brig.File{plan.Source}, inputs...) {
		fmt.Fprintf(h, " %q %t %x", f.Path, f.Executable, digestOfFile(f).sum)
	}
	return [sha256.Size]byte(h.Sum(nil))
}

// A compilation is what a compiler made of some code. It is shared, and never changed.
type compilation struct {
	artifacts []brig.File
	output    string
	failed    bool
	exitCode  int
	// unsettled is set where a limit or a signal ended the compiler, so that another try may differ.
	unsettled bool
}

// compile runs the compiler in a box of its own, with no grants and none of the request's input or environment.
func (e *Engine) compile(ctx context.Context, j *job, plan language.Plan, inputs []brig.File) (*compilation, error) {
	b := plan.Build
	if err := b.Prepare(ctx); err != nil {
		return nil, err
	}
	compiler := &job{id: j.id, caller: j.caller, started: j.started, choice: j.choice, limits: b.Limits, ground: &ground{image: j.ground.image},
		req: brig.Request{Owner: j.req.Owner, Files: inputs, Collect: b.Artifacts, Cold: true}}
	if j.ground.image != nil {
		compiler.req.Cwd = provider.WorkDir // and not the image's
	}
	need := j.need(b.Limits, inputs)
	need.Pair = j.req.Live.Peer.Pair // or it could wait for room that its own run holds
	ctx, hold, err := e.reserve(ctx, need)
	if err != nil {
		return nil, err
	}
	defer hold.Release()
	box, err := j.provider.Start(ctx, j.spec(b.Limits, b.Mounts))
	if err != nil {
		return nil, err
	}
	defer box.Close()
	out, err := j.tab.execute(ctx, box, compiler, &program{files: []brig.File{plan.Source}, argv: b.Argv, builtin: b.Builtin, env: b.Env, path: j.toolchain.Path})
	if err != nil {
		return nil, err
	}
	res := out.result
	made := &compilation{output: res.Stdout + res.Stderr, failed: true, exitCode: max(res.ExitCode, 1)}
	switch {
	case res.Status == brig.Failed && (res.ExitCode == 126 || res.ExitCode == 127):
		return nil, fault.Hint(fault.New(brig.ErrUnsupported, "the %s compiler does not start in the sandbox: %.300s", j.toolchain.Language.Name, strings.TrimSpace(made.output)),
			"if it needs files outside its own directory, list them as mounts in [languages.%s]", j.toolchain.Language.Name)
	case res.Status != brig.OK && len(res.LimitsHit) > 0:
		made.unsettled = true
		made.output += fmt.Sprintf("brig: the compiler reached its %s limit\n", res.LimitsHit[0])
	case res.Status != brig.OK:
		made.unsettled = res.Signal != 0
	case len(res.Files) == 0 || res.FilesOmitted:
		made.output += fmt.Sprintf("brig: the compiler made no usable %s\n", strings.Join(b.Artifacts, ", "))
	default:
		made.failed, made.artifacts = false, res.Files
	}
	return made, nil
}

// outcome is the result of a job whose code did not compile. Nothing of it ran, so it used nothing.
func (c *compilation) outcome(j *job) *outcome {
	digestOf := func(b []byte) digest { return digest{sha256.Sum256(b), int64(len(b))} }
	if live := j.req.Live.Stderr; live != nil {
		_, _ = live.Write([]byte(c.output)) // the result holds it too
	}
	return &outcome{
		result: &brig.Result{
			Status: brig.CompileError, ExitCode: c.exitCode, Stderr: c.output, Tier: j.evidence.Tier, Provider: j.provider.Name(),
			Usage: brig.Usage{Source: brig.FromProgram}, Enforced: maps.Clone(j.evidence.Enforced), LimitsHit: []brig.Limit{}, Files: []brig.File{},
		},
		stdin: digestOfFile(stdinOf(j.req)), stdout: digestOf(nil), stderr: digestOf([]byte(c.output)),
	}
}

// blameHeap names the memory limit where a runtime stopped at the heap size that was derived from it.
func blameHeap(j *job, res *brig.Result) {
	if j.toolchain != nil && (res.Status == brig.Failed || res.Status == brig.Signaled) && j.toolchain.Language.RanOutOfMemory(res.Stderr) {
		res.Status, res.LimitsHit = brig.MemoryLimit, append(res.LimitsHit, brig.LimitMemory)
		slices.Sort(res.LimitsHit)
	}
}

func (c *choice) rootIdentity() string {
	if c.root == nil {
		return ""
	}
	return c.root.String()
}
