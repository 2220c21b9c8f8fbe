// Package jsengine is brig's built-in JavaScript: QuickJS, an event loop, and the part of Node's library
// that scripts commonly use. It reaches the world only through host calls.
//
// Importing it makes the executable serve its roles inside a Linux sandbox.
package jsengine

import "context"

// A Value is a handle on a JavaScript value, which only the VM that made it can read.
type Value [2]uint64

// A VM is one instance of some build of QuickJS. Whoever is given a Value by a method frees it.
// It need not be usable after a panic, except for Close.
type VM interface {
	// Eval and Call may return an exception marker.
	Eval(code, file string, flags int) Value
	Call(function Value, args ...Value) Value
	// RunJob runs a promise's reaction. It returns 0 if there was none, and less if it threw.
	RunJob() int

	// Native returns the function that calls Hooks.Native.
	Native() Value
	// Import and Export convert nil, float64, string and []byte (an ArrayBuffer). Export gives nil for the rest.
	Import(any) Value
	Export(Value) any
	Free(Value)

	IsException(Value) bool
	// Throw takes over the value, and returns an exception marker. Catch returns what was last thrown.
	Throw(Value) Value
	Catch() Value

	Close()
}

// Hooks are a VM's way out. Their arguments are borrowed.
type Hooks interface {
	Native(args []Value) Value
	// Interrupted is asked now and then while code runs, and ends it with an error that cannot be caught.
	Interrupted() bool
	// Rejected reports a promise that was rejected with no handler, or has since been given one.
	Rejected(promise, reason Value, handled bool)
	// Module finds ("resolve", the importer, a specifier) or reads ("load", a name) an ES module.
	// Where it fails, it has thrown.
	Module(step string, args ...string) (result string, ok bool)
	// OutOfMemory does not return.
	OutOfMemory()
}

// A NewVM makes a VM that allocates at most memoryBytes, if that is not zero, and tells holds how much it has.
type NewVM func(ctx context.Context, hooks Hooks, memoryBytes int64, holds func(int64)) (VM, error)

// QuickJS's flags for Eval.
const evalModule, evalCompileOnly = 1, 1 << 5
