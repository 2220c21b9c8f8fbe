package engine

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/dialogue"
	"github.com/brig-sandbox/brig/internal/base/fault"
	"github.com/brig-sandbox/brig/internal/jail/meter"
	"github.com/brig-sandbox/brig/internal/sandbox/provider"
)

// A program is a job made ready for a box.
type program struct {
	// files are written before the request's own: the source, or what the compiler made of it.
	files   []brig.File
	argv    []string
	builtin bool
	// resume is set where its interpreter is waiting already.
	resume string
	// env and path lie beneath the request's environment.
	env  map[string]string
	path []string
	// latePath follows the system's own directories.
	latePath []string
	mounts   []string

	compileOutput string
	// failed is the job's whole outcome where the code did not compile.
	failed *outcome
}

// An outcome is a result that has not been signed, with what only its receipt holds.
type outcome struct {
	result *brig.Result
	// stdin is what the program was offered; stdout and stderr are whole, before any cut.
	stdin, stdout, stderr digest
	// joined is set where stdin and stdout were pipes to another program, so that brig saw neither.
	joined bool
}

// execute runs a program in a box, from writing its files to collecting the job's.
func execute(ctx context.Context, box provider.Box, j *job, prog *program) (*outcome, error) {
	if err := writeFiles(ctx, box, j.limits, prog.files, j.req.Files); err != nil {
		return nil, fault.Before(err)
	}
	if err := checkWorkDir(ctx, box, j.req.Cwd); err != nil {
		return nil, err
	}
	if ctx.Err() != nil {
		return nil, fault.Before(context.Cause(ctx))
	}
	streams, peer := newStreams(j), j.req.Live.Peer
	argv := argvFrom(j.cwd(), prog, len(j.req.Args))
	if peer.MergeStderr {
		if prog.builtin {
			return nil, fault.Refuse(brig.ErrUnsupported, "the built-in JavaScript engine cannot send stderr to stdout: install Node.js")
		}
		argv = append([]string{"/bin/sh", "-c", `exec "$@" 2>&1`, "sh"}, argv...)
	}
	var gauge dialogue.Meter
	process, err := box.Start(ctx, provider.Command{
		Argv: slices.Concat(peer.Wrapper, argv), Dir: workDir(j.cwd()), User: j.req.User, Terminal: j.req.Terminal, Builtin: prog.builtin, Env: environ(j, prog),
		Stdin: streams.stdin(), StdinFile: j.stdinIsFile(), Stdout: &streams.stdout, Stderr: &streams.stderr,
		CPU: j.limits.CPU + j.limits.ExtraCPU, Wall: j.limits.Wall, Resume: prog.resume, Side: peer.Side, Shortcut: streams.shortcut(peer.Shortcut),
		Waits: func(read func() (time.Duration, bool)) { gauge.Waited = read },
	})
	if err != nil {
		return nil, fault.From(err)
	}
	streams.onStop(process.Kill)
	if peer.Metered != nil {
		gauge.CPU = meter.CPUOf(box)
		peer.Metered(gauge)
	}
	if peer.Started != nil {
		peer.Started(process.Kill)
	}
	stop := context.AfterFunc(ctx, process.Kill)
	exit, err := process.Wait()
	if peer.Side != nil {
		peer.Side.Exited()
	}
	if !stop() {
		err = context.Cause(ctx)
	}
	if never, ok := errors.AsType[provider.NeverStarted](err); ok {
		return nil, fault.Before(never.Err)
	}
	out, streamErr := streams.finish(j, exit)
	out.joined = peer.Side != nil && peer.Side.Joined()
	blameHeap(j, out.result)
	if err == nil {
		err = errors.Join(streamErr, blameSpooledHeap(j, out.result), findException(j, out.result))
	}
	if err == nil {
		err = collectFiles(ctx, box, j, out.result)
	}
	if err != nil {
		return nil, fault.After(err)
	}
	return out, nil
}

// environ is the program's whole environment. Nothing of brig's own is in it.
func environ(j *job, prog *program) []string { return environWith(j, prog, j.req.Env) }

func environWith(j *job, prog *program, requested map[string]string) []string {
	env := map[string]string{
		"HOME": "/tmp",
		"LANG": "C.UTF-8",
		// AddressSanitizer's check for leaks needs ptrace, and without it fails a correct program at its exit.
		"LSAN_OPTIONS": "detect_leaks=0",
	}
	if j.req.User != "" {
		delete(env, "HOME") // the box knows that user's
	}
	if j.ground.hasTree() {
		env["PYTHONDONTWRITEBYTECODE"] = "1" // or every import would be among the changes
	}
	if j.req.Terminal != nil {
		env["TERM"] = "xterm-256color"
	}
	maps.Copy(env, j.ground.variables())
	first := strings.FieldsFunc(env["PATH"], func(r rune) bool { return r == ':' })
	env["PATH"] = strings.Join(union(first, slices.Concat(prog.path, strings.Split(provider.Path, ":"), prog.latePath)), ":")
	maps.Copy(env, prog.env)
	maps.Copy(env, requested)
	keepClients(env, prog)
	list := make([]string, 0, len(env))
	for name, value := range env {
		list = append(list, name+"="+value)
	}
	slices.Sort(list)
	return list
}
