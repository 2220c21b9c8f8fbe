package wasm

import (
	"bytes"
	"encoding/binary"

	"github.com/tetratelabs/wazero/api"

	"github.com/brig-sandbox/brig/internal/sandbox/jsengine"
)

// call64 calls one of the engine's exports. A trap, a kill or a hook's panic goes on as a panic.
func (vm *wasmVM) call64(name string, args ...uint64) uint64 {
	var function api.Function
	if idle := vm.idle[name]; len(idle) > 0 {
		function, vm.idle[name] = idle[len(idle)-1], idle[:len(idle)-1]
	} else {
		function = vm.instance.ExportedFunction(name)
	}
	stack := append(args, 0)
	if err := function.CallWithStack(vm.ctx, stack); err != nil {
		panic(err)
	}
	vm.idle[name] = append(vm.idle[name], function)
	return stack[0]
}

func (vm *wasmVM) call(name string, args ...uint64) uint64 {
	return uint64(uint32(vm.call64(name, args...)))
}

func (vm *wasmVM) value(name string, args ...uint64) jsengine.Value {
	return jsengine.Value{vm.call(name, args...)}
}

// view returns the engine's own bytes, until its next call.
func (vm *wasmVM) view(address, size uint64) []byte {
	data, ok := vm.instance.Memory().Read(uint32(address), uint32(size))
	if !ok {
		panic("the engine pointed outside its memory")
	}
	return data
}

func (vm *wasmVM) word(address uint64) uint64 {
	return uint64(binary.LittleEndian.Uint32(vm.view(address, 4)))
}

func (vm *wasmVM) cString(address uint64) string {
	text, _, _ := bytes.Cut(vm.view(address, uint64(vm.instance.Memory().Size())-address), []byte{0})
	return string(text)
}

func (vm *wasmVM) allocate(size int) uint64 {
	address := vm.call("wasm_malloc", uint64(size))
	if address == 0 {
		vm.hooks.OutOfMemory()
	}
	return address
}

// copyIn returns a C string, which the caller frees.
func (vm *wasmVM) copyIn(text string) uint64 {
	address := vm.allocate(len(text) + 1)
	space := vm.view(address, uint64(len(text)+1))
	space[copy(space, text)] = 0
	return address
}

// with calls an export whose arguments start with the address and length of some bytes.
func (vm *wasmVM) with(data, name string, more ...uint64) jsengine.Value {
	address := vm.copyIn(data)
	result := vm.value(name, append([]uint64{address, uint64(len(data))}, more...)...)
	vm.call("wasm_free", address)
	return result
}

func (vm *wasmVM) Eval(code, file string, flags int) jsengine.Value {
	name := vm.copyIn(file)
	result := vm.with(code, "qjs_eval", name, uint64(flags))
	vm.call("wasm_free", name)
	return result
}

func (vm *wasmVM) Call(function jsengine.Value, args ...jsengine.Value) jsengine.Value {
	var addresses []byte
	for _, arg := range args {
		addresses = binary.LittleEndian.AppendUint32(addresses, uint32(arg[0]))
	}
	argv := vm.copyIn(string(addresses))
	result := vm.value("qjs_call", function[0], vm.undefined[0], uint64(len(args)), argv)
	vm.call("wasm_free", argv)
	return result
}

func (vm *wasmVM) RunJob() int { return int(int32(vm.call("qjs_execute_pending_job"))) }

func (vm *wasmVM) Native() jsengine.Value { return vm.with("native", "qjs_new_host_function", 0) }

func (vm *wasmVM) Import(v any) jsengine.Value {
	switch v := v.(type) {
	case float64:
		return vm.value("qjs_new_number", api.EncodeF64(v))
	case string:
		return vm.with(v, "qjs_new_string")
	case []byte:
		return vm.with(string(v), "qjs_new_array_buffer")
	}
	return vm.value("qjs_get_undefined")
}

func (vm *wasmVM) Export(v jsengine.Value) any {
	switch {
	case vm.call("qjs_is_string", v[0]) != 0:
		address := vm.call("qjs_get_string_len", v[0], vm.scratch)
		text := string(vm.view(address, vm.word(vm.scratch)))
		vm.call("qjs_free_cstring", address)
		return text
	case vm.call("qjs_is_number", v[0]) != 0:
		return api.DecodeF64(vm.call64("qjs_get_float64", v[0]))
	case vm.call("qjs_is_array_buffer", v[0]) != 0:
		if address := vm.call("qjs_get_array_buffer", v[0], vm.scratch); address != 0 {
			return bytes.Clone(vm.view(address, vm.word(vm.scratch)))
		}
		vm.Free(vm.Catch())
	}
	return nil
}

func (vm *wasmVM) Free(v jsengine.Value)             { vm.call("qjs_free_value", v[0]) }
func (vm *wasmVM) IsException(v jsengine.Value) bool { return vm.call("qjs_is_exception", v[0]) != 0 }
func (vm *wasmVM) Catch() jsengine.Value             { return vm.value("qjs_get_exception") }

func (vm *wasmVM) Throw(v jsengine.Value) jsengine.Value {
	marker := vm.value("qjs_throw", v[0])
	vm.Free(v)
	return marker
}

// onNative takes a name and its length, this, argc and argv. It answers 0 when it has thrown.
func (vm *wasmVM) onNative(stack []uint64) uint64 {
	const mostArguments = 16
	args := make([]jsengine.Value, min(stack[3], mostArguments))
	for i := range args {
		args[i] = jsengine.Value{vm.word(stack[4] + 4*uint64(i))}
	}
	result := vm.hooks.Native(args)
	if vm.IsException(result) {
		vm.Free(result)
		return 0
	}
	return result[0]
}

func (vm *wasmVM) onPoll([]uint64) uint64 {
	if vm.hooks.Interrupted() {
		return 1
	}
	return 0
}

func (vm *wasmVM) onRejection(stack []uint64) uint64 {
	promise, reason := jsengine.Value{stack[0]}, jsengine.Value{stack[1]}
	vm.hooks.Rejected(promise, reason, stack[2] != 0)
	vm.Free(promise)
	vm.Free(reason)
	return 0
}

func (vm *wasmVM) onResolve(stack []uint64) uint64 {
	name, ok := vm.hooks.Module("resolve", vm.cString(stack[0]), vm.cString(stack[1]))
	if !ok {
		return 0
	}
	return vm.copyIn(name)
}

func (vm *wasmVM) onLoad(stack []uint64) uint64 {
	code, ok := vm.hooks.Module("load", vm.cString(stack[0]))
	if !ok {
		return 0
	}
	binary.LittleEndian.PutUint32(vm.view(stack[1], 4), uint32(len(code)))
	return vm.copyIn(code)
}
