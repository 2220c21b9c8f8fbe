// Package wasm is the provider that runs WebAssembly on wazero: WASI programs, and JavaScript on a QuickJS
// that was compiled to it. The code runs in a worker or, if the embedding program asks, in that program.
package wasm

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/fault"
	"github.com/brig-sandbox/brig/internal/base/home"
	"github.com/brig-sandbox/brig/internal/sandbox/hostcall"
	"github.com/brig-sandbox/brig/internal/sandbox/inmemory"
	"github.com/brig-sandbox/brig/internal/sandbox/jsengine"
	"github.com/brig-sandbox/brig/internal/sandbox/language"
	"github.com/brig-sandbox/brig/internal/sandbox/provider"
	"github.com/brig-sandbox/brig/internal/sandbox/subprocess"
)

// role is the worker's. Its first argument is one of the jobs.
const role = "brig-wasm"

const (
	jobProgram    = "program"
	jobCompile    = "compile" // a program, without running it
	jobTranslate  = "translate"
	jobJavaScript = "javascript" // followed by the directory of the engine and its compiled form
)

func init() {
	inmemory.Serve(role, func(args []string) (hostcall.Engine, error) {
		switch {
		case len(args) == 2 && args[0] == jobJavaScript:
			engine, err := loadEngine(context.Background(), args[1], workersNeedStopping)
			if err != nil {
				return nil, err
			}
			return jsengine.Engine{NewVM: engine.newVM}.Run, nil
		case len(args) == 1 && args[0] == jobTranslate:
			return jsengine.Engine{}.Run, nil
		case len(args) == 1:
			return wasi{stoppable: workersNeedStopping, compileOnly: args[0] == jobCompile}.run, nil
		}
		return nil, errors.New("unknown job")
	})
}

// Provider is the wasm provider.
type Provider struct {
	provider.Plain
	// dir holds the JavaScript engine. It is empty where brig has no home.
	dir       string
	inProcess bool

	mu     sync.Mutex
	engine *engine // loaded on first use, and only in process
	// running counts the scripts that use the engine's machine code, which may outlast their box's Close.
	running sync.WaitGroup
}

// New returns a provider. With inProcess, code runs on a thread of this process.
func New(h home.Home, inProcess bool) *Provider {
	dir, _ := engineDir(h)
	return &Provider{dir: dir, inProcess: inProcess}
}

// Name returns "wasm".
func (*Provider) Name() string { return "wasm" }

// Capabilities says that a command is a WASI program.
func (*Provider) Capabilities() provider.Capabilities {
	return provider.Capabilities{Commands: true, Sessions: true, Grants: true, RuntimeBytes: subprocess.RuntimeBytes, DiskBesideMemory: true}
}

// Probe runs a script where the JavaScript engine is installed, and otherwise a WASI program.
func (p *Provider) Probe(ctx context.Context) (provider.Evidence, error) {
	program := brig.File{Path: "probe.wasm", Bytes: printer("42\n")}
	cmd := provider.Command{Argv: []string{program.Path}}
	if hasEngine(p.dir) {
		program = brig.File{Path: "probe.js", Text: "console.log(6 * 7)"}
		cmd = provider.Command{Argv: []string{language.RoleJavaScript, program.Path}, Builtin: true}
	}
	evidence, err := inmemory.Probe(ctx, p.launch, cmd, program)
	if err != nil {
		return evidence, err
	}
	if evidence.Facts["engine"] = "wazero"; cmd.Builtin {
		evidence.Facts["javascript"] = enginePackage + ", SHA-256 " + engineSHA256
	} else {
		evidence.Advice = []string{setupHint}
	}
	return evidence, nil
}

const setupHint = `"brig setup wasm" installs the JavaScript engine`

// Identity changes when the JavaScript engine is installed.
func (p *Provider) Identity() string { return fmt.Sprint(p.inProcess, hasEngine(p.dir)) }

// Toolchain offers JavaScript and TypeScript, once their engine is installed.
func (p *Provider) Toolchain(_ context.Context, lang *language.Language) (*language.Toolchain, error) {
	toolchain, err := lang.BuiltIn()
	if err == nil && !hasEngine(p.dir) {
		return nil, fault.Hint(fault.Refuse(brig.ErrUnsupported, "provider wasm has no engine for %s", lang.Name), setupHint)
	}
	return toolchain, err
}

// Start returns a box in memory.
func (p *Provider) Start(_ context.Context, spec provider.Spec) (provider.Box, error) {
	return inmemory.New(spec, p.launch), nil
}

// Close frees the compiled engine.
func (p *Provider) Close() error {
	p.running.Wait()
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.engine == nil {
		return nil
	}
	return p.engine.close()
}

// launch chooses where a command runs. Translators and compilers cannot be stopped or bounded from inside
// a process, so even in process they go to a worker.
func (p *Provider) launch(ctx context.Context, program *hostcall.Program, limits subprocess.Limits) (inmemory.Run, error) {
	var launch inmemory.Launcher
	switch {
	case program.Builtin && !jsengine.NeedsVM(program.Argv[0]):
		launch = inmemory.InWorker(role, jobTranslate)
	case program.Builtin && p.inProcess:
		engine, err := p.sharedEngine(ctx)
		if err != nil {
			return nil, err
		}
		p.running.Add(1)
		launch = inmemory.InProcess(func(ctx context.Context, program *hostcall.Program) hostcall.Exit {
			defer p.running.Done()
			return jsengine.Engine{NewVM: engine.newVM, Rewrite: rewriteInWorker}.Run(ctx, program)
		})
	case program.Builtin:
		launch = inmemory.InWorker(role, jobJavaScript, p.dir)
	case p.inProcess:
		launch = inmemory.InProcess(wasi{stoppable: true, vet: compileInWorker}.run)
	default:
		launch = inmemory.InWorker(role, jobProgram)
	}
	return launch(ctx, program, limits)
}

func (p *Provider) sharedEngine(ctx context.Context) (_ *engine, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.engine == nil {
		p.engine, err = loadEngine(ctx, p.dir, true)
	}
	return p.engine, err
}

func rewriteInWorker(ctx context.Context, language, code string) (string, error) {
	cmd := provider.Command{Argv: []string{jsengine.RoleRewrite, language, "script"}, Builtin: true, Stdin: strings.NewReader(code)}
	return tryInWorker(ctx, jobTranslate, cmd)
}

func compileInWorker(ctx context.Context, module []byte) error {
	file := brig.File{Path: "module", Bytes: module}
	_, err := tryInWorker(ctx, jobCompile, provider.Command{Argv: []string{file.Path}}, file)
	return err
}

func tryInWorker(ctx context.Context, job string, cmd provider.Command, files ...brig.File) (string, error) {
	stdout, stderr, exit, err := inmemory.Try(ctx, inmemory.InWorker(role, job), cmd, files...)
	switch {
	case err != nil:
		return "", err
	case len(exit.Hit) > 0:
		return "", fmt.Errorf("compiling it reached the %s limit", exit.Hit[0])
	case exit.Code != 0 || exit.Signal != 0:
		return "", errors.New(strings.TrimPrefix(strings.TrimSpace(stderr), "brig: module: "))
	}
	return stdout, nil
}
