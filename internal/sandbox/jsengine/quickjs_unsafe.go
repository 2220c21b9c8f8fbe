package jsengine

import (
	"context"
	"errors"
	"math"
	"unsafe"

	"modernc.org/libc"
	lib "modernc.org/libquickjs"
)

// This file drives QuickJS as translated from C. Its wrapper, modernc.org/quickjs, has no file names in
// tracebacks, no report of unhandled rejections, and no way to tell a refused allocation from any other error.

// maxFrames is about twice the depth of Node's default stack. Each frame takes Go stack, which counts as memory.
const maxFrames = 20_000

type translatedVM struct {
	tls              *libc.TLS
	runtime, context uintptr
	hooks            Hooks
	scratch          uintptr // for results that C writes through a pointer
}

// theVM is found by C's callbacks. The translation is no safer than C, so it has a process to itself.
var theVM *translatedVM

// NewTranslatedVM makes the process's one VM. Call it only in a worker or inside a sandbox.
func NewTranslatedVM(_ context.Context, hooks Hooks, memoryBytes int64, _ func(int64)) (VM, error) {
	if theVM != nil {
		return nil, errors.New("this process has had its JavaScript engine")
	}
	tls := libc.NewTLS()
	vm := &translatedVM{tls: tls, hooks: hooks, runtime: lib.XJS_NewRuntime(tls), scratch: tls.Alloc(16)}
	theVM = vm
	allocator := &at[lib.TJSRuntime](vm.runtime).Fmalloc_ctx.Fmf
	allocate, reallocate = function[mallocFunc](allocator.Fjs_malloc), function[reallocFunc](allocator.Fjs_realloc)
	allocator.Fjs_malloc, allocator.Fjs_realloc = address(onMalloc), address(onRealloc)
	if memoryBytes > 0 {
		lib.XJS_SetMemoryLimit(tls, vm.runtime, libc.Tsize_t(memoryBytes))
	}
	lib.XJS_SetMaxStackSize(tls, vm.runtime, maxFrames)
	lib.XJS_SetInterruptHandler(tls, vm.runtime, address(onPoll), 0)
	lib.XJS_SetHostPromiseRejectionTracker(tls, vm.runtime, address(onRejection), 0)
	lib.XJS_SetModuleLoaderFunc(tls, vm.runtime, address(onResolve), address(onLoad), 0)
	vm.context = lib.XJS_NewContext(tls, vm.runtime)
	return vm, nil
}

// at views C's memory, which Go does not manage or move.
func at[T any](address uintptr) *T { return *(**T)(unsafe.Pointer(&address)) }

// address and function convert between a top-level function and a C function pointer.
func address[F any](f F) uintptr        { return *(*uintptr)(unsafe.Pointer(&f)) }
func function[F any](address uintptr) F { return *(*F)(unsafe.Pointer(&address)) }

func fromC(v lib.TJSValue) (out Value) {
	*(*lib.TJSValue)(unsafe.Pointer(&out)) = v
	return out
}

func toC(v Value) lib.TJSValue { return *(*lib.TJSValue)(unsafe.Pointer(&v)) }

func tagged(tag int64, payload uint64) Value { return Value{payload, uint64(tag)} }

type (
	mallocFunc  = func(*libc.TLS, uintptr, libc.Tsize_t) uintptr
	reallocFunc = func(*libc.TLS, uintptr, uintptr, libc.Tsize_t) uintptr
)

var (
	allocate   mallocFunc
	reallocate reallocFunc
)

func onMalloc(tls *libc.TLS, state uintptr, size libc.Tsize_t) uintptr {
	return granted(allocate(tls, state, size), size)
}

func onRealloc(tls *libc.TLS, state, old uintptr, size libc.Tsize_t) uintptr {
	return granted(reallocate(tls, state, old, size), size)
}

func granted(memory uintptr, size libc.Tsize_t) uintptr {
	if memory == 0 && size > 0 {
		theVM.hooks.OutOfMemory()
	}
	return memory
}

func onPoll(*libc.TLS, uintptr, uintptr) int32 { return libc.Bool32(theVM.hooks.Interrupted()) }

func onRejection(_ *libc.TLS, _ uintptr, promise, reason lib.TJSValue, handled int32, _ uintptr) {
	theVM.hooks.Rejected(fromC(promise), fromC(reason), handled != 0)
}

func onNative(_ *libc.TLS, _ uintptr, _ lib.TJSValue, argc int32, argv uintptr) lib.TJSValue {
	return toC(theVM.hooks.Native(unsafe.Slice(at[Value](argv), argc)))
}

