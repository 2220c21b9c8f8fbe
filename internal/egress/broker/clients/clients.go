// Package clients holds the `host` clients that sandboxed code calls its grants with. They are a
// convenience and enforce nothing.
package clients

import (
	_ "embed"
	"strconv"
)

// NamesVariable is the environment variable that lists a box's grants, separated by commas.
const NamesVariable = "BRIG_GRANTS"

// Address is where the i'th of those listens, on the box's own loopback.
func Address(i int) string {
	const firstPort = 29100 // below the ephemeral range, and clear of the usual development ports
	return "127.0.0.1:" + strconv.Itoa(firstPort+i)
}

// Python is the module `host`.
//
//go:embed host.py
var Python string

//go:embed host.js
var core string

//go:embed node.js
var node string

// JavaScript returns an expression whose value is the function makeHost, which host.js describes.
func JavaScript() string { return "(() => {\n" + core + "\nreturn makeHost;\n})()" }

// Node returns a CommonJS module that defines the global `host`.
func Node() string { return core + node }
