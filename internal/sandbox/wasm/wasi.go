package wasm

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"path"
	"strings"
	"time"

	"github.com/tetratelabs/wazero"
	"github.com/tetratelabs/wazero/api"
	"github.com/tetratelabs/wazero/experimental"
	"github.com/tetratelabs/wazero/experimental/sysfs"
	"github.com/tetratelabs/wazero/imports/wasi_snapshot_preview1"
	"github.com/tetratelabs/wazero/sys"

	"github.com/brig-sandbox/brig/internal/sandbox/hostcall"
	"github.com/brig-sandbox/brig/internal/sandbox/provider"
)

// wasi runs programs that are files in the box.
type wasi struct {
	// stoppable makes the code check for its context's end, which slows its loops several times.
	stoppable   bool
	compileOnly bool
	// vet, if set, sees a module before it is compiled here.
	vet func(ctx context.Context, module []byte) error
}

func (w wasi) run(ctx context.Context, p *hostcall.Program) (exit hostcall.Exit) {
	fail := func(exit hostcall.Exit, err error) hostcall.Exit {
		fmt.Fprintf(p.Host.Stream(hostcall.Stderr), "brig: %s: %.2000s\n", p.Argv[0], err)
		return exit
	}
	name := p.Argv[0]
	if !path.IsAbs(name) {
		name = path.Join(p.Dir, name)
	}
	module, err := p.Host.ReadFile(name)
	if errors.Is(err, hostcall.Errno("ENOENT")) {
		return fail(hostcall.Exit{Code: 127}, errors.New("not found: send the program as one of the request's files"))
	}
	runtime := wazero.NewRuntimeWithConfig(ctx, wazero.NewRuntimeConfig().WithCloseOnContextDone(w.stoppable))
	linear := &memory{limit: uint64(p.MemoryBytes), holds: p.Holds}
	defer linear.release()
	defer runtime.Close(ctx)
	var compiled wazero.CompiledModule
	if err == nil {
		compiled, err = w.compile(ctx, runtime, module)
	}
	if err != nil {
		return fail(hostcall.Exit{Code: 126}, err)
	}
	if w.compileOnly {
		return exit
	}

	refused := false
	linear.refused = func() { refused = true }
	defer func() {
		if refused && recover() != nil { // wazero panics when it is refused a module's first pages
			exit.Signal = hostcall.SigKill
		}
		exit.OutOfMemory = refused
	}()
	instance, err := runtime.InstantiateModule(linear.attach(ctx), compiled, moduleConfig(ctx, p))
	if err != nil {
		return fail(hostcall.Exit{Code: 126}, err)
	}
	_, err = instance.ExportedFunction("_start").Call(ctx)
	if status, exited := errors.AsType[*sys.ExitError](err); exited {
		return hostcall.Exit{Code: int(uint8(status.ExitCode()))}
	} else if err != nil {
		return fail(hostcall.Exit{Signal: hostcall.SigAbrt}, err) // a trap, which is also what abort() compiles to
	}
	return exit
}

func (w wasi) compile(ctx context.Context, runtime wazero.Runtime, module []byte) (wazero.CompiledModule, error) {
	module, err := boundTables(module)
	if err == nil && w.vet != nil {
		err = w.vet(ctx, module)
	}
	if err != nil {
		return nil, err
	}
	if _, err := wasi_snapshot_preview1.Instantiate(boundDescriptors(ctx), runtime); err != nil {
		return nil, err
	}
	compiled, err := runtime.CompileModule(ctx, module)
	if err == nil && compiled.ExportedFunctions()["_start"] == nil {
		return nil, errors.New("the module exports no _start: build it as a command, not as a library")
	}
	return compiled, err
}

// boundDescriptors makes fd_renumber trap on a number that no open file can have. wazero would grow its
// table to reach that number, by up to 16 GiB outside the module's memory.
func boundDescriptors(ctx context.Context) context.Context {
	check := func(_ context.Context, _ api.Module, _ api.FunctionDefinition, args []uint64, _ experimental.StackIterator) {
		if to := int32(args[1]); to >= maxDescriptors {
			panic(fmt.Errorf("descriptor %d is past the limit of %d", to, maxDescriptors))
		}
	}
	return experimental.WithFunctionListenerFactory(ctx, experimental.FunctionListenerFactoryFunc(func(f api.FunctionDefinition) experimental.FunctionListener {
		if f.Name() != "fd_renumber" {
			return nil
		}
		return experimental.FunctionListenerFunc(check)
	}))
}

// realWorld replaces wazero's fixed clocks and randomness.
func realWorld() wazero.ModuleConfig {
	return wazero.NewModuleConfig().WithName("").WithStartFunctions().WithSysWalltime().WithSysNanotime().WithRandSource(rand.Reader)
}

func moduleConfig(ctx context.Context, p *hostcall.Program) wazero.ModuleConfig {
	// WASI has no working directory: a C library takes relative paths from /.
	mounts := wazero.NewFSConfig()
	for _, m := range [][2]string{{p.Dir, "/"}, {provider.WorkDir, provider.WorkDir}, {"/tmp", "/tmp"}} {
		mounts = mounts.(sysfs.FSConfig).WithSysFSMount(&boxFS{host: p.Host, root: m[0]}, m[1])
	}
	config := realWorld().WithArgs(p.Argv...).WithFSConfig(mounts).
		WithStdin(p.Host.Stream(hostcall.Stdin)).WithStdout(p.Host.Stream(hostcall.Stdout)).WithStderr(p.Host.Stream(hostcall.Stderr)).
		WithNanosleep(func(nanoseconds int64) {
			select {
			case <-time.After(time.Duration(nanoseconds)):
			case <-ctx.Done():
			}
		})
	for _, pair := range p.Env {
		name, value, _ := strings.Cut(pair, "=")
		config = config.WithEnv(name, value)
	}
	return config
}
