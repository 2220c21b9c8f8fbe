package wasm

import (
	"bytes"
	"context"
	"errors"
	"path/filepath"

	"github.com/tetratelabs/wazero"
	"github.com/tetratelabs/wazero/api"
	"github.com/tetratelabs/wazero/imports/wasi_snapshot_preview1"

	"github.com/brig-sandbox/brig/internal/sandbox/jsengine"
)

// maxStackBytes is the most that this build of QuickJS allows.
const maxStackBytes = 512 << 10

// An engine is QuickJS, compiled and ready for any number of instances.
type engine struct {
	runtime wazero.Runtime
	cache   wazero.CompilationCache
	module  wazero.CompiledModule
}

// loadEngine keeps the machine code in dir. Where it cannot, each load compiles.
func loadEngine(ctx context.Context, dir string, stoppable bool) (*engine, error) {
	code, err := readEngine(dir)
	if err != nil {
		return nil, err
	}
	e := &engine{cache: wazero.NewCompilationCache()}
	if dir != "" {
		if onDisk, err := wazero.NewCompilationCacheWithDir(filepath.Join(dir, "compiled")); err == nil {
			e.cache = onDisk
		}
	}
	e.runtime = wazero.NewRuntimeWithConfig(ctx, wazero.NewRuntimeConfig().WithCompilationCache(e.cache).WithCloseOnContextDone(stoppable))
	if _, err = wasi_snapshot_preview1.Instantiate(ctx, e.runtime); err == nil {
		err = instantiateImports(ctx, e.runtime)
	}
	if err == nil {
		e.module, err = e.runtime.CompileModule(ctx, code)
	}
	if err != nil {
		return nil, errors.Join(err, e.close())
	}
	return e, nil
}

func (e *engine) close() error {
	return errors.Join(e.runtime.Close(context.Background()), e.cache.Close(context.Background()))
}

type vmKey struct{}

func instantiateImports(ctx context.Context, runtime wazero.Runtime) error {
	env := runtime.NewHostModuleBuilder("env")
	i32s := func(n int) []api.ValueType { return bytes.Repeat([]byte{api.ValueTypeI32}, n) }
	export := func(name string, params, results int, answer func(vm *wasmVM, args []uint64) uint64) {
		env.NewFunctionBuilder().WithGoFunction(api.GoFunc(func(ctx context.Context, stack []uint64) {
			for i := range params {
				stack[i] = uint64(uint32(stack[i]))
			}
			if result := answer(ctx.Value(vmKey{}).(*wasmVM), stack); results > 0 {
				stack[0] = result
			}
		}), i32s(params), i32s(results)).Export(name)
	}
	export("host_call", 5, 1, (*wasmVM).onNative)
	export("host_interrupt", 0, 1, (*wasmVM).onPoll)
	export("host_promise_rejection", 3, 0, (*wasmVM).onRejection)
	export("host_module_normalize", 2, 1, (*wasmVM).onResolve)
	export("host_module_load", 2, 1, (*wasmVM).onLoad)
	export("host_get_timezone_offset", 2, 1, func(*wasmVM, []uint64) uint64 { return 0 })
	_, err := env.Instantiate(ctx)
	return err
}

// A wasmVM is an instance of the engine. A Value is the address of a box that holds a JavaScript value.
type wasmVM struct {
	ctx      context.Context
	hooks    jsengine.Hooks
	instance api.Module
	linear   *memory
	// idle holds handles on exported functions. One that is in use cannot be called again from within.
	idle      map[string][]api.Function
	scratch   uint64
	undefined jsengine.Value
}

func (e *engine) newVM(ctx context.Context, hooks jsengine.Hooks, memoryBytes int64, holds func(int64)) (_ jsengine.VM, err error) {
	vm := &wasmVM{hooks: hooks, idle: map[string][]api.Function{}}
	vm.ctx, vm.linear = context.WithValue(ctx, vmKey{}, vm), &memory{limit: uint64(memoryBytes), holds: holds, refused: hooks.OutOfMemory}
	ready := false
	defer func() {
		if !ready {
			vm.Close()
		}
	}()
	if vm.instance, err = e.runtime.InstantiateModule(vm.linear.attach(vm.ctx), e.module, realWorld()); err != nil {
		return nil, err
	}
	vm.call("_initialize")
	if vm.call("qjs_init") != 0 {
		return nil, errors.New("QuickJS did not start")
	}
	vm.call("qjs_set_max_stack_size", maxStackBytes)
	vm.call("qjs_set_interrupt_handler", 1)
	vm.call("qjs_set_promise_rejection_handler", 1)
	vm.call("qjs_set_module_loader", 1)
	vm.scratch, vm.undefined, ready = vm.allocate(4), vm.Import(nil), true
	return vm, nil
}

func (vm *wasmVM) Close() {
	if vm.instance != nil {
		_ = vm.instance.Close(vm.ctx)
	}
	vm.linear.release()
}