func onResolve(tls *libc.TLS, context, importer, specifier, _ uintptr) uintptr {
	name, ok := theVM.hooks.Module("resolve", libc.GoString(importer), libc.GoString(specifier))
	if !ok {
		return 0
	}
	text := theVM.copyIn(name)
	defer libc.Xfree(tls, text)
	return lib.Xjs_strdup(tls, context, text)
}

func onLoad(_ *libc.TLS, _, name, _ uintptr) uintptr {
	vm, file := theVM, libc.GoString(name)
	code, ok := vm.hooks.Module("load", file)
	if !ok {
		return 0
	}
	module := vm.Eval(code, file, evalModule|evalCompileOnly)
	if vm.IsException(module) {
		return 0
	}
	vm.Free(module) // the context keeps it
	return uintptr(module[0])
}

// copyIn returns a C string, which the caller frees.
func (vm *translatedVM) copyIn(text string) uintptr {
	memory, err := libc.CString(text)
	if err != nil {
		vm.hooks.OutOfMemory()
	}
	return memory
}

func (vm *translatedVM) Eval(code, file string, flags int) Value {
	source, name := vm.copyIn(code), vm.copyIn(file)
	defer libc.Xfree(vm.tls, source)
	defer libc.Xfree(vm.tls, name)
	return fromC(lib.XJS_Eval(vm.tls, vm.context, source, libc.Tsize_t(len(code)), name, int32(flags)))
}

func (vm *translatedVM) Call(function Value, args ...Value) Value {
	size := len(args) * int(unsafe.Sizeof(Value{}))
	argv := vm.tls.Alloc(size)
	copy(unsafe.Slice(at[Value](argv), len(args)), args)
	result := lib.XJS_Call(vm.tls, vm.context, toC(function), toC(vm.Import(nil)), int32(len(args)), argv)
	vm.tls.Free(size)
	return fromC(result)
}

func (vm *translatedVM) RunJob() int {
	return int(lib.XJS_ExecutePendingJob(vm.tls, vm.runtime, vm.scratch))
}

func (vm *translatedVM) Native() Value {
	return fromC(lib.XJS_NewCFunction2(vm.tls, vm.context, address(onNative), 0, 0, lib.EJS_CFUNC_generic, 0))
}

func (vm *translatedVM) Import(v any) Value {
	switch v := v.(type) {
	case float64:
		if whole := int32(v); float64(whole) == v {
			return tagged(lib.EJS_TAG_INT, uint64(uint32(whole)))
		}
		return tagged(lib.EJS_TAG_FLOAT64, math.Float64bits(v))
	case string:
		text := vm.copyIn(v)
		defer libc.Xfree(vm.tls, text)
		return fromC(lib.XJS_NewStringLen(vm.tls, vm.context, text, libc.Tsize_t(len(v))))
	case []byte:
		data := vm.copyIn(unsafe.String(unsafe.SliceData(v), len(v)))
		defer libc.Xfree(vm.tls, data)
		return fromC(lib.XJS_NewArrayBufferCopy(vm.tls, vm.context, data, libc.Tsize_t(len(v))))
	}
	return tagged(lib.EJS_TAG_UNDEFINED, 0)
}

func (vm *translatedVM) Export(v Value) any {
	switch int64(v[1]) {
	case lib.EJS_TAG_INT, lib.EJS_TAG_BOOL:
		return float64(int32(v[0]))
	case lib.EJS_TAG_FLOAT64:
		return math.Float64frombits(v[0])
	case lib.EJS_TAG_STRING, lib.EJS_TAG_STRING_ROPE:
		text := lib.XJS_ToCStringLen2(vm.tls, vm.context, vm.scratch, toC(v), 0)
		defer lib.XJS_FreeCString(vm.tls, vm.context, text)
		return string(unsafe.Slice(at[byte](text), *at[libc.Tsize_t](vm.scratch)))
	case lib.EJS_TAG_OBJECT:
		if data := lib.XJS_GetArrayBuffer(vm.tls, vm.context, vm.scratch, toC(v)); data != 0 {
			return append([]byte{}, unsafe.Slice(at[byte](data), *at[libc.Tsize_t](vm.scratch))...)
		}
		vm.Free(vm.Catch())
	}
	return nil
}

func (vm *translatedVM) Free(v Value)             { lib.XFreeValue(vm.tls, vm.context, toC(v)) }
func (vm *translatedVM) IsException(v Value) bool { return int64(v[1]) == lib.EJS_TAG_EXCEPTION }
func (vm *translatedVM) Throw(v Value) Value      { return fromC(lib.XJS_Throw(vm.tls, vm.context, toC(v))) }
func (vm *translatedVM) Catch() Value             { return fromC(lib.XJS_GetException(vm.tls, vm.context)) }

// Close leaves the memory to the end of the process.
func (vm *translatedVM) Close() {}
